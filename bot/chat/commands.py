"""Which transaction each chat command is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from bot.chat.parser import NAMES, Command
from config.settings import Settings
from core.commands import continue_work, deferred, handoff, pause, permissions, status, stop, switch_session
from core.questions import answers
from core.replies import notify
from core.requests import admission
from storage.db.database import Tx
from storage.states import Choice, ClickResult, DeferredKind, NoticeKind, Purpose
from storage.values import Granted, Origin, RequestContent

Effect = Callable[[Tx], ClickResult | None]

NEED_A_GRANT = (
    *("compact", "continue", "diff", "fork", "handoff", "model"),
    *("plan", "project", "resume", "review", "sessions", "steer"),
)
"""An admin without one may use all the others."""
ONLY_ASK = ("diff", "help", "ps", "status")
"""Those that can change nothing."""
INSIDE_THE_SESSION = ("continue", "handoff", "queue", "resume", "status")
"""These show or use the session's work, so a grant for another project is not enough."""


@dataclass(frozen=True)
class Caller:
    origin: Origin
    settings: Settings
    quoted: str | None

    @property
    def granted(self) -> Granted:
        return self.settings.homes(self.origin.sender, self.origin.group)

    @property
    def admin(self) -> bool:
        return self.origin.sender in self.settings.admins

    def told(self, kind: NoticeKind, **params: object) -> Effect:
        return lambda tx: notify.answer(tx, self.origin, kind, **params)


def effect(command: Command, caller: Caller, message: RequestContent) -> Effect:
    if command.name == "steer" and (message.attachments or (caller.quoted and not caller.origin.topic)):
        return caller.told(NoticeKind.MISUSED_COMMAND, command="steer", only_text=True)
    groups = (
        partial(_about_forks, message=message),
        _about_work,
        _about_the_queue,
        _about_sessions,
        _about_approvals,
        _about_codex,
    )
    known = next(filter(None, (group(command, caller) for group in groups)), None)
    if known and command.name in INSIDE_THE_SESSION:
        return lambda tx: None if permissions.keep_out(tx, caller.origin, caller.settings) else known(tx)
    if known or command.name == "help":
        return known or caller.told(NoticeKind.HELP)
    if command.name in NAMES:
        return caller.told(NoticeKind.MISUSED_COMMAND, command=command.name, only_text=False)
    return caller.told(NoticeKind.UNKNOWN_COMMAND, command=f"/{command.name[:40]}" + (" …" if command.argument else ""))


def _about_work(command: Command, caller: Caller) -> Effect | None:
    origin = caller.origin
    match command.name, command.argument:
        case "stop", "all" if not caller.admin:
            return caller.told(NoticeKind.NEEDS_ADMIN)
        case "stop", argument:  # whatever else follows it: a stop is never the wrong side to err on
            return partial(stop.stop, origin=origin, everyone=argument == "all")
        case "pause", _:
            return partial(pause.pause, origin=origin)
        case "resume", _ if command.numbered:
            return partial(pause.resume, origin=origin, number=command.number)
        case "continue", _ if command.numbered:
            return partial(continue_work.continue_work, origin=origin, number=command.number)
        case "steer", argument if argument:
            return partial(
                deferred.steer, origin=origin, text=command.typed, granted=caller.granted, admin=caller.admin
            )
    return None


def _about_the_queue(command: Command, caller: Caller) -> Effect | None:
    match command.name, command.argument.split():
        case "status", []:
            return partial(status.status, origin=caller.origin, settings=caller.settings)
        case "queue", []:
            return partial(status.queue, origin=caller.origin)
        case "queue", ["clear"]:
            return partial(status.drop_queued, origin=caller.origin, number=None, admin=caller.admin)
        case "queue", ["drop", word] if (which := Command("drop", word)).numbered and which.number:
            return partial(status.drop_queued, origin=caller.origin, number=which.number, admin=caller.admin)
    return None


def _about_sessions(command: Command, caller: Caller) -> Effect | None:
    origin, granted, settings = caller.origin, caller.granted, caller.settings
    match command.name, command.argument:
        case "new", "":
            return partial(switch_session.start_afresh, origin=origin, settings=settings)
        case "project", _:
            return partial(switch_session.to_project, origin=origin, name=command.typed, settings=settings)
        case "sessions", _ if command.numbered:
            return partial(switch_session.to_session, origin=origin, number=command.number, settings=settings)
        case "compact", "":
            ask = RequestContent("/compact", "/compact", compact=True)
            return partial(admission.admit, origin=origin, content=ask, settings=caller.settings)
        case ("model", _) | ("diff", ""):
            kind = DeferredKind(command.name)
            return partial(deferred.in_project, origin=origin, kind=kind, argument=command.typed[:200], granted=granted)
    return None


def _about_forks(command: Command, caller: Caller, message: RequestContent) -> Effect | None:
    typed = command.typed.lstrip(":：,， \n")
    match command.name, typed.split():
        case "handoff", []:
            return partial(handoff.hand_off, origin=caller.origin, granted=caller.granted, admin=caller.admin)
        case "plan", words if words or message.attachments or (caller.quoted and not caller.origin.topic):
            ask = replace(message, text=f"/plan {typed}", quoted=caller.quoted, purpose=Purpose.PLAN)
        case "review", [] | [_]:
            ask = replace(message, text=f"/review {typed}".strip(), quoted=caller.quoted, purpose=Purpose.REVIEW)
        case "fork", []:
            ask = RequestContent("/fork", message.canonical, purpose=Purpose.FORK)
        case _:
            return None
    return partial(admission.admit, origin=caller.origin, content=ask, settings=caller.settings)


def _about_approvals(command: Command, caller: Caller) -> Effect | None:
    choices = {
        Command("approve", ""): Choice.ALLOW,
        Command("approve", "session"): Choice.ALLOW_FOR_SESSION,
        Command("deny", command.argument): Choice.DECLINE,
    }
    if not (choice := choices.get(command)):
        return None
    return partial(answers.decide, origin=caller.origin, choice=choice, quoted=caller.quoted, settings=caller.settings)


def _about_codex(command: Command, caller: Caller) -> Effect | None:
    match command.name, command.argument:
        case "ps", "":
            return partial(deferred.list_terminals, origin=caller.origin, granted=caller.granted)
        case "kill", _ if command.numbered:
            return partial(deferred.kill, origin=caller.origin, number=command.number, granted=caller.granted)
        case "restart", _ if not caller.admin:
            return caller.told(NoticeKind.NEEDS_ADMIN)
        case "restart", ("" | "force") as argument:
            return partial(deferred.restart, origin=caller.origin, force=bool(argument), granted=caller.granted)
    return None
