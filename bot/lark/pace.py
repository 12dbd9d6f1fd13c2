"""This module keeps the bot within Lark's rate limit for each chat."""

import asyncio
import time

SENDS_PER_SECOND = 4  # Lark allows five in a chat, shared with any other bot there.


class Pace:
    def __init__(self) -> None:
        self._recent: dict[str, list[float]] = {}

    async def wait(self, chat_id: str, urgent: bool) -> None:
        """Wait until a message may be sent. Messages that are not urgent always leave room for an urgent one."""
        allowed = SENDS_PER_SECOND if urgent else SENDS_PER_SECOND - 1
        while len(sent := self._last_second(chat_id)) >= allowed:
            await asyncio.sleep(sent[-allowed] + 1 - time.monotonic())
        self._recent[chat_id] = [*sent, time.monotonic()]

    def _last_second(self, chat_id: str) -> list[float]:
        since = time.monotonic() - 1
        self._recent = {chat: times for chat, times in self._recent.items() if times[-1] > since}
        return [at for at in self._recent.get(chat_id, []) if at > since]
