"""What the core does when an agent cannot give one of the guarantees."""

from dataclasses import replace

import pytest

from bot.demo.model import Say, run
from core.agents.errors import Disconnected
from tests.journeys.steps import DONE, REPORT
from tests.support.fake_agent import ALL_GUARANTEES, FakeConnection

FIRST, SECOND = run("echo first >> effects"), run("echo second >> effects")


@pytest.fixture
async def without(own_world):
    async def start(guarantee=None):
        if guarantee:
            own_world.agent.guarantees = replace(ALL_GUARANTEES, **{guarantee: False})
        await own_world.service.start()
        return own_world.chat()

    yield start
    await own_world.check_records()


def lose_the_next_start(monkeypatch, arrives):
    """The connection drops in place of the reply. Return the ids of the turns that are sent from now on."""
    sent, start_turn = [], FakeConnection.start_turn

    async def in_doubt(connection, turn, prompt):
        sent.append(turn.id)
        if len(sent) > 1:
            return await start_turn(connection, turn, prompt)
        if arrives:
            await start_turn(connection, turn, prompt)
        raise Disconnected("the reply was lost")

    monkeypatch.setattr(FakeConnection, "start_turn", in_doubt)
    return sent


async def test_without_a_sandbox_no_turn_starts(without):
    chat = await without("confines")
    request = await chat.ask("Go.", FIRST, DONE)
    await chat.hears(request, "cannot keep its commands inside a sandbox")
    assert ((await chat.reaches(request, "failed"))["turns"], chat.model_calls) == ([], [])


async def test_without_a_witness_remaining_work_needs_a_person_who_can_continue_it(without):
    chat = await without("witnessed")
    request = await chat.ask("Go.", FIRST, *REPORT)
    decision = await chat.held(request, "evidence_unavailable", "person")
    card = await chat.hears(request, "Unfinished: needs you")
    assert (decision["evidence"]["gaps"], len(chat.prompts)) == (["agent_cannot_prove"], 1)

    chat.expect(SECOND, Say("All done."))
    await chat.click(card, "Continue")
    await chat.hears(request, "All done.")
    assert chat.read("effects") == "first\nsecond\n"


@pytest.mark.parametrize(("arrives", "sends"), [(True, 1), (False, 2)])
async def test_with_turn_ids_a_turn_in_doubt_runs_exactly_once(chat, monkeypatch, arrives, sends):
    sent = lose_the_next_start(monkeypatch, arrives)
    await chat.reaches(request := await chat.ask("Go.", FIRST, DONE), "done")
    assert (sent, chat.read("effects")) == ([request.id] * sends, "first\n")


@pytest.mark.parametrize("arrives", [True, False])
async def test_without_turn_ids_a_turn_in_doubt_is_never_sent_again(without, monkeypatch, arrives):
    chat, sent = await without("keeps_turn_ids"), lose_the_next_start(monkeypatch, arrives)
    request = await chat.ask("Go.", FIRST, DONE)
    await chat.story(request, lambda story: story["state"] not in ("queued", "running"))
    chat.project.scripts.clear()
    await chat.reaches(later := await chat.ask("Next.", DONE), "done")
    assert (sent, chat.read("effects")) == ([request.id, later.id], "first\n" if arrives else None)
    assert chat.replies(request)


async def test_a_turn_that_survives_a_restart_is_taken_up_again(without):
    chat = await without()
    request, gate = await chat.begin("Go.", FIRST, then=[SECOND, DONE])
    runtime = await chat.world.service.runtime()
    await chat.world.restart()
    gate.set()
    await chat.reaches(request, "done")
    assert (runtime.alive, chat.read("effects"), chat.prompts) == (True, "first\nsecond\n", ["Go."])


async def test_a_runtime_that_cannot_survive_is_stopped_with_the_service_and_counts_as_lost(without):
    chat = await without("survives_restart")
    request, _ = await chat.begin("Go.", FIRST)
    runtime = await chat.world.service.runtime()
    await chat.world.service.stop()
    assert not runtime.alive

    await chat.world.service.start()
    await chat.held(request, "owner_lost")
    assert "echo first >> effects" in (await chat.hears(request, "nothing was done twice")).text
    await chat.reaches(await chat.ask("/continue", SECOND, DONE), "done")
    assert (chat.read("effects"), len(chat.project.threads)) == ("first\nsecond\n", 1)
