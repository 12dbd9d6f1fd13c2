"""The chat commands whose effect depends on Codex."""

from bot.demo.model import Say, Script, Wait, report, run
from tests.journeys.steps import REPORT
from tests.journeys.world import until

FAILING = (run("touch begun; exit 3"), *REPORT)


async def test_stop_ends_the_command_before_it_says_stopped(either):
    request = await either.ask("Build.", run("sleep 600; touch built", yield_time_ms=30_000), Say("Built."))
    queued = await either.say("Then this.")
    await until(lambda: either.running("sleep"))
    stop = await either.say("/stop")
    stopped = await either.hears(stop, "Stopped")

    await until(lambda: not either.running("sleep"))
    assert either.answers(stop)[0].startswith("Stopping")
    assert stopped.text == "Stopped:\n• Build.\n• Then this."
    story = await either.audit(request)
    assert (story["state"], story["turns"][0]["status"]) == ("stopped", "interrupted")
    assert ((await either.audit(queued))["state"], (await either.audit(queued))["turns"]) == ("stopped", [])

    await either.reaches(await either.ask("Hello?", Say("Here.")), "done")
    assert either.prompts == ["Build.", "Hello?"]
    assert either.read("built") is None


async def test_stop_straight_after_asking_stops(chat):
    request = await chat.ask("Go.", Wait(), Say("Too late."))
    await chat.hears(await chat.say("/stop"), "Stopped")
    assert (await chat.audit(request))["state"] == "stopped"
    assert chat.answers(request) == []


async def test_stop_cancels_a_parked_script_that_would_run_in_the_next_turn(world):
    chat = world.chat("code")
    waits = (
        "while ((await tools.exec_command({cmd: 'test -e go'})).exit_code) await new Promise(r => setTimeout(r, 300));"
    )
    parked = Script(f"await yield_control(); {waits} await tools.exec_command({{cmd: 'touch late'}})")
    request = await chat.ask("Go.", parked, report("More.", effects_settled=False), Say("Parked."))
    await chat.held(request, "effects_unsettled")
    await chat.hears(await chat.say("/stop"), "Stopped")

    (chat.path / "go").touch()
    later = await chat.ask("Next.", run("sleep 2"), *REPORT)
    chat.expect(Say("All done."))
    await chat.reaches(later, "done")
    assert chat.read("late") is None


async def test_stop_does_not_depend_on_the_rollout_file(world, chat):
    await chat.held(await chat.ask("Go.", *FAILING), "effect_failed")
    (thread,) = chat.project.threads
    next(world.home.rglob(f"*{thread}.jsonl")).unlink()
    await chat.hears(await chat.say("/stop"), "Stopped")


async def test_stop_clears_a_script_that_an_earlier_request_left_parked(world):
    chat = world.chat("code")
    await chat.reaches(await chat.ask("Earlier.", Script("await yield_control(); text('x')"), Say("Done.")), "done")
    await chat.held(await chat.ask("Go.", *REPORT), "effect_unknown")
    await chat.hears(await chat.say("/stop"), "Stopped")
    later = await chat.ask("Later.", *REPORT)
    chat.expect(Say("All done."))
    await chat.reaches(later, "done")


async def test_status_shows_a_running_turns_tokens(chat):
    request, gate = await chat.begin("Go.", run("true"), run("true"), then=[Say("Done.")])
    await chat.story(request, lambda story: story["usage"]["output_tokens"] == 100)
    await chat.hears(await chat.say("/status"), "running (2,100 tokens)")
    gate.set()
    story = await chat.reaches(request, "done")
    assert story["usage"] == {"input_tokens": 3000, "cached_tokens": 1200, "output_tokens": 150}
