"""Every agent forks, and outlasts a lost connection or runtime, in the same way."""

import asyncio
import uuid
from dataclasses import replace

import pytest

from bot.demo.model import Fail, Say, Wait, escalated, report, run
from core.agents.errors import (
    Disconnected,
    ForkAlreadyAdopted,
    ForkInputChanged,
    ForkNotSent,
    ThreadMissing,
)
from core.agents.types import CallStatus, ForkSpec
from storage.states import Choice, TurnStatus
from storage.values import Answer, Usage
from tests.agents.contract.steps import SCHEMA, no, shown, yes
from tests.journeys.steps import DONE, SERVER
from tests.waiting import until

# Forks


async def fork_of(project, **keys):
    through = await project.connection.forks.last_finished_turn(project.thread_id)
    return ForkSpec(project.thread_id, through, project.sandbox, project.thread.model, project.thread.effort, **keys)


async def test_a_fork_has_the_finished_turns_and_is_made_and_adopted_once(rig, project):
    forks, key, sent = rig.connection.forks, str(uuid.uuid4()), []
    assert await forks.last_finished_turn(project.thread_id) is None
    first = await project.play(DONE, text="Remember apples.")
    running, gate = await project.begin(run("echo pears"), then=[DONE])
    spec = await fork_of(project)
    assert spec.through == first.native_id

    async def may_send(number):
        sent.append(number)
        return True

    with pytest.raises(ForkNotSent):
        await forks.adopt(key, spec, no)
    assert not forks.has(key)
    thread_id = await forks.adopt(key, spec, may_send)
    with pytest.raises(ForkAlreadyAdopted):
        await forks.adopt(key, spec, may_send)
    with pytest.raises(ForkInputChanged):
        await forks.adopt(key, replace(spec, effort="low"), may_send)
    assert (forks.has(key), len(sent)) == (True, 1)
    await forks.release(key, None, 30)
    assert thread_id not in await rig.connection.loaded_threads()

    gate.set()
    await project.end_of(running)
    project.thread_id = thread_id
    await project.open()
    (call,) = (await project.play(report("More."), DONE)).calls
    assert ("apples" in shown(project), "pears" in shown(project), call.status) == (True, False, CallStatus.SUCCEEDED)


async def test_a_conversion_has_no_tools_and_leaves_its_source_as_it_was(rig, project):
    forks, key = rig.connection.forks, str(uuid.uuid4())
    turn = await project.send(DONE)
    await project.end_of(turn)
    before, spec = await project.history(turn), await fork_of(project, prompt="Restate it.", schema=SCHEMA)
    thread_id = await forks.adopt(key, spec, yes)
    project.scripts.append([run("touch converted"), Say("{}")])
    view, used = await forks.convert(thread_id, spec)
    assert (view.status, view.answer, used) == (TurnStatus.COMPLETED, "{}", Usage(2000, 800, 100))
    call = rig.model.calls[-1]
    typed = call.body["text"].get("format") if "text" in call.body else call.body["tools"][0]["input_schema"] == SCHEMA
    assert (call.prompt, bool(typed)) == ("Restate it.", True)
    await forks.release(key, thread_id, 30)
    assert thread_id not in await rig.connection.loaded_threads()
    assert (await project.history(turn), (project.folder / "converted").exists()) == (before, False)


async def test_a_conversion_that_fails_says_why(rig, project):
    await project.play(DONE)
    forks, key, spec = rig.connection.forks, str(uuid.uuid4()), await fork_of(project, prompt="Go.", schema=SCHEMA)
    project.scripts.append([Fail(400, {"message": "A complaint."})])
    view, used = await forks.convert(await forks.adopt(key, spec, yes), spec)
    assert (view.status, "A complaint." in view.detail, used) == (TurnStatus.FAILED, True, Usage())
    await forks.release(key, None, 30)


# Lost connections and runtimes


async def test_a_conversion_is_lost_with_its_connection_and_the_next_one_releases_it(rig, project):
    await project.play(DONE)
    key, spec = str(uuid.uuid4()), await fork_of(project, prompt="Restate it.", schema=SCHEMA)
    thread_id = await rig.connection.forks.adopt(key, spec, yes)
    project.scripts.append([pause := Wait()])
    converting = asyncio.create_task(rig.connection.forks.convert(thread_id, spec))
    await until(pause.reached.is_set)
    await rig.connection.close()
    await rig.connect()
    with pytest.raises(Disconnected):
        await converting
    assert not rig.connection.forks.has(key)
    await rig.connection.forks.release(key, None, 30)
    assert thread_id not in await rig.connection.loaded_threads()


async def test_a_turn_outlasts_its_connection_and_asks_again_on_the_next(rig, project):
    turn = await project.send(escalated("touch allowed"), DONE)
    asked, _ = await project.question()
    closed, change = rig.connection, rig.connection.next_change(project.thread_id)
    await closed.close()
    await rig.connect()
    assert closed.closed.done() and await until(change.is_set)
    with pytest.raises(Disconnected):
        await closed.loaded_threads()

    assert (await project.view(turn)).status is TurnStatus.RUNNING
    again, answer = await project.question(1)
    answer.set_result([Answer(Choice.ALLOW)])
    assert (again, (await project.end_of(turn)).answer) == (asked, "Done.")


async def test_a_killed_runtime_leaves_its_turn_unended_and_the_next_one_takes_the_thread_up(rig, project):
    unstored = await rig.project()
    turn, _ = await project.begin(run("echo apples"), SERVER)
    await rig.kill()
    await until(rig.connection.closed.done)
    newest = await rig.agent.read_newest_turn(project.thread_id)
    await rig.connection.close()
    await rig.start()

    assert (newest.native_id, newest.input_ids, newest.ended) == (turn.native_id, (turn.id,), False)
    assert (await project.view(turn), newest.status) == (newest, TurnStatus.INTERRUPTED)
    assert await rig.connection.running_calls(project.thread_id) == []
    with pytest.raises(ThreadMissing):
        await unstored.open()
    await project.open()
    await project.play(DONE)
    assert "apples" in shown(project)
