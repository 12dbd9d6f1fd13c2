"""Every agent records its calls, and asks its questions, in the same way."""

import re

import pytest

from bot.demo.model import ask, escalated, patch, question, report, run
from core.agents.errors import (
    ThreadMissing,
)
from core.agents.types import CallKind, CallStatus
from storage.states import Choice, QuestionKind, TurnStatus
from storage.values import Answer, Step
from tests.agents.contract.steps import UNTIL_TOLD, accepted, nothing_runs, outcomes, yes
from tests.journeys.steps import DONE, SERVER
from tests.waiting import until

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
