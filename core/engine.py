"""The core's workers, wired together."""

import asyncio
from functools import partial

from config.live import LiveConfig
from core import retry
from core.commands.deferred_worker import DeferredWorker
from core.continuation.worker import ContinuationWorker
from core.evidence import Sources
from core.forks.worker import ForkWorker
from core.give_up import engine as give_up
from core.questions.worker import QuestionWorker
from core.requests import schedule
from core.requests.downloads import Downloads
from core.runtime import actions as runtime_actions
from core.runtime import host_monitor
from core.runtime.manager import RuntimeManager
from core.runtime.supervisor import Supervisor
from core.runtime.witness import Spool
from core.sandbox.repository import guard
from core.stops import actions as stop_actions
from core.stops.worker import StopWorker
from core.terminals.worker import look_at
from core.turns import agent_events
from core.turns.runner import Runner
from core.turns.watchdog import Watchdog
from core.worker import Worker
from storage.db.database import Database, Topic, Tx
from storage.db.retries import PROMPT_SECONDS
from storage.queries import deadlines, deferred_commands, forks, questions, remaining_work, terminals


class Engine:
    def __init__(self, db: Database, config: LiveConfig, sources: Sources) -> None:
        self._db, self._config, self._sources = db, config, sources
        spool = Spool(db, config.settings.data_dir / "witness")
        self._questions = QuestionWorker(db, config, spool)
        self.runtime = RuntimeManager(db, config, spool, partial(agent_events.handle, db, config, self._questions))
        self._continuations = ContinuationWorker(db, config, self.runtime, sources)

    async def run(self) -> None:
        db, config, runtime = self._db, self._config, self.runtime
        downloads = Downloads(db, self._sources)
        runner = Runner(db, config, runtime, self._continuations, downloads)

        def may_start(tx: Tx) -> dict[int, float]:
            return schedule.due_keys(tx, config.settings, aside=downloads.sessions | turns.resting)

        turns: Worker[int] = Worker(db, Topic.TURNS, may_start, runner.step, give_up.TURNS)
        workers = [
            turns.run(),
            Worker(db, Topic.TURNS, deadlines.due_keys, Watchdog(db, config, runtime).step, give_up.DEADLINES).run(),
            Worker(db, Topic.PLANS, remaining_work.due_keys, self._continuations.step, give_up.PLANS).run(),
            Worker(db, Topic.STOPS, stop_actions.due_keys, StopWorker(db, config, runtime).step, give_up.STOPS).run(),
            Worker(db, Topic.QUESTIONS, questions.due_keys, self._questions.expire, give_up.QUESTIONS).run(),
            Worker(db, Topic.TERMINALS, terminals.due_keys, partial(look_at, db, runtime), give_up.TERMINALS).run(),
            Worker(
                db, Topic.ERRANDS, deferred_commands.due_keys, DeferredWorker(db, config, runtime).step, give_up.ERRANDS
            ).run(),
            Worker(db, Topic.FORKS, forks.due_keys, ForkWorker(db, config, runtime).step, give_up.FORKS).run(),
            Supervisor(db, config, runtime).run(),
            self._look_again_after("config", config.changed),
            self._look_again_after("runtime", runtime.link_changed),
            retry.repeat(db, "config", config.watch),
            retry.repeat(db, "git_requests", runtime.guard.answer_requests),
            retry.repeat(db, "git_guard", runtime.guard.check_background, guard.ROUND_SECONDS),
            host_monitor.watch(db, config),
        ]
        async with asyncio.TaskGroup() as tasks:
            for worker in workers:
                tasks.create_task(worker)

    async def _look_again_after(self, what: str, event: asyncio.Event) -> None:
        """The config or the connection to Codex is evidence for all pending work."""
        while True:
            await event.wait()
            event.clear()
            while pause := await retry.attempt(
                self._db, "look_again", what, lambda: self._db.write(runtime_actions.look_again)
            ):
                await asyncio.sleep(min(pause, PROMPT_SECONDS))
