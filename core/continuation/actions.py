"""These transactions open remaining work, have it planned again, and store what the planner decides."""

import time
from collections.abc import Sequence
from dataclasses import replace

from core.continuation import card
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.notice_types import WorkStage
from storage.queries import notices, remaining_work, requests, terminals
from storage.states import Action, NoticeKind, Reason, Release, State, WorkCause, WorkStatus
from storage.tables import Request, Session, StoredDecision, Turn, Work
from storage.values import Report, RequestContent, Ruling

_STATUS_AFTER = {
    Release.CLOSED: WorkStatus.CLOSED,
    Release.PERSON: WorkStatus.HELD,
    Release.ITSELF: WorkStatus.WAITING,
}


def leave(
    tx: Tx, request: Request, turn: Turn, report: Report | None, delay: float, cause: WorkCause = WorkCause.REPORT
) -> None:
    """Open the work that `turn` left. After a continuation that made no report, the earlier one stands."""
    now = time.time()
    earlier = tx.get(Work, request.id)
    report_id = earlier.report_id if earlier else None
    if report:
        kind = RecordKind.REPORTED if cause in (WorkCause.REPORT, WorkCause.CUT_OFF) else RecordKind.WORK_FOUND
        report_id = journal.keep(tx, kind, request.id, report, turn=turn.id, cause=cause)
    if earlier:
        tx.delete(earlier)
    work = tx.insert(
        Work(
            request_id=request.id,
            session_id=turn.session_id,
            turn_id=turn.id,
            report_id=report_id,
            cause=cause,
            keeps_place=cause is WorkCause.CUT_OFF,
            revision=earlier.revision + 1 if earlier else 0,
            reported_at=now,
            not_before=now + delay,
            due_at=now + delay,
        )
    )
    tx.wake(Topic.PLANS)
    if delay:
        card.show(tx, request, replace(card.content(tx, request, "pending", work), seconds=delay), turn_id=turn.id)


def leave_open_steps(tx: Tx, request: Request, turn: Turn, steps: Sequence[str]) -> None:
    leave(tx, request, turn, Report("\n".join(steps), effects_settled=False), 0, WorkCause.OPEN_PLAN)


def reopen(tx: Tx, request: Request) -> None:
    """The provider has refused the continuation before it did anything, so the work is planned afresh."""
    work = tx.get_one(Work, request.id)
    work.status, work.reason, work.reason_since, work.keeps_place = WorkStatus.WAITING, None, None, True
    reconsider(tx, work)


def withdraw(tx: Tx, request_id: str, by: Turn) -> None:
    if (work := remaining_work.of_request(tx, request_id)) and work.session_id == by.session_id:
        request, other = tx.get_one(Request, request_id), tx.get_one(Request, by.request_id)
        work.withdrawn = True
        work.withdrawn_by_owner = other.owner == request.owner and other.entry_id > request.entry_id
        journal.record(tx, RecordKind.WITHDRAWN, request_id, by=by.id)
        reconsider(tx, work)


def reconsider_repeated(tx: Tx, session_id: int, content: RequestContent) -> None:
    """Have the planner close the work that a new request asks for again, even if it is held."""
    for work in remaining_work.of_session(tx, session_id):
        if content.asks_the_same_as(requests.content_of(tx, tx.get_one(Request, work.request_id))):
            reconsider(tx, work)


def reconsider(tx: Tx, work: Work) -> None:
    """Have the work planned at once, even during the delay or a hold.

    This is for the Now button, and for a cause that rules out a dispatch.
    """
    work.not_before = 0
    _make_due(tx, work)


def replan_session(tx: Tx, session_id: int) -> None:
    _replan(tx, remaining_work.pending_in_session(tx, session_id))


def replan_chat(tx: Tx, chat_id: str) -> None:
    _replan(tx, remaining_work.pending_in_chat(tx, chat_id))


def replan_idle_thread(tx: Tx, thread_id: str) -> None:
    """Plan again after a command has ended. If a turn is running in the thread, its end does that soon enough."""
    _replan(tx, remaining_work.pending_in_idle_thread(tx, thread_id))


def replan_all(tx: Tx) -> None:
    _replan(tx, remaining_work.pending_on_this_host(tx))


def replan_on_every_host(tx: Tx) -> None:
    _replan(tx, remaining_work.pending_on_any_host(tx))


def _replan(tx: Tx, pending: list[Work]) -> None:
    """The evidence for this pending work may have changed."""
    for work in pending:
        _make_due(tx, work)


def _make_due(tx: Tx, work: Work) -> None:
    if work.status is WorkStatus.READY:
        work.status = WorkStatus.WAITING
    work.revision += 1
    work.due_at = work.not_before
    tx.wake(Topic.PLANS)


def claim(tx: Tx, seen: Work) -> Work | None:
    """Compare and set the revision. Return the work, or None if anything has happened to it since it was `seen`."""
    work = tx.get_one(Work, seen.request_id)
    if work.revision != seen.revision:
        return None
    work.revision += 1
    return work


def mark_ready(tx: Tx, seen: Work, inventory_sha256: str | None) -> None:
    """The planner found no reason to hold. The session makes the last check when its turn comes."""
    if work := claim(tx, seen):
        work.status, work.due_at, work.planned_sha256 = WorkStatus.READY, None, inventory_sha256
        work.reason = work.reason_since = None
        journal.record(tx, RecordKind.PLANNED, work.request_id, inventory_sha256=inventory_sha256)
        request = tx.get_one(Request, work.request_id)
        card.show(tx, request, card.content(tx, request, "ready", work), delay=card.SETTLE_SECONDS, only_update=True)
        tx.wake(Topic.TURNS)


def hold(tx: Tx, seen: Work, ruling: Ruling) -> None:
    assert ruling.release
    if not (work := claim(tx, seen)):
        return
    request = tx.get_one(Request, work.request_id)
    status = _STATUS_AFTER[ruling.release]
    news = work.reason is not ruling.reason or (work.status is not status and ruling.release is not Release.ITSELF)
    if work.reason is not ruling.reason:
        work.reason, work.reason_since = ruling.reason, time.time()
    work.status, work.due_at = status, ruling.retry_at
    store_decision(tx, request.id, ruling)
    if request.stopping_since is None:
        requests.move(tx, request, State.HELD)
    if ruling.reason is Reason.EFFECT_RUNNING and (running := _running_commands(tx, work) or ruling.culprit):
        ruling, news = replace(ruling, culprit=running), news or notices.any_about(tx, request.id, NoticeKind.WORK)
    if news:
        body = replace(
            card.content(tx, request, "hold", work),
            **{it: getattr(ruling, it) for it in ("reason", "release", "gap", "culprit", "failure", "goal_rounds")},
        )
        # A stop has its own reply, so it only brings an earlier notice up to date.
        stopping = request.stopping_since is not None
        card.show(tx, request, body, turn_id=work.turn_id, delay=ruling.quiet_seconds, only_update=stopping)
    tx.wake(Topic.PLANS, Topic.STOPS, Topic.TURNS)


def _running_commands(tx: Tx, work: Work) -> str:
    return "\n".join(live.command for live in terminals.holding(tx, tx.get_one(Session, work.session_id)))


def close(tx: Tx, request: Request, work: Work, stage: WorkStage) -> None:
    """Close work that is taken on by a continuation, or by a request that a person made of it."""
    work.status, work.due_at = WorkStatus.CLOSED, None
    card.show(tx, request, card.content(tx, request, stage, work), turn_id=work.turn_id, only_update=True)


def show_hold(tx: Tx, request: Request, work: Work, gap: str | None = None) -> None:
    """Show a hold that the planner did not decide."""
    closed = work.status is WorkStatus.CLOSED
    release = Release.CLOSED if closed else Release.PERSON
    body = replace(card.content(tx, request, "hold", work), reason=work.reason, release=release, gap=gap)
    card.show(tx, request, body, turn_id=work.turn_id, only_update=closed)


def hand_back(tx: Tx, child: Request) -> None:
    """A request made by Continue has failed. Its parent's work is held again, so that it can be tried once more."""
    if child.parent_id and (work := remaining_work.handed_to(tx, child)):
        work.status, work.revision = WorkStatus.HELD, work.revision + 1
        work.reason, work.reason_since = Reason.TURN_FAILED, time.time()
        journal.record(tx, RecordKind.HANDED_BACK, child.parent_id, by=child.id)
        show_hold(tx, tx.get_one(Request, child.parent_id), work)


def store_decision(tx: Tx, request_id: str, ruling: Ruling) -> None:
    """Keep a decision with its evidence, unless it only repeats the last one."""
    last = remaining_work.last_decision(tx, request_id)
    gist = {name: getattr(ruling, name) for name in ("action", "reason", "release", "inventory_sha256")}
    if ruling.action is Action.HOLD and last and all(getattr(last, name) == gist[name] for name in gist):
        return
    tx.insert(StoredDecision(request_id=request_id, evidence=ruling.evidence, **gist))
    journal.record(tx, RecordKind.DECIDED, request_id, evidence=ruling.evidence, **gist)
