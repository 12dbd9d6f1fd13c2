"""Runs in a campaign: a CI system calls triggers, and repeats each call until it gets 202, and sometimes after.

Each host that has projects gets a chat and a project for its runs alone, so that they hold no typed request's work.
"""

import contextlib
import itertools
import random
import re
import time
from collections import Counter
from dataclasses import dataclass, field

import aiohttp

from tests.chaos.tasks import CHECK, GOALS, KINDS, Task
from tests.support import triggers

RUN_KINDS = ("plain", "halves", "hidden", "approval", "goal")
CALLS = (
    lambda text, key: triggers.from_github(triggers.workflow_run(message=text), delivery=key),
    lambda text, key: triggers.from_gitlab(triggers.pipeline() | {"commit": {"message": text}}, key=key),
    lambda text, key: triggers.from_script(text.encode(), key=key),
)


@dataclass
class RunTask(Task):
    """Whatever orders it puts the id of each run that it was given in `ids`. The rest is read from the chat."""

    ids: set = field(default_factory=set)

    @property
    def cards(self):
        return [it for it in self.chat.lark.messages(self.chat.id) if any(run in it.text for run in self.ids)]

    @property
    def replies(self):
        return [reply for card in self.cards for reply in self.chat.replies(card)]


class TriggerCalls:
    def __init__(self, campaign):
        self.campaign, world, plan = campaign, campaign.world, campaign.plan
        homes = [{"host": it.store.host} for it in world.instances[:-1]] or [{}]
        places = itertools.islice(
            zip(itertools.cycle(homes), itertools.cycle(plan.agents[::-1])), 2 if plan.runs else 0
        )
        chats = [world.chat(group=not n, agent=agent, check=CHECK, **home) for n, (home, agent) in enumerate(places)]
        self.hooks = {
            (chat, goal): triggers.Hook(chat, name=f"{chat.id}-{goal}", prompt="Do what the event says.", goal=goal)
            for chat in chats
            for goal in (False, True)
        }
        kinds = [kind for kind in RUN_KINDS if kind in plan.kinds] or ["plain"]
        kinds = random.Random(plan.seed).choices(kinds, [KINDS[kind][0] for kind in kinds], k=plan.runs)
        self.tasks = [RunTask(f"t{number}", kind, chats[number % len(chats)]) for number, kind in enumerate(kinds)]

    def callers(self):
        return [self.work_through(chat) for chat in dict.fromkeys(task.chat for task in self.tasks)]

    async def work_through(self, chat):
        dice = random.Random(f"{self.campaign.plan.seed} {chat.id}")
        for task in (it for it in self.tasks if it.chat is chat):
            task.began, call = time.time(), dice.choice(CALLS)(task.text, task.name)
            self.campaign.disturb_lark(dice, also="create")
            await self.deliver(task, call, dice)
            if dice.random() < self.campaign.plan.duplicates:
                self.campaign.dealt["duplicated calls to a trigger"] += 1
                await self.deliver(task, call, dice)
            await self.campaign.see_through(task, dice)

    async def deliver(self, task, call, dice):
        name = self.hooks[task.chat, task.kind in GOALS].table["name"]

        async def is_taken():
            with contextlib.suppress(aiohttp.ClientError, IndexError):  # It died, or none is up.
                _, webhook = dice.choice([*self.campaign.up.values()])
                status, answer = await triggers.post(webhook.replace("lark/events", f"triggers/{name}"), call)
                task.ids |= {answer["id"]} if status == 202 else set()
                return status == 202

        await self.campaign.expect(is_taken, "No instance takes a trigger's call")


def announcements(chat):
    return [it for it in chat.lark.messages(chat.id) if re.search("(has started|could not start) a task", it.text)]


def check(tasks):
    """The checker counts the effects, turns and replies of runs with those of typed requests."""
    announced = Counter({chat: len(announcements(chat)) for chat in {task.chat for task in tasks}})
    ordered = Counter(task.chat for task in tasks)
    return {
        "runs lost": [task.text for task in tasks if not task.cards or not task.visibly_over],
        "runs repeated": [task.text for task in tasks if len(task.ids) > 1 or len(task.cards) > 1]
        + [f"{count} cards too many in {chat.id}" for chat, count in (announced - ordered).items()],
    }
