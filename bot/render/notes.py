"""This module renders the notices that are plain text."""

import json
from collections.abc import Callable

from bot.chat.commands import COMMANDS
from bot.lark import messages
from bot.lark.errors import MISSING_SCOPE
from bot.lark.messages import Outgoing
from bot.render import lists
from bot.render.escape import printable
from bot.render.phrases import Params, clip, duration, listed, one_line
from bot.words import Words
from core.give_up import INTERNAL_ERROR
from storage.states import Failure, NoticeKind, Verdict

MAX_COMMANDS = 15
# For the other causes the provider's words add nothing to the advice, and may hold its address or part of a key.
_EXPLAINED = {
    Failure.USAGE_LIMIT,
    Failure.RUNTIME_UNAVAILABLE,
    Failure.THREAD_UNAVAILABLE,
    Failure.WORKTREE,
    Failure.PROJECT_DISABLED,
    Failure.SANDBOX,
    Failure.REPOSITORY_UNREADABLE,
    Failure.OTHER,
}


def note(kind: NoticeKind, params: Params, say: Words) -> Outgoing:
    match kind:
        case NoticeKind.REFUSED:
            return messages.note(say("refused"), code=_grant(params))
        case NoticeKind.TERMINAL_ENDED:
            text = say(f"terminal.{params['how']}", command=one_line(params["command"]), code=params["exit_code"])
            return messages.note(text, code=printable(params["output"].strip()))
        case NoticeKind.HANDED_OFF:
            return messages.note(say("handoff.done"), code=params["command"])
        case _ if kind in _LINES:
            return messages.note("\n".join(_LINES[kind](params, say)))
        case _:
            return messages.note(say(kind, **params))


def help_lines(say: Words) -> list[str]:
    commands = [say(f"help.command.{name}") for name, spec in COMMANDS.items() if not spec.help_under]
    return [say("help.intro"), "", *commands]


def _grant(params: Params) -> str:
    entry = {"project": params["project"], "users": [params["user"]], "chats": params["group"] and [params["group"]]}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items() if value]
    return "\n".join(["[[grants]]", *lines])


def _failure(params: Params, say: Words) -> list[str]:
    lines = [say(f"failure.{params['cause']}")]
    if params["detail"] and params["cause"] in _EXPLAINED:
        lines.append(say("detail", detail=clip(params["detail"])))
    for key in ("ran", "unknown"):
        if params[key]:
            lines += [say(f"lost.{key}"), *listed([f"• {one_line(text)}" for text in params[key]], say, MAX_COMMANDS)]
    if params["cause"] == Failure.RUNTIME_LOST and not params["ran"] and not params["unknown"]:
        lines.append(say("lost.nothing"))
    return lines


def _provider_slow(params: Params, say: Words) -> list[str]:
    how = "retrying" if params["retrying"] else "silent"
    return [say(f"provider.{how}", name=one_line(params["provider"] or "?"), time=duration(params["seconds"], say))]


def _unverified(params: Params, say: Words) -> list[str]:
    if params["problem"] == INTERNAL_ERROR and not params["sent"]:
        return [say("unverified.internal"), say("unverified.where", **params)]
    unsent = "in_doubt" if params["verdict"] == Verdict.UNREADABLE else "unsent"
    what = params["verdict"] if params["sent"] else unsent
    remedy = [say("unverified.scope")] if params["problem"] in MISSING_SCOPE else []
    return [say(f"unverified.{what}", **params), *remedy, say("unverified.where", **params)]


def _file_unsent(params: Params, say: Words) -> list[str]:
    if params["problem"] == INTERNAL_ERROR:
        return [say("fault.reply")]
    return [say("file_unsent", **params), *([say("file_scope")] if params["problem"] in MISSING_SCOPE else [])]


def _status(params: Params, say: Words) -> list[str]:
    def line(request: Params) -> str:
        used = request["usage"] and request["usage"]["input_tokens"] + request["usage"]["output_tokens"]
        parts = [say("status.line", text=request["text"], stage=say(f"stage.{request['stage']}"))]
        parts += [say(f"reason.{request['reason']}")] if request["reason"] else []
        return " ".join(parts + ([say("status.tokens", count=used)] if used else []))

    lines = [say("status.project", project=params["project"])]
    lines += [say("status.branch", name=params["worktree"].rpartition("/")[2])] if params["worktree"] else []
    lines += listed([f"• {line(request)}" for request in params["requests"]], say) or [say("status.idle")]
    lines += [say("status.last", line=line(params["last"]))] if params["last"] else []
    lines += [say("status.usage", **params["usage"])] if any(params["usage"].values()) else []
    lines += [say("host_away", host=params["host_away"])] if params.get("host_away") else []
    lines += [say("status.away")] if params.get("away") else []
    lines += [say("clean_up_owed")] if params.get("owed") else []
    return lines + ([say("runtime_unproven", code=params["unproven"])] if params["unproven"] else [])


def _stopped(params: Params, say: Words) -> list[str]:
    head = say("stopped_by_override" if params["overridden"] else "stopped")
    return [head, *listed([f"• {name}" for name in params["requests"]], say), *_left_behind(params, say)]


def _left_out(params: Params, say: Words) -> list[str]:
    names = {name: say(f"left_out.{name}") for name in ("quote", "bundle")}
    lines = [f"• {names.get(name, one_line(name))}: {say(f'left_out.why.{why}')}" for name, why in params["things"]]
    return [say("left_out.head"), *listed(lines, say)]


def _left_behind(params: Params, say: Words) -> list[str]:
    lines = [say("terminal.left", count=params["terminals"])] if params["terminals"] else []
    if worktree := params.get("worktree"):
        lines.append(say("session.worktree", name=worktree.rpartition("/")[2], path=worktree))
    return lines


def _terminals(head: str) -> Callable[[Params, Words], list[str]]:
    def lines(params: Params, say: Words) -> list[str]:
        rows = [
            say(
                "terminal.line",
                number=row["number"],
                command=one_line(row["command"]),
                time=duration(row["seconds"], say),
            )
            for row in params["terminals"]
        ]
        return [say(head), *listed(rows, say)] if rows else [say("terminal.none")]

    return lines


def _numbered(head: str) -> Callable[[Params, Words], list[str]]:
    return lambda p, say: [say(head), *listed([f"{n}. {name}" for n, name in enumerate(p["requests"], 1)], say)]


_LINES: dict[NoticeKind, Callable[[Params, Words], list[str]]] = {
    NoticeKind.HELP: lambda _, say: help_lines(say),
    NoticeKind.FAILURE: _failure,
    NoticeKind.FAULT: lambda p, say: [say(f"fault.{p['task']}")],
    NoticeKind.PROVIDER_SLOW: _provider_slow,
    NoticeKind.UNVERIFIED: _unverified,
    NoticeKind.FILE_UNSENT: _file_unsent,
    NoticeKind.STATUS: _status,
    NoticeKind.STOPPED: _stopped,
    NoticeKind.TERMINALS: _terminals("terminal.head"),
    NoticeKind.WHICH_TO_KILL: _terminals("terminal.which"),
    NoticeKind.WHICH_TO_CONTINUE: _numbered("which_to_continue"),
    NoticeKind.WHICH_TO_RESUME: _numbered("which_to_resume"),
    NoticeKind.NEW_SESSION: lambda p, say: [say("new_session"), *_left_behind(p, say)],
    NoticeKind.UNKNOWN_COMMAND: lambda p, say: [
        say("unknown_command", command=clip(p["command"])),
        "",
        *help_lines(say),
    ],
    NoticeKind.NEW_PROJECT: lambda p, say: [say("project.new", **p), *_left_behind(p, say)],
    NoticeKind.BACK_IN_SESSION: lambda p, say: [say("session.back", **p), *_left_behind(p, say)],
    NoticeKind.MISUSED_COMMAND: lambda p, say: (
        [say("steer_only_text")] if p["only_text"] else [say("misused_command", **p), "", *help_lines(say)]
    ),
    NoticeKind.QUEUE: lists.queue,
    NoticeKind.PROJECTS: lists.projects,
    NoticeKind.SESSIONS: lists.sessions,
    NoticeKind.MODEL: lists.model,
    NoticeKind.LEFT_OUT: _left_out,
    NoticeKind.GIT_DISARMED: lambda p, say: [
        say("git_disarmed"),
        *listed([f"• {one_line(it)}" for it in p["files"]], say),
    ],
    NoticeKind.RESPONSE: lambda p, say: [say(f"response.{p['response']}")],
    NoticeKind.PAUSED: lambda p, say: [say(f"paused.{p['why']}", **p), say("paused.next")],
    NoticeKind.NOT_CONVERTED: lambda p, say: [say(f"{p['purpose']}.not_converted", why=say(f"fork.why.{p['why']}"))],
    NoticeKind.NOT_FORKED: lambda p, say: [say("fork.failed", why=say(f"fork.why.{p['why']}"))],
    NoticeKind.NOT_HANDED_OFF: lambda p, say: [say(f"handoff.refused.{p['why']}")],
    NoticeKind.TAKEN_BACK: lambda p, say: [say("handoff.back"), *([say("handoff.foreign")] if p["foreign"] else [])],
    NoticeKind.RESTARTED: lambda p, say: [say(f"restarted.{p['how']}", detail=clip(p.get("detail", "")))],
}
