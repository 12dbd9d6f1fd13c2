import threading

import pytest
import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError, InternalError, ProgrammingError
from sqlmodel import col, select

from storage.audit import journal
from storage.tables import Content, Runtime, Session, Turn


async def test_a_list_can_be_given_to_a_query_that_was_built_before(db, turn):
    query = select(Turn.id).where(col(Turn.id).in_(sa.bindparam("ids")))
    assert await db.read(lambda tx: [tx.all(query, ids=ids) for ids in (["x", turn.id], ["x"])]) == [[turn.id], []]


async def test_a_row_shows_what_a_statement_has_changed_in_it(db, turn):
    def change(tx):
        session = tx.get_one(Session, turn.session_id)
        tx.run(sa.update(Session).values(effort="high"))
        return session.effort

    assert await db.write(change) == "high"


async def test_a_key_that_is_set_in_a_json_column_is_stored(db, turn):
    await db.write(lambda tx: tx.get_one(Runtime, turn.runtime_id).descendants.update({"5": "birth"}))
    assert (await db.read(lambda tx: tx.get_one(Runtime, turn.runtime_id))).descendants == {"5": "birth"}


async def test_no_sql_runs_on_the_event_loop(db, turn):
    threads = set()
    sa.event.listen(db._engine, "after_cursor_execute", lambda *_: threads.add(threading.current_thread()))
    await db.write(lambda tx: tx.get_one(Turn, turn.id))
    await db.read(lambda tx: tx.get_one(Turn, turn.id))
    assert len(threads) == 2 and threading.current_thread() not in threads


async def test_a_row_is_one_object_and_a_query_sees_what_was_set_on_it(db, turn):
    def change(tx):
        session = tx.get_one(Session, turn.session_id)
        session.model = "another"
        assert tx.first(select(Session).where(Session.model == "another")) is session

    await db.write(change)


async def test_only_the_columns_that_were_set_are_written(db, turn):
    def change(tx):
        session = tx.get_one(Session, turn.session_id)
        tx.run(sa.update(Session).values(effort="high"))
        session.model = "another"

    await db.write(change)
    session = await db.read(lambda tx: tx.get(Session, turn.session_id))
    assert (session.model, session.effort) == ("another", "high")


@pytest.mark.parametrize(
    "change",
    [lambda tx: setattr(tx.get(Turn, "om_1"), "model", "another"), lambda tx: journal.keep(tx, "kept", None, "text")],
)
async def test_a_change_in_a_read_is_refused_as_a_fault(db, turn, dump, change):
    before = dump()
    with pytest.raises((ProgrammingError, InternalError)):
        await db.read(change)
    assert dump() == before


async def test_a_row_that_is_set_after_its_transaction_is_not_written(db, turn, dump):
    before = dump()
    turn.model = "another"
    await db.write(lambda tx: tx.get_one(Turn, turn.id))
    assert dump() == before


async def test_a_change_that_breaks_a_constraint_fails_its_own_write_whole(db, turn, dump):
    def change(tx):
        journal.keep(tx, "kept", None, "text")
        tx.get_one(Turn, turn.id).session_id = 99

    before = dump()
    with pytest.raises(IntegrityError):
        await db.write(change)
    assert dump() == before


async def test_many_rows_get_their_ids_in_order(db):
    rows = [{"salt": "", "body": f"{number}'?"} for number in range(100)]
    ids = await db.write(lambda tx: tx.insert_all(Content, rows))
    assert await db.read(lambda tx: [tx.get(Content, key).body for key in ids]) == [row["body"] for row in rows]
