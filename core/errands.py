"""Carrying out /ps, /kill and /restart."""

import asyncio

from config.live import LiveConfig
from core.codex import custody
from core.codex.launch import CannotStart
from core.codex.rpc import CodexError
from core.codex.runtime import Runtime, Unproven
from core.terminals import look_at
from storage import errands, runtimes, terminals
from storage.database import Database
from storage.states import ErrandKind, NoticeKind
from storage.tables import Errand

LOOK_SECONDS = 0.05


class Errands:
    def __init__(self, db: Database, config: LiveConfig, runtime: Runtime) -> None:
        self._db, self._config, self._runtime = db, config, runtime

    async def step(self, errand_id: int) -> None:
        if not (errand := await self._db.read(errands.due, errand_id)):
            return
        if errand.kind in (ErrandKind.RESTART, ErrandKind.FORCE_RESTART):
            await self._restart(errand)
            return
        try:
            async with asyncio.timeout(self._config.settings.deadlines.interrupt_seconds):
                await (self._kill if errand.kind is ErrandKind.KILL_TERMINAL else self._list)(errand)
        except (CodexError, TimeoutError):
            killing = errand.kind is ErrandKind.KILL_TERMINAL
            await self._db.write(
                errands.close, errand, NoticeKind.KILL_UNCONFIRMED if killing else NoticeKind.NO_ANSWER
            )

    async def _list(self, errand: Errand) -> None:
        await self._note_terminals(errand)
        await self._db.write(errands.listed, errand)

    async def _note_terminals(self, errand: Errand) -> None:
        """Finished turns' terminals are on record. Those of a running turn are known only to Codex."""
        if turn := await self._db.read(errands.running_turn, errand):
            running = await (await self._runtime.attach(start=False)).terminals(turn.thread_id)
            await self._runtime.spool.collect()
            await self._db.write(terminals.note, turn, [terminal.item_id for terminal in running])

    async def _kill(self, errand: Errand) -> None:
        """The terminal's end is told like any other, once Codex shows it."""
        await self._note_terminals(errand)
        admin = errands.origin_of(errand).sender in self._config.settings.admins
        if not (target := await self._db.write(errands.aim, errand, admin)):
            return
        while live := await self._db.read(terminals.get, target):
            if live.runtime.in_service:
                threads = await self._runtime.attach(start=False)
                for running in await threads.terminals(live.turn.thread_id):
                    if running.item_id == live.terminal.call_id:
                        await threads.terminate(live.turn.thread_id, running)
            await look_at(self._db, self._runtime, target)
            await asyncio.sleep(LOOK_SECONDS)
        await self._db.write(errands.close, errand)

    async def _restart(self, errand: Errand) -> None:
        if errand.target and (await self._db.read(runtimes.get, errand.target)).ended_at is None:
            force = errand.kind is ErrandKind.FORCE_RESTART
            await custody.stop(self._db, errand.target, by=errands.origin_of(errand).sender, override=force)
        try:
            await self._runtime.attach()
        except CannotStart as error:
            await self._db.write(errands.close, errand, NoticeKind.RESTARTED, how="failed", detail=str(error))
            return
        except Unproven:
            pass
        await self._db.write(errands.restarted, errand)
