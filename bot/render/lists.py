"""This module renders the answers of the commands that list or switch things."""

from bot.lark import messages, split
from bot.lark.messages import Outgoing
from bot.render.escape import printable
from bot.render.phrases import MAX_LINES, clip, duration, listed, with_owner
from bot.words import Words
from storage import notice_types

MAX_DIFF_SHOWN_BYTES = 8000


def queue(notice: notice_types.Queue, say: Words) -> list[str]:
    lines = [f"{line.number}. {with_owner(line.text, line.owner_name, say)}" for line in notice.requests]
    return [say("queue.head"), *listed(lines, say)] if lines else [say("queue.empty")]


def projects(notice: notice_types.Projects, say: Words) -> list[str]:
    lines = [f"• {name}" + (say("current") if name == notice.current else "") for name in notice.yours]
    return [*([say("project.unknown")] if notice.unknown else []), say("project.head"), *listed(lines, say)]


def sessions(notice: notice_types.Sessions, say: Words) -> list[str]:
    lines = [
        say("session.line", number=line.number, project=line.project, text=line.text, time=duration(line.seconds, say))
        + (say("current") if line.open else "")
        for line in notice.sessions
    ]
    unknown = [say("session.unknown")] if notice.unknown else []
    return [*unknown, say("session.head"), *lines] if lines else [say("session.none")]


def model(notice: notice_types.Model, say: Words) -> list[str]:
    def named(model: str | None, effort: str | None) -> str:
        return " ".join(filter(None, [model or say("model.unnamed"), effort]))

    head = [say(f"model.{notice.how}", model=named(notice.model, notice.effort))]
    if default := notice.default:
        in_use = (default.model, default.effort) == (notice.model, notice.effort) and notice.how == "listed"
        head.append(say("model.is_default" if in_use else "model.way_back", model=named(default.model, default.effort)))
    lines = [f"• {offered} ({', '.join(efforts)})" for offered, efforts in notice.models.items()]
    return [*head, *listed(lines, say)]


def diff(notice: notice_types.Diff, say: Words) -> list[Outgoing]:
    """A long diff comes as a file, since nobody reads it in a chat."""
    changes = notice.changes
    if not changes or not changes.summary:
        return [messages.note(say("diff.none" if changes else "diff.no_repository"))]
    head = "\n".join([say("diff.cut" if changes.cut else "diff.head"), *_changed_files(changes, say)])
    if split.fits(shown := printable(changes.diff[: MAX_DIFF_SHOWN_BYTES + 1]), MAX_DIFF_SHOWN_BYTES):
        return [messages.note(head, code=shown)]
    return [messages.note(head), messages.file({"name": "changes.diff", "text": changes.diff})]


def _changed_files(changes: notice_types.Changes, say: Words) -> list[str]:
    """New files are not in the diff, so this list is the only place that names them."""
    entries = changes.summary.splitlines()
    lines = [clip(printable(entry[:101]), 100) for entry in entries[:MAX_LINES]]
    new_files = [say("diff.new_files")] if any(line.startswith("??") for line in lines) else []
    if changes.summary_cut:  # Git's output ends in the middle of an entry.
        lines.append(say("diff.long_list_cut", shown=len(lines), count=len(entries) - 1))
    elif len(entries) > MAX_LINES:
        lines.append(say("diff.list_cut", shown=MAX_LINES, count=len(entries)))
    return lines + new_files
