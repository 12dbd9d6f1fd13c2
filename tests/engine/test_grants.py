"""A grant is a boundary for the chat, and is taken back even by a config that has faults."""

import shutil

import pytest

from core.runtime.manager import RuntimeManager
from tests.journeys.steps import DONE, SERVER
from tests.journeys.world import ADMIN
from tests.support.fake_agent.connection import FakeConnection
from tests.waiting import until


async def test_someone_with_a_grant_for_another_project_can_neither_see_nor_close_the_session(world):
    chat, other = world.chat(group=True), world.chat()
    other.grant["chats"] = [chat.id]
    world.service.save()
    await chat.reaches(await chat.ask("Serve the secret.", SERVER, DONE), "done")
    for command in ("/ps", "/kill"):
        await chat.hears(await chat.say(command, sender=other.user), "No command is running")
    for command in ("/status", "/queue", "/new", f"/project {other.project.name}", "/handoff", "/diff", "/model"):
        await chat.hears(await chat.say(command, sender=other.user), "you have no access to that here")
    await chat.hears(await chat.say("/status"), "Serve the secret.")
    await chat.hears(await chat.say("/ps", sender=ADMIN), "sleep 600")
    await chat.hears(await chat.say("/kill"), "Ended")

    chat.revoke()
    await chat.hears(await chat.say(f"/project {other.project.name}", sender=other.user), "New session")


async def test_a_missing_folder_disables_its_project_alone_and_a_revocation_still_applies(own_world):
    world = own_world
    gone, working, revoked = world.chat(), world.chat(), world.chat()
    await world.service.start()
    shutil.move(gone.path, away := world.folder / "away")
    revoked.revoke()
    await revoked.hears(await revoked.say("Go."), "don't have access")
    await world.restart()
    await gone.hears(await gone.say("Go."), f"{gone.path} is not a folder")
    await working.output_of("true")
    shutil.move(away, gone.path)
    await gone.output_of("true")


async def test_a_revocation_applies_even_if_the_file_has_an_error(world, chat):
    other = world.chat()
    await chat.settle()
    world.settings["contination"] = {}
    chat.revoke()
    await until(lambda: world.log("config_broken"))
    await chat.hears(await chat.say("Go."), "don't have access")
    await other.output_of("true")


@pytest.mark.parametrize(
    ("owner", "step", "words"),
    [
        (RuntimeManager, "replace_if_outdated", "has been removed"),
        (FakeConnection, "await_idle", "may no longer use this project"),
    ],
)
async def test_a_project_that_is_removed_while_its_turn_is_prepared_runs_nothing(chat, monkeypatch, owner, step, words):
    world, real = chat.world, getattr(owner, step)

    async def after_the_removal(*arguments):
        monkeypatch.undo()
        reloads = len(world.log("config_reloaded"))
        del world.settings["projects"][chat.project.name]
        world.settings["grants"].remove(chat.grant)
        world.service.save()
        await until(lambda: len(world.log("config_reloaded")) > reloads)
        return await real(*arguments)

    await chat.settle()
    monkeypatch.setattr(owner, step, after_the_removal)
    await chat.hears(request := await chat.say("Go."), words)
    await chat.reaches(request, "failed")
    assert "Go." not in chat.prompts
