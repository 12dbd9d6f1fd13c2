"""This module lays out the audit for a terminal. All text passes through `_text`, so none of it can control one."""

from collections.abc import Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from bot.audit import timeline
from bot.audit.comparison import Comparison, Runs
from bot.audit.document import Json
from bot.audit.timeline import Moment
from bot.audit.usage import COUNTS
from bot.render.escape import printable
from bot.render.phrases import clip

EXCERPT = 120
_COLOURS = {"plain": "", "good": "green", "warn": "yellow", "bad": "red"}


def show(parts: Iterable[RenderableType]) -> None:
    console = Console()
    for part in parts:  # A line is not wrapped, so that grep can match it.
        console.print(part, soft_wrap=isinstance(part, Text))


def remark(text: str) -> None:
    """Print to standard error, so that the remark stays out of what a program reads."""
    Console(stderr=True).print(_text(text, "dim"), soft_wrap=True)


def story(story: Json) -> Iterator[RenderableType]:
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for event in timeline.of(story):
        table.add_row(timeline.local(event.at, "%m-%d %H:%M:%S"), Group(*_event(event)))
    title = f"{story['message_id']}: {story['state']} (project {story['project']}, chat {story['chat_id']})"
    yield from (_text(title, "bold"), table, _text(f"Usage: {timeline.tokens(story['usage'])}", "dim"))


def listing(requests: list[Json]) -> Iterator[RenderableType]:
    """This is not a table, since Lark's ids are too long to fit side by side, and must stay whole to be copied."""
    for request in requests:
        reasons = request["reasons"] and f"held: {', '.join(request['reasons'])}"
        outcome = filter(None, [reasons, request["verdict"] and f"reply {request['verdict']}"])
        state = _text(request["state"], _COLOURS[timeline.tone_of(request["state"])])
        when = _text(timeline.local(request["at"], "%Y-%m-%d %H:%M:%S"), "dim")
        yield Text("  ").join([when, _text(request["message_id"], "bold"), state, *map(_text, outcome)])
        yield from _about(request)
    if not requests:
        yield _text("No request matches.")


def runs(runs: list[Json]) -> Iterator[RenderableType]:
    for run in runs:
        when = _text(timeline.local(run["at"], "%Y-%m-%d %H:%M:%S"), "dim")
        status = _text(run["status"], _COLOURS[timeline.tone_of(run["status"])])
        yield Text("  ").join([when, _text(run["id"], "bold"), status, *map(_text, filter(None, [run["reason"]]))])
        by = " ".join(filter(None, [run["kind"], run["name"]]))
        yield _text(f"  {by}, for {run['owner']} in {run['chat_id']}, project {run['project']}", "dim")
    if not runs:
        yield _text("No run matches.")


def holds(holds: list[Json]) -> Iterator[RenderableType]:
    for hold in holds:
        age = _text(f"for {_age(hold['age_seconds'])}")
        yield Text("  ").join([_text(hold["message_id"], "bold"), _text(hold["reason"], "yellow"), age])
        yield from _about(hold)
        yield from (_text(f"  Why: {hold['why']}"), _text(f"  Remedy: {hold['remedy']}"))
    yield _text("To drop one from here: carryon holds dismiss ID" if holds else "No work is held.", "dim")


def grants(grants: list[Json]) -> Iterator[RenderableType]:
    for grant in grants:
        who = _person(grant["user"], grant["name"]) if grant["user"] else "members"
        places = ["direct chat", *grant["chats"]] if grant["kind"] == "user" else grant["chats"]
        where = _text("excluded as a member", "red") if grant["kind"] == "excluded" else _text(", ".join(places))
        yield Text("  ").join([_text(grant["project"], "bold"), _text(who), where])
        when = grant["at"] and timeline.local(grant["at"], "%Y-%m-%d %H:%M:%S")
        source = f"by {_person(grant['by'], grant['by_name'])} at {when}" if when else "in the config"
        yield _text(f"  {source}" + ("" if grant["project_exists"] else "; the config has no such project"), "dim")
    if not grants:
        yield _text("Nobody is let in. An admin can send /grant in the chat.")


def usage(by: str, rows: list[Json]) -> Iterator[RenderableType]:
    if not rows:
        yield _text("Nothing was used in this period.")
        return
    table = Table(Column(by.title(), "Total", overflow="fold"), box=None, show_footer=True, pad_edge=False)
    for count in COUNTS:
        total = f"{sum(row[count] for row in rows):,}"
        table.add_column(count.removesuffix("_tokens").title(), total, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(_text(_person(row[by], row.get("name"))), *(f"{row[count]:,}" for count in COUNTS))
    yield table


def _person(open_id: str, name: str | None) -> str:
    return f"{name} ({open_id})" if name else open_id


def _age(seconds: int) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds // size} {unit}"
    return f"{seconds} s"


def _about(request: Json) -> Iterator[RenderableType]:
    line = " ".join(timeline.text_of(request).split())
    yield _text(f"  {clip(line, EXCERPT)}")
    yield _text(f"  {timeline.owner_of(request)} in {request['chat_id']}, project {request['project']}", "dim")


def _event(event: Moment) -> Iterator[RenderableType]:
    heading = _text(event.heading, "bold")
    if brief := event.code and "\n" not in event.code:
        heading.append(": ").append(_text(event.code, "not bold cyan"))
    if event.tags:
        heading.append(_text(f"  [{', '.join(event.tags)}]", _COLOURS[event.tone]))
    if event.ref:
        heading.append(_text(f" {event.ref}", "not bold dim"))
    yield heading
    # The body is indented, so that no stored text can pass for a heading.
    body = [
        _text("" if brief else event.code.rstrip("\n"), "cyan"),
        _text(event.text),
        *(_text(it, "dim") for it in event.notes),
    ]
    yield from (_indented(line) for line in body if line)
    if event.reply:
        yield _indented(_reply(event.reply))


def _reply(reply: Comparison) -> RenderableType:
    if reply.same or reply.returned is None:
        returned = "Lark returned the same text." if reply.same else "Nothing was read back."
        return Group(_text(reply.sent), _text(returned, "dim"))
    sent, returned_runs = reply.diff()
    columns = (Column(title, overflow="fold") for title in ("Sent", "Lark returned"))
    table = Table(*columns, header_style="dim", border_style="dim")
    table.add_row(_runs(sent, "red underline"), _runs(returned_runs, "green underline"))
    return table


def _runs(runs: Runs, style: str) -> Text:
    return Text().join(_text(piece, style if changed else "") for piece, changed in runs)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")


def _indented(part: RenderableType) -> Padding:
    return Padding(part, (0, 0, 0, 2), expand=False)
