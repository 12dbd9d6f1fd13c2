"""The docs' tables are checked against the code's."""

import re
from pathlib import Path

from bot.chat.commands import COMMANDS
from bot.setup import lark_scopes
from config import settings
from core.stops.phases import TRANSITIONS
from storage.states import MOVES, RELEASED_BY, State

DOCS = Path(__file__).parent.parent / "docs"


def rows(page, heading):
    section = (DOCS / page).read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| `")]


def codes(cell):
    return re.findall(r"`([^`]+)`", cell)


def test_the_hold_reasons_are_listed_in_order_with_their_release():
    words = {"closed": "closed", "a person": "person", "itself": "itself"}
    listed = [(codes(row[0])[0], words[row[-1]]) for row in rows("holds.md", "Reasons")]
    assert listed == list(RELEASED_BY.items())


def test_every_chat_command_is_listed():
    listed = {code.split()[0] for row in rows("chat.md", "Commands") for code in codes(row[0])}
    assert listed == {f"/{name}" for name in COMMANDS}


def test_the_states_are_listed_with_their_moves():
    listed = {codes(row[0])[0]: set(codes(row[-1])) for row in rows("architecture.md", "Request states")}
    reachable = {State.QUEUED}.union(*MOVES.values())
    assert listed == {state: MOVES.get(state, set()) for state in reachable}


def test_the_diagram_of_stop_and_pause_shows_each_change_of_phase():
    arrows = re.findall(r"(\w+) --> (\w+): (.+)", (DOCS / "architecture.md").read_text("utf-8"))
    drawn = {(before, event, after) for before, after, events in arrows for event in events.split(", ")}
    assert drawn == {
        (before.name.lower(), event.name.lower().replace("_", " "), after.name.lower())
        for before, events in TRANSITIONS.items()
        for event, after in events.items()
        if after is not before
    }


def test_each_path_in_the_docs_exists():
    text = "".join(page.read_text("utf-8") for page in (*DOCS.glob("*.md"), DOCS.with_name("README.md")))
    paths = re.findall(r"`((?:bot|config|core|storage|tests)/[\w./]*)`", text)
    assert len(paths) > 20 and [path for path in paths if not (DOCS.parent / path).exists()] == []


def test_every_config_key_is_explained():
    tables = {
        "lark.": settings.Lark,
        "server.": settings.Server,
        "metrics.": settings.Metrics,
        "retention.": settings.Retention,
        "codex.": settings.Codex,
        "claude.": settings.Claude,
        "continuation.": settings.Continuation,
        "chat.": settings.Chat,
        "deadlines.": settings.Deadlines,
        "projects.NAME.": settings.Project,
        "grants[].": settings.Grant,
        "triggers[].": settings.Trigger,
    }
    keys = {prefix + key for prefix, table in tables.items() for key in table.model_fields}
    keys |= {key for key in settings.Settings.model_fields if not any(prefix.startswith(key) for prefix in tables)}
    assert {key for row in rows("configuration.md", "Keys") for key in codes(row[0])} == keys


def test_the_docs_list_what_the_app_needs():
    listed = [codes(row[0])[0] for row in rows("lark.md", "What the app needs")]
    assert listed == [*lark_scopes.SCOPES, *lark_scopes.EVENTS, *lark_scopes.CALLBACKS]
