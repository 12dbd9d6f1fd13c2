import pytest
import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError
from sqlmodel import col, select

from storage.audit import journal
from storage.db import statements
from storage.db.statements import given, prepared
from storage.states import State, TurnStatus
from storage.tables import Content, Request, Runtime, Session, Turn

QUERIES = {
    "rows with enums and booleans": select(Turn).where(Turn.status == given("status"), Turn.writable),
    "rows with JSON": select(Runtime),
    "rows of two tables, and a column": select(Request, Turn.kind, Session).join_from(Request, Turn).join(Session),
    "a list after IN": select(Request.state).where(col(Request.state).in_([State.RUNNING, State.HELD])),
    "a union": sa.union_all(select(Request.state), select(Request.state).where(Request.sent_at >= 0)),
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
async def test_being_prepared_changes_no_result(db, turn, query):
    ordinary = await db.read(lambda tx: tx.all(query, status=TurnStatus.STARTING))
    quick = await db.read(lambda tx: tx.all(prepared(query.execution_options()), status=TurnStatus.STARTING))
    assert ordinary and repr(quick) == repr(ordinary)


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


async def test_a_row_that_is_set_in_a_read_or_after_its_transaction_is_not_written(db, turn, dump):
    before = dump()
    turn.model = "another"
    for read in (db.read, db.read):
        await read(lambda tx: setattr(tx.get(Turn, turn.id), "model", "another"))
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
    rows = [{"salt": "", "body": f"{number}'?"} for number in range(2 * statements.ROWS_IN_A_STATEMENT + 1)]
    ids = await db.write(lambda tx: statements.insert_all(tx.connection(), Content, rows))
    assert await db.read(lambda tx: [tx.get(Content, key).body for key in ids]) == [row["body"] for row in rows]
