"""Finding out whether anyone but this session has changed its folder since the reporting turn."""

from pathlib import Path

from config.settings import Settings
from core.evidence import Gap
from core.readback.reader import Unreadable
from core.requests import schedule
from core.workspace import git
from storage.db.database import Database
from storage.queries import witness
from storage.tables import Turn


async def changed(db: Database, settings: Settings, turns: list[Turn], last_check: bool) -> bool:
    """`turns` are the reporting turn and the session's later ones. An unknown commit raises `Unreadable`.

    Another session's live turn is left to the last check, which waits for the folder to be free.
    """
    folder = Path(turns[0].folder)
    written = map(Path, await db.read(witness.folders_written, turns[0], also_live=last_check))
    if schedule.overlaps(folder, written):
        return True
    # A read-only turn moves nothing. If HEAD moved while it ran, someone else did that.
    writing = [turn for turn in turns[1:] if turn.writable]
    left_at = [turn.head_after for turn in (turns[0], *writing)]
    found_at = [*(turn.head_before for turn in writing), await git.head(settings, folder)]
    if git.UNKNOWN in (*left_at, *found_at):
        raise Unreadable(Gap.REPOSITORY_UNREADABLE)
    return left_at != found_at
