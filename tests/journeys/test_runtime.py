"""The runtime is lost, stopped, outdated or idle."""

import json
import signal
from pathlib import Path

import psutil
import tomli_w

from bot.demo.model import Say, Wait, run
from core.runtime.process import Process, look_up
from storage.queries import runtimes
from tests.journeys.steps import REPORT, SERVER
from tests.journeys.world import ADMIN, until


async def status(world):
    return json.loads((await world.cli("runtime", "status", "--json")).stdout)


def ran_elsewhere(world):
    """As if Codex had been started in an earlier container."""
    moved = "json_set(domain, '$.namespace', 'pid:[1]')"
    world.rows(f"UPDATE runtimes SET domain = {moved} WHERE ended_at IS NULL AND agent = 'codex'")


async def test_each_affected_chat_is_told_what_had_run_and_nothing_is_replayed(world):
    running, serving, pending, idle = (world.chat() for _ in range(4))
    await idle.reaches(await idle.ask("Hello.", Say("Hello.")), "done")
    served = await serving.ask("Serve.", SERVER, Say("It runs."))
    await serving.reaches(served, "done")
    halved, gate = await pending.begin("Go.", then=REPORT)
    planner = pending.gate_source(halved)
    gate.set()
    await until(lambda: planner.hits)
    request, _ = await running.begin("Go.", run("echo first >> effects"), SERVER)
    queued = await running.ask("Next.", Say("Here."))
    await world.kill_runtime()
    planner.gate.set()

    told = await running.hears(request, "nothing was done twice")
    assert told.text.splitlines()[1:] == [
        "These commands and edits had ended:",
        "• echo first >> effects",
        "These had begun, and how far they got is unknown:",
        "• sleep 600",
        "Files changed:",
        "• effects",
        "I could not follow all of its commands, so it may have changed files that I cannot name.",
    ]
    await running.held(request, "owner_lost")
    await running.reaches(queued, "done")
    assert (running.read("effects"), running.prompts, running.running("sleep")) == ("first\n", ["Go.", "Next."], [])
    await serving.hears(served, "cannot tell how far it got: sleep 600")
    await pending.held(halved, "owner_lost")
    assert (len(pending.prompts), len(idle.lark.messages(idle.id))) == (1, 2)

    await pending.reaches(await pending.ask("/continue", Say("All done.")), "done")
    assert len(pending.project.threads) == 1


async def test_what_a_lost_runtime_left_outside_the_sandbox_is_ended_before_another_starts(own_world):
    config = own_world.home / "config.toml"
    stubborn = {"command": "/bin/sh", "args": ["-c", "trap '' TERM HUP; while :; do sleep 600; done"]}
    config.write_text(config.read_text() + tomli_w.dumps({"mcp_servers": {"stubborn": stubborn}}))
    await own_world.service.start()
    chat = own_world.chat()
    await chat.begin("Go.")
    runtime = psutil.Process((await own_world.service.runtime()).pid)
    (left,) = await until(lambda: [child for child in runtime.children(recursive=True) if child.name() == "sleep"])
    left = Process(left.pid, look_up(left.pid).birth)
    await until(lambda: str(left.pid) in own_world.rows("SELECT descendants FROM runtimes")[0][0])
    await own_world.service.stop(signal.SIGKILL)
    await own_world.kill_runtime()
    assert left.alive
    seen = await status(own_world)
    assert (seen["state"], left.pid in seen["processes"]) == ("unproven", True)

    stopped = json.loads((await own_world.cli("runtime", "stop", "--json")).stdout)
    assert (stopped["state"], stopped["diagnostic"]["code"], left.alive) == ("lost", "refreshed", False)
    assert left.pid in stopped["diagnostic"]["pids"]


async def test_without_proof_nothing_starts_until_an_admin_overrides_on_the_record(own_world):
    await own_world.service.start()
    chat, finished = own_world.chat(), own_world.chat()
    request, _ = await chat.begin("Go.", run("echo first >> effects"))
    answered, gate = await finished.begin("Go.", SERVER, then=[Say("Done in time.")])
    await own_world.service.stop(signal.SIGKILL)
    gate.set()
    await until(lambda: any("task_complete" in path.read_text() for path in own_world.home.rglob("*.jsonl")))
    await own_world.kill_runtime()
    ran_elsewhere(own_world)

    await own_world.service.start()
    await chat.hears(request, "its processes may still be running (birth_domain_mismatch)")
    await chat.held(request, "owner_lost")
    await finished.hears(answered, "Done in time.")
    queued = await chat.ask("Next.", Say("Here."))
    await chat.hears(queued, "processes may still be running")
    await chat.hears(await chat.say("/continue"), "processes may still be running")
    await chat.hears(await chat.say("/restart", sender=ADMIN), "processes may still be running")
    refused = await own_world.cli("runtime", "stop")
    assert (refused.returncode, "another pid namespace" in refused.stdout) == (1, True)
    assert ((await chat.audit(queued))["state"], len(own_world.rows("SELECT id FROM runtimes"))) == ("queued", 1)

    overridden = await own_world.cli("runtime", "stop", "--override")
    assert (overridden.returncode, "Its exit is not proven" in overridden.stdout) == (0, True)
    await chat.reaches(queued, "done")
    await finished.hears(answered, "cannot tell how far it got: sleep 600")
    (facts,) = (
        json.loads(facts) for (facts,) in own_world.rows("SELECT facts FROM records WHERE kind = 'runtime_ended'")
    )
    assert (facts["how"], facts["by"].startswith("shell:")) == ("overridden", True)
    assert chat.prompts == ["Go.", "Next."]


async def test_a_stop_that_rests_on_an_override_from_the_chat_says_so(world, chat):
    await chat.begin("Go.")
    ran_elsewhere(world)
    await world.kill_runtime()
    world.deadlines(interrupt=1)
    stop = await chat.say("/stop")
    await chat.hears(stop, "has not confirmed")
    await chat.hears(await chat.say("/restart force", sender=ADMIN), "shows that you forced this")
    await chat.hears(stop, "I count these as stopped, though I could not confirm it")


async def test_a_terminal_keeps_a_runtime_from_another_container_unproven_and_an_idle_one_is_let_go(own_world):
    await own_world.service.start()
    chat = own_world.chat()
    await chat.reaches(await chat.ask("Serve.", SERVER, Say("It runs.")), "done")
    ran_elsewhere(own_world)
    await own_world.kill_runtime()
    await until(lambda: own_world.log("runtime_cleaned_up"))
    await chat.hears(queued := await chat.ask("Next.", Say("Here.")), "processes may still be running")
    await chat.say("/restart force", sender=ADMIN)
    await chat.reaches(queued, "done")

    ran_elsewhere(own_world)
    await own_world.kill_runtime()
    await until(lambda: own_world.log("runtime_closed_unproven"))
    seen = await status(own_world)
    assert (seen["state"], seen["processes"], seen["diagnostic"]["gone"]) == ("lost", None, False)
    assert "its exit is not proven" in (await own_world.cli("runtime", "status")).stdout
    await chat.reaches(await chat.ask("Again.", Say("Here.")), "done")


async def test_no_command_inherits_the_runtimes_lock(either):
    await either.reaches(await either.ask("Go.", run("ls -l /proc/[0-9]*/fd/ /dev/fd/"), Say("Done.")), "done")
    descriptors = either.model_calls[-1].outputs[-1]
    assert ("/dev/fd/" in descriptors, "codex.lock" in descriptors) == (True, False)


async def test_runtime_stop_beside_a_running_service(world, chat):
    request, _ = await chat.begin("Go.", SERVER)
    runtime = await world.service.runtime()
    said = (await world.cli("runtime", "status")).stdout
    assert f"(pid {runtime.pid}) is running" in said and "needed for a running turn" in said
    assert "was stopped, and its processes are proven gone" in (await world.cli("runtime", "stop")).stdout
    assert (runtime.alive, chat.running("sleep")) == (False, [])
    await chat.held(request, "owner_lost")
    await chat.reaches(await chat.ask("Next.", Say("Here.")), "done")


async def test_an_outdated_runtime_finishes_its_turn_and_is_replaced_once_idle(own_world):
    own_world.deadlines(idle_thread=1)
    await own_world.service.start()
    chat, old = own_world.chat(), await own_world.service.runtime()
    request, gate = await chat.begin("Go.", SERVER, then=[Say("Done.")])
    assert "keeps running for a running turn" in await own_world.service.stop()
    own_world.settings["codex"]["env"] = ["NEW_SETTING"]
    own_world.service.env["NEW_SETTING"] = "1"

    await own_world.service.start()
    gate.set()
    await chat.reaches(request, "done")
    await chat.reaches(await chat.ask("Still there?", run("sleep 3", yield_time_ms=30_000), Say("Yes.")), "done")
    assert (old.alive, chat.answers(request)) == (True, ["Done."])
    await chat.say("/kill")
    await until(lambda: len(own_world.log("runtime_started")) == 2)
    assert (old.alive, psutil.Process((await own_world.service.runtime()).pid).environ()["NEW_SETTING"]) == (False, "1")
    await chat.reaches(await chat.ask("And now?", Say("Yes.")), "done")
    assert len(chat.project.threads) == 1


async def test_an_idle_thread_is_unloaded_but_not_under_a_terminal_or_pending_work(own_world):
    own_world.deadlines(idle_thread=1)
    own_world.configure(delay_seconds=3600)
    serving, pending, idle = (own_world.chat() for _ in range(3))
    await own_world.service.start()
    await serving.reaches(await serving.ask("Serve.", SERVER, Say("It runs.")), "done")
    await pending.hears(await pending.ask("Go.", *REPORT), "Not finished yet")
    await idle.reaches(await idle.ask("Hello.", Say("Hello.")), "done")
    await until(lambda: own_world.log("thread_unloaded"))
    assert await own_world.loaded() == serving.project.threads | pending.project.threads
    assert serving.running("sleep")

    secret = run(f"cat {own_world.service.config_file}; true")
    await idle.reaches(await idle.ask("Again.", secret, Say("Hello.")), "done")
    assert (len(idle.project.threads), "Permission denied" in idle.model_calls[-1].outputs[-1]) == (1, True)


async def test_a_runtime_whose_socket_was_cleared_away_is_replaced(own_world):
    await own_world.service.start()
    chat = own_world.chat()
    request = await chat.ask("Go.", working := Wait())
    await until(working.reached.is_set)
    await own_world.service.stop(signal.SIGKILL)
    Path((await own_world.service.db.read(runtimes.current, "codex")).socket).resolve().unlink()
    await own_world.service.start()
    await chat.held(request, "owner_lost")
    await chat.reaches(await chat.ask("Next.", Say("Here.")), "done")
