"""The docs are checked against the code, and their links against each other."""

import re
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from bot.chat.commands import COMMANDS
from bot.cli import app
from bot.setup import lark_scopes
from config import settings
from core.stops.phases import TRANSITIONS
from storage.states import MOVES, RELEASED_BY, State

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
MARKDOWN = MarkdownIt().enable("table")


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
    text = "".join(page.read_text("utf-8") for page in PAGES)
    paths = re.findall(r"`((?:bot|config|core|storage|tests)/[\w./]*)`", text)
    assert len(paths) > 20 and [path for path in paths if not (ROOT / path).exists()] == []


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


def command_lines(command, line):
    """Yield each command that can be run. A group counts only if it runs without a subcommand."""
    subcommands = getattr(command, "commands", {})
    if not subcommands or (command.invoke_without_command and line != "carryon"):
        yield line
    for name, subcommand in subcommands.items():
        yield from command_lines(subcommand, f"{line} {name}")


def test_every_command_of_the_command_line_is_listed():
    listed = {code for row in rows("cli.md", "Commands") for code in codes(row[0])}
    assert listed == {"carryon --version", *command_lines(typer.main.get_command(app), "carryon")}


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings, without those of repeated headings."""
    tokens = MARKDOWN.parse(page.read_text("utf-8"))
    headings = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(part.content for part in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    html = MARKDOWN.render(page.read_text("utf-8"))
    for link in re.findall(r'<(?:a|img)\b[^>]*?\b(?:href|src)="([^"]*)"', html):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if not url.scheme and (not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target))):
            yield unquote(link)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_relative_link_leads_to_a_file_and_a_heading(page):
    assert list(broken_links(page)) == []


def test_a_link_to_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    good = "[a](#the-run-命令) [b](page.md#the-run-命令) [c](https://example.com/#x) `[d](code.md)`"
    page.write_text(f"# The `/run` 命令\n\n{good} [e](#gone) [f](gone.md) ![g](gone.png)", "utf-8")
    assert list(broken_links(page)) == ["#gone", "gone.md", "gone.png"]


def test_each_page_that_the_source_names_exists():
    files = [file for folder in ("bot", "config", "core", "storage") for file in (ROOT / folder).rglob("*.py")]
    named = {name for file in files for name in re.findall(r"docs/([\w.]+\.md)", file.read_text("utf-8"))}
    assert named and {name for name in named if not (DOCS / name).exists()} == set()


def texts(table):
    for value in table.values():
        yield from texts(value) if isinstance(value, dict) else [value]


@pytest.mark.parametrize(("page", "language"), [("guide.md", "en"), ("guide.zh.md", "zh")])
def test_the_guide_quotes_the_words_of_the_bot(page, language):
    """In a guide, curly quotes mark a whole label or title of the bot."""
    catalogue = tomllib.loads((ROOT / "bot" / "words" / f"{language}.toml").read_text("utf-8"))
    labels = {str(text).rstrip(":：.。") for text in texts(catalogue)}
    quoted = set(re.findall(r"“(.+?)”", (DOCS / page).read_text("utf-8")))
    assert len(quoted) > 5 and quoted - labels == set()


def test_the_buttons_are_listed_with_their_labels_in_both_languages():
    table = (DOCS / "chat.md").read_text("utf-8").split("\n## Buttons\n\n")[1].split("\n\n")[0]
    cells = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    listed = {pair for en, zh, *_ in cells for pair in zip(en.split(", "), zh.split(", "), strict=True)}
    en, zh = (tomllib.loads((ROOT / "bot" / "words" / f"{name}.toml").read_text("utf-8")) for name in ("en", "zh"))
    assert listed == {(label, zh[kind][key]) for kind in ("button", "choice") for key, label in en[kind].items()}
