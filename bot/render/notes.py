"""This module renders the notices that are plain text."""

import re
from dataclasses import asdict
from functools import singledispatch
from typing import Any

from bot.chat.commands import COMMANDS
from bot.lark import messages
from bot.lark.errors import MISSING_SCOPE
from bot.lark.messages import Outgoing
from bot.render import access, changes, lists, recap, schedules
from bot.render.escape import printable
from bot.render.phrases import clip, duration, listed, one_line, with_owner
from bot.words import Words
from core.give_up import INTERNAL_ERROR
from storage import notice_types
from storage.states import Failure, NoticeKind, Verdict
from storage.values import CheckResult

MAX_COMMANDS = 15
MAX_OUTPUT_LINES = 20
# For the other causes the provider's words add nothing to the advice, and may hold its address or part of a key.
_EXPLAINED = {
    Failure.USAGE_LIMIT,
    Failure.PERSON_TOKENS,
    Failure.TRIGGER_TOKENS,
    Failure.IMAGE_REFUSED,
    Failure.UNKNOWN_MODEL,
    Failure.RUNTIME_UNAVAILABLE,
    Failure.THREAD_UNAVAILABLE,
    Failure.WORKTREE,
    Failure.PROJECT_DISABLED,
    Failure.SANDBOX,
    Failure.REPOSITORY_UNREADABLE,
    Failure.OTHER,
}


def note(notice: notice_types.NoticeBody, request_id: str | None, say: Words) -> Outgoing:
    match notice:
        case notice_types.Refused():
            return access.refusal(notice, say)
        case notice_types.TakeoverNeedsGrant():
            return access.needs_grant(notice, say)
        case notice_types.TerminalEnded():
            text = say(f"terminal.{notice.how}", command=one_line(notice.command), code=notice.exit_code)
            return messages.note(text, code=printable(notice.output.strip()))
        case notice_types.Failure(result=CheckResult() as result):
            ending = say("failed.unfinished" if result.exit_code is None else "failed.exit_code", code=result.exit_code)
            shown = [f"$ {clip(result.command, 200)}", *result.output.splitlines()[-MAX_OUTPUT_LINES:]]
            return messages.note(f"{say(f'failure.{notice.cause}')}\n{ending}", code=printable("\n".join(shown)))
        case notice_types.CannotAllow():
            return messages.note(say(f"cannot_allow.{notice.why}"), code=printable(notice.path))
        case notice_types.NotCarried():
            return messages.note(say(f"not_carried.{notice.why}", name=one_line(notice.name)))
        case notice_types.HandedOff():
            return messages.note(say("handoff.done"), code=notice.command)
        case notice_types.Unverified():
            return messages.note("\n".join([*_unverified(notice, say), say("unverified.where", request=request_id)]))
        case _:
            return messages.note("\n".join(_lines(notice, say)))


def help_lines(say: Words) -> list[str]:
    commands = [_help_line(name, say) for name, spec in COMMANDS.items() if not spec.help_under]
    return [say("help.intro"), "", *commands]


def _help_line(command: str, say: Words) -> str:
    """Return the line that explains a command. The language's own name follows the first mention of each command."""
    names = say.names("command")

    def with_own_name(found: re.Match[str]) -> str:
        return f"{found[0]}（/{names.pop(found[1])}）" if found[1] in names else found[0]

    return re.sub(r"/([a-z]+)", with_own_name, say(f"help.command.{COMMANDS[command].help_under or command}"))


def _unverified(notice: notice_types.Unverified, say: Words) -> list[str]:
    if notice.problem == INTERNAL_ERROR and not notice.sent:
        return [say("unverified.internal")]
    unsent = "in_doubt" if notice.verdict is Verdict.UNREADABLE else "unsent"
    what = notice.verdict if notice.sent else unsent
    remedy = [say("unverified.scope")] if notice.problem in MISSING_SCOPE else []
    return [say(f"unverified.{what}", problem=notice.problem), *remedy]


@singledispatch
def _lines(notice: Any, say: Words) -> list[str]:
    """Fill in the template that is named after the notice's kind. A type that needs more registers a function below."""
    return [say(notice.kind, **asdict(notice))]


@_lines.register
def _without_parameters(kind: NoticeKind, say: Words) -> list[str]:
    return help_lines(say) if kind is NoticeKind.HELP else [say(kind)]


_lines.register(access.answer)
_lines.register(access.changed)
_lines.register(access.unclear)
_lines.register(access.who_am_i)
_lines.register(access.taking_over)
_lines.register(lists.queue)
_lines.register(lists.projects)
_lines.register(lists.sessions)
_lines.register(lists.model)
_lines.register(schedules.changed)
_lines.register(schedules.refused)


@_lines.register
def _unknown_command(notice: notice_types.UnknownCommand, say: Words) -> list[str]:
    return [say("mistyped_command" if notice.closest else "unknown_command", **asdict(notice))]


@_lines.register
def _misused_command(notice: notice_types.MisusedCommand, say: Words) -> list[str]:
    if notice.only_text:
        return [say("steer_only_text")]
    return [say("misused_command", command=notice.command), _help_line(notice.command, say)]


@_lines.register
def _left_out(notice: notice_types.LeftOut, say: Words) -> list[str]:
    names = {name: say(f"left_out.{name}") for name in ("quote", "bundle", "card", "voice", "image", "file")}
    lines = [
        say("left_out.line", name=names.get(name, one_line(name)), why=say(f"left_out.why.{why}"))
        for name, why in notice.things
    ]
    remedy = [say("unverified.scope")] if any(why == "scope" for _, why in notice.things) else []
    return [say("left_out.head"), *listed(lines, say), *remedy]


@_lines.register
def _discussion_unread(notice: notice_types.DiscussionUnread, say: Words) -> list[str]:
    return [say("discussion_unread.head"), say(f"discussion_unread.{notice.why}")]


@_lines.register
def _provider_slow(notice: notice_types.ProviderSlow, say: Words) -> list[str]:
    how = "retrying" if notice.retrying else "silent"
    return [say(f"provider.{how}", name=one_line(notice.provider or "?"), time=duration(notice.seconds, say))]


@_lines.register
def _response(notice: notice_types.Response, say: Words) -> list[str]:
    return [say(f"response.{notice.response}")]


@_lines.register
def _failure(notice: notice_types.Failure, say: Words) -> list[str]:
    lines = [say(f"failure.{notice.cause}")]
    lines += [say("wait.too_long")] if notice.waited else []
    if notice.detail and notice.cause in _EXPLAINED:
        lines.append(say("detail", detail=clip(notice.detail.partition(", url: ")[0])))
    for key, commands in (("ran", notice.ran), ("unknown", notice.unknown)):
        if commands:
            lines += [say(f"lost.{key}"), *listed([f"• {one_line(text)}" for text in commands], say, MAX_COMMANDS)]
    if notice.cause is Failure.RUNTIME_LOST and not notice.ran and not notice.unknown:
        lines.append(say("lost.nothing"))
    elif notice.changed:
        lines += changes.of_turns(notice.changed, say)
    return lines


@_lines.register
def _not_started(notice: notice_types.NotStarted, say: Words) -> list[str]:
    return [say(f"reason.{notice.reason}"), say("not_started")]


@_lines.register
def _goal_ended(notice: notice_types.GoalEnded, say: Words) -> list[str]:
    return [say(f"goal.ended.{notice.ending}"), *changes.of_goal(notice.goal, notice.changed, say)]


@_lines.register
def _git_disarmed(notice: notice_types.GitDisarmed, say: Words) -> list[str]:
    return [say("git_disarmed"), *listed([f"• {one_line(path)}" for path in notice.files], say)]


@_lines.register
def _file_unsent(notice: notice_types.FileUnsent, say: Words) -> list[str]:
    if notice.problem == INTERNAL_ERROR:
        return [say("fault.reply")]
    remedy = [say("file_scope")] if notice.problem in MISSING_SCOPE else []
    return [say("file_unsent", problem=notice.problem), *remedy]


@_lines.register
def _fault(notice: notice_types.Fault, say: Words) -> list[str]:
    return [say(f"fault.{notice.task}")]


@_lines.register
def _stopped(notice: notice_types.Stopped, say: Words) -> list[str]:
    head = say("stopped_by_override" if notice.overridden else "dismissed" if notice.dismissed else "stopped")
    return [head, *listed([f"• {name}" for name in notice.requests], say), *_terminals_left(notice.terminals, say)]


@_lines.register
def _paused(notice: notice_types.Paused, say: Words) -> list[str]:
    return [say(f"paused.{notice.why}", request_text=notice.request_text), say("paused.next")]


@_lines.register
def _which_request(notice: notice_types.WhichToResume | notice_types.WhichToContinue, say: Words) -> list[str]:
    return [say(notice.kind), *listed([f"{number}. {name}" for number, name in enumerate(notice.requests, 1)], say)]


@_lines.register
def _terminals(
    notice: notice_types.Terminals | notice_types.WhichToKill | notice_types.WhichToKeep, say: Words
) -> list[str]:
    head = "terminal.head" if isinstance(notice, notice_types.Terminals) else f"terminal.{notice.kind}"
    lines = [
        say("terminal.line", number=line.number, command=one_line(line.command), time=duration(line.seconds, say))
        + (say("terminal.kept") if line.kept else "")
        for line in notice.terminals
    ]
    return [say(head), *listed(lines, say)] if lines else [say("terminal.none")]


@_lines.register
def _restarted(notice: notice_types.Restarted, say: Words) -> list[str]:
    return [say(f"restarted.{notice.how}", detail=clip(notice.detail))]


@_lines.register
def _status(notice: notice_types.Status, say: Words) -> list[str]:
    lines, tokens = [say("status.project", project=notice.project)], asdict(notice.usage)
    lines += [say("status.branch", name=notice.worktree.rpartition("/")[2])] if notice.worktree else []
    lines += listed([f"• {_status_line(request, say)}" for request in notice.requests], say) or [say("status.idle")]
    lines += _terminals_left(notice.terminals, say)
    lines += [say("status.last", line=_status_line(notice.last, say))] if notice.last else []
    lines += [say("status.usage", **tokens)] if any(tokens.values()) else []
    lines += [say("host_away", host=notice.host_away)] if notice.host_away else []
    lines += [say("status.away")] if notice.away else []
    lines += [say("clean_up_owed")] if notice.owed else []
    return lines + ([say("runtime_unproven", code=notice.unproven)] if notice.unproven else [])


def _status_line(request: notice_types.StatusLine, say: Words) -> str:
    used = request.usage.input_tokens + request.usage.output_tokens if request.usage else 0
    line = say("status.line", text=request.text, stage=say(f"stage.{request.stage}"))
    parts = [with_owner(line, request.owner_name, say)]
    parts += [say(f"reason.{request.reason}")] if request.reason else []
    head = " ".join(parts + ([say("status.tokens", count=used)] if used else []))
    return "\n    ".join([head, *"\n".join(recap.paragraphs(request.step, request.recap, say)).splitlines()])


@_lines.register
def _new_session(notice: notice_types.NewSession, say: Words) -> list[str]:
    return [say("new_session"), *_left_behind(notice, say)]


@_lines.register
def _new_project(notice: notice_types.NewProject, say: Words) -> list[str]:
    return [say("project.new", project=notice.project), *_left_behind(notice, say)]


@_lines.register
def _back_in_session(notice: notice_types.BackInSession, say: Words) -> list[str]:
    return [say("session.back", project=notice.project, text=notice.text), *_left_behind(notice, say)]


def _left_behind(left: notice_types.LeftBehind, say: Words) -> list[str]:
    lines = _terminals_left(left.terminals, say)
    if left.worktree:
        lines.append(say("session.worktree", name=left.worktree.rpartition("/")[2], path=left.worktree))
    return lines


def _terminals_left(count: int, say: Words) -> list[str]:
    return [say("terminal.left", count=count)] if count else []


@_lines.register
def _not_converted(notice: notice_types.NotConverted, say: Words) -> list[str]:
    return [say(f"{notice.purpose}.not_converted", why=say(f"fork.why.{notice.why}"))]


@_lines.register
def _not_forked(notice: notice_types.NotForked, say: Words) -> list[str]:
    return [say("fork.failed", why=say(f"fork.why.{notice.why}"))]


@_lines.register
def _not_handed_off(notice: notice_types.NotHandedOff, say: Words) -> list[str]:
    return [say(f"handoff.refused.{notice.why}")]


@_lines.register
def _taken_back(notice: notice_types.TakenBack, say: Words) -> list[str]:
    return [say("handoff.back"), *([say("handoff.foreign")] if notice.foreign else [])]
