"""`carryon doctor --model`, through the real agents with the scripted model."""

import json
import os
import signal

import pytest

from bot.demo.model import CODE_MODE_MODEL, DIRECT_MODEL, Fail, Say, Tool, Wait, escalated, report, run
from core.turns import prompts, tools
from tests.journeys import launcher
from tests.journeys.steps import WHICH
from tests.journeys.test_doctor import doctor, set_provider
from tests.journeys.world import AGENTS, World, processes_in, until

FIRST = run("echo one > first.txt")
REST = report("Create second.txt.")
HALF = Say("I made first.txt.\x1b[2J\nThe second is still to do.")


@pytest.fixture
async def world():
    """Its model plays `world.script` in the doctor's turn, and `world.usual` in any other."""
    async with World.create(direct=lambda call: world.script if "two parts" in call.prompt else world.usual) as world:
        (scratch := world.folder / "tmp").mkdir()
        world.service.env["TMPDIR"] = str(scratch)
        yield world


async def trial(world, *steps):
    world.script = steps
    return next(check for check in (await doctor(world, "--model")).checks if check["check"] == "model")


def leftovers(world):
    return [*processes_in(world.folder), *world.folder.rglob("*doctor-*")]


@pytest.mark.parametrize("model", [DIRECT_MODEL, CODE_MODE_MODEL])
async def test_a_report_passes_with_the_real_instructions_and_without_lark(world, model):
    config = world.home / "config.toml"
    config.write_text(before := config.read_text().replace(DIRECT_MODEL, model))
    del world.settings["lark"]
    found = await trial(world, FIRST, REST, HALF)
    assert found["status"] == "ok" and model in found["found"] and "Create second.txt." in found["found"]
    first, *_, last = world.model.calls
    assert prompts.INSTRUCTIONS.splitlines()[2] in str(first.body["input"]) and tools.REPORT not in first.prompt
    assert all(tool.description in json.dumps(first.body) for tool in tools.SPECS) and "Recorded." in last.outputs[-1]
    assert leftovers(world) == [] and config.read_text() == before


async def test_each_agent_that_a_project_names_is_checked_and_gets_its_own_advice(world):
    for agent in AGENTS:
        world.chat(agent=agent)

    async def models(*steps):
        world.script = steps
        checks = (await doctor(world, "--model")).checks
        assert {it["agent"] for it in checks if (it["check"], it["status"]) == ("sandbox", "ok")} == set(AGENTS)
        return {it["agent"]: it for it in checks if it["check"] == "model"}

    assert [it["status"] for it in (await models(FIRST, REST, HALF)).values()] == ["ok", "ok"]
    refused = await models(Fail(401))
    assert "carryon login" in refused["codex"]["fix"] and "ANTHROPIC_API_KEY" in refused["claude"]["fix"]
    assert leftovers(world) == []


OUTCOMES = {
    "prose": ([FIRST, HALF], "fault", 'only answered "I made first.txt. [2J The second', "another model"),
    "both": ([FIRST, run("echo two > second.txt"), Say("Done.")], "warning", "did both parts", "Run this again"),
    "neither": ([WHICH, Say("I cannot.")], "warning", "did not do the first part", "Run this again"),
    "blocked": ([FIRST, report("The rest.", blocked_on="Say go."), HALF], "warning", "Say go.", "another model"),
    "unsettled": ([FIRST, report("The rest.", False), HALF], "warning", "have not settled", "another model"),
    "invalid": ([FIRST, Tool(tools.REPORT, {"left": 1}), HALF], "fault", "valid arguments", "another model"),
    "withdrawn": ([FIRST, REST, Tool(tools.WITHDRAW, {"request_id": "doctor"}), HALF], "fault", "withdrew", "another"),
    "login": ([Fail(401, {"message": "Bad key sk-12345"})], "fault", "refused the login", "carryon login"),
    "limit": ([FIRST, REST, Fail(429, {"type": "usage_limit_reached"})], "fault", "usage limit", "resets"),
    "odd": ([Fail(400, {"message": "No such model."})], "fault", "No such model.", "config.toml"),
}


@pytest.mark.parametrize(("steps", "status", "words", "fix"), OUTCOMES.values(), ids=OUTCOMES)
async def test_each_other_outcome_is_explained(world, steps, status, words, fix):
    found = await trial(world, *steps)
    assert found["status"] == status and words in found["found"] and fix in found["fix"], found
    assert "sk-12345" not in str(found) and leftovers(world) == []


async def test_no_model_is_called_without_the_flag_or_without_a_login(world):
    assert (await doctor(world))["model"] == ""
    set_provider(world, requires_openai_auth=True)
    found = await trial(world, FIRST, REST, HALF)
    assert (found["status"], "login" in found["found"], world.model.calls) == ("unchecked", True, [])


async def test_at_the_deadline_the_turn_and_its_commands_are_ended(world):
    world.deadlines(turn=5)
    found = await trial(world, run("sleep 600", yield_time_ms=250), stalled := Wait())
    assert stalled.reached.is_set() and found["status"] == "fault" and "in 5 s" in found["found"]
    assert leftovers(world) == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
async def test_nothing_keeps_running_however_the_command_ends(world, how):
    world.script = run("sleep 600", yield_time_ms=250), (stalled := Wait())
    world.service.save()
    words = ["doctor", "--model", "--config", world.service.config_file]
    command = await launcher.Forked.start(words, world.service.env, os.devnull)
    try:
        await until(stalled.reached.is_set)
        await until(lambda: "sleep" in [process.name() for process in processes_in(world.folder)])
        command.send_signal(how)
        await command.wait()
    finally:
        command.kill()
    if how is signal.SIGKILL:
        await until(lambda: not processes_in(world.folder))
    else:
        assert leftovers(world) == []


async def test_beside_a_running_turn_it_sees_no_project_or_record_and_changes_none(world):
    chat, working = world.chat(), Wait()
    world.usual = working, Say("Done.")
    await world.service.start()
    request = await chat.say("Take your time.")
    await until(working.reached.is_set)
    runtime, data = await world.service.runtime(), world.service.data_dir
    private = [chat.path / ".git" / "HEAD", data / "carryon.db", world.service.config_file, world.home / "config.toml"]
    assert all(path.exists() for path in private)
    look = run(f"for it in {' '.join(map(str, private))}; do head -c 1 $it >/dev/null 2>&1 || echo hidden; done")
    outside = f"touch {world.folder}/outside"
    assert (await trial(world, run(outside), escalated(outside), look, FIRST, REST, HALF))["status"] == "ok"
    assert world.model.calls[-1].outputs[2].count("hidden\n") == len(private)
    assert not (world.folder / "outside").exists() and list(world.folder.rglob("*doctor-*")) == []
    assert world.rows("SELECT count(*) FROM witness") == [(0,)] and await world.service.runtime() == runtime
    working.gate.set()
    await chat.hears(request, "Done.")
