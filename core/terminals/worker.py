"""Finding out whether a background terminal still runs, and how it ended."""

import asyncio

from core.agents.types import CallStatus
from core.runtime.manager import RuntimeManager
from core.terminals import actions as terminal_actions
from core.turns.reference import reference_to
from storage.db.database import Database
from storage.queries import terminals

OUTPUT_CHARACTERS = 600
# A command that has just exited is briefly neither running nor in the history.
LOOKS_FOR_CALL = 10
LOOK_SECONDS = 0.1


async def look_at(db: Database, runtime: RuntimeManager, terminal_id: int) -> None:
    if not (live := await db.read(terminals.get, terminal_id)):
        return
    terminal, turn = live.terminal, live.turn
    if live.runtime.ended_at is not None:
        await db.write(terminal_actions.mark_ended, terminal, None, "", lost=True)
        return
    if not live.runtime.in_service:  # Until its runtime is proven gone, it may well be running.
        await db.write(terminal_actions.mark_running, terminal)
        return
    connection = await runtime.attach(start=False)
    if connection.runtime_id != turn.runtime_id:
        return
    if terminal.call_id in await connection.running_calls(turn.thread_id):
        await db.write(terminal_actions.mark_running, terminal)
        return
    for _ in range(LOOKS_FOR_CALL):
        if call := await connection.read_call(reference_to(turn), terminal.call_id):
            break
        await asyncio.sleep(LOOK_SECONDS)
    exit_code, output = (call.exit_code, call.output[-OUTPUT_CHARACTERS:]) if call else (None, "")
    exited = call is not None and exit_code is not None and call.status is not CallStatus.TERMINATED
    await db.write(terminal_actions.mark_ended, terminal, exit_code, output, lost=False, exited=exited)
