"""A thread's rollout file is removed."""

from pathlib import Path

from tests.journeys.steps import DONE, SERVER


def remove_rollout(chat):
    ((path,),) = chat.world.rows("SELECT rollout FROM sessions WHERE chat_id = ? AND closed_at IS NULL", chat.id)
    Path(path).unlink()


async def test_the_request_ends_with_its_answer_and_a_way_on(own_world):
    await own_world.service.start()
    ending, stopping = own_world.chat(), own_world.chat()
    request, gate = await ending.begin("Go.", then=[DONE])
    await stopping.begin("Serve.", SERVER)
    remove_rollout(ending)
    remove_rollout(stopping)
    gate.set()
    await ending.hears(request, "history of this session disappeared")
    assert (ending.answers(request)[0], (await ending.audit(request))["state"]) == ("Done.", "failed")
    await ending.hears(await ending.say("Again."), "send /new")
    await ending.hears(await ending.say("/new"), "New session")
    await ending.reaches(await ending.ask("Again.", DONE), "done")

    await own_world.restart()  # after which Codex refuses even a subscription to the thread
    await stopping.hears(await stopping.say("/stop"), "Stopped:")
    assert not stopping.running("sleep")
    assert "has been stopped" in await own_world.service.stop()
    await own_world.check_records()


async def test_a_thread_without_its_record_is_not_handed_off(chat):
    for unloaded in (False, True):
        await chat.reaches(await chat.ask("Go.", DONE), "done")
        if unloaded:
            await chat.hears(await chat.say("/handoff"), "go on with this session in a terminal")
        remove_rollout(chat)
        await chat.hears(await chat.say("/handoff"), "Send /new")
        await chat.hears(await chat.say("/new"), "New session")
