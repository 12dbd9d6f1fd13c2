"""`carryon doctor`: what it finds, what it advises, and that it leaves everything as it was."""

import contextlib
import json
import socket
import sqlite3

import pytest

from bot.demo.lark import Fault, Quirks
from bot.demo.lark import api as simulated
from bot.demo.model import Say
from bot.demo.service import DidNotStart
from storage.db.database import Database
from tests.journeys.codex_home import set_provider
from tests.journeys.world import processes_in
from tests.lark_advice import follow

GROUP = "oc_trial"


class Report:
    def __init__(self, ran):
        assert ran.stderr == ""
        self.checks = json.loads(ran.stdout)["checks"]
        self.faults = {check["check"] for check in self.checks if check["status"] == "fault"}
        assert ran.returncode == bool(self.faults)

    def __getitem__(self, name):
        """All that it says under one check."""
        return " ".join(filter(None, (v for check in self.checks if check["check"] == name for v in check.values())))


async def doctor(world, *words, mode=0o600):
    world.service.save()
    world.service.config_file.chmod(mode)
    return Report(await world.cli("doctor", "--json", *words))


async def live(world):
    """Without a Codex home, which spares the time of Codex's checks."""
    world.settings["codex"]["home"] += "-none"
    world.lark.is_group[GROUP] = True
    report = await doctor(world, "--live", GROUP)
    report.faults.remove("codex")
    return report


def records_folder(world):
    """Not the service's usual one, whose database is opened when the test ends."""
    (folder := world.folder / "records").mkdir()
    world.settings["data_dir"] = str(folder)
    return folder


async def database(world):
    await Database.open(path := records_folder(world) / "carryon.db").aclose()
    return path


async def test_beside_a_running_turn_it_passes_and_leaves_nothing_behind(own_world):
    world, chat = own_world, own_world.chat(group=True)
    await world.service.start()
    request, gate = await chat.begin("Take your time.", then=[Say("Done.")])

    def state():
        pids = {process.pid for process in processes_in(world.folder)}
        return pids, set(world.service.data_dir.rglob("*")), world.rows("SELECT count(*) FROM runtimes")

    pids, *before = state()
    report = await doctor(world)
    assert report.faults == set() and "needs no login" in report["login"] and "intact" in report["database"]
    assert "can be reached, and no model" in report["provider"] and len(world.model.calls) == 1
    assert f"may read {chat.id}" in report["scopes"] and "cannot be checked" in report["scopes"]
    left, *after = state()
    assert left <= pids and after == before
    assert not any("doctor" in message.text for message in world.lark.messages())
    gate.set()
    await chat.hears(request, "Done.")


async def test_every_fault_is_found_in_one_run_with_its_fix(own_world):
    world = own_world
    world.settings["continuation"]["delay_secs"] = 1
    world.lark.scopes.remove("im:message")
    world.lark.inject(Fault("bot_info", code=230006))
    set_provider(world, requires_openai_auth=True)
    answers = "--help) echo --argv0 --perms --ro-bind-fd --as-pid-1;; --version) echo bubblewrap 0.11.0;;"
    world.put_on_path("bwrap", f'case "$1" in {answers} *) echo "bwrap: No permissions" >&2; exit 1;; esac')
    world.put_on_path("mktemp", "echo 'mktemp: No space left on device' >&2; exit 1")
    records_folder(world).joinpath("carryon.db").write_text("This is not a database. " * 100)
    report = await doctor(world, mode=0o644)
    advice = {
        "config": "did you mean delay_seconds?",
        "config mode": "chmod 600",
        "database": "carryon restore",
        "login": "carryon login",
        "sandbox": "user namespaces",
        "witness": "No space left",
        "bot": "add the Bot feature",
        "scopes": "add the scope im:message ",
    }
    assert report.faults == set(advice)
    assert [name for name, words in advice.items() if words not in report[name]] == []
    assert processes_in(world.folder) == []


async def test_a_wrong_secret_a_missing_key_and_a_locked_database_are_named(own_world):
    own_world.settings["lark"]["app_secret"] = "not-the-secret"
    set_provider(own_world, env_key="PROVIDER_KEY")
    with contextlib.closing(sqlite3.connect(await database(own_world))) as other:
        other.execute("BEGIN IMMEDIATE")
        report = await doctor(own_world)
    assert report.faults == {"credentials", "login", "database"}
    assert "lark.app_secret" in report["credentials"] and "not-the-secret" not in str(report.checks)
    assert "PROVIDER_KEY" in report["login"] and "Close the program" in report["database"]
    assert "unchecked" in report["scopes"]


async def test_a_login_passes_while_a_later_schema_and_an_unreadable_group_do_not(own_world):
    set_provider(own_world, requires_openai_auth=True)
    (own_world.home / "auth.json").write_text('{"OPENAI_API_KEY": "made-up"}')
    with contextlib.closing(sqlite3.connect(await database(own_world))) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    chat = own_world.chat(group=True)
    own_world.lark.is_group[chat.id] = True
    own_world.lark.scopes.remove("im:message.group_msg")
    report = await doctor(own_world)
    assert report.faults == {"database", "scopes"} and "is logged in" in report["login"]
    assert "Upgrade Carryon" in report["database"] and "add the scope im:message.group_msg" in report["scopes"]
    assert "earlier messages" in report["scopes"]


@pytest.mark.parametrize("fault", ["scopes", "bot", "app"])
async def test_the_advice_on_the_lark_app_works_when_it_is_followed(own_world, fault):
    world, lark = own_world, own_world.lark
    lark.is_group[world.chat(group=True).id] = True
    world.settings["codex"]["home"] += "-none"
    lark.has_bot, lark.enabled = fault != "bot", fault != "app"
    lark.scopes = set() if fault == "scopes" else lark.scopes
    for _ in range(2):  # Lark names a group's scope only once the app has the general one.
        for check in (await doctor(world)).checks:
            follow(check["fix"] or "", lark)
        if fault != "scopes":
            break
    assert (await doctor(world)).faults == {"codex"}
    assert {"im:message", "im:resource", "im:message.group_msg"} <= lark.scopes


async def test_a_provider_that_cannot_be_reached_is_a_fault_and_a_key_in_the_homes_env_file_counts(own_world):
    (own_world.home / ".env").write_text("PROVIDER_KEY=made-up\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        set_provider(own_world, env_key="PROVIDER_KEY", base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        report = await doctor(own_world)
    assert report.faults == {"provider"} and "connect failed" in report["provider"]
    set_provider(own_world, base_url=f"{own_world.model.url}/mistyped")
    assert "address may be wrong" in (await doctor(own_world))["provider"]


async def test_without_a_config_it_points_to_init(own_world):
    ran = await own_world.cli("doctor")
    assert ran.returncode == 1 and "Fix: Run `carryon init`" in ran.stdout and "To be mended: config." in ran.stdout


async def test_live_finds_the_likelier_side_of_each_fact(own_world):
    report = await live(own_world)
    found = {
        "read delay": "at the first look",
        "own reply": "can read its own reply, and the chat",
        "content_v2": "exactly as it was sent",
        "repeated uuid": "gave the first message again",
        "mention tags": "inert in Markdown code, inert in code blocks, inert in text nodes",
        "local link": "loses its path when it is sent as written. Carryon's form of it reads back as exact",
        "own mention": "as its open id",
        "card": "exactly as sent",
        "open ids": "as this app's",
        "card mention": "as it was sent",
        "click": "clicks go to the webhook",
        "sender name": "shown by name",
        "thread parent": "the thread's root",
    }
    assert report.faults == set() and [name for name, words in found.items() if words not in report[name]] == []
    assert all(check["meaning"] for check in report.checks if check["check"] in found)
    assert len(own_world.lark.messages()) == len(own_world.lark.messages(GROUP)) == 15


async def test_live_finds_the_other_side_and_mentions_only_the_bot(own_world, monkeypatch):
    lark = own_world.lark
    lark.quirks = Quirks(
        content_v2=False,
        mentions_in_code=True,
        mentions_in_text_nodes=True,
        thread_parent_is_root=False,
        invisible_reads=1,
        own_replies_need_group_scope=False,
    )
    lark.scopes.remove("im:message.group_msg")
    monkeypatch.setattr(simulated, "_UUID_WINDOW", 0)

    def placeholder(item):
        if item["msg_type"] == "interactive":
            item["body"]["content"] = '{"elements": [[{"tag": "text", "text": "Upgrade your client"}]]}'

    lark.inject(Fault("get", times=None, rewrite=placeholder))
    lark.inject(Fault("name", rewrite=lambda item: item["sender"].pop("sender_name")))
    report = await live(own_world)
    found = {
        "read delay": "at look 2",
        "own reply": "without im:message.group_msg",
        "content_v2": "no content_v2",
        "repeated uuid": "may show twice",
        "mention tags": "live in Markdown code, live in code blocks, live in text nodes",
        "card": "reads back as different",
        "sender name": "shown by their open id",
        "thread parent": "the message that was answered",
    }
    assert report.faults == {"own reply", "card", "card mention"}
    assert [name for name, words in found.items() if words not in report[name]] == []
    assert {mention.id for message in lark.messages() for mention in message.mentions} == {lark.bot_open_id}


async def test_live_shows_how_markdown_is_respelled_and_outlasts_a_rate_limit(own_world):
    own_world.lark.quirks = Quirks(tables_rewritten_in_v2=True, split_text_runs=True)
    own_world.lark.inject(Fault("create", code=230020))
    report = await live(own_world)
    assert report.faults == set() and "'|:--|--:|' is changed" in report["content_v2"]


async def test_live_without_the_group_scope_tries_only_what_needs_no_reading(own_world):
    own_world.lark.scopes.remove("im:message.group_msg")
    report = await live(own_world)
    assert report.faults == {"own reply"} and "add the scope im:message.group_msg" in report["own reply"]
    assert "unchecked" in report["card"] and "first message again" in report["repeated uuid"]


@pytest.mark.parametrize(("chat", "words"), [("oc_elsewhere", "Add the bot to that chat"), ("team", "not a chat id")])
async def test_live_needs_a_chat_that_the_bot_is_in(own_world, chat, words):
    own_world.settings["codex"]["home"] += "-none"
    own_world.service.save()
    ran = await own_world.cli("doctor", "--live", chat)
    assert ran.returncode == 1 and words in ran.stdout + ran.stderr and own_world.lark.messages() == []


async def test_a_missing_project_and_exposed_credentials_are_named(own_world):
    online, gone = own_world.chat(network=True, hidden_roots=["~/.aws"]), own_world.chat()
    gone.set(path=str(own_world.folder / "missing"))
    for name in (".ssh", ".aws"):
        (own_world.folder / "user" / name).mkdir()
    report = await doctor(own_world)
    assert report.faults == {"config"} and "missing is not a folder" in report["config"]
    assert f"{online.project.name} has the network" in report["sandbox"]
    assert ".ssh" in report["sandbox"] and ".aws" not in report["sandbox"]


async def test_a_shared_folder_that_cannot_be_made_is_a_fault_until_another_is_named(own_world):
    world, chat = own_world, own_world.chat()
    (world.folder / "data-shared").write_text("Root may write any folder, so a file is in the way instead.")
    assert "set shared_dir" in (await doctor(world))["config"]
    with pytest.raises(DidNotStart, match="set shared_dir"):
        await world.service.start()
    world.settings["shared_dir"] = str(world.folder / "elsewhere")
    await world.service.start()
    await chat.output_of("true")
