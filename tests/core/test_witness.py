import contextlib
import os
import time

from core.codex.witness import TORN_AFTER_SECONDS, Spool
from storage import witness
from storage.database import Database
from storage.tables import Turn


async def test_a_hook_that_was_cut_short_is_kept_and_counts_against_turns_that_ran_then(tmp_path):
    (folder := tmp_path / "witness").mkdir()
    (folder / "writing").touch()
    (folder / "cut").write_text('{"session_id": "T')
    then = time.time() - TORN_AFTER_SECONDS - 60
    os.utime(folder / "cut", (then, then))

    async with contextlib.aclosing(Database.open(tmp_path / "db")) as db:
        assert len(await Spool(db, folder).collect()) == 1
        assert [path.name for path in folder.iterdir()] == ["writing"]
        assert await db.read(witness.torn, [Turn(started_at=then - 1, ended_at=then + 1)]) == 1
        assert await db.read(witness.torn, [Turn(started_at=then - 2, ended_at=then - 1)]) == 0
