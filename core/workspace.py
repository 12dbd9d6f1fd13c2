"""Whether anyone but this session has changed the project since it reported."""

from pathlib import Path

from config.live import LiveConfig
from core import git
from core.codex.runtime import Runtime
from storage import schedule, witness
from storage.database import Database
from storage.tables import Turn


async def after_turn(db: Database, config: LiveConfig, runtime: Runtime, turn: Turn) -> str | None:
    """Return the commit at which a turn left its folder."""
    return await git.head(Path(turn.folder))


async def changed(db: Database, turns: list[Turn]) -> bool:
    """`turns` are the reporting turn and the session's later ones."""
    folder = Path(turns[0].folder)
    written = map(Path, await db.read(witness.folders_written, turns[0]))
    if schedule.overlaps(folder, written):
        return True
    left_at = [turn.head_after for turn in turns]
    found_at = [*(turn.head_before for turn in turns[1:]), await git.head(folder)]
    return left_at != found_at
