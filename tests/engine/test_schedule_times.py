"""When a schedule runs, skips and pauses, on the movable clock."""

import time
from datetime import UTC, date, datetime, timedelta
from unittest import mock

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Fail, Wait
from bot.service import retention
from core.schedules import firing
from storage.integrity import verification
from tests.journeys.steps import BLOCKED, DONE
from tests.support.clock import clock
from tests.support.schedules import PROMPT, Job, pasted_job
from tests.waiting import until

HOUR, DAY = 3600, 24 * 3600
BROKEN = Fail(400)


@pytest.fixture
async def world(own_world):
    """Each test has its own, since a schedule would go on running in a shared one. It starts at 12:10 UTC."""
    await clock.advance((12 * HOUR + 600 - time.time()) % DAY)
    await own_world.service.start()
    yield own_world
    assert (await own_world.service.db.read(verification.run)).findings == []


async def configured(chat, /, **keys):
    job = Job.in_config(chat, **keys)
    await until(lambda: job.stored("due_at"))
    return job


async def come_due(job):
    """Let the schedule's next time come, and wait until it has been dealt with."""
    due_at = job.stored("due_at")
    await clock.advance(due_at - time.time())
    await until(lambda: job.stored("due_at") != due_at)


async def play(job, *steps, state="done"):
    before = len(job.cards)
    job.chat.expect(*steps)
    await come_due(job)
    (card,) = await until(lambda: job.cards[before:])
    await job.chat.reaches(card, state)
    return card


async def down_for(world, seconds):
    await world.service.stop()
    await clock.advance(seconds)
    await world.service.start()


def local(at, offset=0):
    return f"{datetime.fromtimestamp(at + offset * HOUR, UTC):%Y-%m-%d %H:%M}"


async def test_the_pasted_nightly_job_runs_each_night_and_once_across_a_restart(world):
    chat = world.chat(group=True)
    job = await configured(chat, **pasted_job())
    await clock.advance(job.stored("due_at") - time.time() - 120)
    assert job.run_count == 0
    first = await play(job, DONE)
    assert f"{local(time.time(), 8)[:10]} 03:00 Asia/Shanghai" in first.text
    assert (await chat.audit(first))["owner"] == chat.user and chat.prompts[0].startswith(pasted_job()["prompt"])
    await world.restart()
    await play(job, DONE)
    assert (job.run_count, len(chat.project.threads)) == (2, 2)


async def test_after_downtime_only_the_latest_time_is_made_up(world, chat):
    job = await Job.in_chat(chat, f"0 3 * * * UTC {PROMPT}")
    chat.expect(DONE)
    await down_for(world, 5 * DAY)
    (card,) = await until(lambda: job.cards)
    await chat.reaches(card, "done")
    assert f"{local(time.time())[:10]} 03:00" in card.text and job.run_count == 1 and job.stored("due_at") > time.time()


@pytest.mark.parametrize("edit", [{"cron": "0 4 * * *"}, {"prompt": "Another."}, {"name": "new"}], ids=min)
async def test_a_new_or_edited_schedule_makes_up_nothing(world, chat, edit):
    job = await configured(chat)
    await world.service.stop()
    await clock.advance(2 * DAY)
    job.table.update(edit)
    job.name = job.table["name"]
    await world.service.start()
    await until(lambda: (job.stored("due_at") or 0) > time.time())
    assert world.rows("SELECT * FROM runs") == []
    assert job.table["prompt"] in (await play(job, DONE)).text


@pytest.mark.parametrize(
    ("month", "hours_utc"), [(3, [1.5, 25, 48.5]), (10, [0.5, 24.5, 49.5])], ids=["spring", "autumn"]
)
async def test_a_time_in_the_skipped_or_repeated_hour_runs_once(world, chat, month, hours_utc):
    last_day = date(date.today().year + 1, month, 31)
    saturday = datetime.combine(last_day - timedelta(last_day.isoweekday() % 7 + 1), datetime.min.time(), UTC)
    await clock.advance(saturday.timestamp() - time.time())
    job = await configured(chat, cron="30 2 * * *", timezone="Europe/Berlin")
    for _ in hours_utc:
        await play(job, DONE)
        await down_for(world, 40 * 60)  # In autumn it comes back in the repeated hour, before the second 02:30.
    ordered = world.rows("SELECT ordered_at FROM runs ORDER BY ordered_at")
    assert [round((at - saturday.timestamp()) / HOUR, 1) for (at,) in ordered] == hours_utc


async def test_a_clock_that_steps_back_repeats_nothing_and_one_that_steps_forward_is_noticed(world, chat):
    job = await configured(chat)
    await play(job, DONE)
    tomorrow = job.stored("due_at")
    clock.set(time.time() - HOUR)
    job.table["prompt"] = "An edit brings it to the same time again."
    world.service.save()
    await until(lambda: job.stored("due_at") == tomorrow - DAY)
    await come_due(job)
    assert job.run_count == 1

    await clock.advance(HOUR)
    clock.set(tomorrow)
    await until(lambda: job.run_count == 2)
    assert time.time() < tomorrow + 60


async def test_times_are_skipped_while_the_last_run_goes_on_and_that_is_told_once(world, chat):
    world.deadlines(silence=DAY)
    job = await configured(chat, cron="*/5 * * * *")
    card = await play(job, pause := Wait(), DONE, state="running")
    await until(pause.reached.is_set)
    for _ in range(3):
        await come_due(job)
    pause.gate.set()
    await chat.reaches(card, "done")
    await play(job, DONE)
    assert job.told("has skipped") == [await chat.hears(card, "has not finished")] and job.run_count == 2
    assert world.rows("SELECT count(*) FROM records WHERE kind = 'schedule_skipped'") == [(3,)]


@pytest.mark.parametrize("command", ["/stop", "/continue"])
async def test_a_held_run_is_brought_up_each_day_until_its_owner_settles_it(world, command):
    chat = world.chat(group=True)
    job = await configured(chat, cron="0 */12 * * *")
    card = await play(job, *BLOCKED, state="held")
    job.table["prompt"] = "An edit does not get round the hold."
    world.service.save()
    await until(lambda: job.stored("id") == 2)
    for _ in range(4):
        await come_due(job)
    await chat.settle()
    told = job.told("has skipped")
    assert [(it.thread_id, it.mentions[0].id) for it in told] == [(card.thread_id, chat.user)] * 2
    assert job.run_count == 1 and "waits for you" in told[0].text
    if command == "/stop":
        await chat.hears(await chat.say(command, thread_id=card.thread_id), "Stopped")
    else:
        await chat.done(command, thread_id=card.thread_id)
    await play(job, DONE)


async def test_a_held_run_is_brought_up_although_a_skip_was_told_of_the_run_before_it(world, chat):
    job = await configured(chat, cron="*/5 * * * *")
    for _ in range(2):
        card = await play(job, *BLOCKED, state="held")
        await come_due(job)
        await chat.hears(card, "has skipped")
        await chat.hears(await chat.say("/stop", thread_id=card.thread_id), "Stopped")


async def test_three_failures_in_a_row_pause_it_at_once_until_it_is_resumed(world, chat):
    job = await configured(chat)
    for step in (BROKEN, BROKEN, DONE, BROKEN, BROKEN, BROKEN):
        await play(job, step, state="done" if step is DONE else "failed")
    (told,) = await until(lambda: job.told("is paused"))
    assert told.chat == chat.id and "3 times in a row" in told.text
    job.table["prompt"] = "An edit lifts no pause."
    await down_for(world, 3 * DAY)
    await until(lambda: job.stored("id") == 2)
    await chat.hears(await chat.say("/schedule"), "paused")
    await chat.hears(await chat.say(f"/schedule resume {job.name}"), "goes on")
    assert job.run_count == 6
    await play(job, BROKEN, state="failed")
    await play(job, DONE)


@pytest.mark.parametrize("whose", ["person", "trigger"])
async def test_a_failure_for_a_daily_token_limit_does_not_count(world, chat, whose):
    world.configure_chat(daily_tokens=1)
    if whose == "person":
        job = await Job.in_chat(chat, f"*/5 * * * * UTC {PROMPT}")
    else:
        job = await configured(chat, cron="*/5 * * * *", daily_tokens=1)
    await play(job, DONE)
    for _ in range(3):
        await chat.hears(await play(job, state="failed"), "tokens")
    await until(lambda: not job.stored("run_id"))
    assert (job.stored("state"), job.stored("failures")) == ("active", 0)


async def test_the_grant_is_checked_at_each_run(world):
    chat = world.chat(group=True)
    job = await Job.in_chat(chat)
    await play(job, DONE)
    chat.grant_to("ou_colleague")
    for _ in range(3):
        await come_due(job)
    (told,) = await until(lambda: job.told("is paused"))
    assert (len(job.told("could not start")), len(chat.prompts), told.chat) == (3, 1, chat.id)
    await chat.hears(await chat.say(f"/schedule resume {job.name}", sender="ou_admin"), "needs access")


async def test_the_owner_is_told_of_the_pause_if_the_group_cannot_be(world):
    chat = world.chat(group=True)
    job = await configured(chat)
    world.lark.direct_chats[chat.user] = "oc_direct"
    world.lark.is_group["oc_direct"] = False
    world.lark.inject(Fault("create", code=230002, chat=chat.id, times=100))
    for count in (1, 2, 3):
        await come_due(job)
        await until(lambda count=count: len(job.told("could not start")) == count)
    assert [it.chat for it in await until(lambda: job.told("is paused"))] == ["oc_direct"]


async def test_a_broken_config_stops_what_it_no_longer_shows_and_forgets_nothing(world, chat):
    job = await configured(chat)
    world.service.config_file.write_text(world.service.config_file.read_text().replace("0 3 * * *", "0 33 * * *"))
    await until(lambda: world.log("config_broken"))
    await clock.advance(DAY)
    await chat.settle()
    assert job.run_count == 0
    world.service.save()
    await until(lambda: job.cards)

    world.settings["triggers"].clear()
    world.service.save()
    await until(lambda: job.stored("state") == "removed")


async def test_a_restored_backup_repeats_nothing(world, chat):
    job = await Job.in_chat(chat)
    await world.service.stop()
    await clock.advance(DAY)
    world.rows("INSERT INTO restores VALUES (1, NULL)")
    await world.service.start()
    (told,) = await until(lambda: job.told("has skipped"))
    assert "restored from a backup" in told.text and job.run_count == 0
    await play(job, DONE)


async def test_a_schedule_whose_step_keeps_failing_is_paused_and_harms_no_other(world, chat):
    job, other = await configured(chat), await configured(world.chat())
    wrong = f"WHEN NEW.name = '{job.name}' BEGIN SELECT abs(-9223372036854775808); END"
    world.rows(f"CREATE TRIGGER wrong BEFORE INSERT ON runs {wrong}")
    await play(other, DONE)
    (told,) = await until(lambda: job.told("is paused"))
    assert "an error of its own" in told.text
    assert world.rows("SELECT facts ->> 'worker' FROM records WHERE kind = 'gave_up'") == [("schedules",)]


async def test_a_schedule_that_is_not_due_reads_nothing(world, chat):
    await configured(chat)
    await clock.advance(60)
    with mock.patch.object(firing, "due_keys", wraps=firing.due_keys) as looked:
        for _ in range(12):
            await clock.advance(HOUR)
        assert looked.call_count == 0
        await clock.advance(3 * HOUR)
        await until(lambda: looked.called)


async def test_retention_keeps_a_prompt_for_as_long_as_it_may_run(world, chat):
    async def sweep():
        await chat.settle()
        sweeps = len(world.log("content_erased"))
        await clock.advance(retention.INTERVAL_SECONDS)
        await until(lambda: len(world.log("content_erased")) > sweeps)

    world.settings["retention"] = {"days": 0.01}
    world.service.save()
    card = await chat.hears(await chat.say(f"/schedule 0 3 * * * UTC {PROMPT}"), "Save this")
    await sweep()
    job = await Job.saved_on(chat, card)
    await sweep()
    assert PROMPT in (await play(job, DONE)).text and chat.prompts[0].startswith(PROMPT)
    await chat.hears(await chat.say(f"/schedule remove {job.name}"), "is removed")
    await sweep()
    await sweep()  # A reply that was still to be read back has outlasted the first.
    assert world.rows("SELECT 1 FROM contents WHERE body LIKE ?", f"%{PROMPT}%") == []


@pytest.mark.parametrize("change", ["owner = 'ou_other'", "cron = '0 4 * * *'", "state = 'paused'"])
async def test_verify_finds_a_schedule_that_was_changed_behind_its_back(own_world, change):
    await own_world.service.start()
    await Job.in_chat(own_world.chat())
    assert (await own_world.cli("audit", "verify")).returncode == 0
    own_world.rows(f"UPDATE schedules SET {change}")
    found = await own_world.cli("audit", "verify")
    assert found.returncode == 1 and change.split()[0] in found.stdout
