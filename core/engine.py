"""The core's workers, wired together."""

import asyncio
import contextlib
from functools import partial

from config.live import LiveConfig
from core import retry
from core.agents.base import Agent
from core.commands.deferred_worker import DeferredWorker
from core.continuation.worker import ContinuationWorker
from core.evidence import Sources
from core.forks.worker import ForkWorker
from core.give_up import engine as give_up
from core.goals import actions as goal_actions
from core.goals.check import Checker
from core.provider.worker import ProviderWorker
from core.questions import asides
from core.questions.worker import QuestionWorker
from core.readback.reader import Reader
from core.requests import schedule
from core.requests.downloads import Downloads
from core.requests.source_check import SourceCheck
from core.runtime import actions as runtime_actions
from core.runtime import host_monitor
from core.runtime.manager import RuntimeManager
from core.runtime.supervisor import Supervisor
from core.runtime.witness import Spool
from core.sandbox.repository.guard import ROUND_SECONDS, Guard
from core.sandbox.sandboxes import Sandboxes
from core.stops import actions as stop_actions
from core.stops.worker import StopWorker
from core.terminals.worker import look_at
from core.traces.tracer import SWEEP_SECONDS, Tracer
from core.turns.agent_events import AgentEvents
from core.turns.extras import Extras
from core.turns.follower import Follower
from core.turns.preparation import Preparation
from core.turns.runner import Runner
from core.turns.set_up import SetUps
from core.turns.watchdog import Watchdog
from core.worker import Worker
from storage.db.database import Database, Topic, Tx
from storage.db.retries import PROMPT_SECONDS
from storage.queries import deadlines, deferred_commands, forks, goals, questions, remaining_work, terminals


class Engine:
    def __init__(self, db: Database, config: LiveConfig, agent: Agent, sources: Sources) -> None:
        self._db, self._config, self._sources = db, config, sources
        spool = Spool(db, agent, config.settings.data_dir / "witness")
        self._sandboxes = Sandboxes(config, agent, db)
        self._questions = QuestionWorker(db, config, spool, self._sandboxes)
        self._tracer = Tracer(db, config, agent, spool)
        events_of = partial(AgentEvents, db, self._sandboxes, self._questions, self._tracer)
        self.runtime = RuntimeManager(db, config, agent, spool, events_of)
        self._reader = Reader(db, agent, spool, self._tracer)

    async def run(self) -> None:
        db, config, runtime, sandboxes = self._db, self._config, self.runtime, self._sandboxes
        # Work that was planned before this start is planned again, since an upgrade may compute its digest otherwise.
        await self._look_again("start")
        guard, downloads = Guard(db, config), Downloads(db, config, self._sources)
        continuations = ContinuationWorker(db, config, runtime, self._reader, self._sources)
        preparation = Preparation(db, config, runtime, sandboxes, guard, self._tracer)
        follower = Follower(db, config, runtime, guard, self._tracer, Extras(db, sandboxes))
        checks = SourceCheck(db, config, self._sources), Checker(db, config, sandboxes, guard)
        capacity = config.settings.codex.max_turns
        set_ups = SetUps(db, config, preparation, sandboxes, guard)
        runner = Runner(db, runtime, downloads, set_ups, preparation, follower, continuations, *checks, capacity)
        deferred = DeferredWorker(db, config, runtime, sandboxes)

        def may_start(tx: Tx) -> dict[int, float]:
            return schedule.due_keys(tx, config.settings, aside=downloads.sessions | set_ups.sessions | turns.resting)

        turns: Worker[int] = Worker(db, Topic.TURNS, may_start, runner.step, give_up.TURNS)
        loops = [
            turns.run(),
            Worker(db, Topic.TURNS, deadlines.due_keys, Watchdog(db, config, runtime).step, give_up.DEADLINES).run(),
            Worker(db, Topic.PLANS, remaining_work.due_keys, continuations.step, give_up.PLANS).run(),
            Worker(db, Topic.STOPS, stop_actions.due_keys, StopWorker(db, config, runtime).step, give_up.STOPS).run(),
            Worker(db, Topic.QUESTIONS, questions.due_keys, self._questions.expire, give_up.QUESTIONS).run(),
            Worker(
                db, Topic.QUESTIONS, questions.undelivered, partial(asides.deliver, db, runtime), give_up.ASIDES
            ).run(),
            Worker(db, Topic.TERMINALS, terminals.due_keys, partial(look_at, db, runtime), give_up.TERMINALS).run(),
            Worker(db, Topic.ERRANDS, deferred_commands.due_keys, deferred.step, give_up.ERRANDS).run(),
            Worker(
                db, Topic.FORKS, forks.due_keys, ForkWorker(db, config, runtime, sandboxes).step, give_up.FORKS
            ).run(),
            Worker(db, Topic.GOALS, goals.due_keys, self._follow_goal, give_up.GOALS).run(),
            retry.repeat(db, "provider", ProviderWorker(db, config).round),
            Supervisor(db, config, runtime, sandboxes).run(),
            self._look_again_after("config", config.changed),
            self._look_again_after("runtime", runtime.link_changed),
            retry.repeat(db, "config", config.watch),
            retry.repeat(db, "git_requests", guard.answer_requests),
            retry.repeat(db, "git_guard", guard.check_background, ROUND_SECONDS),
            retry.repeat(db, "traces", self._tracer.sweep, SWEEP_SECONDS),
            host_monitor.watch(db, config),
        ]
        async with contextlib.aclosing(self._tracer), asyncio.TaskGroup() as tasks:
            for loop in loops:
                tasks.create_task(loop)

    async def _follow_goal(self, request_id: str) -> None:
        await self._db.write(goal_actions.follow_request, request_id)

    async def _look_again_after(self, what: str, event: asyncio.Event) -> None:
        """The config and the connection to the agent are evidence for all pending work."""
        while True:
            await event.wait()
            event.clear()
            await self._look_again(what)

    async def _look_again(self, why: str) -> None:
        write = partial(self._db.write, runtime_actions.look_again)
        while pause := await retry.attempt(self._db, "look_again", why, write):
            await asyncio.sleep(min(pause, PROMPT_SECONDS))
