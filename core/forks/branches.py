"""/fork gives the forked thread a session of its own, and gives that session a topic of its own."""

import time

from core.forks import actions as fork_actions
from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import forks, requests, sessions, turns
from storage.states import ForkOutcome, NoticeKind, Purpose, State
from storage.tables import Notice, Reply, Request, Session


def start(tx: Tx, request: Request) -> None:
    """Start a /fork request. It does not wait in the queue, because a running turn is simply left out of the fork."""
    requests.move(tx, request, State.RUNNING)
    fork_actions.order(tx, request, Purpose.FORK, None, *sessions.model_in_use(tx, request.session_id))


def forked(tx: Tx, fork_id: str, thread_id: str, head: str | None) -> None:
    """Make a session for the forked thread. It stays closed, beside its source, until Lark has given it a topic.

    `head` is the commit that the source's folder has checked out.
    """
    if not fork_actions.adopt(tx, fork_id, thread_id) or not (
        fork := fork_actions.conclude(tx, fork_id, ForkOutcome.BRANCHED)
    ):
        return
    source = sessions.get(tx, fork.session_id)
    last = turns.with_native_id(tx, fork.through)  # It is None if that turn was run from a terminal.
    left_at = last.head_after if last else None
    branch = Session(
        **source.model_dump(include={"chat_id", "topic", "in_group", "project", "host", "agent", "model", "effort"}),
        thread_id=thread_id,
        forked_from=source.id,
        base_commit=left_at or (head if source.worktree else source.base_commit),
        closed_at=time.time(),
    )
    fork.branch_id = tx.insert(branch).id
    journal.record(
        tx,
        RecordKind.SESSION_FORKED,
        fork.request_id,
        session=branch.id,
        source=source.id,
        chat=branch.chat_id,
        project=branch.project,
        agent=branch.agent,
    )
    request = tx.get_one(Request, fork.request_id)
    # A topic cannot hold another, so from within one it takes a new message in the chat.
    _announce(tx, request, reply_to=notify.IN_THE_CHAT if source.topic else request.source_id)


def not_forked(tx: Tx, fork_id: str, why: ForkOutcome, detail: str = "") -> None:
    if fork := fork_actions.conclude(tx, fork_id, why, detail=detail):
        request = tx.get_one(Request, fork.request_id)
        requests.move(tx, request, State.FAILED)
        notify.tell(tx, request, notice_types.NotForked(why))


def move_to_topic(tx: Tx, notice: Notice, reply: Reply, topic: str | None) -> None:
    """Move the new session to `topic`, where Lark has put the message that was sent to open a topic."""
    request = tx.get_one(Request, notice.request_id)
    branch = forks.branch_of(tx, request.id)
    if topic and topic != notice.topic:
        # Someone may have written in the topic before we heard of it.
        overtaken = sessions.any_in_topic(tx, branch.chat_id, topic)
        branch.topic, branch.closed_at = topic, branch.closed_at if overtaken else None
        journal.record(tx, RecordKind.TOPIC_OPENED, request.id, session=branch.id, topic=topic)
        if overtaken:
            notify.tell(tx, request, notice_types.NoTopic(branch.id), reply_to=reply.message_id)
        if notice.topic:
            notify.tell(tx, request, NoticeKind.FORKED_ELSEWHERE)
    elif reply.parent_id is None and reply.message_id and notice.reply_to in (notify.IN_THE_CHAT, request.source_id):
        _announce(tx, request, reply_to=reply.message_id)


def _announce(tx: Tx, request: Request, reply_to: str) -> None:
    began = sessions.first_words(tx, sessions.get(tx, request.session_id))
    notify.tell(tx, request, notice_types.NewTopic(began), reply_to=reply_to)
