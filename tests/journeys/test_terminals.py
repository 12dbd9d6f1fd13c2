"""Commands that go on in the background."""

import re
import signal

import pytest

from bot.demo.model import Say, Script, run
from tests.journeys.steps import REPORT, SERVER
from tests.journeys.world import processes_in, until

BUILD = run("until test -e go; do sleep 0.1; done; echo 'it broke'; exit 3", yield_time_ms=250)


async def numbers(chat):
    listing = await chat.hears(await chat.say("/ps"), "background")
    return {command: number for number, command in re.findall(r"^(\d+)\. (.*) \(", listing.text, re.MULTILINE)}


async def test_ps_lists_and_kill_ends_just_the_one_named(either):
    await either.reaches(await either.ask("Serve.", SERVER, Say("It runs.")), "done")
    watching, gate = await either.begin("Watch.", run("tail -f /dev/null", yield_time_ms=250), then=[Say("Watching.")])
    await either.hears(await either.say("/kill"), "Which one?")
    listed = await numbers(either)
    assert list(listed) == ["sleep 600", "tail -f /dev/null"]
    await either.hears(await either.say(f"/kill {listed['sleep 600']}"), "Ended: sleep 600")
    await until(lambda: not either.running("sleep"))
    assert either.running("tail")
    gate.set()
    await either.reaches(watching, "done")

    await either.hears(await either.say("/new"), "still running here: 1.")
    await either.hears(await either.say("/kill"), "Ended: tail")
    assert await numbers(either) == {}


async def test_a_kill_by_the_owner_counts_as_settled(either):
    request = await either.ask("Go.", SERVER, *REPORT)
    await either.held(request, "effect_running")
    await either.ask("/kill", Say("All done."))
    story = await either.reaches(request, "done")
    assert [excuse["why"] for excuse in story["decisions"][-1]["evidence"]["readback"]["excuses"]] == [
        "killed_by_owner"
    ]


async def test_the_chat_is_told_once_when_a_terminal_exits_after_its_turn(either):
    request = await either.ask("Build.", BUILD, run("true"), Say("It is building."))
    await either.reaches(request, "done")
    (either.path / "go").touch()
    told = await either.hears(request, "exited with code 3")
    await either.settle()
    assert told.text.endswith("it broke")
    assert len(either.replies(request)) == 2


def commands_in(folder):
    """Another project's sandbox names the folder too, as one to hide."""
    return [process for process in processes_in(folder) if process.info["cwd"] == str(folder)]


async def test_exits_while_carryon_was_down_are_told_too(own_world):
    await own_world.service.start()
    earlier, later = own_world.chat(), own_world.chat()
    first = await earlier.ask("Build.", BUILD, Say("It is building."))
    await earlier.reaches(first, "done")
    second, gate = await later.begin("Build.", BUILD, then=[Say("It is building.")])
    await own_world.service.stop(signal.SIGKILL)
    gate.set()
    await own_world.newest_turn_completes(*later.project.threads)
    for chat in (earlier, later):
        assert commands_in(chat.path)
        (chat.path / "go").touch()
        await until(lambda chat=chat: not commands_in(chat.path))

    await own_world.service.start()
    await earlier.hears(first, "exited with code 3")
    await later.hears(second, "exited with code 3")


@pytest.mark.parametrize("cause", ["a change to the project", "a stop over a parked script"])
async def test_a_terminal_that_ends_with_its_threads_unloading_is_told(world, cause):
    chat = world.chat("code")
    served = await chat.ask("Serve.", SERVER, Say("It runs."))
    await chat.reaches(served, "done")
    if cause == "a change to the project":
        chat.set(network=True)
        await chat.ask("Go.", Say("Done."))
    else:
        await chat.held(await chat.ask("Go.", Script("await yield_control(); text('x')"), *REPORT), "effect_unknown")
        assert "still running here" not in (await chat.hears(await chat.say("/stop"), "Stopped")).text
    await chat.hears(served, "ended before it finished: sleep 600")
    assert await numbers(chat) == {}
