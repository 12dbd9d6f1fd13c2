"""The state in which a turn leaves its folder, and whether anyone but this session has changed it since."""

import contextlib
from pathlib import Path

from config.live import LiveConfig
from config.settings import Settings
from core.agents.errors import AgentError
from core.evidence import Gap
from core.readback.reader import Unreadable
from core.requests import schedule
from core.runtime.manager import RuntimeManager
from core.workspace import git
from storage.db.database import Database
from storage.queries import folders, witness
from storage.tables import Turn


async def after_turn(db: Database, config: LiveConfig, runtime: RuntimeManager, turn: Turn) -> str | None:
    """Disarm what a turn has planted for git, and return the commit at which it left its folder."""
    if turn.writable:
        await runtime.guard.check(turn.folder, close=await _no_command_runs(db, runtime, turn))
    return await git.head(config.settings, Path(turn.folder))


async def _no_command_runs(db: Database, runtime: RuntimeManager, turn: Turn) -> bool:
    with contextlib.suppress(AgentError):
        threads = await runtime.attach(start=False)
        return not await threads.terminals(turn.thread_id) and not await db.read(folders.has_terminal, turn.folder)
    return False


async def changed(db: Database, settings: Settings, turns: list[Turn]) -> bool:
    """`turns` are the reporting turn and the session's later ones. Raises Unreadable if a commit is unknown."""
    folder = Path(turns[0].folder)
    written = map(Path, await db.read(witness.folders_written, turns[0]))
    if schedule.overlaps(folder, written):
        return True
    left_at = [turn.head_after for turn in turns]
    found_at = [*(turn.head_before for turn in turns[1:]), await git.head(settings, folder)]
    if git.UNKNOWN in (*left_at, *found_at):
        raise Unreadable(Gap.REPOSITORY_UNREADABLE)
    return left_at != found_at
