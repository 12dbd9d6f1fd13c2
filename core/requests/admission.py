"""Admit a message as a request and send its receipt, or cancel the request if the message is recalled."""

import time
from dataclasses import replace

from config.settings import Settings
from core.access import rule
from core.continuation import actions as work_actions
from core.forks import actions as fork_actions
from core.forks import branches
from core.goals import actions as goal_actions
from core.replies import notify
from core.requests import schedule
from core.sessions import actions as session_actions
from core.sessions import availability
from core.stops import actions as stop_actions
from storage import notice_types
from storage.db.database import Tx
from storage.notice_types import NoticeBody
from storage.queries import forks, remaining_work, requests, runtimes, sessions, unfinished
from storage.states import ForkOutcome, NoticeKind, Purpose, State
from storage.tables import Request, Session
from storage.values import Origin, RequestContent


def admit(tx: Tx, origin: Origin, content: RequestContent, settings: Settings, as_goal: bool = False) -> None:
    if requests.recalled(tx, origin.message_id):  # Lark may deliver a recall before its message.
        return
    granted, limit = rule.granted(tx, settings, origin.sender, origin.group), settings.chat.max_queued
    session = session_actions.open_or_create(tx, origin, granted)
    if session.project not in granted:
        notify.answer(tx, origin, notice_types.OtherProject(session.project, yours=next(iter(granted))))
    elif content.compact and not sessions.has_history(tx, session.id):
        notify.answer(tx, origin, NoticeKind.NOTHING_TO_COMPACT)
    elif content.purpose is Purpose.FORK and not sessions.has_history(tx, session.id):
        notify.answer(tx, origin, notice_types.NotForked(ForkOutcome.NO_TURN))
    elif unfinished.count_waiting(tx, origin.sender) >= limit:
        notify.queue_full(tx, origin, limit)
    elif content.purpose is Purpose.FORK:
        branches.start(tx, requests.create(tx, origin, session.id, content))
    else:
        # In a topic every message names the first as its parent, which only a new session has yet to see.
        if origin.topic and sessions.has_history(tx, session.id):
            content = replace(content, quoted=None)
        request = requests.create(tx, origin, session.id, content)
        if content.attachments:  # The rest of a burst may still be on its way, in any order.
            request.not_before = time.time() + settings.chat.burst_seconds
        if as_goal:
            goal_actions.begin(tx, request, settings.continuation)
        work_actions.reconsider_repeated(tx, session.id, content)
        receipt = _receipt(tx, request, session, settings)
        request.queued_behind = receipt != notice_types.Receipt(None)
        notify.tell(tx, request, receipt)


def _receipt(tx: Tx, request: Request, session: Session, settings: Settings) -> NoticeBody:
    if sessions.host_is_away(tx, session.host):
        return notice_types.HostAway(session.host)
    if code := runtimes.unproven(tx, session.agent, session.host):
        return notice_types.RuntimeUnproven(code)
    if sessions.in_doubt(tx, session):
        return NoticeKind.QUEUED_BEHIND_DOUBT
    if any(session.id in (fork.session_id, fork.branch_id) for fork in forks.unreleased_at(tx, session)):
        fork_actions.retry(tx, session)
        return NoticeKind.QUEUED_BEHIND_CLEAN_UP
    return notice_types.Receipt(schedule.wait_of(tx, request, settings))


def has_work(tx: Tx, user: str, chat_id: str) -> bool:
    """Return whether this person has a request in this chat that has not ended."""
    return unfinished.any_in_chat(tx, user, chat_id)


def recall(tx: Tx, message_id: str) -> None:
    """Stop the message's requests that wait or run, and have the planner close whatever work it left."""
    for request in requests.of_source(tx, message_id):
        running = availability.request_in_progress(tx, request.session_id) == request.id
        if running or request.state in (State.QUEUED, State.PAUSED):
            stop_actions.request_stop(tx, request, by=message_id)
    for work in remaining_work.of_source(tx, message_id):
        work_actions.reconsider(tx, work)
