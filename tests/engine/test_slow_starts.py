"""A request whose download is slow holds up no other session, and can be cancelled."""

import asyncio

import pytest

from bot.demo.lark import Fault
from tests.journeys.steps import DONE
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
