"""/fork: a session of its own for the forked thread, and a topic of its own for that session."""

import time

from sqlmodel import select

from core.forks import actions as fork_actions
from core.replies import notify
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import forks, requests, sessions
from storage.states import ForkOutcome, NoticeKind, Purpose, State, Verdict
from storage.tables import Notice, Reply, Request, Session, Turn


def order(tx: Tx, request: Request) -> None:
    """It does not wait in the queue: a running turn is simply left out of the fork."""
    requests.move(tx, request, State.RUNNING)
    fork_actions.order(tx, request, Purpose.FORK, None, *sessions.model_in_use(tx, request.session_id))


def forked(tx: Tx, fork_id: str, thread_id: str, head: str | None) -> None:
    """The session stays closed, beside its source, until Lark has given it a topic. `head` is the source's."""
    if not fork_actions.adopt(tx, fork_id, thread_id) or not (
        fork := fork_actions.conclude(tx, fork_id, ForkOutcome.BRANCHED)
    ):
        return
    source = sessions.get(tx, fork.session_id)
    left_at = tx.first(select(Turn.head_after).where(Turn.native_id == fork.through))  # unless it was a terminal's
    branch = Session(
        **source.model_dump(include={"chat_id", "topic", "in_group", "project", "host", "model", "effort"}),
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
    )
    request = tx.get_one(Request, fork.request_id)
    # A topic cannot hold another, so from within one it takes a new message in the chat.
    _announce(tx, request, reply_to=notify.IN_THE_CHAT if source.topic else request.source_id)


def not_forked(tx: Tx, fork_id: str, why: ForkOutcome, detail: str = "") -> None:
    if fork := fork_actions.conclude(tx, fork_id, why, detail=detail):
        request = tx.get_one(Request, fork.request_id)
        requests.move(tx, request, State.FAILED)
        notify.tell(tx, request, NoticeKind.NOT_FORKED, why=why)


def announced(tx: Tx, notice: Notice, reply: Reply, topic: str | None) -> None:
    """Lark has taken the message that is to open the topic, and has put it in `topic`."""
    request, branch = _parties(tx, notice)
    if topic and topic != notice.topic:
        there = select(Session.id).where(Session.chat_id == branch.chat_id, Session.topic == topic)
        overtaken = tx.exists(there)  # by someone who wrote there before we heard of it
        branch.topic, branch.closed_at = topic, branch.closed_at if overtaken else None
        journal.record(tx, RecordKind.TOPIC_OPENED, request.id, session=branch.id, topic=topic)
        if overtaken:
            notify.tell(tx, request, NoticeKind.NO_TOPIC, reply_to=reply.message_id, number=branch.id)
        if notice.topic:
            notify.tell(tx, request, NoticeKind.FORKED_ELSEWHERE)
    elif reply.parent_id is None and reply.message_id and notice.reply_to in (notify.IN_THE_CHAT, request.source_id):
        _announce(tx, request, reply_to=reply.message_id)


def checked(tx: Tx, notice: Notice, verdict: Verdict) -> None:
    """That message has its verdict. The request ends with the last of them."""
    request, branch = _parties(tx, notice)
    later = select(Notice.id).where(Notice.request_id == request.id, Notice.kind == notice.kind, Notice.id > notice.id)
    if tx.exists(later) or request.state is not State.RUNNING:
        return
    if not (opened := branch.topic != notice.topic):
        notify.tell(tx, request, NoticeKind.NO_TOPIC, number=branch.id)
    requests.move(tx, request, State.DONE if opened and verdict.verified else State.UNVERIFIED)


def _announce(tx: Tx, request: Request, reply_to: str) -> None:
    began = sessions.first_words(tx, sessions.get(tx, request.session_id))
    notify.tell(tx, request, NoticeKind.NEW_TOPIC, reply_to=reply_to, text=began)


def _parties(tx: Tx, notice: Notice) -> tuple[Request, Session]:
    fork = forks.of_request(tx, notice.request_id or "")
    assert fork
    return tx.get_one(Request, fork.request_id), tx.get_one(Session, fork.branch_id)
