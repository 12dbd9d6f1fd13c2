"""The outbox turns notices into reply parts. Each part is stored before it is sent, and again when it is read back."""

import time
import uuid
from collections.abc import Mapping, Sequence

from core.forks import branches
from core.give_up import Job, Task, record
from core.questions import answers
from core.replies import notify
from core.requests import completion
from core.runs import announcement
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import notices, outgoing_files, replies
from storage.queries.replies import Delivery
from storage.states import NoticeKind, ReplyStatus, Verdict
from storage.tables import Notice, Reply, Request

SOON_SECONDS = 5
LONG_WAIT_SECONDS = 23 * 3600


def rendered(tx: Tx, lane: str, parts_by_notice: Mapping[int, Sequence[object]]) -> Delivery | None:
    """Store the rendered parts, and return the next part that is due. An answer is marked as being sent at once."""
    if waiting := replies.oldest_unsent(tx, lane):  # There is news for this chat, so Lark may be back.
        _retry_now(waiting)
    for notice_id, parts in parts_by_notice.items():
        if (notice := tx.get_one(Notice, notice_id)).due_at is not None:
            notice.due_at = None
            for number, part in enumerate(parts, 1):
                _add_part(tx, notice, number, part)
    delivery = replies.next_delivery(tx, lane)
    fresh = delivery and delivery.notice.id in parts_by_notice and delivery.reply.status is ReplyStatus.UNSENT
    if delivery and fresh and delivery.notice.kind is NoticeKind.ANSWER:
        sending(tx, delivery.reply)
    return delivery


def _add_part(tx: Tx, notice: Notice, number: int, part: object) -> None:
    key = str(uuid.uuid4())
    content_id = journal.keep(tx, RecordKind.REPLY_RENDERED, notice.request_id, part, notice=notice.id, uuid=key)
    tx.insert(Reply(notice_id=notice.id, part=number, lane=notice.lane, uuid=key, content_id=content_id, due_at=0))


def sending(tx: Tx, seen: Reply) -> None:
    if not (reply := _still(tx, seen)):
        return
    reply.status, reply.trying_since = ReplyStatus.IN_DOUBT, time.time()
    journal.record(tx, RecordKind.REPLY_SENDING, _request_id(tx, reply), uuid=reply.uuid)


def sent(
    tx: Tx,
    seen: Reply,
    message_id: str,
    shown_at: float | None,
    parent_id: str | None,
    topic: str | None = None,
    chat_id: str = "",
) -> None:
    if not (reply := _still(tx, seen)):
        return
    reply.status, reply.message_id, reply.parent_id = ReplyStatus.SENT, message_id, parent_id
    reply.shown_at, reply.attempts, reply.problem, reply.trying_since = shown_at, 0, None, time.time()
    journal.record(tx, RecordKind.REPLY_SENT, _request_id(tx, reply), uuid=reply.uuid, message=message_id)
    notice = tx.get_one(Notice, reply.notice_id)
    if notice.kind is NoticeKind.NEW_TOPIC:
        branches.move_to_topic(tx, notice, reply, topic)
    announcement.sent(tx, notice, reply, chat_id, topic)
    if parent_id != notice.reply_to and notice.kind is NoticeKind.ANSWER:
        request, key = tx.get_one(Request, notice.request_id), f"gone/{notice.turn_id}"
        if not notices.was_posted(tx, key):
            notify.tell(tx, request, NoticeKind.SOURCE_GONE, card=key)


def revise(tx: Tx, seen: Reply, content: object, degraded: str | None = None) -> None:
    """Replace the content of an unsent part with its file's key, or with a form that Lark may accept."""
    if not (reply := _still(tx, seen)):
        return
    reply.uuid, reply.status, reply.trying_since = str(uuid.uuid4()), ReplyStatus.UNSENT, None
    reply.degraded, reply.attempts = degraded or reply.degraded, 0
    facts = {"notice": reply.notice_id, "part": reply.part, "uuid": reply.uuid, "degraded": degraded}
    reply.content_id = journal.keep(tx, RecordKind.REPLY_REVISED, _request_id(tx, reply), content, **facts)


def dismiss(tx: Tx, seen: Reply, problem: str | None = None) -> None:
    """Close a reaction, or an update of a progress card, without a verdict. Reading those back would spend quota."""
    if not (reply := _still(tx, seen)):
        return
    reply.status, reply.due_at, reply.problem = ReplyStatus.CLOSED, None, problem


def withhold_copy(tx: Tx, turn_id: str | None) -> None:
    """The tenant's screening has refused a part of this answer, so the whole must not follow as a file."""
    notify.overtake(tx, card := notify.copy_card(turn_id))
    for reply in replies.pending_on_card(tx, card):
        dismiss(tx, reply, "withheld")
    for reply in replies.of_answer(tx, turn_id):
        if reply.status is ReplyStatus.UNSENT and journal.content(tx, reply.content_id)["msg_type"] == "upload":
            close(tx, reply, Verdict.MISSING, "withheld")


def postpone(tx: Tx, seen: Reply, seconds: float, problem: str) -> None:
    if not (reply := _still(tx, seen)):
        return
    reply.attempts, reply.due_at, reply.problem = reply.attempts + 1, time.time() + seconds, problem


def defer(tx: Tx, seen: Reply, until: float) -> None:
    """Put off a part's next step. Nothing has failed, so this uses up no try."""
    if reply := _still(tx, seen):
        reply.due_at = until


def retry_now(tx: Tx) -> None:
    """Give each part that is waiting after a failed send one more try."""
    for reply in replies.postponed(tx):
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
    for behind in replies.unsent_from_before(tx, reply.lane, time.time() - LONG_WAIT_SECONDS):
        behind.attempts = reply.attempts
    record(tx, "replies", Job(Task.REPLY, reply.id, _request_id(tx, reply)), problem)
    close(tx, reply, verdict, problem)


def close(tx: Tx, seen: Reply, verdict: Verdict, problem: str | None, readback: object = None) -> None:
    """Store a part's verdict. The last part of a final answer ends its request."""
    if not (reply := _still(tx, seen)):
        return
    notice = tx.get_one(Notice, reply.notice_id)
    reply.status, reply.due_at, reply.verdict, reply.problem = ReplyStatus.CLOSED, None, verdict, problem
    reply.readback_id = journal.keep(
        tx, RecordKind.REPLY_CHECKED, notice.request_id, readback, uuid=reply.uuid, verdict=verdict, problem=problem
    )
    if notice.kind is NoticeKind.FILE:
        outgoing_files.drop(tx, notice.card)
    if notice.kind is NoticeKind.FILE and reply.message_id is None and notice.request_id:
        notify.tell(tx, tx.get_one(Request, notice.request_id), notice_types.FileUnsent(problem))
    if notice.kind is NoticeKind.NEW_TOPIC:
        completion.end_if_branched(tx, notice, verdict)
    if notice.card and reply.message_id is None:
        answers.expire_unshown(tx, notice.card)
        announcement.not_sent(tx, notice, problem)
    if notice.kind is NoticeKind.ANSWER and notice.turn_id:
        completion.settle_answer(tx, tx.get_one(Request, notice.request_id), notice.turn_id)


def _still(tx: Tx, seen: Reply) -> Reply | None:
    """Return the part, unless another instance has taken the lead and has revised, sent or closed it."""
    reply = tx.get_one(Reply, seen.id)
    same = (reply.uuid, reply.message_id) == (seen.uuid, seen.message_id)
    return reply if same and reply.status is not ReplyStatus.CLOSED else None


def _request_id(tx: Tx, reply: Reply) -> str | None:
    return tx.get_one(Notice, reply.notice_id).request_id
