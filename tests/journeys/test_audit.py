"""The audit's commands and its page, over one set of requests that the real service has handled."""

import asyncio
import contextlib
import csv
import getpass
import hashlib
import io
import json
import os
import re
import shutil
import socket
import subprocess
from datetime import UTC, datetime
from subprocess import PIPE
from types import SimpleNamespace

import aiohttp
import pytest
from playwright.async_api import async_playwright
from typer.testing import CliRunner

from bot.audit import export
from bot.audit.web import site as web_site
from bot.cli import app
from bot.demo.lark.message import card_buttons
from bot.demo.model import Say, report
from tests.journeys.audited import (
    CONTROLS,
    MISFIT,
    TOKEN,
    Store,
    carried_on,
    carryon,
    eventful,
    garbled,
    interrupted,
    markup,
)
from tests.journeys.world import ADMIN

RAW = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\u2066\u061c]")


@pytest.fixture(scope="module")
async def made(shared_world, tmp_path_factory):
    with shared_world.borrowed() as world:
        chats = {scene: world.chat() for scene in (eventful, interrupted, garbled, carried_on)}
        since, ids = datetime.now(UTC).isoformat(), {}
        for scene, chat in chats.items():
            ids |= await scene(chat)
        store = Store(tmp_path_factory.mktemp("audit"), world.service.data_dir / "carryon.db")
    return SimpleNamespace(store=store, since=since, chats=chats, **ids)


@pytest.fixture
def store(made):
    return made.store


@pytest.fixture
def copy(store, tmp_path):
    return Store(tmp_path, store.file)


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


def test_nothing_is_marked_where_the_turns_items_were_not_recorded(made, copy):
    triggers = [
        f"DROP TRIGGER {name}" for (name,) in copy.execute("SELECT name FROM sqlite_master WHERE type='trigger'")
    ]
    copy.execute(*triggers, "UPDATE records SET facts = json_remove(facts, '$.items')")
    assert {call["witness_only"] for call in copy.json("audit", "show", made.held)["turns"][0]["calls"]} == {None}


def test_the_timeline_tells_it_all_in_order(made, store):
    shown, owner = store.out("audit", "show", made.held), made.chats[eventful].user
    expected = [
        f"{owner} asked",
        f"Turn {made.held}",
        f"One (from {owner})",
        f"allow (from {ADMIN})",
        "Bash: true # approved  [completed, exit 0]",
        "+<b>patched</b>",
        "apply_patch  [seen only by the witness]",
        f"Steered by {owner}",
        "Reported as remaining",
        "Held: blocked",
        "rules version 1",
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


async def test_erased_content_is_called_erased_everywhere(made, copy):
    copy.execute("UPDATE contents SET salt = '', body = 'null'")
    story = copy.json("audit", "show", made.held)
    (turn,) = story["turns"]
    parts = [story, turn, *turn["calls"], *turn["steers"], *story["questions"], *story["replies"], *story["notices"]]
    assert (story["text"], {part["erased"] for part in parts}) == (None, {True})
    assert f"allow (from {ADMIN})" in copy.out("audit", "show", made.held)
    assert "Stopped by [erased]" in copy.out("audit", "show", made.stop)
    for words in (["audit", "list"], ["holds"], ["audit", "export", "--format", "csv"]):
        assert "[erased]" in copy.out(*words)
    async with copy.site() as site, signed_in(site) as http:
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
    assert "Remedy: Continue (or /continue)" in shown


def test_only_an_open_hold_can_be_dismissed_and_only_once(made, copy):
    assert "has no open hold" in copy.run("holds", "dismiss", made.garbled).stderr
    assert "concerns several requests" in copy.run("holds", "dismiss", made.stop).stderr
    first = CliRunner().invoke(app, ["holds", "--config", str(copy.config), "dismiss", made.card])
    assert first.stdout.startswith(f"Dismissed {made.held}")
    assert copy.run("holds", "dismiss", made.held).exit_code == 1
    assert made.held not in copy.out("holds")


async def test_a_dismissal_from_the_shell_closes_the_card_whether_the_service_runs_or_starts_later(own_world):
    chats, service = [own_world.chat(), own_world.chat()], own_world.service
    await service.start()
    requests = [await chat.ask("Go.", report("More.", blocked_on="A key."), Say("Half.")) for chat in chats]
    cards = [await chat.hears(request, "Held") for chat, request in zip(chats, requests, strict=True)]
    for chat, request, card, running in zip(chats, requests, cards, (True, False), strict=True):
        await chat.settle()
        if not running:
            await service.stop()
        assert carryon(service.config_file, "holds", "dismiss", request.id).exit_code == 0
        if not running:
            await service.start()
        assert await chat.hears(request, "stopped or dismissed") is card
        assert card_buttons(card.content) == {}
        (dismissal,) = (await chat.reaches(request, "stopped"))["interventions"]
        assert (dismissal["kind"], dismissal["by"]) == ("dismissed", f"shell:{getpass.getuser()}")


@contextlib.asynccontextmanager
async def signed_in(site):
    async with aiohttp.ClientSession(site.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        await http.get(site.link, raise_for_status=True)
        yield http


async def test_nothing_is_served_without_the_token(made, store):
    async with store.site() as site, aiohttp.ClientSession(site.url) as http:
        for path in ("/", f"/show?id={made.held}", "/other", "/?token=", "/?token=口令", f"/?token={TOKEN[:-1]}"):
            async with http.get(path) as response:
                assert (response.status, "om_" in await response.text(), response.cookies) == (401, False, {})
                assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert (await http.post("/", data=b"token=\xff")).status == 401
        async with http.get("/", params={"state": "held", "token": TOKEN}, allow_redirects=False) as response:
            (cookie,) = response.cookies.values()
            assert (response.headers["Location"], cookie["httponly"], cookie["samesite"]) == (
                "/?state=held",
                True,
                "Lax",
            )
            assert (response.headers["Referrer-Policy"], response.headers["Cache-Control"]) == (
                "no-referrer",
                "no-store",
            )
        assert (await http.get("/", cookies={cookie.key: cookie.value[:-1]})).status == 401
        assert (await http.get("/", cookies={cookie.key: cookie.value})).status == 200


async def test_the_page_explains_bad_input_and_takes_no_writes(store):
    async with store.site() as site, signed_in(site) as http:
        for path, status, words in [
            ("/?since=soon", 400, "is not a time"),
            ("/?before=om_none", 400, "is not on record"),
            ("/show?id=om_none", 404, "is not on record"),
            ("/show?id=%00%ff", 404, "is not an id"),
            ("/?until=900d", 200, "No request matches"),
        ]:
            async with http.get(path) as response:
                assert (response.status, words in await response.text()) == (status, True)
        assert [(await http.request(method, "/")).status for method in ("POST", "PUT", "DELETE")] == [405] * 3


def test_the_page_refuses_the_webhooks_port_and_a_weak_token(store, tmp_path):
    def refusal(*options):
        result = store.run("audit", "web", *options)
        assert result.exit_code == 1
        return result.stderr

    (weak := tmp_path / "token").write_text("short\n")
    assert "is the webhook's port" in refusal("--listen", "127.0.0.1:18080")
    assert "not a host and a port" in refusal("--listen", "8765")
    assert "at least 16" in refusal("--token-file", str(weak))
    assert "cannot be read" in refusal("--token-file", str(tmp_path / "none"))


async def test_a_port_that_is_taken_is_explained(store):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(web_site.CannotServe, match="already in use"):
        async with web_site.Site(None, port=taken.getsockname()[1]):
            pass


async def test_the_command_serves_under_a_given_token_and_never_prints_it(world, made, store):
    command = [*world.service.command("audit", "web", "--listen", "127.0.0.1:0")[:-1], store.config]
    env = world.service.env | {"CARRYON_AUDIT_TOKEN": TOKEN}
    process = await asyncio.create_subprocess_exec(*command, env=env, stdout=PIPE, stderr=PIPE)
    try:
        line = await process.stdout.readline()
        url = re.search(r"http://127\.0\.0\.1:\d+/(?=,)", line.decode())[0]
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
            assert made.held in await (await http.post(url, data={"token": TOKEN})).text()
    finally:
        process.terminate()
        rest = await process.communicate()
    assert (process.returncode, rest) == (0, (b"", b""))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
async def test_on_a_phone_the_page_shows_markup_as_text_and_loads_nothing_else(made, copy, monkeypatch):
    monkeypatch.setattr(web_site, "PAGE_SIZE", 4)
    copy.execute(
        "UPDATE sessions SET project = '<img src=x>&' || project, chat_id = '\"><img src=x>' || chat_id",
        "UPDATE requests SET owner = '<script>' || owner",
    )
    async with copy.site() as site, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 360, "height": 740}, is_mobile=True)
        loaded, complaints = set(), []
        page.on("request", lambda request: loaded.add((request.resource_type, request.url.startswith(str(site.url)))))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

        async def text():
            await page.wait_for_load_state()
            assert await page.locator("img, script, main i, .timeline b").count() == 0
            assert await page.evaluate("document.documentElement.scrollWidth") == 360
            shown = await page.locator("body").text_content()
            assert not RAW.search(shown)
            return shown

        await page.goto(str(site.url.with_query(since=made.since)))
        await page.get_by_label("Token").fill(TOKEN)
        await page.get_by_role("button", name="Sign in").click()
        await page.get_by_role("link", name="Older").click()
        assert "<img src=x>&project" in await text()
        assert await page.locator(".requests li").count() == 2
        await page.get_by_label("Hold reason", exact=False).and_(page.locator("select")).select_option("blocked")
        await page.get_by_role("button", name="Apply").click()
        await page.wait_for_url("**reason=blocked**")
        assert await page.locator(".legend li").all_inner_texts() == ["held 1", "blocked 1"]
        assert (await page.locator("rect.held").bounding_box())["height"] > 50
        await page.locator(".where a").first.click()
        await page.locator(".requests .ask").click()
        await page.wait_for_url("**/show?*")
        await page.evaluate("document.querySelectorAll('details').forEach((it) => it.open = true)")
        shown = await text()
        for field in ("request", "question", "because", "command", "steer", "remaining", "blocked", "reply"):
            assert markup(field).partition("\x1b")[0] in shown
        assert await page.get_by_text("seen only by the witness").count() == 1

        await page.get_by_role("searchbox").fill(made.garbled)
        await page.keyboard.press("Enter")
        await page.wait_for_url(f"**{made.garbled}")
        await text()
        assert [await page.locator(tag).all_inner_texts() for tag in ("del", "ins")] == [["ten"], ["<i>nine</i>"]]
        await page.goto(str(site.url.with_query(project='"><img src=x>')))
        assert "'\"><img src=x>' is not on record" in await text()
        assert loaded == {("document", True)}
        assert [line for line in complaints if not re.search("status of 40[01]", line)] == []
