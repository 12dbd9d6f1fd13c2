"""Give a run its source and a place for its session, or say why it has not started.

A card announces the run. Unless Lark puts that card in a topic, a reply to it opens one. Both are sent by the outbox,
like any other notice, so each is posted once. The run then enters its chat's inbox, in order with what people do there.
"""

from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import inbox, runs
from storage.queries.inbox import Arrival
from storage.states import EntryKind, NoticeKind, RunFailure
from storage.tables import Notice, Reply, Run

MAX_SHOWN_CHARACTERS = 1000


def post(tx: Tx, run: Run) -> None:
    notify.show(tx, notify.place(run.chat_id, ""), _card(tx, run), runs.card(run.id))


def addressee(tx: Tx, notice: Notice) -> str:
    """Return the chat or person to whom a new message goes.

    A run's card for a direct chat is sent to its owner, so it never reaches a chat for which the owner has no grant.
    """
    run = runs.of_notice(tx, notice) if notice.kind is NoticeKind.RUN else None
    return run.owner if run and not run.in_group else notice.chat_id


def sent(tx: Tx, notice: Notice, reply: Reply, chat_id: str, topic: str | None) -> None:
    """Lark has put one of a run's messages in this chat and topic."""
    if not (run := runs.of_notice(tx, notice)) or not run.is_starting:
        return
    if notice.kind is NoticeKind.RUN_TOPIC:
        _enter_inbox(tx, run, topic)
        return
    run.message_id = reply.message_id
    journal.record(tx, RecordKind.RUN_POSTED, run.id, message=run.message_id)
    if chat_id and chat_id != run.chat_id:
        fail(tx, run, RunFailure.WRONG_CHAT)
    elif topic:
        _enter_inbox(tx, run, topic)
    else:
        under_card = notify.place(run.chat_id, "", run.message_id or "")
        notify.show(tx, under_card, NoticeKind.RUN_TOPIC, runs.card(run.id, "topic"))


def not_sent(tx: Tx, notice: Notice, problem: str | None) -> None:
    """One of a run's messages will not be tried again."""
    if not (run := runs.of_notice(tx, notice)) or not run.is_starting:
        return
    if notice.kind is NoticeKind.RUN_TOPIC:
        _enter_inbox(tx, run, None)
    else:
        fail(tx, run, RunFailure.NOT_POSTED, problem)


def fail(tx: Tx, run: Run, why: RunFailure, problem: str | None = None) -> None:
    """End a run that has no request. Its card says why, and a recalled one needs no words."""
    record_failure(tx, run, why, problem)
    if why is RunFailure.NOT_POSTED:
        notify.show(tx, notify.place(run.owner, ""), _card(tx, run, problem), runs.card(run.id, "owner"))
    elif why is not RunFailure.RECALLED:
        post(tx, run)


def record_failure(tx: Tx, run: Run, why: RunFailure, problem: str | None = None) -> None:
    run.failure = why
    tx.wake(Topic.SCHEDULES)
    journal.record(tx, RecordKind.RUN_FAILED, run.id, failure=why, problem=problem)


def _enter_inbox(tx: Tx, run: Run, topic: str | None) -> None:
    assert run.message_id
    run.topic = topic or run.message_id
    inbox.receive(tx, [Arrival.of(EntryKind.RUN, run.message_id, run.chat_id, {"run": run.id})])


def _card(tx: Tx, run: Run, problem: str | None = None) -> notice_types.RunCard:
    content = runs.content_of(tx, run)
    return notice_types.RunCard(
        run=run.id,
        ordered_by=run.kind,
        name=run.name,
        project=run.project,
        chat=run.chat_id,
        owner=run.owner,
        prompt=content.text[: MAX_SHOWN_CHARACTERS + 1],
        event=content.event or "",
        is_goal=run.is_goal,
        failure=run.failure,
        problem=problem,
    )
