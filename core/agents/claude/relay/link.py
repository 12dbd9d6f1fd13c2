"""The relay's way to Carryon. While Carryon is down, a call waits for the next one, and news is dropped."""

import asyncio
import contextlib
import uuid
from typing import Any

from core.agents.claude import wire
from core.agents.errors import Disconnected, Refused
from core.agents.types import AgentQuestion
from storage.values import Answer, Subject


class Link:
    def __init__(self) -> None:
        self._peers: list[wire.Peer] = []
        self._attached = asyncio.Event()

    def attach(self, peer: wire.Peer) -> None:
        self._peers.append(peer)
        peer.listening.add_done_callback(lambda _: self._peers.remove(peer))
        self._attached.set()

    def notify(self, method: str, /, **params: object) -> None:
        for peer in self._peers:
            peer.notify(method, **params)

    async def call(self, method: str, /, **params: object) -> Any:
        while True:
            if connected := [peer for peer in self._peers if not peer.listening.done()]:
                with contextlib.suppress(Disconnected):
                    return await connected[-1].call(method, timeout=None, **params)
            else:
                self._attached.clear()
                await self._attached.wait()

    async def ask(self, thread_id: str, native_turn_id: str, call_id: str, *subjects: Subject) -> list[Answer]:
        """Wait for a person. No answers mean that it is declined. Cancelling this withdraws the question."""
        question = AgentQuestion(thread_id, native_turn_id, str(uuid.uuid4()), call_id, subjects)
        try:
            return wire.parse(list[Answer], await self.call("ask", question=question))
        except Refused:
            return []
        except asyncio.CancelledError:
            self.notify("question_withdrawn", thread_id=thread_id, request_id=question.request_id)
            raise
