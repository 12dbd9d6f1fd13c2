"""Each chat command has a handler here, which passes the message to the command's transaction in `core`.

A handler runs only after the sender and the argument have passed the checks of its row in `bot.chat.commands`.
"""

from dataclasses import dataclass, replace

from bot.chat import parser
from bot.chat.parser import Command
from config.settings import Settings
from core.commands import continue_work, deferred, handoff, keep, pause, status, stop, switch_session
from core.questions import answers
from core.replies import notify
from core.requests import admission
from storage import notice_types
from storage.db.database import Tx
from storage.states import Choice, DeferredKind, NoticeKind, Purpose
from storage.values import Granted, Origin, RequestContent


@dataclass(frozen=True)
class Invocation:
    """An invocation is one message that holds a command."""

    command: Command
    content: RequestContent
    origin: Origin
    settings: Settings
    quoted: str | None
    """This is the id of the message that it replies to."""
    granted: Granted
    with_ids: str
    """This is the argument, with an open id in place of each mention's name."""

    @property
    def admin(self) -> bool:
        return self.origin.sender in self.settings.admins

    @property
    def number(self) -> int | None:
        return parser.number(self.command.argument)

    @property
    def has_materials(self) -> bool:
        """Say whether it has an attachment or a quote. In a topic every message is a reply, so that is no quote."""
        return bool(self.content.attachments or (self.quoted and not self.origin.topic))


def show_help(tx: Tx, sent: Invocation) -> None:
    notify.answer(tx, sent.origin, NoticeKind.HELP)


def show_status(tx: Tx, sent: Invocation) -> None:
    status.status(tx, sent.origin, sent.settings)


def stop_work(tx: Tx, sent: Invocation) -> None:
    stop.stop(tx, sent.origin, everyone=sent.command.argument == "all")


def pause_turn(tx: Tx, sent: Invocation) -> None:
    pause.pause(tx, sent.origin)


def resume_turn(tx: Tx, sent: Invocation) -> None:
    pause.resume(tx, sent.origin, sent.number)


def continue_held_work(tx: Tx, sent: Invocation) -> None:
    continue_work.continue_work(tx, sent.origin, sent.number)


def approve(tx: Tx, sent: Invocation) -> None:
    choice = Choice.ALLOW_FOR_SESSION if sent.command.argument == "session" else Choice.ALLOW
    answers.decide(tx, origin=sent.origin, choice=choice, quoted=sent.quoted, settings=sent.settings)


def deny(tx: Tx, sent: Invocation) -> None:
    answers.decide(tx, origin=sent.origin, choice=Choice.DECLINE, quoted=sent.quoted, settings=sent.settings)


def list_terminals(tx: Tx, sent: Invocation) -> None:
    deferred.list_terminals(tx, sent.origin, sent.granted)


def kill_terminal(tx: Tx, sent: Invocation) -> None:
    deferred.kill(tx, sent.origin, sent.number, sent.granted)


def keep_terminal(tx: Tx, sent: Invocation) -> None:
    keep.keep(tx, sent.origin, sent.number, sent.settings)


def steer(tx: Tx, sent: Invocation) -> None:
    if sent.has_materials:
        notify.answer(tx, sent.origin, notice_types.MisusedCommand("steer", only_text=True))
    else:
        deferred.steer(tx, sent.origin, sent.command.typed, sent.granted, sent.admin)


def show_or_drop_queue(tx: Tx, sent: Invocation) -> None:
    match sent.command.argument.split():
        case ["clear"]:
            status.drop_queued(tx, origin=sent.origin, number=None, admin=sent.admin)
        case ["drop", word]:
            status.drop_queued(tx, origin=sent.origin, number=parser.number(word), admin=sent.admin)
        case _:
            status.queue(tx, sent.origin)


def ask(tx: Tx, sent: Invocation) -> None:
    content = replace(sent.content, text=f"/ask {sent.command.text}", quoted=sent.quoted, purpose=Purpose.ASK)
    admission.admit(tx, origin=sent.origin, content=content, settings=sent.settings, may_join=True)


def plan(tx: Tx, sent: Invocation) -> None:
    text = f"/plan {sent.command.text}"
    _admit(tx, sent, replace(sent.content, text=text, quoted=sent.quoted, purpose=Purpose.PLAN))


def goal(tx: Tx, sent: Invocation) -> None:
    content = replace(sent.content, text=sent.command.text, quoted=sent.quoted)
    admission.admit(tx, origin=sent.origin, content=content, settings=sent.settings, as_goal=True)


def review(tx: Tx, sent: Invocation) -> None:
    text = f"/review {sent.command.text}".strip()
    _admit(tx, sent, replace(sent.content, text=text, quoted=sent.quoted, purpose=Purpose.REVIEW))


def fork(tx: Tx, sent: Invocation) -> None:
    _admit(tx, sent, RequestContent("/fork", sent.content.canonical, purpose=Purpose.FORK))


def compact(tx: Tx, sent: Invocation) -> None:
    _admit(tx, sent, RequestContent("/compact", "/compact", compact=True))


def hand_off(tx: Tx, sent: Invocation) -> None:
    handoff.hand_off(tx, origin=sent.origin, granted=sent.granted, admin=sent.admin)


def show_diff(tx: Tx, sent: Invocation) -> None:
    deferred.in_project(tx, sent.origin, DeferredKind.DIFF, "", sent.granted)


def show_or_set_model(tx: Tx, sent: Invocation) -> None:
    deferred.in_project(tx, sent.origin, DeferredKind.MODEL, sent.command.typed[:200], sent.granted)


def switch_project(tx: Tx, sent: Invocation) -> None:
    switch_session.to_project(tx, sent.origin, sent.command.typed, sent.settings)


def reopen_session(tx: Tx, sent: Invocation) -> None:
    switch_session.to_session(tx, sent.origin, sent.number, sent.settings)


def new_session(tx: Tx, sent: Invocation) -> None:
    switch_session.start_afresh(tx, sent.origin, sent.settings)


def restart(tx: Tx, sent: Invocation) -> None:
    deferred.restart(
        tx, sent.origin, force=sent.command.argument == "force", granted=sent.granted, settings=sent.settings
    )


def _admit(tx: Tx, sent: Invocation, content: RequestContent) -> None:
    admission.admit(tx, origin=sent.origin, content=content, settings=sent.settings)
