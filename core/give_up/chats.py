"""This says how each worker that talks to the chats gives up on a job. The caller supplies what is special to Lark."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from core.give_up import INTERNAL_ERROR, GiveUp, Job, Task, tell
from core.inbox import actions as inbox_actions
from core.inbox import catch_up
from core.replies import notify, outbox
from core.runs import announcement
from storage import notice_types
from storage.audit import journal
from storage.db.database import Tx
from storage.queries import catch_up_ranges, inbox, notices, replies, runs, sessions
from storage.states import EntryKind, NoticeKind, ReplyStatus, RunFailure, Verdict
from storage.tables import CatchUpRange, InboxEntry, Notice, Reply, Run


def for_inbox(topic_of: Callable[[Any], str]) -> GiveUp[str]:
    """`topic_of` reads an entry's topic from its content."""
    return GiveUp("inbox", _reading, [partial(_skip_entry, topic_of), _only_skip_entry])


def for_replies(blank: object) -> GiveUp[str]:
    """`blank` is stored as the reply part of a notice that could not be rendered. It is never sent."""
    return GiveUp("replies", _replying, [partial(_close_reply, blank), _drop_reply])


def for_gaps() -> GiveUp[tuple[str, str]]:
    return GiveUp("gaps", _catching_up, [_leave_range])


def _reading(tx: Tx, chat_id: str) -> Job | None:
    entry = inbox.first_unread(tx, chat_id)
    return Job(Task.READ, entry.id, entry.key) if entry else None


def _skip_entry(topic_of: Callable[[Any], str], tx: Tx, job: Job) -> None:
    entry = tx.get_one(InboxEntry, job.id)
    topic = topic_of(journal.content(tx, entry.content_id))
    inbox_actions.consume(tx, entry.id, None)
    if run := _starting_run(tx, entry):
        announcement.fail(tx, run, RunFailure.INTERNAL)
        return
    place = notify.place(entry.chat_id, topic, entry.key if entry.kind is EntryKind.MESSAGE else notify.IN_THE_CHAT)
    if sessions.any_in_chat(tx, entry.chat_id):
        notify.answer(tx, place, notice_types.Fault(job.task))
    elif not notices.was_posted(tx, card := f"fault/{entry.chat_id}/{time.time() // notices.REFUSAL_SECONDS}"):
        # A chat without a session gets one notice an hour, so that a stranger cannot use up the API quota.
        notify.show(tx, place, notice_types.Fault(job.task), card)


def _only_skip_entry(tx: Tx, job: Job) -> None:
    (entry := tx.get_one(InboxEntry, job.id)).consumed_at = time.time()
    if run := _starting_run(tx, entry):
        announcement.record_failure(tx, run, RunFailure.INTERNAL)


def _starting_run(tx: Tx, entry: InboxEntry) -> Run | None:
    run = runs.with_source(tx, entry.key) if entry.kind is EntryKind.RUN else None
    return run if run and run.is_starting else None


def _replying(tx: Tx, lane: str) -> Job | None:
    match replies.due(tx, lane):
        case [(notice, _), *_]:
            return Job(Task.RENDER, notice.id, notice.request_id)
        case replies.Delivery(reply=reply, notice=notice):
            return Job(Task.REPLY, reply.id, notice.request_id)
    return None


def _close_reply(blank: object, tx: Tx, job: Job) -> None:
    """Close the part with a verdict, so that its request ends, and a question that nobody saw is declined."""
    if job.task is Task.RENDER:
        notice = tx.get_one(Notice, job.id)
        outbox.rendered(tx, notice.lane, {notice.id: [blank]})
        (reply,) = replies.of_notice(tx, notice.id)
    else:
        reply = tx.get_one(Reply, job.id)
        notice = tx.get_one(Notice, reply.notice_id)
    sent, unsent = reply.message_id is not None, job.task is Task.RENDER or reply.status is ReplyStatus.UNSENT
    outbox.close(tx, reply, Verdict.MISSING if unsent else Verdict.UNREADABLE, INTERNAL_ERROR)
    if not sent and notice.kind not in (NoticeKind.ANSWER, NoticeKind.FILE):  # Closing those notifies the chat.
        _tell_of(tx, notice, job)


def _drop_reply(tx: Tx, job: Job) -> None:
    if job.task is Task.RENDER:
        notice = tx.get_one(Notice, job.id)
        notice.due_at = None
    else:
        outbox.dismiss(tx, reply := tx.get_one(Reply, job.id))
        notice = tx.get_one(Notice, reply.notice_id)
    if job.task is Task.RENDER or reply.message_id is None:
        announcement.not_sent(tx, notice, INTERNAL_ERROR)
    _tell_of(tx, notice, job)


def _tell_of(tx: Tx, lost: Notice, job: Job) -> None:
    if lost.kind.aside or lost.kind is NoticeKind.FAULT:  # One fault could otherwise cause another for ever.
        return
    if lost.request_id:
        tell(tx, job)
    else:
        notify.answer(tx, notify.place(lost.chat_id, lost.topic, lost.reply_to), notice_types.Fault(job.task))


def _catching_up(tx: Tx, place: tuple[str, str]) -> Job | None:
    return Job(Task.CATCH_UP, "/".join(place), None) if catch_up_ranges.due(tx, place) else None


def _leave_range(tx: Tx, job: Job) -> None:
    """The range is kept, and is read after the next restart or reconnect."""
    chat_id, _, topic = str(job.id).partition("/")
    catch_up.settle(tx, tx.get_one(CatchUpRange, (chat_id, topic)), done=False)
    notify.answer(tx, notify.place(chat_id, topic), notice_types.Fault(job.task))
