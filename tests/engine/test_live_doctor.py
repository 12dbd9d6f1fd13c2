"""`carryon doctor` on the long connection, the disputed facts that `--live` tries, and the file for a bug report."""

import asyncio
import json

import pytest

from bot.demo.lark import Fault, Quirks
from bot.demo.lark.message import card_buttons
from bot.setup import CannotSetUp, bug_report, doctor
from tests.journeys.world import ADMIN
from tests.waiting import until

GROUP = "oc_trial"


@pytest.fixture
def world(own_world, monkeypatch):
    async def no_agent(*_):
        return
        yield

    monkeypatch.setattr(doctor, "_agent", no_agent)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # The command runs in a thread here.
    own_world.settings["lark"]["transport"] = "websocket"
    own_world.lark.is_group[GROUP] = True
    own_world.service.save()
    return own_world


async def examine(world, chat=GROUP, wait=0, save=None):
    findings = doctor.examine(world.service.config_file, chat, False, wait)
    findings = bug_report.saving(findings, save, world.service.config_file) if save else findings
    return {it.check: f"{it.status} {it.found} {it.fix}" async for it in findings}


async def test_it_tries_the_long_connection_and_leaves_the_service_its_own(world):
    chat = world.chat()
    await world.service.start()
    await until(lambda: world.lark.connection.is_open)
    found = await examine(world, wait=60)
    assert found["long connection"].startswith("ok") and world.lark.connection.opened == 2
    assert "Stop the service" in found["click"]
    await chat.settle()


async def test_a_refused_long_connection_is_a_fault_although_the_api_works(world):
    world.lark.connection.refused = True
    found = await examine(world, chat=None)
    assert found["credentials"].startswith("ok")
    assert found["long connection"].startswith("fault") and "may not allow WebSockets" in found["long connection"]


async def test_live_finds_the_other_side_of_the_disputed_facts(world):
    def by_app_id(item):
        for mention in item.get("mentions", []):
            mention["id"] = world.lark.app_id if mention["id"] == world.lark.bot_open_id else "7012"

    chat = world.chat()
    world.service.save()
    world.lark.quirks = Quirks(card_mentions_renumbered=True)
    world.lark.foreign_open_ids.add(ADMIN)
    world.lark.inject(Fault("get", times=None, rewrite=by_app_id))
    found = await examine(world)
    assert found["own mention"].startswith("ok") and "as its app id" in found["own mention"]
    assert found["card mention"].startswith("ok") and "under another id" in found["card mention"]
    assert found["open ids"].startswith("fault") and ADMIN in found["open ids"] and chat.user not in found["open ids"]
    assert "Pass --wait" in found["click"]
    assert {it.id for message in world.lark.messages() for it in message.mentions} == {world.lark.bot_open_id}


@pytest.mark.parametrize(("seconds", "words"), [(0, "response stays"), (1.5, "stayed when it was repeated")])
async def test_live_tries_an_update_after_a_click_and_takes_no_other_event(world, seconds, words):
    world.lark.quirks.click_response_seconds = seconds
    examining = asyncio.create_task(examine(world, wait=600))
    (card,) = await until(lambda: [it for it in world.lark.messages() if card_buttons(it.content)])
    assert await world.lark.redeliver((await world.lark.say("Go.", notify=False)).id) == 500
    await world.lark.click(card.id, "Press this")
    assert words in (await examining)["click"] and "updated after the click" in card.text
    assert not world.lark.connection.is_open


async def test_a_button_that_nobody_pressed_is_taken_away(world):
    assert (await examine(world, wait=5))["click"].startswith("unchecked No click came")
    assert not any(card_buttons(message.content) for message in world.lark.messages())


async def test_the_saved_findings_hold_nothing_private(world):
    lark, file = world.lark, world.folder / "findings.json"
    lark.foreign_open_ids.add(ADMIN)
    lark.inject(Fault("patch", answer={"code": 230001, "msg": f"(PRIVATE)\n{lark.app_secret}"}))
    ran = await world.cli("doctor", "--live", GROUP, "--save", file)
    assert "PRIVATE" in ran.stdout and ADMIN in ran.stdout

    private = [lark.app_secret, lark.app_id, lark.url, ADMIN, GROUP, str(world.folder), "PRIVATE"]
    assert [it for it in private if it in file.read_text()] == []
    saved = json.loads(file.read_text())
    checks = {check.pop("check"): check for check in saved["checks"]}
    assert (saved["transport"], saved["domain"]) == ("websocket", "other") and saved["versions"]["lark-oapi"]
    assert (checks["card"]["status"], checks["card"]["code"]) == ("fault", "230001")
    assert "loses its path" in checks["local link"]["found"] and checks["credentials"]["found"] is None


async def test_saving_replaces_no_file_and_leaves_none_if_nothing_was_checked(world):
    before, file = world.service.config_file.read_text(), world.folder / "findings.json"
    with pytest.raises(CannotSetUp, match="Name a new file"):
        await examine(world, save=world.service.config_file)
    with pytest.raises(CannotSetUp, match="not a chat id"):
        await examine(world, chat="team", save=file)
    assert (world.service.config_file.read_text(), file.exists(), world.lark.messages()) == (before, False, [])


async def test_live_writes_to_the_chat_in_the_configured_language(world):
    world.settings["language"] = "zh"
    world.service.save()
    await examine(world)
    assert world.lark.messages(GROUP)[0].text.startswith("carryon doctor 正在测试")
