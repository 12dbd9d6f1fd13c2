"""Schedules in a campaign. Each is for one real minute, and Carryon is made to die as that minute comes.

Every other one is added to the config, and the rest with /schedule. Their owners work side by side, each in a chat and
a project of their own, since each has to wait for the clock.
"""

import asyncio
import contextlib
import itertools
import os
import random
import re
import signal
import time
from dataclasses import dataclass

from bot.demo.lark.message import card_buttons
from tests.chaos.runs import RUN_KINDS, RunTask, announcements
from tests.chaos.tasks import CHECK, GOALS, KINDS
from tests.support.schedules import Job, once_at

OWNERS = 4
LEAD_SECONDS = 15
"""A schedule is for the first whole minute after this long."""
KILLS = ("before firing.advance", "after firing.advance", "just before")


@dataclass
class ScheduledTask(RunTask):
    @property
    def prompt(self):
        return f"Do {self.name} ({self.kind})."

    @property
    def cards(self):
        """Nobody is given the run's id, so its card is known by its prompt."""
        return [it for it in announcements(self.chat) if self.prompt in it.text]


class Schedules:
    def __init__(self, campaign):
        self.campaign, world, plan = campaign, campaign.world, campaign.plan
        homes = [{"host": it.store.host} for it in world.instances[:-1]] or [{}]
        places = itertools.islice(
            zip(itertools.cycle(homes), itertools.cycle(plan.agents)), min(plan.schedules, OWNERS)
        )
        chats = [world.chat(group=n > 1, agent=agent, check=CHECK, **home) for n, (home, agent) in enumerate(places)]
        kinds = [kind for kind in RUN_KINDS if kind in plan.kinds] or ["plain"]
        kinds = random.Random(plan.seed).choices(kinds, [KINDS[kind][0] for kind in kinds], k=plan.schedules)
        self.tasks = [ScheduledTask(f"s{n}", kind, chats[n % len(chats)]) for n, kind in enumerate(kinds)]
        self._minutes, self._kills = set(), itertools.islice(itertools.cycle(KILLS), plan.seed + plan.hosts, None)

    def owners(self):
        return [self.work_through(chat) for chat in dict.fromkeys(task.chat for task in self.tasks)]

    async def work_through(self, chat):
        dice = random.Random(f"{self.campaign.plan.seed} {chat.id}")
        for task in (it for it in self.tasks if it.chat is chat):
            add = self.add_in_chat if self.tasks.index(task) % 2 else self.add_to_config
            while True:
                task.began = (time.time() + LEAD_SECONDS) // 60 * 60 + 60
                job = await add(task, dice)
                if is_in_time := await self.is_stored_in_time(job, task, dice):
                    await self.strike(task.began)
                    self.campaign.disturb_lark(dice, also="create")
                    await self.campaign.see_through(task, dice)
                await self.remove(job, dice)
                if is_in_time:
                    break
                self.campaign.dealt["schedules that were stored after their minute, and added again"] += 1

    async def add_to_config(self, task, _):
        return Job.in_config(
            task.chat,
            name=f"{task.name}-{task.began:.0f}",
            prompt=task.prompt,
            cron=once_at(task.began),
            goal=task.kind in GOALS,
        )

    async def add_in_chat(self, task, dice):
        card = await self.answer_to(task.chat, f"/schedule add {once_at(task.began)} UTC {task.text}", dice)

        async def saved():
            if "Save" in card_buttons(card.content):  # A click that seems to do nothing is made again.
                self.campaign.route(dice)
                await task.chat.lark.click(card.id, "Save", sender=task.chat.user)
                await asyncio.sleep(0.5)
            return re.search(r"The schedule (#\d+) is saved", card.text)

        await self.campaign.expect(saved, "A schedule is never saved")
        return Job(task.chat, (await saved())[1])

    async def remove(self, job, dice):
        if job.table:
            job.world.settings["triggers"].remove(job.table)
            job.world.service.save()
        else:
            await self.answer_to(job.chat, f"/schedule remove {job.name}", dice)

    async def is_stored_in_time(self, job, task, dice):
        """Carryon may have been down until the minute had passed. The list then shows next year, and no card came."""
        while job.name not in (listed := (await self.answer_to(job.chat, "/schedule", dice)).text):
            await asyncio.sleep(1)
        return time.strftime("%Y-%m-%d %H:%M", time.gmtime(task.began)) in listed or bool(task.cards)

    async def answer_to(self, chat, text, dice):
        await self.campaign.deliver(message := await chat.say(text, notify=False), dice)
        await self.campaign.expect(lambda: chat.replies(message), f"{text} gets no answer")
        return chat.replies(message)[0]

    async def strike(self, minute):
        """Wait for this minute. Once for each, kill at the commit that orders a run, or every instance just before."""
        await asyncio.sleep(minute - 0.3 - time.time())
        if self.campaign.plan.kills and minute not in self._minutes and time.time() < minute:
            self._minutes.add(minute)
            self.campaign.dealt["kills aimed at a due time"] += 1
            if (how := next(self._kills)) != "just before":
                (self.campaign.wire / "aim").write_text(how)
                return
            for pid, _ in self.campaign.up.values():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def check(tasks):
    return {
        "scheduled runs lost": [task.text for task in tasks if not task.cards or not task.visibly_over],
        "scheduled runs repeated": [task.text for task in tasks if len(task.cards) > 1],
        "scheduled runs too early": [task.text for task in tasks if any(it.created < task.began for it in task.cards)],
    }
