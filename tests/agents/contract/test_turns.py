"""Every agent describes itself, runs turns and keeps threads in the same way."""

import asyncio
import re
import uuid
from dataclasses import replace

import pytest

from bot.demo.model import Fail, Say, run
from core.agents.base import Agent, Connection, Forks
from core.agents.errors import (
    Disconnected,
    Refused,
    ThreadBusy,
    ThreadMissing,
)
from core.agents.types import TornSighting, TurnRef
from storage.states import Failure, Purpose, TurnStatus
from storage.values import Usage
from tests.agents.contract.steps import accepted, no, shown, yes
from tests.journeys.images import png
from tests.journeys.steps import DONE
from tests.waiting import until

# The agent and its runtime


def test_it_has_every_member_of_the_interface(rig):
    for protocol, it in ((Agent, rig.agent), (Connection, rig.connection), (Forks, rig.connection.forks)):
        assert [name for name in vars(protocol) if not name.startswith("_") and not hasattr(it, name)] == []
    assert rig.connection.runtime_id == rig.runtime_id


async def test_it_describes_itself(rig):
    agent = rig.agent
    assert agent.label and "high" in agent.efforts
    assert agent.setup(rig.hook) == agent.setup(rig.hook)
    assert agent.private_paths() and all(path.is_relative_to(rig.folder) for path in agent.private_paths())
    assert "a-thread" in agent.resume_command("a-thread")
    assert "It broke." in agent.explain_exit("It broke.")
    assert "high" in (await rig.connection.models())[rig.other_model]


async def test_it_passes_its_own_checks(rig):
    await rig.connection.verify(rig.secret)
    found = await rig.agent.diagnose(rig.hook, rig.secret)
    assert {"login", "sandbox", "witness"} < found.keys()
    assert [outcome for outcome in found.values() if not isinstance(outcome, str)] == []


async def test_a_command_of_our_own_gives_its_exit_code_and_the_start_of_its_output(rig, project):
    argv = ["/bin/sh", "-c", "echo 1234567890; exit 3"]
    ran = await rig.agent.run_confined(project.sandbox.access, False, argv, 60, 4)
    assert (ran.code, ran.output, ran.cut) == (3, b"1234", True)


async def test_a_shell_command_gives_its_exit_code_and_the_end_of_its_output_and_errors(rig, project):
    command = 'sleep 600 & touch here; seq 100000; echo "$GIVEN" >&2; exit 3'
    ran = await rig.agent.run_command(project.sandbox, command, 60, 19)
    assert (ran.code, ran.output, ran.cut) == (3, b"100000\nto commands\n", True)
    assert (project.folder / "here").exists()


@pytest.mark.parametrize("data", [b"", b"{", b"[]", b'{"other": 1}', b"\xff"])
def test_a_sighting_that_cannot_be_read_is_torn(rig, data):
    assert rig.agent.parse_sighting(data) == TornSighting()


async def test_a_socket_that_is_not_there_cannot_be_connected_to(rig):
    with pytest.raises(Disconnected):
        await rig.agent.connect(0, rig.data / "none.sock", rig.hook, rig.host)


# Turns


async def test_a_turn_runs_until_its_answer_and_its_end_is_announced_once(rig, project):
    connection, thread_id = rig.connection, project.thread_id
    assert project.thread.model and project.thread.loaded_at
    assert await connection.turns_since(await project.next_turn()) == []
    turn, gate = await project.begin(then=[DONE])
    running, ended = await project.view(turn), connection.next_change(thread_id)
    assert (running.status, running.ended, running.input_ids) == (TurnStatus.RUNNING, False, (turn.id,))
    assert (await connection.is_active(thread_id), await connection.awaits_model(thread_id, project.since)) == (
        True,
        True,
    )
    assert await connection.busy_with(thread_id) and not ended.is_set()
    assert (project.model_calls[0].prompt, f"This is turn {turn.id}." in shown(project)) == ("Go.", True)

    gate.set()
    await until(ended.is_set)
    view = await project.end_of(turn)
    assert view == replace(running, status=TurnStatus.COMPLETED, ended=True, answer="Done.")
    assert (connection.take_announced_end(thread_id).answer, connection.take_announced_end(thread_id)) == (
        "Done.",
        None,
    )
    assert (await connection.is_active(thread_id), await connection.busy_with(thread_id)) == (False, None)
    assert not await connection.awaits_model(thread_id, project.since)


async def test_turns_are_read_back_to_the_one_named_or_to_the_one_before_it(project):
    turns = []
    for _ in range(3):
        turns.append(await project.send(DONE))
        await project.end_of(turns[-1])
    first, second, third = (turn.native_id for turn in turns)

    async def read(turn):
        return [view.native_id for view in await project.connection.turns_since(turn)]

    assert [turn.after_native_id for turn in turns] == [None, first, second]
    assert await read(turns[1]) == [third, second]
    assert await read(replace(turns[1], native_id=None)) == [third, second, first]
    assert await read(await project.next_turn()) == [third]

    history = await project.history(turns[1])
    assert [view.native_id for view in history.turns] == project.witness_asked_for == [second, third]
    assert history == await project.history(turns[1])
    assert replace(history, turns=(), digest="") == type(history)(())
    await project.play(DONE)
    assert (await project.history(turns[1])).digest != history.digest
    assert not await project.connection.suspended_turns(project.since)


async def test_a_turn_uses_its_model_effort_and_images(project):
    (image := project.folder / "a.png").write_bytes(png(3))
    await project.play(DONE, model=project.rig.other_model, effort="high", images=(str(image),))
    call = project.model_calls[-1]
    assert (call.body["model"], call.effort) == (project.rig.other_model, "high")
    assert re.search(r'"type": "(input_)?image"', shown(project))


async def test_a_thread_goes_back_to_the_default_model(project):
    def last_used():
        call = project.model_calls[-1]
        return call.body["model"], call.effort

    await project.play(DONE)
    at_first = last_used()
    await project.play(DONE, model=project.rig.other_model, effort="high")
    default = await project.connection.default_model(project.folder)
    await project.play(DONE, model=default.model, effort=default.effort)
    assert last_used() == at_first != (project.rig.other_model, "high")


async def test_each_turn_has_its_own_usage(rig, project):
    await project.end_of(first := await project.send(run("true"), DONE))
    await project.end_of(second := await project.send(DONE))
    used = [await rig.agent.read_usage(turn, project.since.log) for turn in (first, second)]
    assert used == [Usage(2000, 800, 100), Usage(1000, 400, 50)]


@pytest.mark.parametrize(
    ("status", "failure"),
    [(400, Failure.OTHER), (401, Failure.LOGIN), (429, Failure.RATE_LIMIT), (500, Failure.PROVIDER)],
)
async def test_a_failure_of_the_model_is_named_and_the_thread_goes_on(project, status, failure):
    view = await project.play(Fail(status, {"message": "A complaint."}))
    assert (view.status, view.failure, view.answer) == (TurnStatus.FAILED, failure, "")
    assert failure is not Failure.OTHER or "A complaint." in view.detail
    assert not await project.connection.is_active(project.thread_id)
    assert (await project.play(DONE)).answer == "Done."


async def test_a_proposed_plan_is_part_of_the_answer_and_a_plan_changes_nothing(project):
    said = Say("Here it is.\n<proposed_plan>\n1. Add the file.\n</proposed_plan>")
    view = await project.play(run("touch planned"), said, purpose=Purpose.PLAN)
    assert (view.answer, (project.folder / "planned").exists()) == ("Here it is.\n\n1. Add the file.", False)


async def test_a_correction_is_an_input_of_its_turn_and_is_refused_afterwards(project):
    turn, gate = await project.begin(then=[run("true"), DONE, DONE])
    await accepted(project.connection.steer, turn, "om_steer", "Use tabs.")
    gate.set()
    view = await project.end_of(turn)
    assert (view.input_ids, view.answer, project.model_calls[-1].prompt) == (
        (turn.id, "om_steer"),
        "Done.",
        "Use tabs.",
    )
    with pytest.raises(Refused):
        await project.connection.steer(turn, "om_late", "Too late.")


async def test_a_compaction_is_a_turn_under_our_id(project):
    await project.play(DONE)
    turn = await project.send(Say("The summary."), compact=True)
    view = await project.end_of(turn)
    assert (view.status, view.input_ids) == (TurnStatus.COMPLETED, (turn.id,))
    await project.play(DONE)
    assert "The summary." in shown(project)


async def test_a_thread_with_a_running_turn_is_busy(project):
    turn, gate = await project.begin(then=[DONE])
    with pytest.raises(ThreadBusy):
        await project.next_turn()
    waiting = asyncio.create_task(project.next_turn())
    gate.set()
    assert (await waiting).after_native_id == turn.native_id


# Threads


async def test_an_unloaded_thread_is_read_as_before_and_is_loaded_again_with_its_history(rig, project):
    connection, thread_id = rig.connection, project.thread_id
    assert not await connection.unload_if_idle(thread_id, yes)  # Nothing is stored yet, so it would be lost.
    turn = await project.send(DONE, text="Remember apples.")
    view = await project.end_of(turn)
    assert (await connection.unload_if_idle(thread_id, no), thread_id in await connection.loaded_threads()) == (
        False,
        True,
    )
    assert [await connection.unload_if_idle(thread_id, yes) for _ in range(2)] == [True, True]
    assert (await project.view(turn), await connection.is_active(thread_id)) == (view, False)
    assert (await connection.running_calls(thread_id), thread_id in await connection.loaded_threads()) == ([], False)

    again = await project.open()
    await project.play(DONE)
    assert (again.id, bool(again.loaded_at), "apples" in shown(project)) == (thread_id, True, True)


async def test_an_unknown_thread_is_missing_and_is_not_replaced(rig, project):
    project.thread_id = str(uuid.uuid4())
    with pytest.raises(ThreadMissing):
        await project.open()
    with pytest.raises(ThreadMissing):
        await rig.connection.turns_since(TurnRef("om_1", project.thread_id))
