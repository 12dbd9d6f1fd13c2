import asyncio
import hashlib
import os
import secrets
import signal

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import IntegrityError, OperationalError, ProgrammingError
from sqlmodel import SQLModel, select

from core.turns import actions as turn_actions
from storage.audit import journal
from storage.db.database import CannotOpen, Database, connect
from storage.integrity import verification
from storage.queries import inbox, requests
from storage.states import EntryKind, State, TurnKind
from storage.tables import Content, InboxEntry, Record, Request, Turn


def copy_of(turn, **changes):
    return lambda tx: tx.insert(Turn(**turn.model_dump() | changes))


def test_the_migrations_build_the_tables_schema(db, place):
    with connect(place).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


async def test_the_database_allows_one_live_turn_in_a_session(db, turn):
    with pytest.raises(IntegrityError):
        await db.write(copy_of(turn, id="another", number=2))


async def test_the_database_allows_one_continuation_whatever_its_id(db, turn):
    await db.write(copy_of(turn, id="om_1/work-1", number=2, kind=TurnKind.WORK, ended_at=1))
    with pytest.raises(IntegrityError):
        await db.write(copy_of(turn, id="om_1/work-2", number=3, kind=TurnKind.WORK, ended_at=1))


async def test_a_move_that_the_table_does_not_list_is_refused(db, turn):
    await db.write(lambda tx: requests.move(tx, tx.get_one(Request, "om_1"), State.DONE))
    with pytest.raises(requests.IllegalMove):
        await db.write(lambda tx: requests.move(tx, tx.get_one(Request, "om_1"), State.QUEUED))


async def test_one_failing_write_leaves_the_rest_of_its_group_whole(db):
    def write(tx, name):
        journal.keep(tx, name, None, "text")
        if name == "bad":
            raise ValueError(name)

    results = await asyncio.gather(*(db.write(write, name) for name in ("a", "bad", "b")), return_exceptions=True)
    assert [type(result) for result in results] == [type(None), ValueError, type(None)]
    assert await db.read(lambda tx: tx.all(select(Record.kind))) == ["a", "b"]


async def test_a_wrong_statement_is_no_outage_and_fails_only_its_own_write(db):
    wrong = sa.text("SELECT no_such_column FROM records")
    writes = [
        db.write(journal.record, "a", None),
        db.write(lambda tx: tx.run(wrong)),
        db.write(journal.record, "b", None),
    ]
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(result) for result in results] == [type(None), ProgrammingError, type(None)]
    assert await db.read(lambda tx: tx.all(select(Record.kind))) == ["a", "b"]
    with pytest.raises(ProgrammingError):
        await db.write_retrying(lambda tx: tx.run(wrong))


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
async def test_a_key_that_is_too_long_for_an_index_is_no_outage(db, turn):
    with pytest.raises(ProgrammingError):
        await db.write(turn_actions.mark_started, turn, secrets.token_hex(10_000))


@pytest.mark.parametrize("odd", ["a\0b", "a\ud800b"])
async def test_text_that_no_column_can_hold_is_mended_alike_in_rows_queries_and_records(db, turn, odd):
    await db.write(turn_actions.mark_started, turn, odd)
    content_id = await db.write(journal.keep, "odd", None, [odd], chat=odd)
    assert await db.read(lambda tx: tx.all(select(Turn.native_id).where(Turn.native_id == odd))) == ["a\ufffdb"]
    assert await db.read(journal.content, content_id) == [odd.replace("\ud800", "\ufffd")]
    assert "a\ufffdb" in await db.read(lambda tx: tx.all(select(Record.facts["chat"].as_string())))
    assert (await db.read(verification.run)).findings == []


async def test_text_stands_only_in_contents_and_records_hold_its_salted_digest(db, turn, dump):
    assert {table for table, rows in dump().items() if "Go." in str(rows)} == {"contents"}
    for record, content in await db.read(lambda tx: tx.all(select(Record, Content).join(Content))):
        assert record.content_sha256 == hashlib.sha256((content.salt + content.body).encode()).hexdigest()


def test_a_later_releases_database_is_refused(db, place):
    with connect(place).execution_options(writes=True).begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(CannotOpen, match="from a later Carryon"):
        Database.open(place)


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / "db").write_text("Something else. " * 100)
    with pytest.raises(CannotOpen, match="not a database"):
        Database.open(tmp_path / "db")


async def test_events_that_wait_together_are_stored_once_each_and_a_flood_starves_no_other_write(db):
    def arrive(key):
        return db.write_event(inbox.receive, inbox.Arrival.of(EntryKind.MESSAGE, key, "oc_1", {"key": key}))

    await asyncio.gather(*map(arrive, ["om_1", "om_2", "om_1"]))
    others = asyncio.gather(*(db.write(journal.record, "other", None) for _ in range(3)))
    while not others.done():
        await asyncio.gather(arrive("om_2"), arrive("om_3"))
    stored = await db.read(lambda tx: {it.key: journal.content(tx, it.content_id) for it in tx.all(select(InboxEntry))})
    assert stored == {key: {"key": key} for key in ("om_1", "om_2", "om_3")}


async def test_a_frozen_server_is_an_outage_that_ends_when_it_wakes(postgres, monkeypatch):
    monkeypatch.setattr("storage.db.postgres.ANSWER_SECONDS", 1)
    db = Database.open(postgres.new_database(), host="a", serving=True)
    try:
        for use in (db.read, db.write):
            backend = await use(lambda tx: tx.first(select(sa.func.pg_backend_pid())))
            os.kill(backend, signal.SIGSTOP)
            try:
                with pytest.raises(OperationalError, match="did not answer within 1 s"):
                    await use(lambda tx: tx.all(select(Record)))
            finally:
                os.kill(backend, signal.SIGCONT)
            assert await use(lambda tx: tx.all(select(Record))) == []
    finally:
        await db.aclose()
