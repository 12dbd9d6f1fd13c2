"""Putting a notice into words and into Lark's shapes. Each notice is rendered once, and stored as rendered."""

import json
from collections.abc import Callable
from typing import Any

from bot.lark import shapes
from bot.lark.errors import MISSING_SCOPE
from bot.lark.shapes import Outgoing
from bot.words import Words
from storage.states import Failure, NoticeKind
from storage.tables import Notice

Params = dict[str, Any]

MAX_LINES = 30
MAX_QUOTE_CHARACTERS = 1000
_COLOURS = {
    "pending": "blue",
    "itself": "blue",
    "person": "orange",
    "closed": "grey",
    "continued": "green",
    "handed_over": "green",
}
# For the other causes the provider's words add nothing to the advice, and may hold its address or part of a key.
_EXPLAINED = {Failure.USAGE_LIMIT, Failure.RUNTIME_UNAVAILABLE, Failure.THREAD_UNAVAILABLE, Failure.OTHER}


def render(notice: Notice, params: Params, say: Words) -> list[Outgoing]:
    match notice.kind:
        case NoticeKind.ANSWER:
            return shapes.answer(params["text"]) or shapes.answer(say("empty_answer"))
        case NoticeKind.WORK:
            return [_work(params, say)]
        case NoticeKind.REFUSED:
            return [shapes.note(say("refused"), code=_grant(params))]
        case kind if kind in _NOTES:
            return [shapes.note("\n".join(_NOTES[kind](params | {"request": notice.request_id}, say)))]
        case kind:
            return [shapes.note(say(kind, **params))]


def _work(params: Params, say: Words) -> Outgoing:
    report, stage = params["report"] or {}, params["stage"]
    quoted = {
        "culprit": params.get("culprit"),
        "blocked_on": report.get("blocked_on"),
        "remaining": report.get("remaining"),
    }
    quotes = [say(f"work.{key}", **{key: _clip(text)}) for key, text in quoted.items() if text]
    if stage == "hold":
        stage = params["release"]
        why = [say(f"reason.{params['reason']}")]
        if params["reason"] == "evidence_unavailable" and params["gap"]:
            why.append(say(f"gap.{params['gap']}"))
        paragraphs = [" ".join(why), *quotes, say(f"work.release.{stage}")]
    else:
        paragraphs = [*quotes, say(f"work.{stage}", **params)]
    return shapes.card(say(f"work.title.{stage}"), _COLOURS[stage], paragraphs)


def _grant(params: Params) -> str:
    entry = {"project": params["project"], "users": [params["user"]], "chats": params["group"] and [params["group"]]}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items() if value]
    return "\n".join(["[[grants]]", *lines])


def _failure(params: Params, say: Words) -> list[str]:
    explained = params["detail"] and params["cause"] in _EXPLAINED
    return [say(f"failure.{params['cause']}"), *([say("detail", detail=_clip(params["detail"]))] if explained else [])]


def _unverified(params: Params, say: Words) -> list[str]:
    what = say(f"unverified.{params['verdict'] if params['sent'] else 'unsent'}", **params)
    remedy = [say("unverified.scope")] if params["problem"] in MISSING_SCOPE else []
    return [what, *remedy, say("unverified.where", **params)]


def _status(params: Params, say: Words) -> list[str]:
    def line(request: Params) -> str:
        why = " " + say(f"reason.{request['reason']}") if request["reason"] else ""
        return say("status.line", text=request["text"], stage=say(f"stage.{request['stage']}")) + why

    lines = _listed([f"• {line(request)}" for request in params["requests"]], say) or [say("status.idle")]
    last = [say("status.last", line=line(params["last"]))] if params["last"] else []
    return [say("status.project", project=params["project"]), *lines, *last]


_NOTES: dict[NoticeKind, Callable[[Params, Words], list[str]]] = {
    NoticeKind.FAILURE: _failure,
    NoticeKind.UNVERIFIED: _unverified,
    NoticeKind.STATUS: _status,
    NoticeKind.UNKNOWN_COMMAND: lambda p, say: [say("unknown_command", command=_clip(p["command"])), "", say("help")],
    NoticeKind.LEFT_OUT: lambda p, say: [say("left_out", kinds=_clip(", ".join(p["kinds"])))],
    NoticeKind.STOPPED: lambda p, say: [say("stopped"), *_listed([f"• {name}" for name in p["requests"]], say)],
    NoticeKind.WHICH_TO_CONTINUE: lambda p, say: [
        say("which_to_continue"),
        *_listed([f"{number}. {name}" for number, name in enumerate(p["requests"], 1)], say),
    ],
}


def _listed(lines: list[str], say: Words) -> list[str]:
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], say("more", count=len(lines) - MAX_LINES)]


def _clip(text: str) -> str:
    return text if len(text) <= MAX_QUOTE_CHARACTERS else text[:MAX_QUOTE_CHARACTERS] + "…"
