"""The reply worker and its outbox, in process: floods, faults of ours, and how often a failed send is tried."""

import asyncio
import errno
import itertools
import time
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from sqlmodel import select

from bot.chat.reply_worker import ReplyWorker
from bot.demo.lark import Fault
from bot.lark import verify
from bot.lark.pace import Pace
from bot.render import answers
from core.replies import notify, outbox
from core.turns import actions as turn_actions
from storage import notice_types
from storage.queries import replies
from storage.reports import metrics
from storage.states import NoticeKind, TurnStatus
from storage.tables import Notice, Record, Reply, Request
from storage.values import Origin, Outcome
from tests.storage.conftest import turn  # noqa: F401

HOUR = 3600


class Clock:
    """The time of day, which a test moves forward in place of waiting."""

    def __init__(self, monkeypatch):
        self.skipped, real = 0, time.time
        monkeypatch.setattr(time, "time", lambda: real() + self.skipped)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def work_off(sim, db, api, clock, monkeypatch):
    sim.quirks.sends_per_second = None
    monkeypatch.setattr("bot.lark.pace.SENDS_PER_SECOND", 1000)
    config = SimpleNamespace(
        settings=SimpleNamespace(language="en", continuation=SimpleNamespace(patience_seconds=900))
    )
    worker = ReplyWorker(db, config, api)

    async def work_off(seconds=30 * 24 * HOUR):
        """Run the worker until it owes nothing, or for this long."""
        end = time.time() + seconds
        while agenda := await db.read(replies.due_keys):
            lane = min(agenda, key=agenda.get)
            clock.skipped += max(0, min(agenda[lane], end) - time.time())
            if agenda[lane] > end:
                return
            await worker.step(lane)

    return work_off


@pytest.fixture
def post(sim, db):
    def dated(tx):  # a row's default does not follow the test's clock
        tx.first(select(Notice).order_by(Notice.id.desc())).at = time.time()

    async def post(change, *args, sender="ou_a", chat="oc_a", **params):
        message = await sim.say("Hi.", sender=sender, chat=chat, notify=False)
        await db.write(change, Origin(1, message.id, sender, chat, "", False, 0), *args, **params)
        await db.write(dated)
        return message

    return post


def said(sim, message):
    return [reply.text for reply in sim.replies_to(message.id)]


async def outcomes(db):
    return await db.read(lambda tx: [(reply.verdict, reply.problem) for reply in tx.all(select(Reply))])


def calls(sim):
    return sum(call.api != "token" for call in sim.calls)


@pytest.mark.parametrize(("fault", "most"), [({"code": 230013}, 11), ({"code": 99991403}, 11), ({"status": 502}, 89)])
async def test_a_send_that_keeps_failing_is_given_up_after_a_day(sim, db, clock, post, work_off, fault, most):
    sim.inject(Fault("reply", times=None, **fault))
    sim.inject(Fault("list", times=None, **fault))
    for _ in range(5):
        await post(notify.answer, NoticeKind.HELP)
    await work_off()
    assert calls(sim) == most + 4
    assert 24 * HOUR < clock.skipped < 25 * HOUR
    assert {problem for _, problem in await outcomes(db)} == {str(fault.get("code", "no_answer"))}


@pytest.mark.parametrize(("hours", "minutes_late"), [(2, 5), (20, 30)])
async def test_a_reply_outlasts_an_outage_and_goes_out_soon_after_it(sim, post, work_off, hours, minutes_late):
    message = await post(notify.answer, NoticeKind.STOPPING)
    sim.inject(Fault(None, status=502, times=None))
    await work_off(hours * HOUR)
    sim.faults.clear()
    await work_off(minutes_late * 60)
    assert len(said(sim, message)) == 1


async def test_a_recent_reply_gets_its_own_tries_when_the_one_before_it_is_given_up(sim, post, work_off):
    sim.inject(Fault(None, status=502, times=None))
    await post(notify.answer, NoticeKind.STOPPING)
    await work_off(23 * HOUR)
    recent = await post(notify.answer, NoticeKind.STOPPING)
    await work_off(3 * HOUR)
    sim.faults.clear()
    await work_off()
    assert len(said(sim, recent)) == 1


@pytest.mark.parametrize("news", ["a new reply", "a reconnect"])
async def test_news_brings_a_waiting_reply_forward_and_uses_up_no_try(sim, db, post, work_off, news):
    sim.inject(Fault("reply", code=230013, times=None))
    message = await post(notify.answer, NoticeKind.STOPPING)
    await work_off(HOUR / 2)
    for mended in [False] * 12 + [True]:
        if mended:
            sim.faults.clear()
        await (db.write(outbox.retry_now) if news == "a reconnect" else post(notify.answer, NoticeKind.STOPPING))
        await work_off(1)
    assert len(said(sim, message)) == 1


async def test_a_notice_that_cannot_be_rendered_is_named_and_stops_no_other(sim, db, post, work_off):
    earlier = await post(notify.answer, NoticeKind.HELP)
    broken = await post(notify.answer, notice_types.Status(*[None] * 6))
    later = await post(notify.answer, NoticeKind.HELP)
    await work_off()
    assert "/status" in said(sim, earlier)[0] and "/status" in said(sim, later)[0]
    assert ["could not write" in text for text in said(sim, broken)] == [True]
    assert ("missing", "internal_error") in await outcomes(db)


async def test_an_answer_that_cannot_be_rendered_ends_its_request(sim, db, turn, work_off, monkeypatch):  # noqa: F811
    monkeypatch.setattr(answers, "answer", lambda *_: 1 / 0)
    sim.is_group["oc_1"] = False
    await db.write(turn_actions.finish, turn, Outcome(TurnStatus.COMPLETED, answer="Done."))
    await work_off()
    assert await db.read(lambda tx: tx.get_one(Request, "om_1").state) == "unverified"
    assert ["carryon audit show om_1" in message.text for message in sim.messages()] == [True]


async def test_an_answer_whose_file_cannot_be_uploaded_is_not_done(sim, db, turn, clock, work_off):  # noqa: F811
    sim.is_group["oc_1"] = False
    failing = sim.inject(Fault("upload", status=502, times=None))
    await db.write(turn_actions.finish, turn, Outcome(TurnStatus.COMPLETED, answer="x" * 300_000))
    await work_off()
    assert await db.read(lambda tx: tx.get_one(Request, "om_1").state) == "unverified"
    assert (failing.hits, clock.skipped < 330) == (9, True)


async def test_a_fallback_that_cannot_be_rendered_gets_no_fallback(db, post, work_off, monkeypatch):
    monkeypatch.setattr("bot.chat.reply_worker.render", lambda *_, **__: 1 / 0)
    await post(notify.answer, NoticeKind.HELP)
    await work_off()
    assert await outcomes(db) == [("missing", "internal_error")] * 2


async def test_a_part_that_cannot_be_judged_is_unreadable_and_stops_no_other(sim, db, post, work_off, monkeypatch):
    monkeypatch.setattr(verify, "judge", lambda *_: 1 / 0)
    messages = [await post(notify.answer, NoticeKind.HELP) for _ in range(2)]
    await work_off()
    assert [len(said(sim, message)) for message in messages] == [1, 1]
    assert await outcomes(db) == [("unreadable", "content")] * 2


async def test_refusals_are_merged_for_each_person(sim, post, work_off):
    first = await post(notify.queue_full, 50)
    await work_off(0)
    flood = [await post(notify.queue_full, 50) for _ in range(20)]
    other = await post(notify.queue_full, 50, sender="ou_b")
    await work_off()
    assert "this one was not taken" in said(sim, first)[0]
    assert "20 of your messages" in said(sim, flood[0])[0]
    assert "this one was not taken" in said(sim, other)[0]
    assert sum(message.from_bot for message in sim.messages()) == 3


async def test_refusals_always_leave_room_for_a_stop():
    pace = Pace()
    refusals = [asyncio.create_task(pace.wait("oc_a", urgent=False)) for _ in range(10)]
    stopping = asyncio.create_task(pace.wait("oc_a", urgent=True))
    await asyncio.sleep(0)
    assert (stopping.done(), sum(task.done() for task in refusals)) == (True, 3)
    for task in refusals:
        task.cancel()


async def test_finding_what_is_due_costs_the_same_however_much_is_owed(db, post):
    numbers = itertools.count()

    def owe(tx, count):
        for notice in tx.all(select(Notice)):
            part = {"notice_id": notice.id, "lane": notice.lane, "content_id": notice.content_id, "due_at": 0}
            rows = [part | {"part": n, "uuid": str(n)} for n in itertools.islice(numbers, count)]
            tx.connection().execute(sa.insert(Reply), rows)

    def steps(tx):
        counter, driver = itertools.count(), tx.connection().connection.driver_connection
        driver.set_progress_handler(lambda: next(counter) < 0, 1)
        assert set(replies.due_keys(tx)) == {"oc_a", "oc_b"} and replies.next_delivery(tx, "oc_a")
        driver.set_progress_handler(None, 1)
        return next(counter)

    for chat in ("oc_a", "oc_b"):
        await post(notify.answer, NoticeKind.HELP, chat=chat)
    await db.write(owe, 10)
    few = await db.read(steps)
    await db.write(owe, 1000)
    assert await db.read(steps) < 2 * few


@pytest.mark.parametrize(
    ("text", "fits"),
    [
        ("x" * answers.MAX_ANSWER_BYTES, True),
        ("x" * (answers.MAX_ANSWER_BYTES + 1), False),
        ("> - " * 10 + "x", True),
        ("> - " * 10 + "> x", False),
        ("".join(f"{'    ' * level}- x\n" for level in range(21)), False),
        ("```\n" + ">" * 50 + " a banner\n```", True),
        ("- " * 40, True),
    ],
    ids=range(7),
)
def test_an_answer_fits_in_the_chat_up_to_its_limits(text, fits):
    assert answers.fits_in_chat(text) is fits


PASSING = [1503, 1663, 1668, 10101, 55001, 65001, 232096, 234019, 1000004, 1000005]
OF_SET_UP = [10012, 10013, 20002, 99991662, 99991673]


@pytest.mark.parametrize("code", PASSING + OF_SET_UP)
async def test_an_error_that_may_end_is_retried_within_its_bound(sim, db, post, work_off, code):
    sim.inject(Fault("reply", code=code, times=2))
    mended = await post(notify.answer, NoticeKind.STEERED)
    await work_off()
    lasting = sim.inject(Fault("reply", code=code, times=None))
    await post(notify.answer, NoticeKind.STEERED)
    await work_off()
    assert (len(said(sim, mended)), lasting.hits) == (1, 89 if code in PASSING else 11)


async def test_an_answer_as_a_file_outlasts_a_disabled_app(sim, db, turn, work_off):  # noqa: F811
    sim.is_group["oc_1"] = False
    sim.inject(Fault("upload", code=99991662, times=3))
    await db.write(turn_actions.finish, turn, Outcome(TurnStatus.COMPLETED, answer="x" * 300_000))
    await work_off()
    assert await db.read(lambda tx: tx.get_one(Request, "om_1").state) == "done"


async def test_a_fault_of_set_up_after_an_outage_does_not_lose_the_reply(sim, post, work_off):
    message = await post(notify.answer, NoticeKind.STOPPING)
    for fault, seconds in (({"status": 502}, 600), ({"code": 230013}, 300)):
        sim.inject(Fault("reply", times=None, **fault))
        await work_off(seconds)
        sim.faults.clear()
    await work_off(2 * HOUR)
    assert len(said(sim, message)) == 1


async def test_a_refused_reply_shows_as_stuck_and_is_given_up_however_busy_its_chat(sim, db, post, work_off):
    sim.inject(Fault("reply", code=230013, times=None))
    for _ in range(4):
        await post(notify.answer, NoticeKind.HELP)
        await work_off(12 * HOUR)
    assert (await outcomes(db))[0] == ("missing", "230013")
    assert await db.read(metrics.stalled_lanes) == {"replies": 1}
    assert await db.read(lambda tx: tx.exists(select(Record.id).where(Record.kind == "gave_up")))


async def test_a_shortage_while_rendering_loses_no_reply(sim, post, work_off, monkeypatch):
    def short_of_handles(*_, **__):
        raise OSError(errno.EMFILE, "Too many open files")

    message = await post(notify.answer, NoticeKind.HELP)
    with monkeypatch.context() as patch:
        patch.setattr("bot.chat.reply_worker.render", short_of_handles)
        with pytest.raises(OSError):
            await work_off()
    await work_off()
    assert "/status" in said(sim, message)[0]


def test_indentation_alone_is_no_nesting():
    assert answers.fits_in_chat("The error:\n" + " " * 200 + "^ expected int")
