"""One running turn. It lasts until Claude Code has finished with each message that was sent for it.

A correction that comes too late to join the model's work gets an answer of its own, which is part of the same turn.
"""

import asyncio
import json
import uuid
from collections.abc import Coroutine
from typing import Any, TypeVar

from core.agents.claude.journal import End, Entry, Message
from core.agents.claude.relay import failures, prompts
from core.agents.claude.relay.calls import Calls
from core.agents.claude.relay.process import Json, Process
from core.agents.claude.relay.progress import Progress
from core.agents.claude.relay.usage import Meter
from core.agents.errors import Refused
from storage.states import Failure, TurnStatus

T = TypeVar("T")

INTERRUPT_SECONDS = 3
"""A Claude Code that has not obeyed an interrupt by then is killed."""
KEY_RETRIES = 3
"""Claude Code would try a refused key for minutes, as if the provider were down. The turn fails after these retries."""


class Turn:
    def __init__(self, calls: Calls, progress: Progress, first: Json) -> None:
        self.native_id, self.calls, self.progress = calls.native_turn_id, calls, progress
        self.left_idle = False
        """Claude Code has finished with all of the turn's messages, and can take another turn."""
        self._unsent, self._open = [first], {self.native_id}
        self._process: Process | None = None
        self._interrupted, self._finished = asyncio.Event(), asyncio.Event()
        self._serving: set[asyncio.Task[Any]] = set()
        self._meter = Meter()
        self._answers: list[str] = []
        self._end: End | None = None
        self._error: str | None = None
        """This is Claude Code's name for the provider's last error."""
        self._not_compacted: str | None = None
        self._key_refused = False

    @property
    def awaits_model(self) -> bool:
        return self._process is not None and not self._serving

    def steer(self, steer_id: str, text: str) -> None:
        if self._interrupted.is_set() or self._finished.is_set():
            raise Refused("the turn is ending")
        message = Message(str(uuid.uuid4()), steer_id)
        self.calls.journal.add(Entry(self.native_id, sent=message))
        self._open.add(message.uuid)
        self._unsent.append(prompts.correction(message.uuid, text))
        self._send()

    def interrupt(self) -> None:
        self._interrupted.set()

    async def run(self, starting: Coroutine[Any, Any, Process]) -> End:
        self.progress.publish()
        interrupted, finished = (asyncio.create_task(it.wait()) for it in (self._interrupted, self._finished))
        start = asyncio.create_task(starting)
        try:
            await asyncio.wait([start, interrupted], return_when=asyncio.FIRST_COMPLETED)
            if interrupted.done():
                return End(TurnStatus.INTERRUPTED)
            process = self._process = start.result()
            self._send()
            await asyncio.wait([finished, process.exited, interrupted], return_when=asyncio.FIRST_COMPLETED)
            if interrupted.done() and not finished.done():
                process.ask("interrupt", cancel_queued=True)
                ends = [finished, process.exited]
                await asyncio.wait(ends, timeout=INTERRUPT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._finished.set()
            for task in (start, interrupted, finished):
                task.cancel()
            await asyncio.gather(start, return_exceptions=True)
        return self._outcome(process)

    async def serve(self, call: Coroutine[Any, Any, T]) -> T:
        """Wait for a tool call. It is cancelled if the turn ends first."""
        self._serving.add(task := asyncio.create_task(call))
        task.add_done_callback(self._serving.discard)
        if self._interrupted.is_set() or self._finished.is_set():
            task.cancel()
        return await task

    async def close(self) -> None:
        for task in (serving := list(self._serving)):
            task.cancel()
        await asyncio.gather(*serving, self.calls.close(), return_exceptions=True)
        self.progress.end()

    def hear(self, event: Json) -> None:
        self.progress.hear(event)
        if used := self._meter.hear(event):
            self.calls.journal.add(Entry(self.native_id, usage=used))
        match event:
            case {"type": "command_lifecycle", "command_uuid": str(message), "state": state} if message in self._open:
                self._follow(message, state)
            case {"type": "assistant"}:
                self._error = event.get("error")
            case {"type": "system", "compact_result": "failed"}:
                self._not_compacted = str(event.get("compact_error") or "Claude Code could not compact the session.")
            case {"subtype": "api_retry", "error_status": 401, "attempt": int(attempt)} if attempt > KEY_RETRIES:
                self._key_refused = True
                self.interrupt()
            case {"type": "result"} if self._open.intersection(event.get("user_message_uuids") or ()):
                self._take_result(event)

    def _send(self) -> None:
        while self._process and self._unsent:
            self._process.send(self._unsent.pop(0))

    def _follow(self, message: str, state: object) -> None:
        if state == "started" and message != self.native_id:
            self.calls.journal.add(Entry(self.native_id, taken=message))
        elif state not in ("queued", "started"):
            self._open.remove(message)
            if not self._open:
                self.left_idle = True
                self._finished.set()

    def _take_result(self, result: Json) -> None:
        """An error of the provider comes as a result whose subtype is "success"."""
        typed, text = result.get("structured_output"), str(result.get("result") or "")
        if str(result.get("terminal_reason")).startswith("aborted"):
            self._end = End(TurnStatus.INTERRUPTED)
        elif result.get("is_error") or (self._not_compacted and not result.get("terminal_reason")):
            detail = self._not_compacted or text or " ".join(map(str, result.get("errors") or [result["subtype"]]))
            failure = failures.of(self._error, result.get("api_error_status"), detail)
            self._end = End(TurnStatus.FAILED, failure=failure, detail=detail)
        else:
            self._answers.append(text if typed is None else json.dumps(typed))
            self._end = End(TurnStatus.COMPLETED)

    def _outcome(self, process: Process) -> End:
        answer = "\n\n".join(filter(str.strip, self._answers))
        if self._key_refused:
            return End(TurnStatus.FAILED, answer, Failure.LOGIN, "The provider has refused the key with HTTP 401.")
        if self.left_idle and self._end:
            return End(self._end.status, answer, self._end.failure, self._end.detail)
        if self._interrupted.is_set():
            return End(TurnStatus.INTERRUPTED, answer)
        if self.left_idle:
            return End(TurnStatus.FAILED, failure=Failure.OTHER, detail="Claude Code dropped the message.")
        return End(TurnStatus.INTERRUPTED, answer, detail=f"Claude Code ended by itself. {process.last_words}".strip())
