"""The core's workers, wired together."""

import asyncio
from functools import partial

from sqlalchemy.exc import SQLAlchemyError

from config.live import LiveConfig
from core import tools
from core.codex.runtime import Runtime
from core.continuation import Continuations
from core.evidence import Sources
from core.pump import Pump
from core.runner import Runner
from core.stopper import Stopper
from storage import stops, turns, work
from storage.database import Database, Topic


class Engine:
    def __init__(self, db: Database, config: LiveConfig, sources: Sources) -> None:
        self._db, self._config = db, config
        self.runtime = Runtime(db, config, partial(tools.answer, db))
        self._continuations = Continuations(db, config, self.runtime, sources)

    async def run(self) -> None:
        db, runtime = self._db, self.runtime
        runner = Runner(db, self._config, runtime, self._continuations)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(Pump(db, Topic.TURNS, turns.agenda, runner.step).run())
            tasks.create_task(Pump(db, Topic.PLANS, work.agenda, self._continuations.step).run())
            tasks.create_task(Pump(db, Topic.STOPS, stops.agenda, Stopper(db, runtime).step).run())
            tasks.create_task(self._replan_after(self._config.changed))
            tasks.create_task(self._replan_after(runtime.link_changed))
            tasks.create_task(self._config.watch())

    async def _replan_after(self, event: asyncio.Event) -> None:
        """The config or the connection to Codex is evidence for all pending work."""
        while True:
            await event.wait()
            event.clear()
            try:
                await self._db.write(work.nudge_all)
            except SQLAlchemyError:
                event.set()
                await asyncio.sleep(1)
