"""What the core relies on in every agent. What only a real sandbox or a real log can show is in `tests/journeys`."""

import asyncio
import json
import re
import uuid
from dataclasses import replace

import pytest

from bot.demo.model import Fail, Say, Wait, ask, escalated, patch, question, report, run
from core.agents.base import Agent, Connection, Forks
from core.agents.errors import (
    Disconnected,
    ForkAlreadyAdopted,
    ForkInputChanged,
    ForkNotSent,
    Refused,
    ThreadBusy,
    ThreadMissing,
)
from core.agents.types import CallKind, CallStatus, ForkSpec, TornSighting, TurnRef
from storage.states import Choice, Failure, Purpose, QuestionKind, TurnStatus
from storage.values import Answer, Step, Usage
from tests.journeys.images import png
from tests.journeys.steps import DONE, SERVER
from tests.waiting import until

UNTIL_TOLD = "until test -e go; do sleep 0.05; done"
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


def outcomes(view):
    return [(call.kind, call.status, call.exit_code) for call in view.calls]


def shown(project):
    return json.dumps(project.model_calls[-1].body)


async def yes(*_):
    return True


async def no(*_):
    return False


async def accepted(call, *arguments):
    """An agent may refuse a call for a turn that it has only just taken, and the core then tries again."""

    async def attempt():
        try:
            await call(*arguments)
        except Refused:
            return False
        return True

    await until(attempt)


async def nothing_runs(project):
    async def quiet():
        return not await project.connection.running_calls(project.thread_id)

    await until(quiet)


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


# Calls and the witness


async def test_each_call_is_in_the_history_and_was_witnessed_before_and_after(rig, project):
    command, added = 'echo "$GIVEN" > made; cat made', patch("*** Add File: added\n+x")
    turn = await project.send(run(command), run("exit 3"), added, report("More."), DONE)
    view = await project.end_of(turn)
    assert outcomes(view) == [
        (CallKind.COMMAND, CallStatus.SUCCEEDED, 0),
        (CallKind.COMMAND, CallStatus.FAILED, 3),
        (CallKind.FILE_CHANGE, CallStatus.SUCCEEDED, None),
        (CallKind.NO_EFFECT, CallStatus.SUCCEEDED, None),
    ]
    assert [call.native_status for call in view.calls] == ["completed", "failed", "completed", "completed"]
    assert [(project.folder / name).read_text() for name in ("made", "added")] == ["to commands\n", "x\n"]
    assert view.calls[0].output == "to commands\n" and project.model_calls[-1].outputs[0].endswith("to commands\n")
    assert [await rig.connection.read_call(turn, name) for name in (view.calls[1].id, "none")] == [view.calls[1], None]

    seen = rig.sightings(project.thread_id)
    assert {(it.call_id, it.before, it.native_turn_id, rig.agent.kind_of(it.tool)) for it in seen} == {
        (call.id, before, turn.native_id, call.kind) for call in view.calls for before in (True, False)
    }
    *commands, change, reported = (it.command for it in seen if it.before)
    assert (commands, "added" in change, reported) == ([command, "exit 3"], True, "")
    assert rig.agent.kind_of("a_new_tool") is CallKind.UNKNOWN


async def test_a_tool_of_ours_goes_to_the_host_and_is_recorded_even_if_that_refuses(rig, project):
    taken, refused = (await project.play(report("More."), report("Refuse."), DONE)).calls
    assert (taken.host_tool, taken.arguments) == ("unfinished_work", report("More.").arguments)
    assert (project.thread_id, taken.id, taken.host_tool, taken.arguments) in rig.host.tool_calls
    assert project.model_calls[-1].outputs[0] == "The host has it."
    assert (refused.host_tool, refused.status) == ("unfinished_work", CallStatus.FAILED)


async def test_a_call_that_was_refused_is_proven_not_to_have_run(rig, project):
    with pytest.raises(ThreadMissing):  # A new sandbox takes a reload, and nothing is stored before the first turn.
        await project.open(approvers="never")
    project.thread_id = None
    await project.open()
    misfit = patch("*** Update File: absent\n@@\n-old\n+new")
    turn = await project.send(escalated("touch escalated"), misfit, DONE)
    listed = (await project.end_of(turn)).calls
    assert {call.status for call in listed if call.kind.has_effect} <= {CallStatus.NOT_RUN}
    begun = [it.call_id for it in rig.sightings(project.thread_id) if it.before]
    assert ([*(await project.history(turn)).not_run, *(call.id for call in listed)], len(begun)) == (begun, 2)
    assert not (project.folder / "escalated").exists()


async def test_a_running_command_is_the_turns_activity_and_no_wait_for_the_model(rig, project):
    turn = await project.send(run(UNTIL_TOLD, yield_time_ms=30_000), DONE)
    await until(lambda: rig.connection.activity(project.thread_id).step == Step("command", UNTIL_TOLD))
    activity = rig.connection.activity(project.thread_id)
    assert (activity.heard_at >= activity.advanced_at > 0, activity.retrying_since) == (True, None)
    assert not await rig.connection.awaits_model(project.thread_id, project.since)
    assert await until(lambda: rig.connection.running_calls(project.thread_id))
    (project.folder / "go").touch()
    await project.end_of(turn)
    await until(lambda: rig.connection.activity(project.thread_id).step is None)


async def test_a_command_outlasts_its_turn_and_its_exit_is_filed_under_that_turn(rig, project):
    turn = await project.send(run(f"{UNTIL_TOLD}; echo broken; exit 3", yield_time_ms=250), DONE)
    await project.end_of(turn)
    (call_id,) = await rig.connection.running_calls(project.thread_id)
    assert (await project.history(turn)).running == (call_id,)
    assert await rig.connection.busy_with(project.thread_id)
    assert not await rig.connection.unload_if_idle(project.thread_id, yes)

    (project.folder / "go").touch()
    await until(lambda: (project.thread_id, call_id) in rig.host.ended)
    call = await until(lambda: rig.connection.read_call(turn, call_id))
    assert (call.status, call.exit_code, call.output) == (CallStatus.FAILED, 3, "broken\n")
    assert (await project.view(turn)).outlasted_by == (call_id,)
    await nothing_runs(project)


async def test_an_interrupt_ends_the_turn_and_leaves_its_commands_to_be_ended_one_by_one(rig, project):
    turn, _ = await project.begin(SERVER, SERVER)
    await accepted(rig.connection.interrupt, project.thread_id, turn.native_id)
    view = await project.end_of(turn)
    assert (view.status, view.failure) == (TurnStatus.INTERRUPTED, None)

    first, second = await rig.connection.running_calls(project.thread_id)
    await rig.connection.end_calls(project.thread_id, [first, "none"])
    assert (await until(lambda: rig.connection.read_call(turn, first))).status is CallStatus.TERMINATED
    assert list(await rig.connection.running_calls(project.thread_id)) == [second]
    await rig.connection.unload(project.thread_id)
    await nothing_runs(project)


# Questions


@pytest.mark.parametrize(("choice", "allowed"), [(Choice.ALLOW, True), (Choice.DECLINE, False), (None, False)])
async def test_an_approval_waits_for_the_host(rig, project, choice, allowed):
    turn = await project.send(escalated("touch allowed", "It must."), DONE)
    asked, answer = await project.question()
    (subject,) = asked.subjects
    assert (subject.kind, subject.reason, subject.folder) == (QuestionKind.COMMAND, "It must.", str(project.folder))
    assert ("touch allowed" in subject.text, asked.native_turn_id) == (True, turn.native_id)
    assert [it.call_id for it in rig.sightings(project.thread_id)] == [asked.call_id]

    answer.set_result([Answer(choice)] if choice else [])
    ran = [call.id for call in (await project.end_of(turn)).calls if call.status is not CallStatus.NOT_RUN]
    assert (ran, (project.folder / "allowed").exists()) == (([asked.call_id], True) if allowed else ([], False))


async def test_a_patch_outside_the_project_needs_an_approval_whose_text_the_witness_has(rig, project):
    outside = project.folder.with_suffix(".outside")
    turn = await project.send(added := patch(f"*** Add File: {outside}\n+x"), DONE)
    if not rig.asks_for_patches:
        assert outcomes(await project.end_of(turn)) == [(CallKind.FILE_CHANGE, CallStatus.NOT_RUN, None)]
        assert ("asks a person" in project.model_calls[-1].outputs[-1], outside.exists()) == (True, False)
        return
    asked, answer = await project.question()
    assert [(subject.kind, subject.text) for subject in asked.subjects] == [(QuestionKind.PATCH, "")]
    assert [(it.call_id, it.command) for it in rig.sightings(project.thread_id)] == [(asked.call_id, added.arguments)]
    answer.set_result([Answer(Choice.ALLOW)])
    await project.end_of(turn)
    assert outside.read_text() == "x\n"


async def test_what_was_allowed_for_the_session_is_forgotten_when_the_approvers_change(project):
    step = escalated("echo x >> effects")
    turn = await project.send(step, step, DONE)
    (await project.question())[1].set_result([Answer(Choice.ALLOW_FOR_SESSION)])
    await project.end_of(turn)
    assert (await project.open()).loaded_at is None
    assert (await project.open(approvers="admin")).loaded_at
    turn = await project.send(step, DONE)
    (await project.question(1))[1].set_result([])
    await project.end_of(turn)
    assert (project.folder / "effects").read_text() == "x\nx\n"


async def test_questions_come_together_and_each_gets_its_answer(project):
    which, secret = question("Which?", "This", "That"), question("The password?", "a", "b", isSecret=True)
    turn = await project.send(ask(which, secret), DONE)
    asked, answer = await project.question()
    assert [(subject.kind, subject.text, subject.options[0][0]) for subject in asked.subjects] == [
        (QuestionKind.INPUT, "Which?", "This"),
        (QuestionKind.SECRET if project.rig.marks_secrets else QuestionKind.INPUT, "The password?", "a"),
    ]
    answer.set_result([Answer(text="That"), Answer()])
    await project.end_of(turn)
    assert re.search(rf'("Which\?"=|{which["id"]}\W+answers\W+)"That"', project.model_calls[-1].outputs[-1])


async def test_an_interrupt_withdraws_an_open_question(rig, project):
    turn = await project.send(escalated("touch allowed"), DONE)
    asked, _ = await project.question()
    await accepted(rig.connection.interrupt, project.thread_id, turn.native_id)
    await until(lambda: (project.thread_id, asked.request_id) in rig.host.withdrawn)
    assert (await project.end_of(turn)).status is TurnStatus.INTERRUPTED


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
