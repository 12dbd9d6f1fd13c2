"""The policy for a step that keeps failing, with its pauses shortened."""

import asyncio
import contextlib
import errno
import time

import pytest
from sqlalchemy.exc import OperationalError
from sqlmodel import select
from structlog.testing import capture_logs

from bot.words import Words
from core import retry, worker
from core.agents.errors import Disconnected, Refused
from core.continuation.worker import _wait
from core.give_up import GiveUp, Job, Task
from core.sessions import actions as session_actions
from storage.audit.journal import records_about
from storage.db import retries
from storage.db.database import Database, Topic
from storage.queries import inbox, requests
from storage.states import EntryKind, NoticeKind, Reason
from storage.tables import Notice, Record
from storage.values import Origin, RequestContent
from tests.core.test_planner import CLEAN
from tests.waiting import until

OUTAGES = [OperationalError(None, None, Exception()), Disconnected(), OSError(errno.ENOSPC, "full")]
FAULTS = [KeyError(), Refused(), PermissionError(errno.EACCES, "denied"), RecursionError()]


@pytest.fixture
async def db(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "backoff", lambda _: 0.001)
    monkeypatch.setattr(retries, "OUTAGE_SECONDS", 0.05)
    monkeypatch.setattr(worker, "LOOK_SECONDS", 0.001)
    async with contextlib.aclosing(Database.open(tmp_path / "db")) as db:
        with capture_logs():  # the default renderer takes long over a traceback
            yield db


@contextlib.asynccontextmanager
async def running(loop):
    task = asyncio.create_task(loop)
    yield
    assert task.cancel()
    await asyncio.wait([task])


class Line:
    """Jobs that share one key. Each raises its error, if it has one."""

    def __init__(self, db, **errors):
        self.db, self.errors, self.tries, self.ended = db, errors, [], []

    async def step(self, _):
        self.tries.append(name := next(iter(self.errors)))
        if self.errors[name]:
            raise self.errors[name]
        del self.errors[name]

    def end(self, _, job):
        self.ended.append(job.id)
        del self.errors[job.id]

    def run(self, *ways):
        def find(*_):
            return next((Job(Task.READ, name, None) for name in [*self.errors]), None)

        give_up = GiveUp("line", find, ways or [self.end])
        return running(
            worker.Worker(self.db, Topic.GAPS, lambda _: {1: 0} if self.errors else {}, self.step, give_up).run()
        )


def broken(*_):
    raise ValueError


async def records(db):
    return await db.read(lambda tx: [(it.kind, it.facts["job"]) for it in tx.all(select(Record))])


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_gives_up_that_job_alone(db, fault):
    line = Line(db, a=fault, b=None, c=fault)
    async with line.run():
        await until(lambda: not line.errors and not db.retries.stuck())
    assert ("".join(line.tries), await records(db)) == ("aaaabcccc", [("gave_up", "a"), ("gave_up", "c")])


@pytest.mark.parametrize("outage", OUTAGES)
async def test_an_outage_is_waited_out_and_shown_once_it_lasts(db, outage):
    line = Line(db, a=outage)
    async with line.run():
        await until(lambda: len(line.tries) > 10 and db.retries.stuck() == {"line": 1})
        line.errors["a"] = None
        await until(lambda: not line.errors and not db.retries.stuck())
    assert line.ended == []


class LiveTurn:
    """The job of following a request's turn. It meets its outage until that is set to None."""

    def __init__(self, db, outage):
        self.db, self.outage, self.tries, self.followed = db, outage, 0, False

    async def step(self, _):
        self.tries += 1
        if self.outage:
            raise self.outage
        self.followed = True

    @contextlib.asynccontextmanager
    async def run(self):
        origin = Origin(1, "om_1", "ou_1", "oc_1", "", False, 0)
        await self.db.write_event(inbox.receive, inbox.Arrival.of(EntryKind.MESSAGE, "om_1", "oc_1", {}))
        session = await self.db.write(session_actions.create, origin, "app")
        await self.db.write(requests.create, origin, session.id, RequestContent("Go.", "Go."))
        give_up = GiveUp("turns", lambda *_: Job(Task.FOLLOW, "turn", "om_1"), [broken])
        turns = worker.Worker(self.db, Topic.TURNS, lambda _: {} if self.followed else {1: 0}, self.step, give_up)
        async with running(turns.run()):
            yield

    async def keeps_trying(self):
        tries = self.tries
        await until(lambda: self.tries > tries + 2 * retries.MAX_FAULTS)

    async def told_and_recorded(self):
        def read(tx):
            told = [(it.reply_to, it.kind, it.card) for it in tx.all(select(Notice))]
            return told, [(it.kind, it.facts["task"], it.facts["error"]) for it in records_about(tx, "om_1")]

        return await self.db.read(read)


@pytest.mark.parametrize("outage", OUTAGES[1:])
async def test_a_lasting_outage_raises_one_alarm_for_a_live_turn_and_does_not_end_it(db, outage, monkeypatch):
    monkeypatch.setattr(retries, "OUTAGE_SECONDS", 3600)
    turn = LiveTurn(db, outage)
    async with turn.run():
        await turn.keeps_trying()
        assert (await turn.told_and_recorded(), db.retries.stuck()) == (([], []), {})

        monkeypatch.setattr(retries, "OUTAGE_SECONDS", 0)
        await turn.keeps_trying()
        alarm = [("om_1", NoticeKind.FAULT, "fault/follow/turn")], [("alarm", "follow", type(outage).__name__)]
        assert (await turn.told_and_recorded(), db.retries.stuck()) == (alarm, {"turns": 1})

        turn.outage = None
        await until(lambda: turn.followed and not db.retries.stuck())
    assert await turn.told_and_recorded() == alarm


async def test_a_lasting_outage_of_the_database_shows_as_stuck_and_writes_nothing(db):
    turn = LiveTurn(db, OUTAGES[0])
    async with turn.run():
        await until(lambda: db.retries.stuck() == {"turns": 1})
        await turn.keeps_trying()
        assert await turn.told_and_recorded() == ([], [])


async def test_a_simpler_way_to_give_up_is_tried_next(db):
    line = Line(db, a=KeyError())
    async with line.run(broken, line.end):
        assert await until(lambda: records(db)) == [("gave_up", "a")]
    assert line.ended == ["a"]


async def test_a_job_that_cannot_be_given_up_rests_until_it_is_gone(db):
    line = Line(db, a=KeyError(), b=None)
    async with line.run(broken):
        await until(lambda: db.retries.of("line", 1).hopeless and db.retries.stuck())
        del line.errors["a"]
        await until(lambda: not line.errors)
    assert ("".join(line.tries), db.retries.stuck(), await records(db)) == ("aaaab", {}, [])


async def test_an_agenda_or_a_loop_that_keeps_failing_raises_an_alarm(db):
    async def chore():
        broken()

    unreadable = worker.Worker(db, Topic.GAPS, broken, chore, GiveUp("pump", broken, []))
    async with running(unreadable.run()), running(retry.repeat(db, "loop", chore)):

        async def both_on_record():
            return sorted(await records(db)) == [("alarm", "agenda"), ("alarm", "round")]

        await until(both_on_record)
        assert db.retries.stuck() == {"pump": 1, "loop": 1}


async def test_a_write_that_must_not_be_lost_shows_as_stuck_while_it_waits(db):
    outage = OUTAGES[:1]

    def write(_):
        for error in outage:
            raise error

    writing = asyncio.create_task(db.write_retrying(write))
    await until(lambda: db.retries.stuck() == {"writes": 1})
    outage.clear()
    await writing
    assert not db.retries.stuck()


def test_a_job_that_has_long_stopped_failing_is_not_stuck():
    long_ago = time.monotonic() - retries.RECOVERED_SECONDS
    assert not retries.Failures(None, long_ago, long_ago, tries=9, faults=9).stuck


def test_a_busy_session_is_looked_at_again_though_nothing_wakes_it():
    evidence = CLEAN.model_copy(update={"max_age_seconds": 86400, "retrying": Reason.SESSION_BUSY})
    lasted = (evidence.model_copy(update={"retrying_seconds": seconds}) for seconds in (0, 200, 5000))
    assert [_wait(Reason.SESSION_BUSY, each) for each in lasted] == [60, 200, 600]


def test_every_job_has_words_for_the_chat():
    assert all(Words.of(language)(f"fault.{task}") for task in Task for language in ("en", "zh"))
