"""Pausing and resuming, and what happens when Codex does not confirm an interrupt."""

import signal

import pytest

from bot.demo.model import CODE_MODE_MODEL, DIRECT_MODEL, Say, Wait, run
from tests.journeys.proxy import CodexProxy
from tests.journeys.steps import WHICH
from tests.journeys.world import ADMIN, until

PATIENT = 15


def tally(chat):
    """Interrupts sent, turns sent, answers given and model calls made."""
    proxy = chat.world.proxy
    return len(proxy.calls("turn/interrupt")), len(proxy.calls("turn/start")), len(proxy.answers), len(chat.model_calls)


def row(world, request):
    return world.rows("SELECT * FROM requests r JOIN turns t ON t.request_id = r.id WHERE r.id = ?", request.id)


async def unconfirmed(chat, how="lose", command="/pause", words="has not confirmed"):
    """An attempt of one second has time for one interrupt."""
    chat.world.deadlines(interrupt=1)
    spoil = chat.world.proxy.spoil("turn/interrupt", how)
    await chat.hears(await chat.say(command), words)
    return spoil


async def test_pause_ends_the_command_and_resume_goes_on_in_the_same_thread(either):
    request = await either.ask("Build.", run("echo first >> effects; sleep 600", yield_time_ms=30_000))
    await until(lambda: either.running("sleep"))
    pause = await either.say("/pause")
    await either.hears(pause, "Paused")
    assert either.answers(pause)[0].startswith("Pausing")
    await until(lambda: not either.running("sleep"))
    await either.reaches(await either.ask("Meanwhile?", Say("Fine.")), "done")
    assert (await either.audit(request))["state"] == "paused"

    await either.hears(await either.ask("/resume", run("echo second >> effects"), Say("Built.")), "Resuming")
    story = await either.reaches(request, "done")
    assert [turn["id"] for turn in story["turns"]] == [request.id, f"{request.id}/resume-1"]
    assert (either.read("effects"), either.answers(request)) == ("first\nsecond\n", ["Built."])
    assert len(either.project.threads) == 1
    await either.hears(await either.say("/resume"), "no paused task")
    await either.hears(await either.say("/pause"), "no running task to pause")


async def test_resume_keeps_the_model_and_effort(chat):
    config = chat.path / ".codex" / "config.toml"
    config.write_text(f'model = "{DIRECT_MODEL}"\nmodel_reasoning_effort = "high"\n')
    request, _ = await chat.begin("Go.")
    await chat.hears(await chat.say("/pause"), "Paused")
    config.write_text(f'model = "{CODE_MODE_MODEL}"\nmodel_reasoning_effort = "low"\n')
    chat.set(network=True)  # which has the thread loaded afresh
    await chat.ask("/resume", Say("Done."))
    await chat.reaches(request, "done")
    assert {(call.body["model"], call.body["reasoning"]["effort"]) for call in chat.model_calls} == {
        (DIRECT_MODEL, "high")
    }


async def test_unconfirmed_with_a_question_open_it_goes_back_to_waiting_for_the_same_answer(proxied):
    chat = proxied.chat()
    request = await chat.ask("Go.", WHICH, Say("Done."))
    card = await chat.hears(request, "Which database?")
    await unconfirmed(chat, words="its question is still open")
    assert ((await chat.audit(request))["state"], tally(chat)) == ("waiting_input", (1, 1, 0, 1))

    await chat.click(card, "SQLite")
    story = await chat.reaches(request, "done")
    assert (tally(chat), len(story["questions"]), chat.answers(request)) == ((1, 1, 1, 2), 1, ["Done."])


async def test_unconfirmed_with_a_question_open_a_late_interrupt_still_pauses(proxied):
    chat = proxied.chat()
    request = await chat.ask("Go.", WHICH, Say("Never said."))
    await chat.hears(request, "Which database?")
    late = await unconfirmed(chat, "hold", words="its question is still open")
    proxied.deadlines(interrupt=PATIENT)
    late.gate.set()
    await chat.reaches(request, "paused")
    await chat.hears(request, "No answer is needed")
    assert tally(chat) == (1, 1, 0, 1)


@pytest.mark.parametrize("answered", [True, False], ids=["answer submitted", "none asked"])
async def test_unconfirmed_otherwise_resume_retries_only_the_interrupt(proxied, answered):
    chat, working = proxied.chat(), Wait()
    request = await chat.ask("Go.", *[WHICH][:answered], working, Say("Never said."))
    if answered:
        await chat.click(await chat.hears(request, "Which database?"), "PostgreSQL")
    await until(working.reached.is_set)
    await unconfirmed(chat)
    queued = await chat.say("Another thing.")
    await chat.hears(queued, "This is queued")
    before = row(proxied, request)
    assert ((await chat.audit(request))["state"], tally(chat)) == (
        "interruption_unconfirmed",
        (1, 1, answered, 1 + answered),
    )

    await chat.hears(await chat.say("/resume"), "has not confirmed")
    assert (row(proxied, request), tally(chat)) == (before, (2, 1, answered, 1 + answered))

    proxied.proxy.mend()
    proxied.deadlines(interrupt=PATIENT)
    await chat.ask("/resume", Say("Done."))
    chat.expect(Say("The other thing."))
    story = await chat.reaches(request, "done")
    await chat.reaches(queued, "done")
    assert (tally(chat), len(story["questions"])) == ((3, 3, answered, 3 + answered), answered)
    assert ('"answer": "PostgreSQL"' in chat.prompts[1]) == answered


async def test_unconfirmed_and_then_the_runtime_is_lost_it_is_held_for_a_person(own_world):
    chat = own_world.chat()
    async with CodexProxy.in_front_of(own_world):
        request = await chat.ask("Go.", run("echo first >> effects"), WHICH, Say("Never said."))
        card = await chat.hears(request, "Which database?")
        await unconfirmed(chat, words="its question is still open")
        await own_world.kill_runtime()
        await chat.held(request, "owner_lost")
        assert "out of date" in await chat.click(card, "SQLite", version=0)
        await chat.hears(await chat.say("/resume"), "no paused task")
        assert ((await chat.audit(request))["state"], tally(chat)) == ("held", (1, 1, 0, 2))

        await chat.reaches(await chat.ask("/continue", Say("Done.")), "done")
        assert (chat.read("effects"), len(chat.project.threads), len(chat.model_calls)) == ("first\n", 1, 3)


async def test_a_turn_that_finishes_under_an_unconfirmed_pause_is_answered_and_not_resumed(proxied):
    chat = proxied.chat()
    request, gate = await chat.begin("Go.", then=[Say("Done.")])
    await unconfirmed(chat)
    gate.set()
    await chat.reaches(request, "done")
    await chat.hears(await chat.say("/resume"), "no paused task")
    assert (tally(chat), chat.answers(request)) == ((1, 1, 0, 1), ["Done."])


async def test_a_stop_during_the_wait_wins_over_resume(proxied):
    chat = proxied.chat()
    request, _ = await chat.begin("Go.", run("sleep 600", yield_time_ms=250))
    await unconfirmed(chat)
    proxied.proxy.mend()
    proxied.deadlines(interrupt=PATIENT)
    waiting = proxied.proxy.spoil("turn/interrupt", "hold")
    await chat.say("/resume")
    await until(lambda: waiting.hits)
    stop = await chat.say("/stop")
    await chat.hears(stop, "Stopping")
    assert proxied.proxy.calls("thread/backgroundTerminals/terminate") == []
    waiting.gate.set()
    await chat.hears(stop, "Stopped")
    await chat.settle()

    assert ((await chat.audit(request))["state"], tally(chat)[1:]) == ("stopped", (1, 0, 2))
    assert len(proxied.proxy.calls("thread/backgroundTerminals/terminate")) == 1
    assert [text.split()[0] for text in chat.answers(stop)] == ["Stopping.", "Stopped:"]


async def test_a_change_of_owner_during_the_wait_resumes_nothing_and_mixes_nothing(proxied):
    chat = proxied.chat(group=True)
    chat.grant_to(chat.user, ADMIN)
    request, _ = await chat.begin("Go.", run("true"))
    await unconfirmed(chat)
    proxied.proxy.mend()
    proxied.deadlines(interrupt=PATIENT)
    waiting = proxied.proxy.spoil("turn/interrupt", "hold")
    await chat.say("/resume")
    await until(lambda: waiting.hits)
    await chat.hears(await chat.say("/new", sender=ADMIN), "New session")
    theirs = await chat.ask("Mine now.", run("true"), run("true"), Say("Theirs."), sender=ADMIN)
    await chat.settle()
    assert tally(chat)[1:] == (1, 0, 2)
    waiting.gate.set()

    assert (await chat.reaches(theirs, "done"))["usage"]["input_tokens"] == 3000
    story = await chat.audit(request)
    assert (story["state"], story["usage"]["input_tokens"], chat.answers(request)) == ("stopped", 1000, [])
    assert (tally(chat)[1:], chat.prompts) == ((2, 0, 5), ["Go.", "Mine now."])
    status = await chat.hears(await chat.say("/status"), "Your tokens so far: 1,000 in (400 cached), 50 out")
    assert "3,150" not in status.text


async def test_an_owner_who_stops_too_late_still_gets_the_answer_and_its_usage(proxied):
    chat = proxied.chat()
    request, gate = await chat.begin("Go.", then=[Say("Done after all.")])
    lost = proxied.proxy.spoil("turn/interrupt", "lose")
    stop = await chat.say("/stop")
    await until(lambda: lost.hits)
    gate.set()
    await chat.hears(stop, "Stopped")
    await chat.hears(request, "Done after all.")
    await chat.hears(await chat.say("/status"), "“Go.”: stopped (1,050 tokens)")


async def test_a_chat_whose_codex_hangs_is_recovered_from_the_chat(world, chat):
    request, _ = await chat.begin("Go.", run("sleep 600", yield_time_ms=250))
    world.deadlines(interrupt=1)
    hung = await world.service.runtime()
    hung.send(signal.SIGSTOP)
    stop = await chat.say("/stop")
    await chat.hears(stop, "has not confirmed")
    await chat.hears(await chat.say("/continue"), "still being stopped or paused")
    await chat.hears(await chat.say("/ps"), "not answering")
    await chat.hears(await chat.say("/restart"), "it affects other people")
    queued = await chat.ask("Next.", Say("Here."))
    assert (await chat.audit(request))["state"] == "interruption_unconfirmed"
    assert not any(text.startswith("Stopped") for text in chat.answers(stop))

    await chat.hears(await chat.say("/restart", sender=ADMIN), "all its old processes have ended")
    await chat.hears(stop, "Stopped:")
    await chat.reaches(queued, "done")
    assert (hung.alive, chat.running("sleep"), chat.prompts) == (False, [], ["Go.", "Next."])


async def test_of_pause_and_resume_the_last_word_counts(proxied):
    chat = proxied.chat()
    request, _ = await chat.begin("Go.")
    slow = proxied.proxy.spoil("turn/interrupt", "hold")
    *_, last = [await chat.say(command) for command in ("/pause", "/resume", "/pause")]
    await chat.hears(last, "Pausing")
    slow.gate.set()
    await chat.hears(last, "Paused")
    await chat.lark.recall(request.id)
    await chat.reaches(request, "stopped")
    assert len(chat.prompts) == 1


async def test_a_stop_that_new_left_unconfirmed_still_shows(proxied):
    chat = proxied.chat()
    request, _ = await chat.begin("Go.")
    await unconfirmed(chat, command="/new")
    await chat.hears(await chat.say("/status"), "“Go.”: told to stop, but Codex has not confirmed it")
    await chat.hears(await chat.say("/stop"), "still being stopped or paused")
    proxied.proxy.mend()
    await chat.reaches(request, "stopped")
