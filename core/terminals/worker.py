"""Finding out whether a background terminal still runs, and how it ended."""

import asyncio

from core.runtime.manager import RuntimeManager
from core.terminals import actions as terminal_actions
from storage.db.database import Database
from storage.queries import terminals

OUTPUT_CHARACTERS = 600
# A command that has just exited is briefly neither a terminal nor an item.
LOOKS_FOR_ITEM = 10
LOOK_SECONDS = 0.1


async def look_at(db: Database, runtime: RuntimeManager, terminal_id: int) -> None:
    if not (live := await db.read(terminals.get, terminal_id)):
        return
    terminal, turn = live.terminal, live.turn
    if live.runtime.ended_at is not None:
        await db.write(terminal_actions.mark_ended, terminal, None, "", lost=True)
        return
    if not live.runtime.in_service:  # until its runtime is proven gone, it may well be running
        await db.write(terminal_actions.mark_running, terminal)
        return
    threads = await runtime.attach(start=False)
    if threads.runtime_id != turn.runtime_id:
        return
    if any(running.item_id == terminal.call_id for running in await threads.terminals(turn.thread_id)):
        await db.write(terminal_actions.mark_running, terminal)
        return
    for _ in range(LOOKS_FOR_ITEM):
        if item := await threads.item(turn.thread_id, turn.native_id or "", terminal.call_id):
            break
        await asyncio.sleep(LOOK_SECONDS)
    exit_code, output = (item.exit_code, item.output[-OUTPUT_CHARACTERS:]) if item else (None, "")
    await db.write(
        terminal_actions.mark_ended, terminal, exit_code, output, lost=False, exited=exit_code not in (None, -1, 137)
    )
