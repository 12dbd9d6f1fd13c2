"""A job that keeps failing ends visibly, or raises an alarm, and harms no other job."""

import contextlib

import pytest

from bot.audit import replay
from bot.demo.lark import Fault
from bot.demo.model import Say, Wait, escalated, report, run
from storage.integrity import verification
from tests.journeys.steps import DONE, REPORT, SERVER
from tests.support.in_process import InProcessWorld
from tests.support.monitoring import becomes, scrape
from tests.waiting import until


@pytest.fixture(scope="module")
async def world():
    """It is not the shared one, in whose log no step may fail."""
    async with InProcessWorld.create() as world:
        world.settings["metrics"] = {"listen": "127.0.0.1:0"}
        await world.service.start()
        yield world
        assert (await world.service.db.read(verification.run)).findings == []
        assert (await world.service.db.read(replay.run)).ok


@contextlib.contextmanager
def failing(world, change, when="1"):
    """Makes a statement wrong for some rows. SQLite reports that with the same type of error as a full disk."""
    world.rows(f"CREATE TRIGGER wrong BEFORE {change} WHEN {when} BEGIN SELECT abs(-9223372036854775808); END")
    try:
        yield
    finally:
        world.rows("DROP TRIGGER wrong")


async def faults_of(chat, request):
    return [(it["kind"], it["task"], it["error"]) for it in (await chat.audit(request))["faults"]]


async def test_a_request_that_cannot_start_fails_and_the_next_one_runs(world, chat):
    request = await chat.say("Never.", notify=False)
    with failing(world, "INSERT ON turns", f"NEW.id = '{request.id}'"):
        await world.lark.redeliver(request.id)
        await chat.reaches(await chat.ask("Next.", DONE), "done")
    await chat.hears(request, "I could not start this")
    assert ((await chat.audit(request))["state"], chat.prompts) == ("failed", ["Next."])
    assert await faults_of(chat, request) == [("gave_up", "start", "ProgrammingError")]
    assert "Gave up on a step" in (await world.cli("audit", "show", request.id)).stdout
    assert (await scrape(world))["jobs_given_up_total", "turns"] == 1
    assert world.log("step_failed")[-1]["error"] == "ProgrammingError, from OperationalError: SQLITE_ERROR"
    await chat.reaches(await chat.ask("Never.", DONE), "done")


async def test_a_request_that_cannot_even_be_given_up_leaves_the_folder_to_others(world, chat):
    other, request = world.chat(project=chat.project), await chat.say("Never.", notify=False)
    with failing(world, "UPDATE OF state ON requests", f"NEW.id = '{request.id}'"):
        await world.lark.redeliver(request.id)
        await becomes(world, 503, status="not_ready", reason="jobs_stuck", stuck={"turns": 1})
        await other.reaches(await other.ask("Meanwhile.", DONE), "done")
    assert len([entry for entry in world.log("step_failed") if entry.get("request") == request.id]) < 8
    await chat.hears(await chat.say("/stop"), "Stopped")
    await becomes(world, 200, status="ok")


async def test_a_turn_that_cannot_be_followed_raises_an_alarm_and_can_still_be_stopped(world, chat):
    with failing(world, "UPDATE OF status ON turns", "NEW.status = 'completed'"):
        request = await chat.ask("Serve.", SERVER, DONE)
        await chat.hears(request, "It may still be running")
        await becomes(world, 503, status="not_ready", reason="jobs_stuck", stuck={"turns": 1})
        assert ((await scrape(world))["stuck_jobs", "turns"], (await chat.audit(request))["state"]) == (1, "running")
        await chat.hears(await chat.say("/stop"), "Stopped:")
        assert not chat.running("sleep")
        await becomes(world, 200, status="ok")
    assert await faults_of(chat, request) == [("alarm", "follow", "ProgrammingError")]
    await chat.reaches(await chat.ask("Next.", DONE), "done")


async def test_work_that_cannot_be_planned_holds_for_a_person(world):
    going_on, stopping = world.chat(), world.chat()
    with failing(world, "INSERT ON decisions"):
        requests = {chat: await chat.ask("Go.", *REPORT) for chat in (going_on, stopping)}
        for chat, request in requests.items():
            assert "Unfinished: needs you" in (await chat.hears(request, "An error in Carryon stopped the check")).text
        await going_on.reaches(await going_on.ask("/continue", DONE), "done")
        await stopping.hears(await stopping.say("/stop"), "Stopped:")
    assert len(stopping.prompts) == 1


async def test_a_turn_whose_start_cannot_be_stored_can_still_be_stopped(world, chat):
    with failing(world, "UPDATE OF native_id ON turns"):
        request, _ = await chat.begin("Go.")
        await chat.hears(request, "It may still be running")
        await chat.hears(await chat.say("/stop"), "Stopped:")
    await chat.reaches(await chat.ask("Next.", DONE), "done")


@pytest.mark.parametrize("stop", ["/stop", "Stop."])
async def test_a_message_that_cannot_be_read_is_skipped_and_a_stop_passes_it(world, chat, stop):
    running, _ = await chat.begin("Go.")
    bad = await chat.say("Never.", notify=False)
    with failing(world, "INSERT ON requests", f"NEW.id = '{bad.id}'"):
        await world.lark.redeliver(bad.id)
        await chat.hears(bad, "I could not act on a message")
    assert "gave up on it" in (await world.cli("audit", "show", bad.id)).stderr

    worse = await chat.say("Never.", notify=False)
    with failing(world, "UPDATE OF consumed_at ON inbox", f"NEW.key = '{worse.id}'"):
        await world.lark.redeliver(worse.id)
        await chat.say(stop)
        await chat.reaches(running, "stopped")
    await chat.hears(worse, "This reached me late")


async def test_a_command_that_keeps_failing_is_refused_and_frees_its_session(world, chat):
    with failing(world, "UPDATE OF model ON sessions"):
        command = await chat.say("/model other")
        await chat.reaches(await chat.ask("Next.", DONE), "done")
    await chat.hears(command, "could not finish this command")


@pytest.mark.parametrize("change", ["INSERT ON replies", "UPDATE OF message_id ON replies"])
async def test_a_reply_that_keeps_failing_holds_up_no_later_one(world, chat, change):
    its = f"NEW.notice_id IN (SELECT id FROM notices WHERE kind = 'answer' AND chat_id = '{chat.id}')"
    with failing(world, change, f"{its} AND (SELECT body FROM contents WHERE id = NEW.content_id) LIKE '%Lost%'"):
        request = await chat.ask("Go.", Say("Lost."))
        await chat.hears(request, "may not have reached the chat")
        await chat.reaches(request, "unverified")
        await chat.reaches(await chat.ask("Next.", DONE), "done")


async def test_of_notices_that_are_stored_together_only_the_one_that_fails_is_given_up(world, chat):
    its = f"NEW.notice_id IN (SELECT id FROM notices WHERE kind = 'file' AND chat_id = '{chat.id}')"
    with failing(world, "INSERT ON replies", its):
        request = await chat.ask("Go.", Say("A long line of the answer.\n\n" * 1500))  # which has a copy as a file
        await chat.hears(request, "could not write one of my messages")
        await chat.reaches(request, "done")


async def test_replies_that_lark_has_long_left_unanswered_show_as_stuck(world, chat):
    fault = world.lark.inject(Fault("reply", chat=chat.id, drop=True, times=None))
    command = await chat.say("/help")
    await until(lambda: world.rows("SELECT 1 FROM replies WHERE lane = ? AND attempts > 0", chat.id))
    world.rows("UPDATE notices SET at = at - 60 WHERE id IN (SELECT notice_id FROM replies WHERE lane = ?)", chat.id)
    await becomes(world, 503, status="not_ready", reason="jobs_stuck", stuck={"replies": 1})
    world.lark.faults.remove(fault)
    await chat.hears(command, "/status")
    await becomes(world, 200, status="ok")


async def test_an_approval_that_cannot_be_asked_is_declined_and_told(world, chat):
    with failing(world, "INSERT ON questions"):
        request = await chat.ask("Go.", escalated("echo x > effects"), DONE)
        await chat.hears(request, "so it was declined")
        await chat.reaches(request, "done")
    assert (chat.read("effects"), await faults_of(chat, request)) == (None, [("gave_up", "call", "ProgrammingError")])


async def test_the_other_workers_give_up_too(world):
    asking, serving, forking = world.chat(), world.chat(), world.chat()
    await forking.reaches(await forking.ask("Go.", DONE), "done")
    with failing(world, "UPDATE OF thread_id ON forks"):
        fork = await forking.say("/fork")
        await forking.hears(fork, "The session was not copied")
    await forking.reaches(await forking.ask("Next.", DONE), "done")

    with failing(world, "UPDATE OF ended_at ON terminals"):
        served = await serving.ask("Go.", run("until test -e end; do sleep .1; done", yield_time_ms=250), DONE)
        await serving.reaches(served, "done")
        (serving.path / "end").touch()
        await serving.hears(served, "cannot tell whether a background command")

    world.deadlines(approval=0.1)
    with failing(world, "UPDATE OF choice ON questions"):
        asked = await asking.ask("Go.", escalated("true"), report("More."), Wait())
        await asking.hears(asked, "It stays open")
    await asking.hears(await asking.say("/stop"), "Stopped:")


async def test_a_stop_and_a_watchdog_that_keep_failing_raise_alarms(world, chat):
    request, _ = await chat.begin("Go.")
    with failing(world, "INSERT ON notices", "NEW.kind = 'progress'"):
        world.configure_chat(progress_seconds=1)
        await chat.hears(request, "cannot show this task's progress")
        world.configure_chat(progress_seconds=3600)
    with failing(world, "UPDATE OF state ON requests", "NEW.state = 'stopped'"):
        await chat.say("/stop")
        await chat.hears(request, "cannot confirm that this task has stopped")
    assert [task for _, task, _ in await faults_of(chat, request)] == ["watch", "stop"]


async def test_a_fork_whose_release_keeps_failing_raises_an_alarm_and_holds_only_its_session(own_world):
    world = own_world
    world.settings["metrics"] = {"listen": "127.0.0.1:0"}
    await world.service.start()
    chat, other = world.chat(), world.chat()
    await chat.reaches(await chat.ask("Go.", DONE), "done")
    with failing(world, "UPDATE OF released_at ON forks"):
        fork = await chat.say("/fork")
        await chat.hears(fork, "I cannot close a temporary copy")
        await becomes(world, 503, status="not_ready", reason="jobs_stuck", stuck={"forks": 1})
        assert (await scrape(world))["stuck_jobs", "forks"] == 1
        later = await chat.ask("Next.", DONE)
        await other.reaches(await other.ask("Meanwhile.", DONE), "done")
        assert (await chat.audit(later))["state"] == "queued"
    await chat.reaches(later, "done")  # at the next try, which nobody has to ask for
    await becomes(world, 200, status="ok")
    assert await faults_of(chat, fork) == [("alarm", "clean_up", "ProgrammingError")]
    assert (await chat.audit(fork))["fork"]["clean_up"] == "done"


async def test_a_catch_up_that_keeps_failing_lets_its_chat_go_on(own_world):
    await own_world.service.start()
    chat = own_world.chat()
    await chat.reaches(await chat.ask("Go.", DONE), "done")
    with failing(own_world, "UPDATE OF since ON gaps"):
        await own_world.restart()
        await until(lambda: any("could not look for messages" in it.text for it in own_world.lark.messages(chat.id)))
        await chat.reaches(await chat.ask("Next.", DONE), "done")


async def test_a_stop_does_not_wait_for_the_bots_own_id(own_world):
    await own_world.service.start()
    chat = own_world.chat(group=True)
    chat.grant_to(chat.user, "ou_colleague")
    running, _ = await chat.begin("Go.")
    own_world.lark.inject(Fault("bot_info", status=503, times=None))
    await own_world.restart()
    colleague = await chat.ask("Mine.", DONE, sender="ou_colleague")
    waiting = await chat.ask("Then this.", DONE)
    await chat.say("/stop")
    await chat.reaches(running, "stopped")

    own_world.lark.faults.clear()
    await chat.reaches(colleague, "done")
    await chat.click(await chat.hears(waiting, "This reached me late"), "Run it now")
    await chat.reaches(waiting, "done")
    await own_world.check_records()
