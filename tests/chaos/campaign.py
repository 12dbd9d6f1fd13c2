"""People at work in several chats, while Carryon, the agents and Lark fail around them.

The seed fixes what is asked and which faults are dealt. The instants at which they land differ from run to run.
"""

import asyncio
import contextlib
import itertools
import os
import random
import re
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from subprocess import PIPE

import psutil

from bot.audit import replay
from bot.demo.lark import Fault
from bot.demo.lark.message import card_buttons
from storage.integrity import verification
from storage.queries import runtimes
from tests.chaos import checker, runs, schedules, tasks
from tests.chaos.tasks import KINDS, Task
from tests.journeys.world import CRASHES, World, processes_in, until
from tests.postgres import Server

LARK_FAULTS = [
    {"drop": True},
    {"drop": True, "after": True},
    {"code": 99991400, "status": 429},
    {"status": 502},
    {"status": 500, "after": True},
]
REQUESTS_IN_A_SESSION = 20
COMMANDED = {"paused", "stopped"}
ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Plan:
    seed: int
    requests: int
    kills: int
    """Beside those at each commit boundary that is crossed for the first time."""
    chats: int = 6
    kinds: tuple = tuple(KINDS)
    boundaries: str = "."
    """A pattern for the commit boundaries to die at when they are first crossed."""
    duplicates: float = 0.3
    lark_faults: float = 0.3
    faults: tuple = tuple((api, how) for api in ("reply", "reply", "get", "patch", "token") for how in LARK_FAULTS)
    without: str | None = None
    """A guard to take out."""
    patience: float = 180
    """The seconds after which a request that has not visibly ended counts as lost."""
    hosts: int = 1
    """More than one share a PostgreSQL database, which is killed too. The last of them has no project."""
    agents: tuple = ("codex",)
    runs: int = 0
    """Triggers start this many more requests."""
    schedules: int = 0
    """So many schedules come due, once each."""


@dataclass
class Result:
    faults: dict
    dealt: Counter = field(default_factory=Counter)
    boundaries: list = field(default_factory=list)


class Campaign:
    def __init__(self, world, plan, database, director):
        self.world, self.lark, self.plan, self.database = world, world.lark, plan, database
        self.director = director
        world.configure(goal_rounds=tasks.GOAL_ROUNDS)
        self.dealt, self.runtime_kills, self.early_stops = Counter(), [], []
        self.wire, self.over, self.outages = world.folder / "wire", False, 0
        self.up = {}
        """The pid and the webhook of each instance that is serving."""
        self.unfinished = set()
        """The instances that left a runtime running when they were told to end."""
        dice = random.Random(plan.seed)
        homes = itertools.cycle([{"host": it.store.host} for it in world.instances[:-1]] or [{}])
        # With two hosts for projects and six chats, each host has both agents, and Codex has both its tool modes.
        agents = itertools.cycle(agent for agent in plan.agents for _ in world.instances[:-1] or [None])
        modes = itertools.cycle(("direct", "direct", "code", "code", "code", "direct"))
        chats = [
            world.chat(next(modes), agent=next(agents), check=tasks.CHECK, **next(homes)) for _ in range(plan.chats)
        ]
        kinds = dice.choices(plan.kinds, [KINDS[kind][0] for kind in plan.kinds], k=plan.requests)
        self.tasks = [Task(f"r{number}", kind, chats[number % len(chats)]) for number, kind in enumerate(kinds)]
        self.triggers = runs.TriggerCalls(self)
        self.schedules = schedules.Schedules(self)
        self.runs = [*self.triggers.tasks, *self.schedules.tasks]
        self.kill_after = sorted(dice.randrange(max(plan.requests - plan.chats, 1)) for _ in range(plan.kills))

    async def play(self):
        self.wire.mkdir()
        (self.wire / "hit").touch()
        (self.wire / "aim").touch()
        (self.wire / "armed").write_text(self.plan.boundaries)
        self.lark.redelivery_delays = [0.3] * 1000
        async with asyncio.TaskGroup() as group:
            keepers = [group.create_task(self.keep_serving(service)) for service in self.world.instances]
            people = [self.work_through(chat) for chat in dict.fromkeys(task.chat for task in self.tasks)]
            await asyncio.gather(self.kill(), *people, *self.triggers.callers(), *self.schedules.owners())
            for trigger in ("armed", "aim"):
                (self.wire / trigger).write_text("")
            self.lark.faults[:] = [fault for fault in self.lark.faults if fault.hits]
            for chat in {task.chat for task in self.tasks + self.runs}:
                with contextlib.suppress(AssertionError):  # a chat that is stuck has lost requests to show for it
                    await chat.settle()
            await until(lambda: len(self.up) == self.plan.hosts)
            leaked = await checker.forks_that_stay(self.world)
            self.over = True
            for pid, _ in self.up.values():
                os.kill(pid, signal.SIGTERM)
            await self.expect(lambda: all(keeper.done() for keeper in keepers), "An instance did not end on SIGTERM")
        if not self.plan.without:  # A start with every guard in place could mend what the checker is meant to find.
            for service in self.unfinished:
                await _finish(service)
        boundaries = (self.wire / "hit").read_text().splitlines()
        self.dealt["kills at a commit"] = len(boundaries)
        self.dealt["Lark faults"] = sum(fault.hits for fault in self.lark.faults)
        self.dealt["ended as planned"] = sum(task.as_planned for task in self.tasks)
        self.dealt["jobs that always fail"] = sum(task.kind in tasks.DOOMED for task in self.tasks)
        self.dealt.update(f"requests on {task.chat.agent}" for task in self.tasks)
        self.dealt["goals"] = sum(task.kind in tasks.GOALS for task in self.tasks)
        self.dealt["turns refused"] = len(self.director.refused)
        self.dealt["turns cut off"] = sum(task.kind == "cut" for task in self.tasks)
        self.dealt["runs of triggers"] = len(self.triggers.tasks)
        self.dealt["runs of schedules"] = len(self.schedules.tasks)
        asked = self.tasks + self.runs
        faults = checker.check(self.world, asked, self.runtime_kills, self.early_stops, self.director.refused)
        faults |= runs.check(self.runs)
        faults |= schedules.check(self.schedules.tasks)
        faults["forks left loaded"] = leaked
        crashes = (entry["exception"] for entry in self.world.log(*CRASHES))
        faults["crashes"] = [crash for crash in crashes if not crash.endswith("Doomed\n")]
        return Result(faults | await self.audit(), self.dealt, sorted(set(boundaries)))

    async def audit(self):
        """Unlike the checker, these two read the database."""
        db = self.world.service.db
        verified, replayed = await db.read(verification.run), await db.read(replay.run)
        self.dealt["records verified"], self.dealt["decisions replayed"] = verified.records, replayed.decisions
        return {
            "findings of verify": verified.findings,
            "decisions that replay otherwise": [*replayed.differences, *replayed.unknown_rules.elements()],
        }

    async def expect(self, condition, otherwise):
        """At first Carryon dies at every step, so the wait goes on for as long as it dies at new boundaries."""
        crossed = None
        while crossed != (crossed := (self.wire / "hit").stat().st_size):
            with contextlib.suppress(TimeoutError):
                return await until(condition)
        logs = [service.log.read_text()[-3000:] for service in self.world.instances]
        raise AssertionError(f"{otherwise}. {logs}")

    def route(self, dice):
        """As a load balancer would."""
        self.lark.webhook = dice.choice([*self.up.values()])[1] if self.up else None

    async def keep_serving(self, service):
        dice, alive = random.Random(self.plan.seed), None
        command = ["-m", "tests.chaos.nursery", service.config_file, self.wire, *filter(None, [self.plan.without])]
        with service.log.open("ab") as log:
            nursery = await asyncio.create_subprocess_exec(
                sys.executable, *command, stdin=PIPE, stdout=PIPE, stderr=log, env=service.env, cwd=ROOT
            )
        try:
            while not self.over:
                outages = self.outages // 2 * 2
                nursery.stdin.write(b"\n")
                while (words := (await nursery.stdout.readline()).decode().split())[0] != "died":
                    if words[0] == "born":
                        alive = int(words[1])
                    elif words[-1].endswith("/lark/events"):
                        self.up[service] = alive, words[-1]
                        self.route(dice)
                    elif kept := re.search(r"keeps running for (.+?)\.", " ".join(words)):
                        self.unfinished.add(service)
                        self.dealt[f"runtimes kept at the end for {kept[1]}"] += 1
                served, alive = self.up.pop(service, None), None
                self.route(dice)
                refused = words[1] == "1" and not served and self.outages != outages  # it needs its database to start
                assert refused or words[1] == ("0" if self.over else "-9"), service.log.read_text()[-3000:]
                await asyncio.sleep(dice.choice([0, 0, 0, 1]))  # at times the agents work on alone for a while
        finally:
            if alive:
                os.kill(alive, signal.SIGKILL)
            nursery.stdin.close()
            await nursery.wait()

    async def kill(self):
        dice = random.Random(self.plan.seed)
        for count in self.kill_after:
            while sum(task.began > 0 for task in self.tasks) <= count or not self.up:
                await asyncio.sleep(0.05)
            await asyncio.sleep(dice.random())
            weights = {"instant": 50, "commit": 30, "runtime": 15, "both": 5, "database": 10 if self.database else 0}
            how, service = dice.choices([*weights], [*weights.values()])[0], dice.choice(self.world.instances)
            if how == "database":
                await self.kill_database()
            if how == "commit":
                (self.wire / "aim").write_text(dice.choice((self.wire / "hit").read_text().splitlines() or [""]))
            if how in ("runtime", "both"):
                self.kill_runtime(service, dice.choice(self.plan.agents))
            if how in ("instant", "both") and service in self.up:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self.up[service][0], signal.SIGKILL)
                    self.dealt["kills at a random instant"] += 1

    async def kill_database(self):
        """`outages` is odd while it is down."""
        self.outages += 1
        await asyncio.to_thread(self.database.crash)
        await asyncio.to_thread(self.database.start)
        self.outages += 1
        self.dealt["kills of the database"] += 1

    def kill_runtime(self, service, agent):
        listening = f"unix://{service.data_dir}/{agent}-"
        for process in processes_in(self.world.folder):
            words = process.info["cmdline"] or []
            if any(word.startswith(listening) for word in words) and words[0] != "/bin/sh":  # not its launcher
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
                    self.runtime_kills.append((agent, time.time()))
                    self.dealt[f"kills of the runtime of {agent}"] += 1
                return

    async def work_through(self, chat):
        dice, left = random.Random(f"{self.plan.seed} {chat.id}"), [task for task in self.tasks if task.chat is chat]
        in_session = 0
        while left:
            # Two at once arrive in the wrong order. A command would not say which of them it means, and a hidden
            # failure would rightly hold the other's work too.
            pair = (
                len(left) > 1
                and dice.random() < 0.3
                and {left[0].kind, left[1].kind}.isdisjoint({*COMMANDED, "hidden", "unfollowable", *tasks.GOALS})
            )
            batch, left = left[: 1 + pair], left[1 + pair :]
            self.dealt["reordered pairs"] += pair
            for task in batch:
                task.began = time.time()
                task.messages.append(await chat.say(task.text, notify=False))
            for task in reversed(batch):
                await self.deliver(task.messages[0], dice)
            await asyncio.gather(*(self.see_through(task, dice) for task in batch))
            if (in_session := in_session + len(batch)) >= REQUESTS_IN_A_SESSION:
                in_session = 0
                await self.deliver(await chat.say("/new", notify=False), dice)

    def disturb_lark(self, dice, also=None):
        """`also` names one more call that may fail."""
        if dice.random() < self.plan.lark_faults:
            api, how = dice.choice(self.plan.faults)
            api = dice.choice([api, also]) if also else api
            self.lark.inject(Fault(api, times=dice.choice([1, 1, 2, 5]), **how))
            if api == "token":
                self.lark.expire_tokens()

    async def deliver(self, message, dice):
        self.disturb_lark(dice)
        twice = dice.random() < self.plan.duplicates
        self.dealt["duplicated events"] += twice
        for _ in range(1 + twice):
            self.route(dice)
            await self.expect(partial(self.is_taken, message), "No instance takes events")

    async def is_taken(self, message):
        return await self.lark.redeliver(message.id) == 200

    async def see_through(self, task, dice):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.plan.patience) as patience:
                crossed = None
                while not task.visibly_over:
                    if crossed != (crossed := (self.wire / "hit").stat().st_size):  # at first it dies at every step
                        patience.reschedule(asyncio.get_running_loop().time() + self.plan.patience)
                    await self.react(task, dice)
                    await asyncio.sleep(0.1)
        task.ended = time.time()
        if task.sees("Stopped:"):
            self.take_at_its_word(task)

    def take_at_its_word(self, task):
        if any("600" in process.info["cmdline"] for process in task.chat.running("sleep")):
            self.early_stops.append(task.text)

    async def react(self, task, dice):
        """What the person does about what they see. A click that seems to do nothing is made again."""
        for card in task.replies:
            if "Allow" in card_buttons(card.content):
                await self.lark.click(card.id, "Allow", sender=task.chat.user)
                await asyncio.sleep(0.5)
        command = None
        if task.kind in COMMANDED and len(task.messages) == 1:
            underway = f"{task.name} first" in checker.effects_in(task.chat.path)
            command = underway and {"paused": "/pause", "stopped": "/stop"}[task.kind]
        elif task.kind == "unfollowable" and len(task.messages) == 1 and task.sees("I cannot follow this"):
            command = "/stop"
        elif task.kind == "paused" and len(task.messages) == 2 and task.sees("Paused:"):
            self.take_at_its_word(task)
            command = "/resume"
        if command:
            task.messages.append(await task.chat.say(command, notify=False))
            await self.deliver(task.messages[-1], dice)


async def _finish(service):
    """A runtime is rightly kept if a clean-up is owed, or if it answers slowly. One more start must be its last."""

    def settled(tx):
        return not any(runtimes.needed_for(tx, runtime.id) for runtime in runtimes.open_here(tx))

    await service.start()
    with contextlib.suppress(TimeoutError):  # The checker then finds the runtime as a stray process.
        await until(partial(service.db.read, settled))
    await service.stop()


async def run(plan):
    director = tasks.Director()
    with Server.running() if plan.hosts > 1 else contextlib.nullcontext() as database:
        async with World.on_postgres(database, direct=director) if database else World.create(direct=director) as world:
            for number in range(1, plan.hosts):
                await world.instance(f"host{number}")
            return await Campaign(world, plan, database, director).play()
