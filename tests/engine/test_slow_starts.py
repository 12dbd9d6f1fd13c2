"""A request that is slow to start holds up no other session, and can be cancelled."""

import asyncio

import pytest

from bot.demo.lark import Fault
from core.agents.errors import Refused
from core.requests import cancellation
from tests.journeys.steps import BLOCKED, DONE
from tests.support.fake_agent.connection import FakeConnection
from tests.waiting import until


async def slow_upload(chat):
    """Returns once the download has begun. It ends when the gate is set."""
    file = {"file_key": chat.lark.upload("file", b"1,2"), "file_name": "a.csv"}
    upload = await chat.post("file", file, notify=False)
    fault = chat.lark.inject(Fault("download", message_id=upload.id, gate=asyncio.Event(), times=None))
    await chat.lark.redeliver(upload.id)
    await until(lambda: fault.hits)
    return upload, fault.gate


async def test_a_download_holds_no_slot_and_no_folder_and_keeps_its_place(own_world):
    own_world.settings["codex"]["max_turns"] = 1
    await own_world.service.start()
    slow = own_world.chat()
    other = own_world.chat(project=slow.project)
    _, gate = await slow_upload(slow)
    later = await slow.say("Later.")

    await other.reaches(await other.ask("Meanwhile.", DONE), "done")
    gate.set()
    await slow.reaches(later, "done")
    assert ["a.csv" in prompt for prompt in slow.prompts] == [False, True, False]

    await slow_upload(slow)
    assert "has been stopped" in await own_world.service.stop()


@pytest.mark.parametrize("how", ["stop", "recall"])
async def test_a_download_ends_with_its_request(chat, how):
    upload, _ = await slow_upload(chat)
    await (chat.say("/stop") if how == "stop" else chat.lark.recall(upload.id))
    await chat.reaches(await chat.ask("Next.", DONE), "done")
    assert ((await chat.audit(upload))["state"], chat.prompts) == ("stopped", ["Next."])
    assert [call.code for call in chat.lark.calls if (call.api, call.message_id) == ("download", upload.id)] == [None]


async def test_a_continue_that_fails_to_start_while_it_is_being_stopped_blocks_nothing(chat, monkeypatch):
    await chat.held(await chat.ask("Go.", *BLOCKED), "blocked")
    preparing, stopping, failures = asyncio.Event(), asyncio.Event(), len(chat.world.log("turn_not_started"))

    async def refuse_once_stopping(*_):
        preparing.set()
        await stopping.wait()
        raise Refused("The thread cannot be read.")

    async def list_after_the_failure(*_):
        stopping.set()
        await until(lambda: len(chat.world.log("turn_not_started")) > failures)
        return []

    monkeypatch.setattr(cancellation, "LOOK_SECONDS", 3600)  # Otherwise the stop may cancel the start first.
    monkeypatch.setattr(FakeConnection, "await_idle", refuse_once_stopping)
    await chat.say("/continue")
    await until(preparing.is_set)
    monkeypatch.setattr(FakeConnection, "running_calls", list_after_the_failure)
    await chat.hears(await chat.say("/stop"), "Stopped")
    assert len(chat.world.log("turn_not_started")) == failures + 1
    monkeypatch.undo()
    await chat.reaches(await chat.ask("Next.", DONE), "done")
