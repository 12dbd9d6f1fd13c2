"""Who may end a background command, and which of them a stop ends."""

import re

import pytest

from bot.demo.model import Say, run
from tests.journeys.steps import REPORT, SERVER
from tests.journeys.world import ADMIN
from tests.waiting import until


async def numbers(chat):
    listing = await chat.hears(await chat.say("/ps"), "background")
    return {command: number for number, command in re.findall(r"^(\d+)\. (.*) \(", listing.text, re.MULTILINE)}


async def test_a_terminal_cannot_be_killed_from_another_chat_or_by_a_colleague(world):
    chat, other = world.chat(group=True), world.chat()
    chat.grant_to(chat.user, "ou_colleague")
    await chat.reaches(await chat.ask("Serve.", SERVER, Say("It runs.")), "done")
    kill = f"/kill {(await numbers(chat))['sleep 600']}"
    await other.hears(await other.say(kill), "No command is running")
    await chat.hears(await chat.say(kill, sender="ou_colleague"), "it affects other people")
    assert chat.running("sleep")
    await chat.hears(await chat.say(kill, sender=ADMIN), "Ended")


async def test_a_kill_by_an_admin_does_not(chat):
    request = await chat.ask("Go.", run("touch begun; sleep 600", yield_time_ms=250), *REPORT)
    await chat.held(request, "effect_running")
    await chat.say("/kill", sender=ADMIN)
    await chat.held(request, "effect_failed")
    assert len(chat.prompts) == 1


@pytest.mark.parametrize("queued", [False, True])
async def test_stop_after_continue_ends_the_commands_of_the_work_it_took_over(chat, queued):
    await chat.held(await chat.ask("Go.", SERVER, *REPORT), "effect_running")
    await chat.begin("Something else." if queued else "/continue")
    if queued:
        await chat.say("/continue")
    await until(lambda: chat.running("sleep"))
    await chat.hears(await chat.say("/stop"), "Stopped")
    await until(lambda: not chat.running("sleep"))


async def test_stopped_names_what_it_leaves_running(chat):
    await chat.reaches(await chat.ask("Serve.", SERVER, Say("It runs.")), "done")
    await chat.begin("Go.")
    await chat.hears(await chat.say("/stop!"), "still running here: 1.")
    await chat.hears(await chat.say("/kill"), "Ended")


async def test_the_status_counts_a_background_command_until_it_has_ended(chat):
    await chat.reaches(await chat.ask("Go.", run("sleep 600", yield_time_ms=250), Say("Up.")), "done")
    await chat.hears(await chat.say("/status"), "Background commands still running here: 1. /ps lists them.")
    await chat.hears(await chat.say("/kill"), "Ended")
    assert "Background" not in (await chat.hears(await chat.say("/status"), "No task is running")).text
