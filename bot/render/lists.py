"""This module renders the answers of the commands that list or switch things."""

from bot.lark import messages, split
from bot.lark.messages import Outgoing
from bot.render.escape import printable
from bot.render.phrases import Params, clip, duration, listed
from bot.words import Words

MAX_DIFF_SHOWN_BYTES = 8000


def queue(params: Params, say: Words) -> list[str]:
    lines = [f"{line['number']}. {line['text']}" for line in params["requests"]]
    return [say("queue.head"), *listed(lines, say)] if lines else [say("queue.empty")]


def projects(params: Params, say: Words) -> list[str]:
    lines = [f"• {name}" + (say("current") if name == params["current"] else "") for name in params["yours"]]
    return [*([say("project.unknown")] if params["unknown"] else []), say("project.head"), *listed(lines, say)]


def sessions(params: Params, say: Words) -> list[str]:
    lines = [
        say("session.line", **line, time=duration(line["seconds"], say)) + (say("current") if line["open"] else "")
        for line in params["sessions"]
    ]
    unknown = [say("session.unknown")] if params.get("unknown") else []
    return [*unknown, say("session.head"), *lines] if lines else [say("session.none")]


def model(params: Params, say: Words) -> list[str]:
    name = " ".join(filter(None, [params["model"], params["effort"]])) or say("model.default")
    lines = [f"• {offered} ({', '.join(efforts)})" for offered, efforts in params.get("models", {}).items()]
    return [say(f"model.{params['how']}", model=name), *listed(lines, say)]


def diff(params: Params, say: Words) -> list[Outgoing]:
    """A long diff comes as a file, since nobody reads it in a chat."""
    changes = params["changes"]
    if not changes or not changes["summary"]:
        return [messages.note(say("diff.none" if changes else "diff.no_repository"))]
    files = [clip(printable(line[:101]), 100) for line in listed(changes["summary"].splitlines(), say)]
    head = "\n".join([say("diff.cut" if changes["cut"] else "diff.head"), *files])
    if split.fits(shown := printable(changes["diff"][: MAX_DIFF_SHOWN_BYTES + 1]), MAX_DIFF_SHOWN_BYTES):
        return [messages.note(head, code=shown)]
    return [messages.note(head), messages.file({"name": "changes.diff", "text": changes["diff"]})]
