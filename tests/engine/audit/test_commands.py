"""`carryon audit list`, `show` and `export`, and `carryon holds`."""

import csv
import getpass
import hashlib
import io
import json
import os
import re
import subprocess
from datetime import datetime
from subprocess import PIPE

import pytest
from typer.testing import CliRunner

from bot.audit import export
from bot.cli import app
from bot.demo.lark.message import card_buttons
from bot.demo.model import Say, report
from tests.engine.audit.scenes import CONTROLS, MISFIT, eventful, garbled, interrupted
from tests.journeys.audit.store import RAW, carryon, signed_in
from tests.journeys.world import ADMIN


def test_the_list_is_newest_first_and_says_how_to_page_on(made, store):
    everything = [made.child, made.parent, made.garbled, made.queued, made.stopped, made.held]
    assert store.ids("--since", made.since) == everything
    first = store.run("audit", "list", "--since", made.since, "--limit", "4")
    assert re.findall(r"om_\w+", first.stdout) == everything[:4]
    assert store.ids("--since", made.since, *first.stderr.split()[-2:]) == everything[4:]


def test_each_filter_narrows_the_list(made, store):
    def ids(*options):
        return store.ids("--since", made.since, *options)

    assert ids("--chat", made.chats[interrupted].id) == [made.queued, made.stopped]
    assert ids("--person", made.chats[garbled].user) == ids("--verdict", "different") == [made.garbled]
    assert ids("--project", made.chats[eventful].project.name) == ids("--reason", "blocked") == [made.held]
    assert ids("--state", "stopped", "--reason", "effects_unsettled") == [made.child]
    assert ids("--until", store.json("audit", "show", made.stopped)["at"]) == [made.held]
    assert made.held in store.ids("--since", "1h")
    assert store.out("audit", "list", "--until", "7d").strip() == "No request matches."


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--state", "finished"], "Use one of: queued, running"),
        (["--reason", "x"], "effect_failed"),
        (["--verdict", "x"], "exact, equivalent"),
        (["--since", "yesterday"], "since: 'yesterday' is not a time"),
        (["--since", "1h", "--until", "2h"], "must be earlier"),
        (["--chat", "oc_none"], "chat: 'oc_none' is not on record"),
        (["--person", "Mei"], "starts with ou_"),
        (["--project", "/src/app"], "not its path"),
        (["--project", CONTROLS], "has a character"),
    ],
)
@pytest.mark.parametrize("command", ["list", "export"])
def test_a_filter_that_can_match_nothing_is_an_error(store, command, options, words):
    result = store.run("audit", command, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert words in result.stderr
    assert not RAW.search(result.stderr)


def test_any_related_id_finds_the_story(made, store):
    held, stopped = (store.json("audit", "show", key) for key in (made.held, made.stopped))
    for key in (made.steer, made.card, held["replies"][0]["message_id"], held["turns"][0]["native_turn_id"]):
        assert store.json("audit", "show", key) == held
    for key in (made.pause, made.resume, made.stop, made.stopping, f"{made.stopped}/resume-1"):
        assert store.json("audit", "show", key) == stopped
    assert store.json("audit", "show", made.child)["parent"] == made.parent
    assert f"also concerns: {made.queued}" in store.run("audit", "show", made.stop).stderr
    assert "concerns no request" in store.run("audit", "show", made.help).stderr
    assert not RAW.search(store.run("audit", "show", CONTROLS).stderr)


def test_each_effect_has_its_outcome_and_one_that_codex_left_out_is_marked(made, store):
    (turn,) = store.json("audit", "show", made.held)["turns"]
    effects = [(it["tool"], it["status"], it["exit_code"], it["witness_only"]) for it in turn["calls"] if it["effect"]]
    assert effects == [
        ("Bash", "completed", 0, False),
        ("apply_patch", "completed", None, False),
        ("Bash", "failed", 3, False),
        ("apply_patch", None, None, True),
    ]
    assert ([it["command"] for it in turn["calls"] if it["witness_only"]], turn["unwitnessed"]) == (
        [MISFIT.arguments],
        [],
    )
    assert "exit 4  [failed, exit 4, in the background]" in store.out("audit", "show", made.garbled)


def test_nothing_is_marked_where_the_turns_items_were_not_recorded(made, store_copy):
    triggers = [
        f"DROP TRIGGER {name}" for (name,) in store_copy.execute("SELECT name FROM sqlite_master WHERE type='trigger'")
    ]
    store_copy.execute(*triggers, "UPDATE records SET facts = json_remove(facts, '$.items')")
    assert {call["witness_only"] for call in store_copy.json("audit", "show", made.held)["turns"][0]["calls"]} == {None}


def test_the_timeline_tells_it_all_in_order(made, store):
    shown, owner = store.out("audit", "show", made.held), made.chats[eventful].user
    expected = [
        f"Asked by {owner}",
        f"The agent started a turn {made.held}",
        f"Answered by {owner}",
        f"Allowed by {ADMIN}",
        "Bash: true # approved  [completed, exit 0]",
        "+<b>patched</b>",
        "It changed 1 file: note",
        "apply_patch  [seen only by the witness]",
        f"Corrected by {owner}",
        "Reported as remaining",
        "Held for a person",
        "Usage: ",
    ]
    positions = [shown.index(words) for words in expected]
    assert positions == sorted(positions)
    assert re.search(r"There are ten files\..*There are <i>nine</i> files\.", store.out("audit", "show", made.garbled))


def test_stops_name_who_asked_for_them(made, store):
    def interventions(key):
        return [(it["kind"], it["by"], it["via"]) for it in store.json("audit", "show", key)["interventions"]]

    owner = made.chats[interrupted].user
    assert interventions(made.stopped) == [
        (kind, owner, "message") for kind in ("pause_asked", "resumed", "stop_asked")
    ]
    assert interventions(made.child) == [("stop_asked", ADMIN, "click")]


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_no_command_prints_a_control_character(made, store, options):
    exports = [["audit", "export", *raw, "--format", "jsonl" if options else "csv"] for raw in ([], ["--records"])]
    listings = [[*words, *options] for words in (["audit", "list"], ["audit", "show", made.held], ["holds"])]
    for words in (*exports, *listings):
        printed = store.out(*words)
        assert (RAW.search(printed), "u202e" in printed) == (None, True), words


async def test_erased_content_is_called_erased_everywhere(made, store_copy):
    store_copy.execute("UPDATE contents SET salt = '', body = 'null'")
    story = store_copy.json("audit", "show", made.held)
    (turn,) = story["turns"]
    parts = [story, turn, *turn["calls"], *turn["steers"], *story["questions"], *story["replies"], *story["notices"]]
    assert (story["text"], {part["erased"] for part in parts}) == (None, {True})
    assert f"Allowed by {ADMIN}" in store_copy.out("audit", "show", made.held)
    assert "Stopped by [erased]" in store_copy.out("audit", "show", made.stop)
    for words in (["audit", "list"], ["holds"], ["audit", "export", "--format", "csv"]):
        assert "[erased]" in store_copy.out(*words)
    async with store_copy.site() as site, signed_in(site) as http:
        for path in ("/", f"/show?id={made.held}"):
            assert "[erased]" in await (await http.get(path)).text()


def test_the_export_has_each_story_oldest_first(made, store, monkeypatch):
    monkeypatch.setattr(export, "STORIES_AT_ONCE", 4)
    stories = [json.loads(line) for line in store.out("audit", "export", "--since", made.since).splitlines()]
    assert stories == [store.json("audit", "show", key) for key in reversed(store.ids("--since", made.since))]
    options = "--since", made.since, "--reason", "blocked", "--format", "csv"
    (row,) = csv.DictReader(io.StringIO(store.out("audit", "export", *options)))
    assert (row["message_id"], row["verdicts"], row["text"][:9]) == (made.held, "exact", "'=request")
    assert "apply_patch [seen only by the witness]: *** Begin Patch" in row["commands"].splitlines()


def test_the_raw_export_has_every_record_with_what_its_digest_covers(made, store, monkeypatch):
    def records(*options):
        return [json.loads(line) for line in store.out("audit", "export", "--records", *options).splitlines()]

    monkeypatch.setattr(export, "RECORDS_AT_ONCE", 70)
    everything = records()
    assert [(it["id"],) for it in everything] == store.execute("SELECT id FROM records ORDER BY id")
    assert [*everything[0]][:-2] == [column[1] for column in store.execute("PRAGMA table_info(records)")]
    kept = [it for it in everything if it["content_id"] and it["salt"]]
    assert {
        it["content_sha256"] == hashlib.sha256((it["salt"] + it["content"]).encode()).hexdigest() for it in kept
    } == {True}
    assert records("--chat", made.chats[garbled].id) == [it for it in everything if it["request_id"] == made.garbled]
    since = datetime.fromisoformat(made.since).timestamp()
    assert records("--since", made.since) == [it for it in everything if it["at"] >= since]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "  =1", "\u3000＝1", "＠A1", "\n=1", "\tx", "\u200d﹦1"])
def test_a_cell_that_could_be_a_formula_is_made_text(text):
    assert export.cell(text) == f"'{text}"
    assert export.cell(f"a{text}") == f"a{text}"


@pytest.mark.slow
def test_an_export_into_a_closed_pipe_ends_quietly(world, store):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*world.service.command("audit", "export")[:-1], store.config]
    ended = subprocess.run(command, stdout=writing, stderr=PIPE)
    os.close(writing)
    assert ended.stderr == b""


def test_holds_are_listed_with_their_reason_and_remedy(made, store):
    holds = {hold["message_id"]: hold for hold in store.json("holds")}
    assert holds.keys() & {made.held, made.parent, made.child} == {made.held}
    hold = holds[made.held]
    assert (hold["reason"], hold["released_by"], 0 <= hold["age_seconds"] < 3600) == ("blocked", "person", True)
    shown = store.out("holds")
    assert re.search(rf"{made.held}  blocked  for \d+ \w+", shown)
    assert "Why: The agent needs something from a person first." in shown
    assert "Remedy: Press Continue (or send /continue)" in shown


def test_only_an_open_hold_can_be_dismissed_and_only_once(made, store_copy):
    assert "has no open hold" in store_copy.run("holds", "dismiss", made.garbled).stderr
    assert "concerns several requests" in store_copy.run("holds", "dismiss", made.stop).stderr
    first = CliRunner().invoke(app, ["holds", "--config", str(store_copy.config), "dismiss", made.card])
    assert first.stdout.startswith(f"Dismissed {made.held}")
    assert store_copy.run("holds", "dismiss", made.held).exit_code == 1
    assert made.held not in store_copy.out("holds")


async def test_a_dismissal_from_the_shell_closes_the_card_whether_the_service_runs_or_starts_later(own_world):
    chats, service = [own_world.chat(), own_world.chat()], own_world.service
    await service.start()
    requests = [await chat.ask("Go.", report("More.", blocked_on="A key."), Say("Half.")) for chat in chats]
    cards = [await chat.hears(request, "Unfinished: needs you") for chat, request in zip(chats, requests, strict=True)]
    for chat, request, card, running in zip(chats, requests, cards, (True, False), strict=True):
        await chat.settle()
        if not running:
            await service.stop()
        assert carryon(service.config_file, "holds", "dismiss", request.id).exit_code == 0
        if not running:
            await service.start()
        assert await chat.hears(request, "It was dismissed.") is card
        assert card_buttons(card.content) == {}
        (dismissal,) = (await chat.reaches(request, "stopped"))["interventions"]
        assert (dismissal["kind"], dismissal["by"]) == ("dismissed", f"shell:{getpass.getuser()}")
