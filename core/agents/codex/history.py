"""Reading a thread's turns and items from Codex. This works whether or not the thread is loaded."""

import asyncio
from collections.abc import AsyncIterator, Collection

from core.agents.codex import translate
from core.agents.codex.rpc import Caller, NoMessageYet, pages
from core.agents.codex.translate import Json
from core.agents.errors import HistoryTooLong
from core.agents.types import Call, TurnView

MAX_TURNS_READ = 1000
ITEMS_IN_A_PAGE = 16
"""A whole turn can be hundreds of megabytes, which would stall the event loop as one message."""


async def newest(codex: Caller, thread_id: str) -> TurnView | None:
    """Return the newest turn, without its items."""
    async for raw in _turns(codex, thread_id):
        return translate.turn(raw)
    return None


async def newest_whole(codex: Caller, thread_id: str) -> TurnView | None:
    async for raw in _turns(codex, thread_id):
        return await asyncio.to_thread(translate.turn, await _with_items(codex, thread_id, raw))
    return None


async def last_finished(codex: Caller, thread_id: str) -> str | None:
    async for raw in _turns(codex, thread_id):
        if (turn := translate.turn(raw)).ended:
            return turn.native_id
    return None


async def back_to(codex: Caller, thread_id: str, ends: Collection[str | None]) -> list[Json]:
    """Return whole turns as Codex gives them, newest first, up to and including the first whose id is in `ends`."""
    turns = []
    async for raw in _turns(codex, thread_id):
        turns.append(await _with_items(codex, thread_id, raw))
        if raw["id"] in ends:
            break
        if len(turns) == MAX_TURNS_READ:
            raise HistoryTooLong(thread_id)
    return turns


async def call(codex: Caller, thread_id: str, native_id: str, call_id: str) -> Call | None:
    async for item in _items(codex, thread_id, native_id, "desc"):
        if item["id"] == call_id:
            return translate.call(item)
    return None


async def queued(codex: Caller, thread_id: str) -> list[str]:
    return [raw["id"] async for raw in pages(codex, "thread/queue/list", threadId=thread_id)]


async def _with_items(codex: Caller, thread_id: str, raw: Json) -> Json:
    """The items are read after the turn's status, so a turn that shows as ended has them all."""
    return raw | {"items": [item async for item in _items(codex, thread_id, raw["id"], "asc")], "itemsView": "full"}


async def _items(codex: Caller, thread_id: str, native_id: str, order: str) -> AsyncIterator[Json]:
    which = {"threadId": thread_id, "turnId": native_id, "sortDirection": order}
    async for entry in pages(codex, "thread/items/list", ITEMS_IN_A_PAGE, ITEMS_IN_A_PAGE, **which):
        yield entry["item"]


async def _turns(codex: Caller, thread_id: str) -> AsyncIterator[Json]:
    try:
        async for raw in pages(codex, "thread/turns/list", 1, threadId=thread_id, itemsView="notLoaded"):
            yield raw
    except NoMessageYet:
        return
