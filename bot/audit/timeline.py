"""A request's story for people: the same document as the JSON, laid out as one timeline."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from bot.lark.shapes import Outgoing
from bot.text import printable

Json = dict[str, Any]
Event = tuple[str, str, list[str]]
"""A time, a heading, and the lines below it."""


def of(story: Json) -> Group:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for at, heading, lines in sorted(_events(story), key=lambda event: event[0]):
        body = Text(printable(heading), style="bold").append(
            printable("".join(f"\n{line}" for line in lines)), "not bold"
        )
        table.add_row(f"{datetime.fromisoformat(at).astimezone():%m-%d %H:%M:%S}", body)
    title = f"{story['message_id']}: {story['state']} (project {story['project']}, chat {story['chat_id']})"
    return Group(Text(printable(title), style="bold"), table)


def _events(story: Json) -> Iterator[Event]:
    how = f"continued {story['parent']}" if story["parent"] else "asked"
    yield (
        story["at"],
        f"{story['owner']} {how}",
        [story["text"], *(f"(continued by {it})" for it in story["continued_by"])],
    )
    for turn in story["turns"]:
        lines = [f"{call['tool']}: {call['command']}" if call["command"] else call["tool"] for call in turn["calls"]]
        lines += [f"steered by {steer['by']} ({steer['status']}): {steer['text']}" for steer in turn["steers"]]
        if turn["report"]:
            lines.append(f"reported as remaining: {turn['report']['remaining']}")
        yield turn["at"], f"Turn {turn['id']}: {turn['status']}", lines
    for asked in story["questions"]:
        given = asked["choice"] or asked["answer"] or "no answer"
        lines = [asked["subject"]["text"], *(" ".join(path) for path in asked["subject"]["paths"])]
        lines.append(f"{given} (from {asked['answered_by']})" if asked["answered_by"] else given)
        yield asked["at"], f"Asked: {asked['subject']['kind']}", [line for line in lines if line]
    for decision in story["decisions"]:
        yield decision["at"], *_decision(decision)
    for told in (*story["replies"], *story["notices"]):
        if told["sent"]["msg_type"] == "reaction":
            continue
        changed = told["degraded"] and f"sent as {told['degraded']}"
        verdict = ", ".join(filter(None, [told["verdict"] or "not read back", told["problem"], changed]))
        heading = f"{'Reply' if told['kind'] == 'answer' else 'Notice'} {told['message_id'] or '(not sent)'}: {verdict}"
        yield told["at"], heading, [Outgoing(**told["sent"]).text]


def _decision(decision: Json) -> tuple[str, list[str]]:
    readback = decision["evidence"]["readback"] or {"findings": [], "excuses": []}
    lines = [f"found {finding['what']} {finding['ref']}" for finding in readback["findings"]]
    lines += [f"excused {excuse['ref']}: {excuse['why']}" for excuse in readback["excuses"]]
    lines += [f"missing: {gap}" for gap in decision["evidence"]["gaps"]]
    if decision["inventory_sha256"]:
        lines.append(f"inventory {decision['inventory_sha256'][:16]}…")
    return f"Held: {decision['reason']}" if decision["reason"] else "Dispatched the continuation", lines
