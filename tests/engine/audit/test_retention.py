"""Retention erases what is old and finished, and nothing that open work needs."""

import contextlib
import random
import re
import sqlite3
import time

import pytest
import sqlalchemy as sa

from bot.demo.model import Say, report
from bot.service import retention
from core.commands import continue_work
from core.questions import answers
from core.replies import notify
from core.requests import late_messages
from storage import notice_types
from storage.audit import journal
from storage.db.database import Database
from storage.integrity import verification
from storage.notice_types import Refused
from storage.queries import inbox, notices, remaining_work
from storage.queries.witness import store
from storage.retention import erasure
from storage.states import ClickResult, EntryKind
from storage.tables import InboxEntry, Request, Terminal, Witness
from storage.values import Origin
from tests.journeys.world import until

ORIGIN = Origin(1, "om_new", "ou_1", "oc_1", "", False, 0)


def on_disk(folder, pattern=rb"MARK-[a-z-]+"):
    files = [*folder.glob("carryon.db*"), *folder.glob("outgoing/*")]
    return {word.decode() for path in files for word in re.findall(pattern, path.read_bytes())}


def kept(copy):
    return {
        word for (body,) in copy.rows("SELECT body FROM contents") for word in re.findall(r"[A-Z]{4}-[a-z-]+", body)
    }


async def sweep(copy, cutoff=None, first=None):
    async with copy.open() as db:
        if first:
            await db.write(first)
        assert await retention.sweep(db, copy.path.parent / "outgoing", cutoff or time.time() + 1)
    return kept(copy)


async def test_the_service_erases_finished_work_from_the_disk_and_open_work_goes_on(history):
    world = history.world
    data, chat = world.service.data_dir, world.chat()
    await chat.held(await chat.ask("Both halves.", report("The rest.", False), Say("Half.")), "effects_unsettled")
    assert {"MARK-message", "MARK-answer", "MARK-command", "MARK-file", "MARK-model-error"} <= on_disk(data)

    world.settings["retention"] = {"days": 1e-9}
    world.service.save()
    try:
        await until(lambda: not world.rows("SELECT id FROM contents WHERE instr(body, 'MARK')"))
        await until(lambda: world.log("content_erased") and not any(data.glob("outgoing/*")) and not on_disk(data))
        await chat.reaches(await chat.ask("/continue", Say("All done.")), "done")
    finally:
        del world.settings["retention"]
        world.service.save()

    assert "Both halves." in chat.prompts[-1] and "The rest." in chat.prompts[-1]
    result = await world.service.db.read(verification.run)
    assert result.erased and result.findings == []
    assert world.rows("SELECT facts FROM records WHERE kind = 'files_erased'")


async def test_a_hold_keeps_itself_and_what_came_after_it_until_it_is_closed(history, copy):
    before = kept(copy)
    assert await sweep(copy) == {word for word in before if word.startswith("KEEP")} != before

    copy.rows("UPDATE work SET status = 'closed'")
    assert await sweep(copy) == set()
    assert (await copy.json("verify"))["ok"] and (await copy.json("replay"))["ok"]


async def test_a_request_is_as_old_as_its_last_record(history, copy):
    ((ended,),) = copy.rows("SELECT max(at) FROM records WHERE request_id = ?", history.continued.id)
    assert {"MARK-message", "MARK-command", "MARK-half"} <= await sweep(copy, ended)
    assert "MARK-message" not in await sweep(copy, ended + 0.000001)


async def test_a_sweep_that_finds_nothing_records_nothing(copy):
    await sweep(copy)
    head = (await copy.json("verify"))["head"]
    await sweep(copy)
    assert (await copy.json("verify"))["head"] == head


@pytest.mark.parametrize("state", ["queued", "running", "waiting_input", "paused", "interruption_unconfirmed"])
async def test_an_unfinished_request_is_kept(history, copy, state):
    copy.rows("UPDATE requests SET state = ? WHERE id = ?", state, history.approved.id)
    left = await sweep(copy)
    assert {"MARK-approve", "MARK-escalated", "MARK-steer"} <= left and "MARK-message" not in left


async def test_the_parent_of_an_unfinished_request_is_kept(history, copy):
    def carry_on(tx):
        continue_work.hand_over(
            tx, ORIGIN, tx.get_one(Request, history.held.id), remaining_work.of_request(tx, history.held.id)
        )
        tx.get_one(Request, ORIGIN.message_id).entry_id = tx.first(sa.select(sa.func.max(InboxEntry.id)))

    async with copy.open() as db:
        await db.write(carry_on)
    copy.rows("UPDATE notices SET due_at = NULL")
    assert {"KEEP-rest", "KEEP-command", "KEEP-later-command"} <= await sweep(copy)


async def test_an_earlier_request_that_ran_again_after_the_held_one_is_kept(history, copy):
    copy.rows("UPDATE requests SET entry_id = 1e6 WHERE id = ?", history.held.id)
    assert "KEEP-later-command" in await sweep(copy)


async def test_a_live_terminal_keeps_its_request(history, copy):
    terminal = Terminal(turn_id=history.continued.id, call_id="call", content_id=1, started_at=0)
    assert {"MARK-command", "MARK-message"} <= await sweep(copy, first=lambda tx: tx.insert(terminal))


async def test_an_unsent_reply_is_kept_with_or_without_a_request(copy):
    copy.rows("UPDATE replies SET due_at = 0 WHERE verdict = 'missing'")
    copy.rows("UPDATE replies SET due_at = 0 WHERE notice_id IN (SELECT id FROM notices WHERE request_id IS NULL)")
    assert {"MARK-unsent", "MARK-refused"} <= await sweep(copy)
    assert not copy.rows("SELECT 1 FROM replies JOIN contents c ON c.id = content_id WHERE due_at = 0 AND salt = ''")


async def test_what_no_worker_has_read_yet_is_kept(copy):
    def arrive(tx):
        inbox.receive(tx, [inbox.Arrival.of(EntryKind.MESSAGE, "om_unread", "oc_1", "WAIT-unread")])
        notify.answer(tx, ORIGIN, notice_types.Answer("WAIT-untold", compacted=False))

    assert {"WAIT-unread", "WAIT-untold"} <= await sweep(copy, first=arrive)


async def test_a_refusal_is_remembered_for_its_hour(copy):
    async with copy.open() as db:
        await db.write(notify.refuse, ORIGIN, Refused(ORIGIN.sender, None, "LAST-refusal"))
    copy.rows("UPDATE notices SET due_at = NULL")
    assert "LAST-refusal" in await sweep(copy)
    copy.rows("UPDATE notices SET at = at - ?", notices.REFUSAL_SECONDS)
    assert "LAST-refusal" not in await sweep(copy)


async def test_a_call_of_someone_elses_turn_is_kept_only_in_a_thread_with_open_work(history, copy):
    def sighting(request, command):
        ((thread,),) = copy.rows("SELECT thread_id FROM turns WHERE id = ?", request.id)
        ids = {"id": command, "thread_id": thread, "native_turn_id": "foreign", "call_id": command}
        return Witness(**ids, at=0, tool="Bash", before=True, may_write=True), command

    seen = [sighting(history.held, "SEEN-open"), sighting(history.failed, "SEEN-over")]
    assert {"SEEN-open", "SEEN-over"} & await sweep(copy, first=lambda tx: store(tx, seen)) == {"SEEN-open"}


async def test_a_copy_of_a_file_stays_while_any_notice_names_it(history, copy):
    (outgoing := copy.path.parent / "outgoing").mkdir()
    for name in ("shared", "orphan.part"):
        (outgoing / name).write_text("data")

    def send(tx):
        for request in (history.held, history.failed):
            file = {"name": "a", "path": str(outgoing / "shared")}
            notify.tell(tx, tx.get_one(Request, request.id), notice_types.File(file))

    async with copy.open() as db:
        await db.write(send)
    copy.rows("UPDATE notices SET due_at = NULL")
    await sweep(copy)
    assert [path.name for path in outgoing.iterdir()] == ["shared"]


async def test_a_reader_delays_the_emptying_of_the_log_and_is_not_waited_for(copy):
    async with copy.open() as db:
        with contextlib.closing(sqlite3.connect(copy.path, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM contents").fetchone()
            assert not await retention.sweep(db, copy.path.parent / "outgoing", time.time())
        assert await retention.sweep(db, copy.path.parent / "outgoing", time.time())
        assert on_disk(copy.path.parent) == set()


async def test_no_trace_stays_in_the_file_whatever_the_sizes(tmp_path):
    dice = random.Random(1)

    def fill(tx):
        for _ in range(500):
            journal.keep(tx, "errand", None, "MARK-text " * dice.choice([1, 3, 10, 30, 100, 300, 1000]))

    async with contextlib.aclosing(Database.open(tmp_path / "carryon.db")) as db:
        for _ in range(6):
            await db.write(fill)
        assert (await db.write(erasure.erase, time.time(), 0)).erased == erasure.BATCH
        await retention.sweep(db, tmp_path / "outgoing", time.time())
        assert on_disk(tmp_path) == set()


async def test_a_button_whose_content_is_erased_is_stale(history, copy):
    await sweep(copy)
    ((question,),), chat = copy.rows("SELECT id FROM questions"), history.chats["approved"]
    async with copy.open() as db:
        assert await db.read(late_messages.message, history.approved.id) is None
        assert await db.write(answers.click, question, 1, chat.user, chat.id, None) is ClickResult.STALE
