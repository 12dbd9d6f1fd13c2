"""Today's code opens the store that a release left when it was killed, reads it as that did, and finishes its work."""

import json
from types import SimpleNamespace

import pytest

from bot.demo.model import CODE_MODE_MODEL, Say, run
from tests.compat import surface
from tests.journeys.audit.store import Store, carryon
from tests.journeys.world import World, until

MAY_CHANGE = ("age_seconds", "why", "remedy")
"""Of a hold: its age, and the sentences for people."""
SECOND = (run("echo second >> effects"), Say("Finished after the upgrade."))


def as_much_as(released, today):
    """Today's value without the keys that were added since."""
    if isinstance(released, dict) and isinstance(today, dict):
        return {key: as_much_as(released[key], today[key]) for key in released if key in today}
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        return list(map(as_much_as, released, today))
    return today


def test_the_records_read_as_they_did_in_the_release(release, tmp_path):
    released = release.unpack(tmp_path)["printed"]
    released["holds"] = [{key: hold[key] for key in hold if key not in MAY_CHANGE} for hold in released["holds"]]
    today = surface.printed(Store(tmp_path, tmp_path / "data" / "carryon.db").config)
    assert today["audit verify"]["ok"] and today["audit replay"]["ok"]
    for command, printed in released.items():
        assert as_much_as(printed, today[command]) == printed, command


def test_the_store_has_work_in_every_state(release, tmp_path):
    release.unpack(tmp_path)
    store = Store(tmp_path, tmp_path / "data" / "carryon.db")
    states = {name.removeprefix("State: ") for name in release.names["stored values"] if name.startswith("State: ")}
    assert {state for (state,) in store.execute("SELECT state FROM requests")} == states
    for rows in (
        *(f"work WHERE status = '{status}'" for status in ("waiting", "ready", "held")),
        *(f"replies WHERE status = '{status}'" for status in ("in_doubt", "sent")),
        "work WHERE status = 'waiting' AND reason = 'effect_running'",
        "notices WHERE due_at IS NOT NULL",
        "turns WHERE status = 'starting'",
        "inbox WHERE consumed_at IS NULL",
        "errands WHERE done_at IS NULL",
        "forks WHERE released_at IS NULL",
        "questions WHERE status = 'open'",
        "terminals WHERE ended_at IS NULL",
        "proposals",
    ):
        assert store.execute(f"SELECT 1 FROM {rows}"), rows
    assert list((tmp_path / "data" / "witness").iterdir())


@pytest.mark.slow
async def test_the_service_finishes_the_work_of_the_release(release):
    async with World.create() as world:
        scenes = SimpleNamespace(**release.restore_into(world))
        world.service.save()
        check_records(world)
        threads = {chat: set(chat.project.threads) for chat, _ in vars(scenes).values()}
        closed = [scenes.done, scenes.failed, scenes.stopped, scenes.unverified]
        said = [len(world.lark.messages(chat.id)) for chat, _ in closed]
        unbegun = [scenes.queued, scenes.unread, scenes.starting]
        for chat, _ in unbegun:
            chat.expect(*SECOND)
        await world.service.start()

        for chat, request in unbegun:
            await chat.reaches(request, "done")
            assert (chat.prompts, chat.answers(request)) == (["Next."], ["Finished after the upgrade."])
        await goes_on_by_itself(scenes)
        assert len({call.turn_id for call in world.model.calls}) == len(unbegun)
        await goes_on_when_asked(scenes)

        await until(lambda: not world.rows("SELECT 1 FROM replies WHERE due_at IS NOT NULL"))
        assert [len(world.lark.messages(chat.id)) for chat, _ in closed] == said
        assert [(await chat.audit(request))["state"] for chat, request in closed] == [
            *("done", "failed", "stopped", "unverified")
        ]
        for name, (chat, _) in vars(scenes).items():
            effects = (chat.read("effects") or "").split()
            assert len(effects) == len(set(effects)), name
            assert chat.project.threads == threads[chat] or not threads[chat], name
        assert json.loads(carryon(world.service.config_file, "holds", "--json").stdout) == []
        assert "Codex was idle" in await world.service.stop()
        check_records(world)


def check_records(world):
    for command in ("verify", "replay"):
        result = carryon(world.service.config_file, "audit", command)
        assert result.exit_code == 0, result.output
    assert world.crashes == []


def cut_off(scenes):
    """The release's Codex did not outlive it, so a person must say that these go on."""
    return [scenes.running, scenes.waiting_input, scenes.work_waiting, scenes.work_ready, scenes.held_for_a_while]


async def goes_on_by_itself(scenes):
    for chat, request in (scenes.answered_meanwhile, scenes.reply_unsent, scenes.reply_unchecked):
        (turn,) = (await chat.reaches(request, "done"))["turns"]
        assert (chat.answers(request), [call["command"] for call in turn["calls"]]) == (
            ["Done."],
            ["echo first >> effects"],
        )

    chat, request = scenes.interruption_unconfirmed
    await chat.reaches(request, "stopped")
    await until(lambda: "Stopped" in chat.lark.messages(chat.id)[-1].text)

    chat, request = scenes.converting
    await chat.story(request, lambda story: story["state"] == "done" and story["fork"]["clean_up"] == "done")
    await chat.hears(request, "1. Add the file.")

    chat, command = scenes.errand
    await chat.hears(command, CODE_MODE_MODEL)

    chat, request = scenes.work_waiting
    await chat.click(await chat.hears(request, "Work remains"), "Now")  # These are the words of the release.
    for chat, request in cut_off(scenes):
        await chat.held(request, "owner_lost", released_by="person")
        await chat.hears(request, "Unfinished: needs you")


async def goes_on_when_asked(scenes):
    """Cards that the release sent still take clicks, and each turn has its thread's history."""
    chat, request = scenes.paused
    await chat.ask("/resume", *SECOND)
    await chat.reaches(request, "done")
    went_on = [chat]

    for chat, request in (scenes.held_for_a_person, *cut_off(scenes)):
        chat.expect(*SECOND)
        await chat.click(await chat.hears(request, ": needs you"), "Continue")
        await chat.hears(request, "Finished after the upgrade.")
        went_on.append(chat)
    for chat in went_on:
        assert (chat.read("effects"), len(chat.prompts)) == ("first\nsecond\n", 1)
        assert "echo first >> effects" in json.dumps(chat.model_calls[0].body)

    chat, request = scenes.proposed
    chat.expect(*SECOND)
    await chat.click(await chat.hears(request, "A clash of names."), "Run")
    await chat.hears(request, "Finished after the upgrade.")

    chat, _ = scenes.queued
    await chat.reaches(await chat.ask("/continue", Say("The one before it, too.")), "done")
