"""The core's workers, wired together. One worker serves all agents, and hands each job to its own agent's step."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TypeVar

import structlog

from config.live import LiveConfig
from core import retry
from core.agent_workers import AgentWorkers
from core.agents.base import Agent
from core.agents.errors import CannotStart, CheckFailed
from core.evidence import Sources
from core.give_up import engine as give_up
from core.goals import actions as goal_actions
from core.requests import schedule
from core.requests.downloads import Downloads
from core.runtime import actions as runtime_actions
from core.runtime import host_monitor
from core.runtime.manager import RuntimeManager
from core.sandbox import earlier_files, shared_folder
from core.sandbox.repository.guard import ROUND_SECONDS, Guard
from core.stops import actions as stop_actions
from core.worker import Worker
from storage.db.database import Database, Topic, Tx
from storage.db.retries import PROMPT_SECONDS
from storage.queries import agents, deadlines, deferred_commands, forks, goals, questions, remaining_work, terminals

log = structlog.get_logger()

K = TypeVar("K")
Step = Callable[[K], Awaitable[None]]


class Engine:
    def __init__(self, db: Database, config: LiveConfig, adapters: Mapping[str, Agent], sources: Sources) -> None:
        self._db, self._config = db, config
        self._guard, self._downloads = Guard(db, config), Downloads(db, config, sources)
        self._runtimes: dict[str, RuntimeManager] = {}
        self._agents = {
            name: AgentWorkers(db, config, name, adapters, self._runtimes, sources, self._guard, self._downloads)
            for name in adapters
        }
        self._runtimes.update({name: workers.runtime for name, workers in self._agents.items()})

    async def start(self) -> None:
        """Start each agent that this host's projects name. Raise `CannotStart` only if none of them can run."""
        settings = self._config.settings
        if wanted := settings.agents_in_use:
            if problem := shared_folder.problem(settings):
                raise CheckFailed(problem, shared_folder.FIX)
            await earlier_files.sort(self._db, settings)
        failed: dict[str, Exception] = {}

        async def start(name: str) -> None:
            try:
                await self._runtimes[name].start(wanted=name in wanted)
            except (CannotStart, OSError) as error:
                failed[name] = error

        await asyncio.gather(*map(start, self._runtimes))
        if wanted and failed.keys() >= set(wanted):
            raise CannotStart("\n\n".join(str(failed[name]) for name in wanted))
        for name, error in failed.items():
            log.error("agent_disabled", agent=name, cause=str(error), effect="requests fail until that is mended")

    async def shut_down(self) -> str:
        """End each runtime that nothing needs, and return a line for each that says what became of it."""
        lines = await asyncio.gather(*(runtime.shut_down() for runtime in self._runtimes.values()))
        return "\n".join(filter(None, lines))

    async def run(self) -> None:
        db, config, each = self._db, self._config, self._for_its_agent
        # Work that was planned before this start is planned again, since an upgrade may compute its digest otherwise.
        await self._look_again("start")

        def may_start(tx: Tx) -> dict[int, float]:
            aside = turns.resting.union(
                self._downloads.sessions, *(it.set_ups.sessions for it in self._agents.values())
            )
            return schedule.due_keys(tx, config.settings, aside)

        run_turn = each(agents.of_session, lambda it: it.runner.step)
        watch_turn = each(agents.of_turn, lambda it: it.watchdog.step)
        plan = each(agents.of_session, lambda it: it.continuations.step)
        stop = each(agents.of_request, lambda it: it.stops.step)
        expire_question = each(agents.of_question, lambda it: it.questions.expire)
        deliver_aside = each(agents.of_question, lambda it: it.deliver_aside)
        look_at_terminal = each(agents.of_terminal, lambda it: it.look_at_terminal)
        run_command = each(agents.of_command, lambda it: it.deferred.step)
        fork = each(agents.of_fork, lambda it: it.forks.step)
        turns: Worker[int] = Worker(db, Topic.TURNS, may_start, run_turn, give_up.TURNS)
        loops = [
            turns.run(),
            Worker(db, Topic.TURNS, deadlines.due_keys, watch_turn, give_up.DEADLINES).run(),
            Worker(db, Topic.PLANS, remaining_work.due_keys, plan, give_up.PLANS).run(),
            Worker(db, Topic.STOPS, stop_actions.due_keys, stop, give_up.STOPS).run(),
            Worker(db, Topic.QUESTIONS, questions.due_keys, expire_question, give_up.QUESTIONS).run(),
            Worker(db, Topic.QUESTIONS, questions.undelivered, deliver_aside, give_up.ASIDES).run(),
            Worker(db, Topic.TERMINALS, terminals.due_keys, look_at_terminal, give_up.TERMINALS).run(),
            Worker(db, Topic.ERRANDS, deferred_commands.due_keys, run_command, give_up.ERRANDS).run(),
            Worker(db, Topic.FORKS, forks.due_keys, fork, give_up.FORKS).run(),
            Worker(db, Topic.GOALS, goals.due_keys, self._follow_goal, give_up.GOALS).run(),
            *(chore for workers in self._agents.values() for chore in workers.chores()),
            *(self._look_again_after(name, runtime.link_changed) for name, runtime in self._runtimes.items()),
            self._look_again_after("config", config.changed),
            retry.repeat(db, "config", config.watch),
            retry.repeat(db, "git_requests", self._guard.answer_requests),
            retry.repeat(db, "git_guard", self._guard.check_background, ROUND_SECONDS),
            host_monitor.watch(db, config),
        ]
        async with contextlib.AsyncExitStack() as stack:
            for workers in self._agents.values():
                stack.push_async_callback(workers.tracer.aclose)
            async with asyncio.TaskGroup() as tasks:
                for loop in loops:
                    tasks.create_task(loop)

    def _for_its_agent(self, agent_of: Callable[[Tx, K], str], step_of: Callable[[AgentWorkers], Step[K]]) -> Step[K]:
        async def step(key: K) -> None:
            await step_of(self._agents[await self._db.read(agent_of, key)])(key)

        return step

    async def _follow_goal(self, request_id: str) -> None:
        await self._db.write(goal_actions.follow_request, request_id)

    async def _look_again_after(self, what: str, event: asyncio.Event) -> None:
        """The config and the connection to an agent are evidence for pending work."""
        while True:
            await event.wait()
            event.clear()
            await self._look_again(what)

    async def _look_again(self, why: str) -> None:
        write = partial(self._db.write, runtime_actions.look_again)
        while pause := await retry.attempt(self._db, "look_again", why, write):
            await asyncio.sleep(min(pause, PROMPT_SECONDS))
