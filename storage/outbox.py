"""The outbox: notices become reply parts, each stored before it is sent and again as it is read back."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from core.give_up import Job, Task, record
from storage import answers, branches, forks, notices, parcels, requests, work
from storage.audit import journal
from storage.db.database import Topic, Tx
from storage.db.statements import given, prepared
from storage.states import NoticeKind, ReplyStatus, State, Verdict
from storage.tables import Notice, Reply, Request

MAX_RENDERED_AT_ONCE = 200
SOON_SECONDS = 5
LONG_WAIT_SECONDS = 23 * 3600

_OWED = col(Reply.due_at).is_not(None)
_UNSENT = _OWED & (col(Reply.status) != ReplyStatus.SENT)
_UNTOLD = col(Notice.due_at).is_not(None)

_SOONEST_UNTOLD = prepared(select(Notice.lane, sa.func.min(Notice.due_at)).where(_UNTOLD).group_by(col(Notice.lane)))
_DUE_NOTICES = prepared(
    select(Notice)
    .where(Notice.lane == given("lane"), _UNTOLD, Notice.due_at <= given("now"))
    .order_by(col(Notice.id))
    .limit(MAX_RENDERED_AT_ONCE)
)
_NEWER_ON_CARD = prepared(select(Notice.id).where(Notice.card == given("card"), Notice.id > given("notice")))
_SHOWING_CARD = prepared(
    select(Reply)
    .join(Notice)
    .where(Notice.card == given("card"), Notice.id != given("notice"), col(Reply.message_id).is_not(None))
    .order_by(col(Reply.id).desc())
)
_ANSWER = prepared(select(Reply).join(Notice).where(Notice.turn_id == given("turn"), Notice.kind == NoticeKind.ANSWER))


def _in_line(lane: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """A lane's parts are sent in order, so none counts after its oldest unsent one. Readbacks hold nothing up."""
    part = aliased(Reply)
    unsent = select(part.id).where(part.lane == lane, col(part.due_at).is_not(None), part.status != ReplyStatus.SENT)
    oldest = unsent.order_by(col(part.id)).limit(1).correlate_except(part).scalar_subquery()
    return _OWED & (col(Reply.lane) == lane) & (col(Reply.id) <= sa.func.coalesce(oldest, _NO_LIMIT))


def _soonest_in_each_lane() -> sa.Executable:
    """This steps through the index from one lane to the next, so it costs the same however many parts are waiting."""
    first = select(col(Reply.lane)).where(_OWED).order_by(col(Reply.lane)).limit(1)
    lanes = sa.select(first.scalar_subquery().label("lane")).cte("lanes", recursive=True)
    following = first.where(col(Reply.lane) > lanes.c.lane).scalar_subquery()
    lanes = lanes.union_all(sa.select(following).where(lanes.c.lane.is_not(None)))
    soonest = select(sa.func.min(Reply.due_at)).where(_in_line(lanes.c.lane)).scalar_subquery()
    return sa.select(lanes.c.lane, soonest.label("due_at")).where(lanes.c.lane.is_not(None))


_NO_LIMIT = sa.literal(2**63 - 1, sa.BigInteger)
_SOONEST_OWED = prepared(_soonest_in_each_lane())
_NEXT_DUE = prepared(select(Reply).where(_in_line(given("lane")), Reply.due_at <= given("now")).order_by(col(Reply.id)))
_NEXT_TO_SEND = prepared(select(Reply).where(Reply.lane == given("lane"), _UNSENT).order_by(col(Reply.id)))


@dataclass(frozen=True)
class Delivery:
    """A reply part that is due, with all that sending or checking it needs."""

    reply: Reply
    notice: Notice
    content: Any
    replaces: Reply | None
    """The message that already shows this notice's card."""
    overtaken: bool
    """Whether the card has a newer notice."""


def agenda(tx: Tx) -> dict[str, float]:
    """When each lane next has something to render, send or read back."""
    soonest: dict[str, Any] = dict(tx.all(_SOONEST_UNTOLD))
    for lane, due_at in tx.run(_SOONEST_OWED):
        soonest[lane] = min(due_at, soonest.get(lane, due_at))
    return soonest


def due(tx: Tx, lane: str) -> list[tuple[Notice, Any]] | Delivery | None:
    """The notices to render, or else the next part to send or read back."""
    untold = tx.all(_DUE_NOTICES, lane=lane, now=time.time())
    return [(notice, journal.content(tx, notice.content_id)) for notice in untold] or next_delivery(tx, lane)


def rendered(tx: Tx, lane: str, parts_by_notice: Mapping[int, Sequence[object]]) -> Delivery | None:
    """Returns what is due next. If that is an answer, its sending is begun in the same commit."""
    if waiting := tx.first(_NEXT_TO_SEND, lane=lane):  # there is news for this chat, so Lark may be back
        _retry_now(waiting)
    for notice_id, parts in parts_by_notice.items():
        if (notice := tx.lock(Notice, notice_id)).due_at is not None:
            notice.due_at = None
            for number, part in enumerate(parts, 1):
                _add_part(tx, notice, number, part)
    delivery = next_delivery(tx, lane)
    fresh = delivery and delivery.notice.id in parts_by_notice and delivery.reply.status is ReplyStatus.UNSENT
    if delivery and fresh and delivery.notice.kind is NoticeKind.ANSWER:
        sending(tx, delivery.reply)
    return delivery


def _add_part(tx: Tx, notice: Notice, number: int, part: object) -> None:
    key = str(uuid.uuid4())
    content_id = journal.keep(tx, "reply_rendered", notice.request_id, part, notice=notice.id, uuid=key)
    tx.insert(Reply(notice_id=notice.id, part=number, lane=notice.lane, uuid=key, content_id=content_id, due_at=0))


def next_delivery(tx: Tx, lane: str) -> Delivery | None:
    if not (reply := tx.first(_NEXT_DUE, lane=lane, now=time.time())):
        return None
    notice, content = tx.get_one(Notice, reply.notice_id), journal.content(tx, reply.content_id)
    if not notice.card:
        return Delivery(reply, notice, content, replaces=None, overtaken=False)
    which = {"card": notice.card, "notice": notice.id}
    return Delivery(reply, notice, content, tx.first(_SHOWING_CARD, **which), tx.exists(_NEWER_ON_CARD, **which))


def sending(tx: Tx, seen: Reply) -> None:
    if not (reply := _still(tx, seen)):
        return
    reply.status, reply.trying_since = ReplyStatus.IN_DOUBT, time.time()
    journal.record(tx, "reply_sending", _request_id(tx, reply), uuid=reply.uuid)


def sent(
    tx: Tx, seen: Reply, message_id: str, shown_at: float | None, parent_id: str | None, topic: str | None = None
) -> None:
    if not (reply := _still(tx, seen)):
        return
    reply.status, reply.message_id, reply.parent_id = ReplyStatus.SENT, message_id, parent_id
    reply.shown_at, reply.attempts, reply.problem, reply.trying_since = shown_at, 0, None, time.time()
    journal.record(tx, "reply_sent", _request_id(tx, reply), uuid=reply.uuid, message=message_id)
    notice = tx.get_one(Notice, reply.notice_id)
    if notice.kind is NoticeKind.NEW_TOPIC:
        branches.announced(tx, notice, reply, topic)
    if parent_id != notice.reply_to and notice.kind is NoticeKind.ANSWER:
        request, key = tx.get_one(Request, notice.request_id), f"gone/{notice.turn_id}"
        if not notices.was_posted(tx, key):
            notices.tell(tx, request, NoticeKind.SOURCE_GONE, card=key)


def revise(tx: Tx, seen: Reply, content: object, degraded: str | None = None) -> None:
    """Give a part that Lark does not have other content: its file's key, or a form that Lark may accept."""
    if not (reply := _still(tx, seen)):
        return
    reply.uuid, reply.status, reply.trying_since = str(uuid.uuid4()), ReplyStatus.UNSENT, None
    reply.degraded, reply.attempts = degraded or reply.degraded, 0
    facts = {"notice": reply.notice_id, "part": reply.part, "uuid": reply.uuid, "degraded": degraded}
    reply.content_id = journal.keep(tx, "reply_revised", _request_id(tx, reply), content, **facts)


def dismiss(tx: Tx, seen: Reply, problem: str | None = None) -> None:
    """Close a reaction, or an update of a progress card, without a verdict. Reading those back would spend quota."""
    if not (reply := _still(tx, seen)):
        return
    reply.status, reply.due_at, reply.problem = ReplyStatus.CLOSED, None, problem


def withhold_copy(tx: Tx, turn_id: str | None) -> None:
    """The tenant's screening has refused a part of this answer, so the whole must not follow as a file."""
    notices.overtake(tx, card := notices.copy_card(turn_id))
    for reply in tx.all(select(Reply).join(Notice).where(Notice.card == card, _OWED)):
        dismiss(tx, reply, "withheld")
    for reply in tx.all(_ANSWER, turn=turn_id):
        if reply.status is ReplyStatus.UNSENT and journal.content(tx, reply.content_id)["msg_type"] == "upload":
            close(tx, reply, Verdict.MISSING, "withheld")


def as_sent(tx: Tx, message_id: str) -> Any:
    """What one of our own messages says. None if it is not ours."""
    ours = select(Reply.content_id).where(Reply.message_id == message_id).order_by(col(Reply.id).desc())
    content_id = tx.first(ours)
    return journal.content(tx, content_id) if content_id else None


def postpone(tx: Tx, seen: Reply, seconds: float, problem: str) -> None:
    if not (reply := _still(tx, seen)):
        return
    reply.attempts, reply.due_at, reply.problem = reply.attempts + 1, time.time() + seconds, problem


def retry_now(tx: Tx) -> None:
    """Give each part that is waiting after a failed send one more try."""
    for reply in tx.all(select(Reply).where(_UNSENT, col(Reply.due_at) > time.time())):
        _retry_now(reply)
    tx.wake(Topic.REPLIES)


def _retry_now(reply: Reply) -> None:
    """The extra try is not counted, so it does not make the part give up sooner."""
    if (reply.due_at or 0) > time.time() + SOON_SECONDS:
        reply.due_at, reply.attempts = 0, max(reply.attempts - 1, 1)


def give_up(tx: Tx, seen: Reply, verdict: Verdict, problem: str) -> None:
    """Close a part that has used up its tries. Those that have waited long behind it get only one try each."""
    if not (reply := _still(tx, seen)):
        return
    old = select(Notice.id).where(Notice.id == Reply.notice_id, Notice.at < time.time() - LONG_WAIT_SECONDS).exists()
    for behind in tx.all(select(Reply).where(Reply.lane == reply.lane, _UNSENT, old)):
        behind.attempts = reply.attempts
    record(tx, "replies", Job(Task.REPLY, reply.id, _request_id(tx, reply)), problem)
    close(tx, reply, verdict, problem)


def is_known(tx: Tx, message_id: str) -> bool:
    """Whether this message is already on record as the result of some reply part."""
    return tx.exists(select(Reply.id).where(Reply.message_id == message_id))


def close(tx: Tx, seen: Reply, verdict: Verdict, problem: str | None, readback: object = None) -> None:
    """Store a part's verdict. The last part of a final answer ends its request."""
    if not (reply := _still(tx, seen)):
        return
    notice = tx.get_one(Notice, reply.notice_id)
    reply.status, reply.due_at, reply.verdict, reply.problem = ReplyStatus.CLOSED, None, verdict, problem
    reply.readback_id = journal.keep(
        tx, "reply_checked", notice.request_id, readback, uuid=reply.uuid, verdict=verdict, problem=problem
    )
    if notice.kind is NoticeKind.FILE:
        parcels.drop(tx, notice.card)
    if notice.kind is NoticeKind.FILE and reply.message_id is None and notice.request_id:
        notices.tell(tx, tx.get_one(Request, notice.request_id), NoticeKind.FILE_UNSENT, problem=problem)
    if notice.kind is NoticeKind.NEW_TOPIC:
        branches.checked(tx, notice, verdict)
    if notice.card and reply.message_id is None:
        answers.not_shown(tx, notice.card)
    if notice.kind is NoticeKind.ANSWER and notice.turn_id and (worst := worst_part(tx, notice.turn_id)):
        _answered(tx, tx.lock(Request, notice.request_id), notice.turn_id, worst)


def worst_part(tx: Tx, turn_id: str) -> Reply | None:
    """The part that a turn's answer is judged by. None until every part has its verdict."""
    parts = tx.all(_ANSWER, turn=turn_id)
    if not parts or not all(part.verdict for part in parts):
        return None
    return max(parts, key=lambda part: list(Verdict).index(part.verdict or Verdict.MISSING))


def _answered(tx: Tx, request: Request, turn_id: str, worst: Reply) -> None:
    assert worst.verdict
    if not worst.verdict.verified:
        sent = worst.message_id is not None
        notices.tell(
            tx,
            request,
            NoticeKind.UNVERIFIED,
            turn_id=turn_id,
            verdict=worst.verdict,
            problem=worst.problem,
            sent=sent,
        )
    if work.of_request(tx, request.id):
        work.nudge_session(tx, request.session_id)
    else:
        end_if_answered(tx, request)


def end_if_answered(tx: Tx, request: Request) -> None:
    """A request ends once its last turn's answer has its verdict, and any conversion of it its outcome."""
    if request.state is not State.RUNNING or request.stopping_since is not None or forks.undecided(tx, request.id):
        return
    if (worst := worst_part(tx, requests.turns_of(tx, request.id)[-1].id)) and worst.verdict:
        requests.move(tx, request, State.DONE if worst.verdict.verified else State.UNVERIFIED)


def _still(tx: Tx, seen: Reply) -> Reply | None:
    """The part, unless an instance that took the lead meanwhile has revised, sent or closed it."""
    reply = tx.lock(Reply, seen.id)
    same = (reply.uuid, reply.message_id) == (seen.uuid, seen.message_id)
    return reply if same and reply.status is not ReplyStatus.CLOSED else None


def _request_id(tx: Tx, reply: Reply) -> str | None:
    return tx.get_one(Notice, reply.notice_id).request_id
