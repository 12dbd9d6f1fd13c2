"""Schedules, through the real service and both agents, on the real clock."""

import asyncio
import re
import time

import pytest

from bot.demo.model import Say, run
from tests.journeys.steps import DONE, REPORT
from tests.support.schedules import PROMPT, Job, once_at, pasted_job, propose
from tests.waiting import until

LEAD_SECONDS = 8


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


@pytest.mark.parametrize(("agent", "mode"), [("codex", "direct"), ("codex", "code"), ("claude", "direct")])
async def test_the_agent_proposes_a_schedule_which_holds_no_work_and_a_click_saves(world, agent, mode):
    chat = world.chat(mode, agent=agent)
    request = await chat.ask("Sum up each leap day, and do the rest.", propose(cron="0 3 29 2 *"), *REPORT)
    chat.expect(DONE)
    story = await chat.reaches(request, "done")
    assert [it["id"] for it in story["turns"]] == [request.id, f"{request.id}/work-1"]
    await chat.hears(await chat.say("/schedule"), "no schedule")
    job = await Job.saved_on(chat, await chat.hears(request, "Save this schedule?"))
    assert PROMPT in (await chat.hears(await chat.say("/schedule"), job.name)).text
