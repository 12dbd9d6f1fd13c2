"""The core's workers, wired together."""

import asyncio
from functools import partial

from config.live import LiveConfig
from core import listener, retry
from core.continuation import Continuations
from core.downloads import Downloads
from core.errands import Errands
from core.evidence import Sources
from core.forker import Forker
from core.pump import Pump
from core.questions import Questions
from core.runner import Runner
from core.runtime import host_monitor
from core.runtime.manager import RuntimeManager
from core.runtime.supervisor import Supervisor
from core.runtime.witness import Spool
from core.sandbox.repository import guard
from core.stopper import Stopper
from core.terminals import look_at
from core.watchdog import Watchdog
from storage import deadlines, errands, forks, questions, runtimes, schedule, stops, terminals, work
from storage.db.database import Database, Topic, Tx
from storage.db.retries import PROMPT_SECONDS
from storage.give_up import engine as give_up


class Engine:
    def __init__(self, db: Database, config: LiveConfig, sources: Sources) -> None:
        self._db, self._config, self._sources = db, config, sources
        spool = Spool(db, config.settings.data_dir / "witness")
        self._questions = Questions(db, config, spool)
        self.runtime = RuntimeManager(db, config, spool, partial(listener.handle, db, config, self._questions))
        self._continuations = Continuations(db, config, self.runtime, sources)

    async def run(self) -> None:
        db, config, runtime = self._db, self._config, self.runtime
        downloads = Downloads(db, self._sources)
        runner = Runner(db, config, runtime, self._continuations, downloads)

        def may_start(tx: Tx) -> dict[int, float]:
            return schedule.agenda(tx, config.settings, aside=downloads.sessions | turns.resting)

        turns: Pump[int] = Pump(db, Topic.TURNS, may_start, runner.step, give_up.TURNS)
        workers = [
            turns.run(),
            Pump(db, Topic.TURNS, deadlines.agenda, Watchdog(db, config, runtime).step, give_up.DEADLINES).run(),
            Pump(db, Topic.PLANS, work.agenda, self._continuations.step, give_up.PLANS).run(),
            Pump(db, Topic.STOPS, stops.agenda, Stopper(db, config, runtime).step, give_up.STOPS).run(),
            Pump(db, Topic.QUESTIONS, questions.agenda, self._questions.expire, give_up.QUESTIONS).run(),
            Pump(db, Topic.TERMINALS, terminals.agenda, partial(look_at, db, runtime), give_up.TERMINALS).run(),
            Pump(db, Topic.ERRANDS, errands.agenda, Errands(db, config, runtime).step, give_up.ERRANDS).run(),
            Pump(db, Topic.FORKS, forks.agenda, Forker(db, config, runtime).step, give_up.FORKS).run(),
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
                self._db, "look_again", what, lambda: self._db.write(runtimes.look_again)
            ):
                await asyncio.sleep(min(pause, PROMPT_SECONDS))
