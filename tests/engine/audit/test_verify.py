"""`carryon audit verify` names the record, however the database was changed."""

import asyncio
import contextlib
import json
import sqlite3

import pytest
from alembic import command

from storage import migrations
from storage.audit import chain, journal
from storage.db import database
from storage.integrity import verification
from storage.queries import inbox
from storage.states import EntryKind

FORGED = "'forged'"
ANSWER = (
    "(SELECT min(r.id) FROM replies r JOIN notices n ON n.id = notice_id WHERE verdict = 'exact' AND n.kind = 'answer')"
)
OF_ANSWER = f"facts ->> 'uuid' = (SELECT uuid FROM replies WHERE id = {ANSWER})"
CHECKED, SENT, RENDERED = (f"kind = 'reply_{step}' AND {OF_ANSWER}" for step in ("checked", "sent", "rendered"))
DECIDED, REQUESTED, ANSWERED = "kind = 'decided'", "kind = 'requested'", "kind = 'answered'"
ITS_REQUEST = "(SELECT request_id FROM records WHERE id = {n})"
ITS_CONTENT = "(SELECT content_id FROM records WHERE id = {n})"
SWAP = """UPDATE records SET id = -id WHERE id IN ({n}, {n} + 1);
    UPDATE records SET id = 2 * {n} + 1 + id WHERE id < 0"""


def in_record(change):
    return REQUESTED, f"UPDATE records SET {change} WHERE id = {{n}}", "record_changed"


def in_content(change, problem="content_changed"):
    return REQUESTED, f"UPDATE contents SET {change} WHERE id = {ITS_CONTENT}", problem


def in_row(record, table, change, where):
    return record, f"UPDATE {table} SET {change} WHERE {where}", "row_changed"


TAMPERINGS = {
    "facts": in_record(f"facts = json_set(facts, '$.owner', {FORGED})"),
    "facts that are no JSON": in_record("facts = '{{'"),
    "time": in_record("at = at + 0.000001"),
    "kind": in_record("kind = x'ff00'"),
    "request": in_record("request_id = NULL"),
    "content pointer": in_record("content_id = 1"),
    "link": in_record("previous = sha256"),
    "hash": in_record("sha256 = previous"),
    "first record removed": ("id = 1", "DELETE FROM records WHERE id = 1", "record_removed"),
    "records removed": (DECIDED, "DELETE FROM records WHERE id IN ({n}, {n} + 1)", "record_removed"),
    "records swapped": (DECIDED, SWAP, "record_misplaced"),
    "content": in_content("""body = '"forged"'"""),
    "content that is no text": in_content("body = CAST(x'22ff22' AS TEXT)"),
    "content moved into its salt": in_content("salt = salt || substr(body, 1, 9), body = substr(body, 10)"),
    "content blanked": in_content("body = 'null', salt = ''", "content_blanked"),
    "content removed": (REQUESTED, f"DELETE FROM contents WHERE id = {ITS_CONTENT}", "content_removed"),
    "verdict": in_row(CHECKED, "replies", f"verdict = {FORGED}", f"id = {ANSWER}"),
    "readback pointer": in_row(CHECKED, "replies", "readback_id = content_id", f"id = {ANSWER}"),
    "message id": in_row(SENT, "replies", f"message_id = {FORGED}", f"id = {ANSWER}"),
    "sent pointer": in_row(RENDERED, "replies", "content_id = 1", f"id = {ANSWER}"),
    "reply removed": (RENDERED, f"DELETE FROM replies WHERE id = {ANSWER}", "row_removed"),
    "action": in_row(DECIDED, "decisions", f"action = {FORGED}", "id = 1"),
    "reason": in_row(DECIDED, "decisions", "reason = 'stopped'", "id = 1"),
    "evidence": in_row(DECIDED, "decisions", "evidence = json_set(evidence, '$.age_seconds', 7)", "id = 1"),
    "decisions removed": (DECIDED, "DELETE FROM decisions", "row_removed"),
    "owner": in_row(REQUESTED, "requests", f"owner = {FORGED}", f"id = {ITS_REQUEST}"),
    "text pointer": in_row(REQUESTED, "requests", "content_id = 1", f"id = {ITS_REQUEST}"),
    "source": in_row(REQUESTED, "requests", f"source_id = {FORGED}", f"id = {ITS_REQUEST}"),
    "state": in_row("facts ->> 'now' = 'unverified'", "requests", "state = 'done'", "state = 'unverified'"),
    "request removed": (REQUESTED, f"DELETE FROM requests WHERE id = {ITS_REQUEST}", "row_removed"),
    "approver": in_row(ANSWERED, "questions", "answered_by = 'ou_admin'", "true"),
    "choice": in_row(ANSWERED, "questions", "choice = 'decline'", "true"),
    "approval removed": ("kind = 'asked'", "DELETE FROM questions", "row_removed"),
    "project": in_row("kind = 'session_opened'", "sessions", f"project = {FORGED}", "true"),
    "usage": in_row("kind = 'turn_ended'", "turns", "output_tokens = 1", "true"),
    "steer": in_row("kind = 'steered'", "steers", f"sender = {FORGED}", "true"),
    "call removed": ("kind = 'witnessed'", "DELETE FROM witness", "row_removed"),
}


def first(copy, where):
    ((number,),) = copy.rows(f"SELECT min(id) FROM records WHERE {where}")
    assert number
    return number


async def first_finding(copy, *words):
    finding = (await copy.json("verify", *words))["findings"][0]
    return finding["record"], finding["problem"]


def forged(copy, number, **changes):
    """The SQL that writes this record anew, with a hash that fits."""
    (row,) = copy.rows(f"SELECT {', '.join(chain.HASHED)} FROM records WHERE id = ?", number)
    record = dict(zip(chain.HASHED, row, strict=True)) | {"facts": {}, "content_id": None, "content_sha256": None}
    record |= {"at": 1.5, "kind": "forged", "request_id": None} | changes
    values = f"{number}, 1.5, '{record['kind']}', '{{}}', '{record['previous']}', '{chain.digest(record)}'"
    return f"INSERT OR REPLACE INTO records (id, at, kind, facts, previous, sha256) VALUES ({values})"


async def test_the_records_of_a_running_service_are_intact(history):
    ran = await history.world.cli("audit", "verify")
    assert (ran.returncode, ran.stderr, ran.stdout[:7]) == (0, "", "Intact.")
    assert history.world.rows("SELECT id FROM records WHERE sha256 = ?", ran.stdout.split()[-1])


@pytest.mark.parametrize("name", TAMPERINGS)
async def test_a_change_is_traced_to_its_record(copy, name):
    record, change, problem = TAMPERINGS[name]
    copy.tamper(change.format(n=(number := first(copy, record))))
    assert await first_finding(copy) == (number, problem)


async def test_a_record_that_is_rewritten_with_its_hash_is_named(copy):
    copy.tamper(forged(copy, 30))
    assert await first_finding(copy) == (30, "record_changed")


async def test_an_inserted_record_is_named(copy):
    make_room = "UPDATE records SET id = -id - 1 WHERE id >= 30; UPDATE records SET id = -id WHERE id < 0;"
    copy.tamper(make_room + forged(copy, 30))
    assert await first_finding(copy) == (30, "record_inserted")


async def test_a_newest_record_that_lacks_the_facts_of_its_kind_is_named(copy):
    ((last,),) = copy.rows("SELECT max(id) FROM records")
    copy.tamper(forged(copy, last, kind="moved"))
    assert await first_finding(copy) == (last, "record_inserted")


async def test_a_row_that_no_record_accounts_for_is_found(copy):
    columns = "request_id, at, action, evidence"
    copy.tamper(f"INSERT INTO decisions ({columns}) SELECT {columns} FROM decisions LIMIT 1")
    assert await first_finding(copy) == (None, "row_inserted")


async def test_only_a_head_that_was_kept_shows_a_cut_tail(copy):
    earlier = await copy.json("verify")
    async with copy.open() as db:
        await db.write(journal.record, "dismissed", None, by="ou_admin")
    latest = await copy.json("verify", "--head", earlier["head"].upper())
    assert latest["ok"] and latest["head"] != earlier["head"]

    copy.tamper(f"DELETE FROM records WHERE id = {latest['records']}")
    assert await copy.json("verify") == earlier
    assert await first_finding(copy, "--head", latest["head"]) == (latest["records"], "head_not_found")


async def test_the_words_name_the_first_record_and_print_no_control_character(copy):
    copy.tamper("UPDATE requests SET owner = char(27) || '[2J'; UPDATE replies SET uuid = id")
    ran = await copy.run("verify")
    assert ran.exit_code == 1 and "\x1b" not in ran.stdout and " more.\nNOT intact." in ran.stdout
    assert ran.stdout.startswith(f"Record {first(copy, REQUESTED)}: row changed: the request ")


async def test_commits_during_the_check_raise_no_alarm(copy, monkeypatch):
    loop, rows = asyncio.get_running_loop(), verification.raw.rows

    def then_a_commit(tx, query):
        yield from rows(tx, query)
        asyncio.run_coroutine_threadsafe(
            db.write(inbox.receive, [inbox.Arrival.of(EntryKind.RECALL, query, "oc_1", {})]), loop
        ).result()

    monkeypatch.setattr(verification.raw, "rows", then_a_commit)
    async with copy.open() as db:
        during, after = await db.read(verification.run), await db.read(verification.run)
    assert during.findings == after.findings == [] and after.records > during.records


@pytest.mark.parametrize(
    "statement",
    ["UPDATE records SET kind = 'x'", "DELETE FROM records", "REPLACE INTO records SELECT * FROM records LIMIT 1"],
)
def test_the_database_refuses_to_change_a_record(copy, statement):
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        copy.rows(statement)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--head", "abc"], "64 hexadecimal digits"),
        (["--live", "--since", "yesterday"], "is not a time"),
        (["--since", "2026-01-01"], "needs --live"),
    ],
)
async def test_a_bad_option_is_explained(copy, words, said):
    ran = await copy.run("verify", *words)
    assert ran.exit_code and said in ran.stderr


async def test_a_missing_table_proves_nothing(copy):
    copy.rows("DROP TABLE witness")
    ran = await copy.run("verify")
    assert ran.exit_code == 1 and "no such table: witness" in ran.stderr


async def test_a_database_from_before_the_chain_is_chained_as_it_is_upgraded(copy, tmp_path):
    expected, source = await copy.json("verify"), copy.path.rename(tmp_path / "source.db")
    with (engine := database.connect(copy.path)).execution_options(writes=True).begin() as connection:
        command.upgrade(migrations.alembic_config(connection), "0001")
    engine.dispose()
    script = f"ATTACH '{source}' AS source;"
    for (table,) in copy.rows("SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'alembic_version'"):
        columns = ", ".join(json.dumps(name) for (name,) in copy.rows("SELECT name FROM pragma_table_info(?)", table))
        script += f"INSERT INTO {table} SELECT {columns} FROM source.{table};"
    copy.tamper(script)
    await copy.run("list")  # This upgrades it.
    with contextlib.closing(sqlite3.connect(copy.path)) as db:  # The first schema had no table for these.
        later = (f"INSERT INTO {table} SELECT * FROM source.{table};" for table in ("traces", "tenants"))
        db.executescript(f"ATTACH '{source}' AS source; {''.join(later)}")
    assert await copy.json("verify") == expected
    test_the_database_refuses_to_change_a_record(copy, "DELETE FROM records")
