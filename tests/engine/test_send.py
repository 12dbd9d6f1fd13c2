"""What `carryon send` fills in, and what it refuses."""

import json

import pytest

from tests.journeys.steps import DONE
from tests.support.triggers import card_of


async def send(world, *words):
    return await world.cli("send", *words)


async def test_the_only_project_and_person_are_the_defaults_also_with_a_long_data_dir(own_world):
    world, chat = own_world, own_world.chat()
    world.settings["data_dir"] = str(world.folder / ("long" * 30))
    await world.service.start()
    assert "Name a chat with --chat" in (await send(world, "Go.")).stderr
    await chat.hears(await chat.ask("Hello.", DONE), "Done.")
    chat.expect(DONE)
    sent = await send(world, "Go.")
    card = await card_of(world, sent.stdout.strip())
    await chat.hears(card, "Done.")
    assert (sent.returncode, card.chat) == (0, chat.id) and "A script has started a task" in card.text

    chat.grant_to(chat.user, "ou_colleague")
    assert "--owner" in (await send(world, "Go.")).stderr
    other = world.chat()
    assert f"--project: {chat.project.name}, {other.project.name}." in (await send(world, "Go.")).stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([" "], "The prompt: is empty"),
        ([], "The prompt: is empty"),
        (["x" * 200_001], "at most 200000 characters"),
        (["Go.\udcff"], "The prompt:"),
        (["Go.", "--owner", "me"], "--owner: 'me' is not an open id"),
        (["Go.", "--key", ""], "--key: is empty"),
        (["Go.", "--project", "nope"], "Name one of these projects"),
        (["--data", "-"], "There is no prompt"),
    ],
    ids=["blank", "no input", "long", "not text", "owner", "key", "project", "data"],
)
async def test_bad_input_is_named_and_stores_nothing(world, words, said):
    before, sent = world.rows("SELECT count(*) FROM runs"), await send(world, *words)
    assert (sent.returncode, world.rows("SELECT count(*) FROM runs")) == (1, before) and said in sent.stderr


async def test_an_owner_without_a_grant_fails_at_once(world, chat):
    sent = await send(world, "Go.", "--project", chat.project.name, "--owner", "ou_x", "--chat", chat.id, "--json")
    assert (sent.returncode, json.loads(sent.stdout)["reason"]) == (1, "no_grant") and "may not use" in sent.stderr


async def test_a_run_that_was_stopped_has_its_own_exit_code(world, chat):
    _, gate = await chat.begin("Hold the folder.", then=[DONE])
    words = ["Go.", "--project", chat.project.name, "--key", chat.id]
    card = await card_of(world, (await send(world, *words)).stdout.strip())
    await chat.reaches(card, "queued")
    await chat.say("/stop", quoting=card.id)
    await chat.reaches(card, "stopped")
    gate.set()
    assert (await send(world, *words, "--wait")).returncode == 4
