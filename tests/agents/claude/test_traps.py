"""Each test is for something that Claude Code does by default, and that would break a promise."""

import asyncio
import json
import os
import re
import signal
import socket
import time
from dataclasses import replace
from subprocess import PIPE
from unittest import mock

import psutil
import pytest

from bot.demo.model import Fail, Poll, Say, Tool, Wait, escalated, messages, report, run
from core.agents.claude import program, wire
from core.agents.claude.home import Home
from core.agents.claude.relay import checks, launch, thread
from core.agents.claude.relay.context import Context
from core.agents.claude.relay.link import Link
from core.agents.claude.relay.threads import Threads
from core.agents.claude.setup import Setup
from core.agents.errors import CheckFailed, HistoryGone, Refused, ThreadHeld
from core.agents.types import CallStatus, ThreadSpec, TurnRef
from storage.states import Failure, TurnStatus
from storage.values import Prompt, Step, Usage
from tests.agents.claude.helpers import (
    FAILED,
    NOT_RUN,
    SUCCEEDED,
    claude_of,
    edit,
    home,
    in_a_terminal,
    outputs,
    shown,
    sleeping,
    statuses,
    write,
)
from tests.agents.rig import TOOL
from tests.journeys.images import png
from tests.journeys.steps import DONE, plan
from tests.waiting import until

pytestmark = pytest.mark.slow

UNTIL_TOLD = "until test -e go; do sleep 0.05; done"


# What it is sent


async def test_chat_text_is_never_a_command_or_a_file_to_read(project):
    (project.folder / "notes").write_text("the-notes")
    texts = ["Remember apples.", "/clear", f"Look at @{project.folder}/notes", "!touch banged", "/model haiku"]
    for text in texts:
        assert (await project.play(DONE, text=text)).answer == "Done."
    assert [call.prompt for call in project.model_calls] == texts
    last = project.model_calls[-1].body
    assert ("apples" in json.dumps(last), last["model"]) == (True, project.thread.model)
    assert ("the-notes" in shown(project), (project.folder / "banged").exists()) == (False, False)


async def test_a_correction_is_plain_text_too_and_a_late_one_is_answered_in_the_same_turn(project):
    turn, gate = await project.begin(then=[Say("First."), Say("Second.")])
    await project.connection.steer(turn, "om_steer", "/clear")
    gate.set()
    view = await project.end_of(turn)
    assert (view.input_ids, view.answer) == ((turn.id, "om_steer"), "First.\n\nSecond.")
    assert [call.prompt for call in project.model_calls] == ["Go.", "/clear"]


async def test_new_instructions_and_those_in_the_home_reach_an_old_thread(rig, project):
    await project.play(DONE)
    (own := home(rig).root / "CLAUDE.md").write_text("Write in British English.")
    await rig.connection.open_thread(project.thread_id, ThreadSpec(project.sandbox, "Be thorough.", (TOOL,)))
    await project.play(DONE)
    own.unlink()
    system = json.dumps(project.model_calls[-1].body["system"])
    assert ("Be brief." in system, "Be thorough." in system, "British English" in system) == (False, True, True)


async def test_a_large_image_is_scaled_down_and_a_file_that_is_no_image_is_named(project):
    (large := project.folder / "large.png").write_bytes(png(9000))
    (other := project.folder / "other.png").write_text("It is text.")
    assert (await project.play(DONE, images=(str(large), str(other)))).answer == "Done."
    blocks = [block for it in project.model_calls[-1].body["messages"] for block in it["content"]]
    assert [block["type"] for block in blocks].count("image") == 1
    assert f"The image {other} cannot be shown" in shown(project)


async def test_half_a_line_from_a_crashing_carryon_starts_nothing_and_harms_nothing(rig, project):
    await project.play(DONE)
    process, turn = claude_of(project), await project.next_turn()
    call = wire.encode({"id": 1, "method": "start_turn", "params": {"turn": turn, "prompt": Prompt("Torn.", "")}})
    with socket.socket(socket.AF_UNIX) as crashing, wire.short_path(rig.socket) as address:
        crashing.connect(address)
        crashing.sendall(call)
    await project.play(DONE)
    assert (["Go.", "Go."], process) == ([call.prompt for call in project.model_calls], claude_of(project))


# Sessions and ids


async def test_a_turn_that_is_sent_again_runs_once_even_after_a_compaction_and_a_reload(rig, project):
    turn = await project.send(run("echo x >> effects"), DONE)
    again = Prompt("Go.", "")
    assert await rig.connection.start_turn(replace(turn, native_id=None), again) == turn.native_id
    await project.end_of(turn)
    await project.play(Say("The summary."), compact=True)
    await rig.connection.unload(project.thread_id)
    await project.open()
    assert await rig.connection.start_turn(replace(turn, native_id=None), again) == turn.native_id
    assert (len(project.model_calls), await rig.connection.is_active(project.thread_id)) == (3, False)
    assert (project.folder / "effects").read_text() == "x\n"


async def test_it_takes_no_message_from_another_session(project):
    await project.play(DONE)
    sockets = claude_of(project).net_connections("all")
    (inbox,) = {it.laddr for it in sockets if it.laddr and not it.raddr}
    await project.play(run(f"test -e {inbox}"), DONE)
    assert (inbox.startswith(launch.SCRATCH), os.path.lexists(inbox), outputs(project)) == (
        True,
        False,
        ["Exit code 1"],
    )


async def test_a_turn_that_a_full_disk_keeps_off_the_record_is_refused_and_never_runs(rig, project):
    await project.play(DONE)
    kept = (journal := home(rig).journal(project.thread_id)).rename(project.folder / "journal")
    journal.symlink_to("/dev/full")
    with pytest.raises(Refused, match=f"{journal} cannot be used: No space left"):
        await project.send(text="Refused.")
    kept.replace(journal)
    await project.play(DONE)
    assert [call.prompt for call in project.model_calls] == ["Go.", "Go."]


async def test_a_compaction_that_fails_is_a_failed_turn(project):
    await project.play(DONE)
    view = await project.play(Fail(500, {"message": "A complaint."}), compact=True)
    assert (view.status, view.failure) == (TurnStatus.FAILED, Failure.PROVIDER)


async def test_a_killed_claude_code_ends_its_turn_and_the_next_one_resumes_with_its_own_answer_and_usage(rig, project):
    turn = await project.send(run(f"{UNTIL_TOLD}; exit 3"), DONE, text="Remember apples.")
    (call_id,) = await until(lambda: rig.connection.running_calls(project.thread_id))
    claude_of(project).send_signal(signal.SIGKILL)
    view = await project.end_of(turn)
    assert (view.status, "ended by itself" in view.detail) == (TurnStatus.INTERRUPTED, True)
    assert await rig.connection.running_calls(project.thread_id) == [call_id]
    (project.folder / "go").touch()
    assert (await until(lambda: rig.connection.read_call(turn, call_id))).exit_code == 3

    later = await project.send(Say("Later."))
    assert ((await project.end_of(later)).answer, len(project.model_calls)) == ("Later.", 2)
    assert "apples" in json.dumps(project.model_calls[-1].body)
    assert [view.input_ids for view in (await project.history(turn)).turns] == [(turn.id,), (later.id,)]
    assert await rig.agent.read_usage(later, project.since.log) == Usage(1000, 400, 50)


async def test_the_prompt_is_remembered_if_claude_code_is_killed_at_its_first_call_to_the_model(rig, project):
    with mock.patch.object(rig.model, "objection", lambda _: claude_of(project).kill()):
        assert (await project.play(Wait(), text="Remember apples.")).status is TurnStatus.INTERRUPTED
    await project.play(DONE)
    assert [(call.prompt, "apples" in json.dumps(call.body)) for call in project.model_calls[1:]] == [("Go.", True)]


async def test_a_thread_whose_first_turn_was_stopped_at_once_takes_the_next(rig, project):
    for moment in range(12):  # Each interrupt meets the start of Claude Code at a later stage.
        turn = await project.send(Wait())
        await asyncio.sleep(moment**2 / 1000)
        await rig.connection.interrupt(project.thread_id, turn.native_id)
        assert (await project.end_of(turn)).status is TurnStatus.INTERRUPTED
    project.scripts.clear()
    assert (await project.play(DONE)).answer == "Done."


async def test_an_old_transcript_is_kept_and_a_removed_one_is_reported(rig, project):
    await project.play(DONE, text="Remember apples.")
    await rig.connection.unload(project.thread_id)
    os.utime(transcript := home(rig).transcript(project.thread_id), (long_ago := time.time() - 400 * 86400, long_ago))
    await project.open()
    await project.play(DONE)
    assert "apples" in json.dumps(project.model_calls[-1].body)
    await rig.connection.unload(project.thread_id)
    transcript.unlink()
    with pytest.raises(HistoryGone):
        await project.open()


async def test_a_session_in_a_terminal_is_not_opened_and_its_turns_there_are_foreign(rig, project):
    ours = await project.send(DONE)
    await project.end_of(ours)
    formats = ("--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json")
    terminal = await asyncio.create_subprocess_exec(
        *(program.path(), *formats, "--resume", project.thread_id),
        env=in_a_terminal(rig),
        cwd=project.folder,
        stdin=PIPE,
        stdout=PIPE,
    )
    terminal.stdin.write(b'{"type": "user", "message": {"role": "user", "content": "Remember pears."}}\n')
    while json.loads(await terminal.stdout.readline())["type"] != "result":
        pass
    with pytest.raises(ThreadHeld):
        await project.open()
    await terminal.communicate(b"\n")

    await project.open()
    assert [view.input_ids for view in (await project.history(ours)).turns] == [(ours.id,), (None,)]
    await project.play(DONE)
    assert "pears" in json.dumps(project.model_calls[-1].body)


async def test_an_unloaded_thread_has_no_process(rig, project):
    await project.play(DONE)
    process = claude_of(project)
    await rig.connection.unload(project.thread_id)
    assert not process.is_running()


async def test_a_resting_claude_code_is_ended_and_its_thread_stays_loaded(rig, project, monkeypatch):
    """The relay's parts run in this process, so that the rest can be short."""
    monkeypatch.setattr(thread, "IDLE_SECONDS", 0)
    spec = await rig.agent.process_spec(rig.hook, rig.socket)
    threads = Threads(Context(Setup.parse(spec.argv[-1]), spec.env, Link()), home(rig), Home(rig.data / "none"))
    loaded, _ = await threads.open(None, ThreadSpec(project.sandbox, "", ()))
    project.scripts.append([pause := Wait(), DONE])
    await loaded.start_turn(TurnRef("om_1", loaded.id), Prompt("Go.", ""))
    await until(pause.reached.is_set)
    (process,) = (it for it in psutil.Process().children() if f"--session-id={loaded.id}" in it.cmdline())
    pause.gate.set()
    await until(lambda: not process.is_running())
    assert (loaded.state.loaded, loaded.history.journal.newest.end.answer) == (True, "Done.")
    await threads.unload_all()


# Calls


async def test_each_command_has_its_true_exit_code(project):
    commands = ("touch f && false && grep x f", "grep absent /dev/null", "kill -9 $$", "no-such-program", "true")
    view = await project.play(*map(run, commands), DONE)
    assert [call.exit_code for call in view.calls] == [1, 1, 137, 127, 0]
    assert statuses(view) == [FAILED] * 4 + [SUCCEEDED]


async def test_a_command_that_times_out_is_running_and_its_end_starts_no_turn(rig, project):
    turn = await project.send(run(f"{UNTIL_TOLD}; echo late; exit 3", yield_time_ms=50), DONE)
    (call,) = (await project.end_of(turn)).calls
    assert (call.status, (await project.history(turn)).running) == (CallStatus.RUNNING, (call.id,))
    (project.folder / "go").touch()
    await until(lambda: (project.thread_id, call.id) in rig.host.ended)
    await project.play(Tool("BashOutput", {"id": call.id}), DONE, text="And now?")
    assert [call.prompt for call in project.model_calls] == ["Go.", "Go.", "And now?", "And now?"]
    assert outputs(project)[-1] == "late\n\nExit code 3"


async def test_the_model_can_wait_for_a_background_command_and_end_one(rig, project):
    turn, gate = await project.begin(Tool("Bash", {"command": "sleep 6001", "run_in_background": True}), then=[DONE])
    gate.set()
    (server,) = (await project.end_of(turn)).calls
    slow = run("sleep 0.3; echo ready", yield_time_ms=0)
    await project.play(slow, Poll(), Tool("KillShell", {"id": server.id}), Tool("KillShell", {"id": "none"}), DONE)
    assert outputs(project)[-3:-1] == ["ready\n", "It was ended."] and "No background" in outputs(project)[-1]
    assert (statuses(await project.view(turn)), sleeping(6001)) == ([CallStatus.TERMINATED], [])


async def test_nothing_outlives_its_command_or_a_stop(rig, project):
    detached = "setsid sleep {0} >&- 2>&- & (nohup sleep {0} >&- 2>&- &); (trap '' TERM; exec sleep {0}) &"
    turn = await project.send(run(detached.format(6002)), run(detached.format(6003) + " wait"), DONE)
    await until(lambda: len(sleeping(6003)) == 3)
    assert sleeping(6002) == []
    await rig.connection.interrupt(project.thread_id, turn.native_id)
    _, stopped = (await project.end_of(turn)).calls
    assert stopped.status is CallStatus.RUNNING  # Claude Code itself says that it was refused.
    await rig.connection.end_calls(project.thread_id, [stopped.id])
    await until(lambda: rig.connection.read_call(turn, stopped.id))
    assert sleeping(6003) == []


async def test_an_interrupt_drops_a_waiting_correction(rig, project):
    turn, _ = await project.begin()
    await rig.connection.steer(turn, "om_steer", "Use tabs.")
    await rig.connection.interrupt(project.thread_id, turn.native_id)
    assert (await project.end_of(turn)).input_ids == (turn.id,)
    await project.play(DONE)
    assert "Use tabs." not in shown(project)


async def test_a_claude_code_that_hangs_is_still_stopped(rig, project):
    turn, _ = await project.begin()
    (process := claude_of(project)).suspend()
    await rig.connection.interrupt(project.thread_id, turn.native_id)
    assert ((await project.end_of(turn)).status, process.is_running()) == (TurnStatus.INTERRUPTED, False)


async def test_no_tool_starts_a_sub_agent_a_timer_a_download_or_a_plan_mode(project):
    others = ("Agent", "CronCreate", "ScheduleWakeup", "Monitor", "SendMessage", "WebFetch", "ExitPlanMode", "Skill")
    view = await project.play(*(Tool(name, {}) for name in others), DONE)
    assert (view.calls, ["No such tool" in output for output in outputs(project)]) == ((), [True] * len(others))
    assert {tool["name"] for tool in project.model_calls[0].body["tools"]} == {
        *("AskUserQuestion", "Edit", "NotebookEdit", "Read", "TodoWrite", "Write"),
        *("Bash", "BashOutput", "KillShell", "RequestNetwork", "unfinished_work"),
    }


async def test_bad_arguments_run_nothing_and_those_of_a_report_reach_carryon_unchecked(rig, project):
    (project.folder / "file").write_text("old")
    bad = (Tool("Bash", {"cmd": "true"}), Tool("Write", {}), edit("file", old="absent"), run("x" * 200_000))
    (call,) = (await project.play(*bad, report(5), DONE)).calls
    assert (call.arguments["remaining"], len(outputs(project))) == (5, 5)
    assert {seen.call_id for seen in rig.sightings(project.thread_id)} == {call.id}


async def test_a_call_that_the_witness_cannot_record_does_not_run(rig, project):
    away = rig.spool.rename(rig.spool.with_name("away"))
    try:
        view = await project.play(run("touch by-command"), write("by-tool"), DONE)
    finally:
        away.rename(rig.spool)
    assert (view.calls, list(project.folder.iterdir())) == ((), [])
    assert ["cannot record this call" in output for output in outputs(project)] == [True, True]


async def test_a_call_with_the_id_of_a_running_command_does_not_take_its_place(rig, project, monkeypatch):
    answer = messages.answer

    def with_one_id(step, call):
        response = answer(step, call)
        response.text = re.sub(r"toolu_\w+", "call_0", response.text)
        return response

    monkeypatch.setattr(messages, "answer", with_one_id)
    await project.play(run("sleep 6004", yield_time_ms=0), DONE)
    await until(lambda: sleeping(6004))
    await project.play(run("true"), DONE)
    assert await rig.connection.running_calls(project.thread_id) == ["call_0"]
    await rig.connection.unload(project.thread_id)
    assert sleeping(6004) == []


async def test_long_and_odd_output_is_cut_and_kept_as_text(project):
    view = await project.play(run(r"echo first; seq 500000; printf 'a\0\377 last'"), DONE)
    (output,) = outputs(project)
    assert (output[:5], output[-4:], "left out" in output, len(output) < 30_000) == ("first", "last", True, True)
    assert view.calls[0].output.endswith("a\ufffd\ufffd last")


async def test_an_interrupt_declines_a_command_that_waits_for_its_approval(rig, project):
    turn = await project.send(escalated("touch allowed"), DONE)
    await project.question()
    await rig.connection.interrupt(project.thread_id, turn.native_id)
    assert statuses(await project.end_of(turn)) == [NOT_RUN]


async def test_the_plan_and_the_last_steps_are_the_turns_activity(rig, project):
    turn, gate = await project.begin(plan(Look="completed", Fix="in_progress"), run("true"), write("a"), then=[DONE])
    recap = rig.connection.activity(project.thread_id).recap
    assert [(step.text, step.status) for step in recap.plan] == [("Look", "done"), ("Fix", "active")]
    assert recap.steps == (Step("command", "true"), Step("edit", str(project.folder / "a")))
    assert rig.sightings(project.thread_id)[0].command == "Fix"
    gate.set()
    await project.end_of(turn)


# Errors


@pytest.mark.parametrize(
    ("status", "message", "failure"),
    [
        (400, "prompt is too long: 300000 tokens > 200000 maximum", Failure.CONTEXT_FULL),
        (400, "Your credit balance is too low to access the Anthropic API.", Failure.USAGE_LIMIT),
        (400, "This model does not support image input.", Failure.IMAGE_REFUSED),
        (404, "model: absent", Failure.UNKNOWN_MODEL),
        (529, "Overloaded", Failure.PROVIDER),
        (200, "It broke in the stream.", Failure.PROVIDER),
    ],
)
async def test_an_error_that_comes_as_a_success_is_a_named_failure(rig, project, status, message, failure):
    turn = await project.send(Fail(status, {"message": message}))
    view = await project.end_of(turn)
    assert (view.status, view.failure, view.answer) == (TurnStatus.FAILED, failure, "")
    assert await rig.agent.read_usage(turn, project.since.log) is None


async def test_settings_that_claude_code_drops_are_noticed(rig, monkeypatch):
    spec = await rig.agent.process_spec(rig.hook, rig.socket)
    monkeypatch.setitem(launch.SETTINGS, "cleanupPeriodDays", "never")
    with pytest.raises(CheckFailed, match="would not ask Carryon"):
        await checks.trial(Setup.parse(spec.argv[-1]), spec.env)
