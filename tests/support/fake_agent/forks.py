"""The fake's `Forks`."""

import asyncio
import copy
from dataclasses import dataclass

from core.agents.errors import Disconnected, ForkAlreadyAdopted, ForkInputChanged, ForkNotSent
from core.agents.types import ForkSpec
from storage.values import Usage
from tests.support.fake_agent.play import Play
from tests.support.fake_agent.state import Loaded, Thread, Turn


@dataclass
class _Receipt:
    spec: ForkSpec
    making: asyncio.Task
    adopted: bool = False


class FakeForks:
    def __init__(self, connection, runtime):
        self._connection, self._runtime, self._receipts = connection, runtime, {}

    async def last_finished_turn(self, thread_id):
        return next((turn.id for turn in reversed(self._connection.thread(thread_id).turns) if turn.ended), None)

    def has(self, key):
        return key in self._receipts

    async def adopt(self, key, spec, may_send):
        if key not in self._receipts:
            self._receipts[key] = _Receipt(spec, asyncio.create_task(self._fork(key, spec, may_send)))
        if (receipt := self._receipts[key]).spec.sha256 != spec.sha256:
            raise ForkInputChanged
        thread_id = await asyncio.shield(receipt.making)
        if receipt.adopted:
            raise ForkAlreadyAdopted
        receipt.adopted = True
        return thread_id

    async def _fork(self, key, spec, may_send):
        try:
            if not await may_send(len(self._receipts)):
                raise ForkNotSent
        except Exception:
            del self._receipts[key]
            raise
        source = self._connection.thread(spec.source)
        ids = [turn.id for turn in source.turns]
        taken = ids[: ids.index(spec.through) + 1]
        fork = Thread(tools=source.tools, model=spec.model or source.model, effort=spec.effort)
        fork.turns = copy.deepcopy(source.turns[: len(taken)])
        fork.items = [(turn_id, item) for turn_id, item in source.items if turn_id in taken]
        if spec.prompt is None:
            self._runtime.agent.threads[fork.id] = fork
        self._runtime.loaded[fork.id] = Loaded(fork, spec.sandbox, fork_key=key)
        return fork.id

    async def convert(self, thread_id, spec):
        loaded, turn, ended = self._connection.loaded(thread_id), Turn(), self._connection.next_change(thread_id)
        Play(self._runtime, loaded, turn, read_only=True, schema=spec.schema).begin(None, spec.prompt)
        await ended.wait()
        if not turn.ended:
            raise Disconnected("the connection closed during a conversion")
        return turn.view(), turn.usage or Usage()

    async def release(self, key, thread_id, seconds):
        if receipt := self._receipts.get(key):
            await asyncio.wait([receipt.making])
        self._connection.require_open()
        for loaded in list(self._runtime.loaded.values()):
            if loaded.fork_key == key:
                self._runtime.unload(loaded.thread.id)
        self._receipts.pop(key, None)
