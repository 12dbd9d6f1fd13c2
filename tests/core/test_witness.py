import contextlib
import json
import os
import time

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from core.agents import registry
from core.agents.types import TornSighting
from core.runtime import witness as hooks
from core.runtime.witness import TORN_AFTER_SECONDS, Spool
from storage.db.database import Database
from storage.queries import witness
from storage.tables import Turn
from tests.core.growth import assert_linear, seeded

CODEX = registry.create(None, "codex")
THEN = time.time() - TORN_AFTER_SECONDS - 60


def record(**fields):
    """In the order in which Codex writes it."""
    usual = {"session_id": "T", "turn_id": "U", "hook_event_name": "PreToolUse", "tool_name": "Bash"}
    return json.dumps(usual | {"tool_input": {"command": "ls"}, "tool_use_id": "c"} | fields).encode()


def turn(thread, started_at=THEN - 1, ended_at=THEN + 1):
    return Turn(thread_id=thread, native_id=f"a turn of {thread}", started_at=started_at, ended_at=ended_at)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "witness").mkdir()
    return tmp_path / "witness"


@pytest.fixture(params=["sqlite", "postgres"])
async def db(request, tmp_path):
    place = (
        (tmp_path / "db",) if request.param == "sqlite" else (request.getfixturevalue("postgres").new_database(), "a")
    )
    async with contextlib.aclosing(Database.open(*place)) as db:
        yield db


async def collect(db, folder):
    for path in folder.iterdir():
        os.utime(path, (THEN, THEN), follow_symlinks=False)
    return await Spool(db, CODEX, folder).collect()


async def test_a_hook_that_was_cut_short_is_kept_and_counts_against_turns_that_ran_then(db, folder):
    (folder / "writing").touch()
    (folder / "cut").write_text('{"session_id": "T')
    os.utime(folder / "cut", (THEN, THEN))

    assert len(await Spool(db, CODEX, folder).collect()) == 1
    assert [path.name for path in folder.iterdir()] == ["writing"]
    assert await db.read(witness.torn, [turn("any")]) == 1
    assert await db.read(witness.torn, [turn("any", THEN - 2, THEN - 1)]) == 0


def holding(data):
    return lambda path: path.write_bytes(data)


def huge(path):
    path.write_bytes(record())
    os.truncate(path, 2**36)


def folder_with_a_file(path):
    path.mkdir()
    (path / "file").touch()


OF_ITS_THREAD = {
    "a NUL in the call's id": holding(record(tool_use_id="a\0b")),
    "a NUL in the tool's name": holding(record(tool_name="a\0b")),
    "a lone surrogate in an id": holding(record(tool_use_id="\ud800")),
    "a lone surrogate in the command": holding(record(tool_input={"command": "\ud800"})),
    "no name for the tool": holding(record(tool_name="")),
    "deep JSON": holding(record().replace(b'"ls"', b"[" * 100_000 + b"]" * 100_000)),
    "half a record": holding(record()[:60]),
    "64 GB": huge,
}
OF_NO_THREAD = {
    "a NUL in the thread's id": holding(record(session_id="T\0")),
    "no UTF-8": holding(b"\xff" * 10),
    "a folder": folder_with_a_file,
    "a FIFO": os.mkfifo,
    "a link to nothing": lambda path: path.symlink_to("nothing"),
    "a name that is no UTF-8": lambda path: path.with_name("\udcff.json").touch(),
}


@pytest.mark.parametrize("case", OF_ITS_THREAD | OF_NO_THREAD)
async def test_a_bad_record_is_torn_and_the_others_are_stored(db, folder, case):
    (OF_ITS_THREAD | OF_NO_THREAD)[case](folder / "bad.json")
    (folder / "good.json").write_bytes(record(session_id="other", tool_input={"command": "echo a\0b"}))
    for _ in range(2):
        assert await collect(db, folder) == []
        assert [call.command for call in await db.read(witness.calls, turn("other"))] == ["echo a\0b"]
        assert await db.read(witness.calls, turn("T")) == ()
        assert await db.read(witness.torn, [turn("T")]) == 1
        assert await db.read(witness.torn, [turn("other")]) == (case in OF_NO_THREAD)
    assert [path for path in folder.iterdir() if not path.is_dir()] == []


async def test_a_call_id_is_torn_only_if_the_database_cannot_index_it(db, folder):
    (folder / "long.json").write_bytes(record(tool_use_id=(call_id := os.urandom(5000).hex())))
    await collect(db, folder)
    stored = await db.read(witness.command_of, "T", call_id), await db.read(witness.torn, [turn("T")])
    assert stored == ((None, 1) if db.host else ("ls", 0))
    assert await db.read(witness.command_of, "T", "a\0b") is None


async def test_a_long_spool_is_stored_in_several_transactions(db, folder, monkeypatch):
    sizes, store = [], witness.store
    monkeypatch.setattr(witness, "store", lambda tx, batch: (sizes.append(len(batch)), store(tx, batch)))
    for number in range(hooks.BATCH_RECORDS + 1):
        (folder / f"{number}.json").write_bytes(record(tool_use_id=f"c{number}"))
    await collect(db, folder)
    assert (sizes, len(await db.read(witness.calls, turn("T")))) == ([hooks.BATCH_RECORDS, 1], sum(sizes))


texts = st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\ud800'\"\\ "), max_size=8)
values = st.recursive(
    st.none() | st.floats() | st.integers() | texts | st.sampled_from(["Bash", "apply_patch", "PostToolUse"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts | st.just("command"), inner, max_size=3),
    max_leaves=5,
)
records = st.dictionaries(st.sampled_from(list(json.loads(record()))), values, max_size=2).map(lambda it: record(**it))
JSON_PIECES = (
    b"[",
    b"]",
    b'{"a":',
    b"}",
    b'"',
    b"\\",
    b"\\u0000",
    b"\\ud800",
    b"1",
    b"1,",
    b" ",
    b"\xff",
    b"-C . ",
    b";",
)
fragments = st.lists(st.sampled_from(JSON_PIECES), min_size=1, max_size=3).map(b"".join)


def parse(data):
    return hooks.as_row(CODEX, "name", THEN, CODEX.parse_sighting(data))


@seeded(400)
@given(records, st.integers(0, 150), st.just(b"") | fragments | st.binary())
def test_no_bytes_make_the_parser_raise_and_a_torn_record_may_have_written(data, at, inserted):
    row, command = parse(data[:at] + inserted + data[at:])
    assert row.tool or (row.may_write and not row.before)
    f"{row.thread_id}{row.native_turn_id}{row.call_id}{row.tool}{command}".encode()


@seeded(100)
@given(st.sampled_from([b"", b'"T', b'"U', b'"ls', b'"command": ', b'"c"']), fragments)
@example(b'"ls', b"a")
@example(b'"command": ', b"1")
@example(b'"command": ', b"[")
def test_time_is_linear(after, repeated):
    assert_linear(parse, lambda size: record().replace(after, after + repeated * (size // len(repeated)), 1), 3000)


def test_a_record_with_too_many_values_is_torn_and_names_its_turn():
    seen = CODEX.parse_sighting(record(tool_name="mcp", tool_input=[1] * 200_001))
    assert seen == TornSighting("T", "U")
