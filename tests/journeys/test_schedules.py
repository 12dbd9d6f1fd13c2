"""Schedules, through the real service and both agents, on the real clock."""

import asyncio
import re
import signal
import time

import pytest

from bot.demo.model import Fail, Say, Wait, run
from tests.journeys.steps import DONE, REPORT
from tests.journeys.world import ADMIN, World
from tests.support.schedules import PROMPT, Job, once_at, pasted_job, propose
from tests.waiting import until

LEAD_SECONDS = 8
DAY = 24 * 3600


async def test_a_schedule_of_the_config_and_one_from_the_chat_each_run_at_their_minute(world):
    group, direct = world.chat(group=True), world.chat()
    due_at = (time.time() + LEAD_SECONDS) // 60 * 60 + 60
    jobs = [Job.in_config(group, **pasted_job() | {"cron": once_at(due_at + 8 * 3600)})]
    card = await direct.hears(await direct.say(f"/schedule add {once_at(due_at)} UTC {PROMPT}"), "Save this schedule?")
    assert len(re.findall(time.strftime(r"-%m-%d %H:%M", time.gmtime(due_at)), card.text)) == 3
    jobs.append(await Job.saved_on(direct, card))
    await group.hears(await group.say("/schedule"), "from the config")
    for job in jobs:
        job.chat.expect(run("date +%s >> effects"), Say("All is well."))
    await asyncio.sleep(due_at - time.time())

    for job, prompt in zip(jobs, (pasted_job()["prompt"], PROMPT), strict=True):
        (card,) = await until(lambda job=job: job.cards)
        story = await job.chat.reaches(card, "done")
        assert (story["run"]["name"], story["owner"]) == (job.name, job.chat.user)
        assert job.chat.answers(card)[-1] == "All is well."
        assert int(job.chat.read("effects")) >= due_at and job.chat.prompts[0].startswith(prompt)
    await direct.hears(await direct.say(f"/schedule remove {jobs[1].name}"), "is removed")


async def test_on_two_hosts_a_missed_time_runs_once_a_busy_one_is_skipped_and_three_failures_pause(postgres):
    """Times are put in the past in the store, since the real clock would take five minutes for each."""
    async with World.on_postgres(postgres) as world:
        a, b = world.service, await world.instance("b")
        chat, now = world.chat(agent="claude", host="b"), int(time.time())
        job = Job.in_config(chat, cron=once_at(latest := now - 3 * DAY))

        async def come_due(at):
            world.rows("UPDATE schedules SET due_at = ?", at)
            world.settings["chat"]["progress_seconds"] += 1  # A saved config makes the schedules be read again.
            a.save()
            await until(lambda: job.stored("due_at") != at)

        await a.start()
        await until(lambda: job.stored("due_at"))
        await a.stop(signal.SIGKILL)
        world.rows("UPDATE schedules SET due_at = ?", now - 3000 * DAY)
        chat.expect(run("echo once >> effects"), pause := Wait(), DONE)
        await a.start()
        await b.start()
        await until(pause.reached.is_set)
        (card,) = job.cards
        assert time.strftime("%Y-%m-%d %H:%M", time.gmtime(latest)) in card.text

        await a.stop(signal.SIGKILL)  # The other host takes the schedule over.
        await come_due(now - 4)
        await until(lambda: job.told("has skipped"))
        pause.gate.set()
        await chat.reaches(card, "done")
        for count in (1, 2, 3):
            chat.expect(Fail(400))
            await come_due(now - 4 + count)
            (card,) = await until(lambda count=count: job.cards[count:])
            await chat.reaches(card, "failed")
        await until(lambda: job.told("is paused"))
        assert (job.run_count, job.stored("state"), chat.read("effects")) == (4, "paused", "once\n")
        await world.check_records()


@pytest.mark.parametrize(("agent", "mode"), [("codex", "direct"), ("codex", "code"), ("claude", "direct")])
async def test_the_agent_proposes_a_schedule_which_holds_no_work_and_a_click_saves(world, agent, mode):
    chat = world.chat(mode, agent=agent)
    request = await chat.ask("Sum up each leap day, and do the rest.", propose(cron="0 3 29 2 *"), *REPORT)
    chat.expect(DONE)
    story = await chat.reaches(request, "done")
    assert [it["id"] for it in story["turns"]] == [request.id, f"{request.id}/work-1"]
    card = await chat.hears(request, "Save this schedule?")
    await chat.click(card, "Save", sender=ADMIN)
    await chat.hears(await chat.say("/schedule"), "no schedule")
    job = await Job.saved_on(chat, card)
    assert PROMPT in (await chat.hears(await chat.say("/schedule"), job.name)).text
