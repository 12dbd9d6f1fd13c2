"""This module lays out the audit for a terminal. All text passes through `_text`, so none of it can control one."""

import json
from collections.abc import Callable, Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from bot.audit import meanings, timeline, wording
from bot.audit.comparison import Comparison, Runs
from bot.audit.document import Json
from bot.audit.meanings import Term
from bot.audit.timeline.moment import Moment, Point, Quote
from bot.audit.usage import COUNTS
from bot.audit.wording import Person
from bot.render.escape import printable
from bot.render.phrases import clip, one_line

EXCERPT = 120
FOLD_CHARACTERS = 4000
_COLOURS = {"plain": "", "good": "green", "warn": "yellow", "bad": "red"}


def show(parts: Iterable[RenderableType]) -> None:
    console = Console()
    for part in parts:  # A line is not wrapped, so that grep can match it.
        console.print(part, soft_wrap=isinstance(part, Text))


def remark(text: str) -> None:
    """Print to standard error, so that the remark stays out of what a program reads."""
    Console(stderr=True).print(_text(text, "dim"), soft_wrap=True)


def story(story: Json, full: bool = False) -> Iterator[RenderableType]:
    """Unless `full` is set, each long text is cut short."""
    title = f"{story['message_id']}: {story['status']} (project {story['project']}, chat {story['chat_id']})"
    yield _text(title, "bold")
    yield from map(_term, meanings.of_request(story))
    for it in story["waits_on"]:
        why, command = meanings.of("obstacle", it["why"]), one_line(it["command"] or "")
        yield _text(" ".join(wording.present("Waits on:", it["request_id"], why, command)))
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for event in timeline.of(story):
        table.add_row(wording.local(event.at, "%m-%d %H:%M:%S"), Group(*_event(event, str if full else _folded)))
    yield from (table, _text(f"Usage: {wording.tokens(story['usage'])}", "dim"))


def listing(requests: list[Json]) -> Iterator[RenderableType]:
    """This is not a table, since Lark's ids are too long to fit side by side, and must stay whole to be copied."""
    for request in requests:
        reasons = request["reasons"] and f"was held: {', '.join(request['reasons'])}"
        outcome = filter(None, [reasons, request["verdict"] and f"reply {request['verdict']}"])
        status = _text(request["status"], _COLOURS[wording.tone_of(request["status"])])
        when = _text(wording.local(request["at"], "%Y-%m-%d %H:%M:%S"), "dim")
        yield Text("  ").join([when, _text(request["message_id"], "bold"), status, *map(_text, outcome)])
        yield from _about(request)
        if request["status"] != "done":
            yield _text(f"  {' '.join(term.meaning for term in meanings.of_request(request))}", "dim")
        if request["parent"]:
            yield _text("  It takes up an earlier request, which `carryon audit show` names.", "dim")
        if (match := request.get("match")) and match["in"] != "request":
            yield _text(f"  In its {match['in']}: {match['excerpt']}")
    if not requests:
        yield _text("No request matches.")


def refusals(refusals: list[Json]) -> Iterator[RenderableType]:
    for it in refusals:
        when = _text(wording.local(it["at"], "%Y-%m-%d %H:%M:%S"), "dim")
        yield Text("  ").join([when, _text(f"{Person(it['sender'], it['sender_name'])} in {it['chat_id']}", "bold")])
        yield from (_text(f"  {one_line(wording.text_of(it))}"), _text(f"  {it['outcome']}", "dim"))
    if not refusals:
        yield _text("Nobody has been refused.")


def runs(runs: list[Json]) -> Iterator[RenderableType]:
    for run in runs:
        when = _text(wording.local(run["at"], "%Y-%m-%d %H:%M:%S"), "dim")
        status = _text(run["status"], _COLOURS[wording.tone_of(run["status"])])
        yield Text("  ").join([when, _text(run["id"], "bold"), status, *map(_text, filter(None, [run["reason"]]))])
        by = " ".join(filter(None, [run["kind"], run["name"]]))
        yield _text(f"  {by}, for {run['owner']} in {run['chat_id']}, project {run['project']}", "dim")
    if not runs:
        yield _text("No run matches.")


def holds(holds: list[Json]) -> Iterator[RenderableType]:
    for hold in holds:
        age = _text(f"for {wording.duration(hold['age_seconds'])}")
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
        when = grant["at"] and wording.local(grant["at"], "%Y-%m-%d %H:%M:%S")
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


def _about(request: Json) -> Iterator[RenderableType]:
    line = " ".join(wording.text_of(request).split())
    yield _text(f"  {clip(line, EXCERPT)}")
    yield _text(f"  {wording.owner_of(request)} in {request['chat_id']}, project {request['project']}", "dim")


def _event(event: Moment, fold: Callable[[str], str]) -> Iterator[RenderableType]:
    heading = _text(event.heading + (f" by {event.by}" if event.by else ""), "bold")
    if brief := event.code and "\n" not in event.code and len(event.code) < FOLD_CHARACTERS:
        heading.append(": ").append(_text(event.code, "not bold cyan"))
    if event.tags:
        heading.append(_text(f"  [{', '.join(event.tags)}]", _COLOURS[event.tone]))
    if event.ref:
        heading.append(_text(f" {event.ref}", "not bold dim"))
    yield heading
    # The body is indented, so that no stored text can pass for a heading.
    body = [
        _text("" if brief else fold(event.code.rstrip("\n")), "cyan"),
        _text(fold(event.text)),
        *(_text(fold(_quote(it))) for it in event.quotes),
        *map(_term, event.terms),
        *(_point(it, fold) for it in event.points),
        *(_text(fold(it), "dim") for it in event.notes),
        *(_text(f"{it.label} {it.request_id}", "dim") for it in event.links),
    ]
    yield from (_indented(line) for line in body if line)
    if event.reply:
        yield _indented(_reply(event.reply, fold))


def _folded(text: str) -> str:
    if len(text) <= FOLD_CHARACTERS:
        return text
    return f"{text[:FOLD_CHARACTERS]}\n… and {len(text) - FOLD_CHARACTERS:,} more characters, which --full prints."


def _quote(quote: Quote) -> str:
    """Each message takes one line, so that its text cannot pass for another person's message."""
    return " ".join([f"{quote.author or 'The bot'}:", json.dumps(quote.text, ensure_ascii=False), *quote.attached])


def _term(term: Term) -> Text:
    return _text(f"{term.code}: ", "dim").append(_text(term.meaning, "not dim"))


def _point(point: Point, fold: Callable[[str], str]) -> Text:
    link = _text(f"\n  {point.link.label} {point.link.request_id}" if point.link else "", "dim")
    return _term(point.term).append(_text(point.code and f"\n  {fold(point.code)}", "not dim cyan")).append(link)


def _reply(reply: Comparison, fold: Callable[[str], str]) -> RenderableType:
    titles = ("", "Sent", "Lark returned")
    table = Table(*(Column(title, overflow="fold") for title in titles), header_style="dim", border_style="dim")
    for it in reply.differences:
        table.add_row(it.what, _text(it.sent, "red"), _text(it.returned, "green"))
    if reply.same or reply.returned is None:
        return Group(_text(fold(reply.sent)), *([table] if reply.differences else []))
    sent, returned = reply.diff()
    table.add_row("Text", _runs(sent, "red underline"), _runs(returned, "green underline"))
    return table


def _runs(runs: Runs, style: str) -> Text:
    return Text().join(_text(piece, style if changed else "") for piece, changed in runs)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")


def _indented(part: RenderableType) -> Padding:
    return Padding(part, (0, 0, 0, 2), expand=False)
