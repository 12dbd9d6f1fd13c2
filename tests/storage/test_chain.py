import asyncio
import contextlib
import json
import re
import sqlite3
from pathlib import Path

import pytest

from storage.audit import journal
from storage.integrity import verification
from storage.states import State

AWKWARD = {
    "z": [0.1 + 0.2, 1e-7, 1e22, 86400.0, -0.0, 2**63],
    "é": "NUL \0, a lone \ud800, a pair \U0001f642, \x7f and \u2028",
    "a": {10: None, 9: (State.DONE, True)},
}


def documented(path):
    """Runs the script in docs/integrity.md, which uses none of our code."""
    page = (Path(__file__).parents[2] / "docs" / "integrity.md").read_text("utf-8")
    script = re.search(r"```python\n(import hashlib.*?)```", page, re.DOTALL)[1].replace("carryon.db", str(path))
    exec(script, names := {})
    names["db"].close()
    return names["head"]


@pytest.fixture
async def head(db, turn):
    await db.write(journal.keep, "odd", "om_é", {"text": "\0 é \u2028 🙂"}, **AWKWARD)
    result = await db.read(verification.run)
    assert result.findings == []
    return result.head


def rewrite(path, column, change):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.create_function("change", 1, change)
        connection.execute("DROP TRIGGER records_no_update")
        connection.execute(f"UPDATE records SET {column} = change({column})")


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_the_documented_script_gives_the_same_head(head, tmp_path):
    assert documented(tmp_path / "db") == head
    rewrite(tmp_path / "db", "at", lambda at: at + 1)
    with pytest.raises(AssertionError):
        documented(tmp_path / "db")


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
async def test_the_hash_does_not_depend_on_how_the_facts_are_spelt(db, head, tmp_path):
    rewrite(tmp_path / "db", "facts", lambda text: json.dumps(dict(reversed(json.loads(text).items())), indent=1))
    assert (await db.read(verification.run, head)).findings == []


@pytest.mark.parametrize(
    ("request_id", "fact"), [("om_\ud800", 1), ("om_\0", 1), ("om_1", object()), ("om_1", float("nan"))]
)
async def test_a_record_that_cannot_be_stored_fails_only_its_own_job(db, request_id, fact):
    def bad(tx):
        journal.keep(tx, "fine", None, "text")
        journal.record(tx, "bad", request_id, fact=fact)

    good = [db.write(journal.record, "good", None) for _ in range(2)]
    results = await asyncio.gather(good[0], db.write(bad), good[1], return_exceptions=True)
    result = await db.read(verification.run)
    assert [each is None for each in results] == [True, False, True]
    assert (result.records, result.findings) == (2, [])
