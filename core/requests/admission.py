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
from core.requests import joining, passing_on, schedule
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


def admit(
    tx: Tx, origin: Origin, content: RequestContent, settings: Settings, as_goal: bool = False, may_join: bool = False
) -> None:
    """A task or an /ask `may_join` the images and files that its sender has just sent."""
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
    elif may_join and _join(tx, origin, session, content, settings):
        return
    elif unfinished.count_waiting(tx, origin.sender) >= limit:
        notify.queue_full(tx, origin, limit)
    elif content.purpose is Purpose.FORK:
        branches.start(tx, requests.create(tx, origin, session.id, content))
    else:
        _queue(tx, origin, session, replace(content, wordless=content.wordless and may_join), settings, as_goal)


def _join(tx: Tx, origin: Origin, session: Session, content: RequestContent, settings: Settings) -> bool:
    if request := joining.join(tx, session.id, origin, _in_session(tx, origin, session, content), settings.chat):
        work_actions.reconsider_repeated(tx, session.id, requests.content_of(tx, request))
        if not content.wordless:  # The first image has had a receipt, and one for each would spend the quota.
            _send_receipt(tx, request, session, settings)
    return request is not None


def _queue(
    tx: Tx, origin: Origin, session: Session, content: RequestContent, settings: Settings, as_goal: bool
) -> None:
    joining.end_wait(tx, session.id, origin.sender, settings.chat)
    content = _in_session(tx, origin, session, content)
    request = requests.create(tx, origin, session.id, content)
    if content.attachments:
        request.not_before = time.time() + joining.wait_seconds(content, settings.chat)
    if as_goal:
        goal_actions.begin(tx, request, settings.continuation)
    work_actions.reconsider_repeated(tx, session.id, content)
    _send_receipt(tx, request, session, settings)


def _in_session(tx: Tx, origin: Origin, session: Session, content: RequestContent) -> RequestContent:
    """In a topic every message names the first as its parent, which only a new session has yet to see."""
    return replace(content, quoted=None) if origin.topic and sessions.has_history(tx, session.id) else content


def _send_receipt(tx: Tx, request: Request, session: Session, settings: Settings) -> None:
    receipt = _receipt(tx, request, session, settings)
    request.queued_behind = request.queued_behind or receipt != notice_types.Receipt(None)
    has_button = isinstance(receipt, notice_types.Receipt) and receipt.may_pass_on
    notify.tell(tx, request, receipt, card=passing_on.card(request) if has_button else None)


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
    wait = schedule.wait_of(tx, request, settings)
    return notice_types.Receipt(wait, may_pass_on=wait is not None and passing_on.is_possible(tx, request, settings))


def has_work(tx: Tx, user: str, chat_id: str) -> bool:
    """Return whether this person has a request in this chat that has not ended."""
    return unfinished.any_in_chat(tx, user, chat_id)


def recall(tx: Tx, message_id: str) -> None:
    """Stop the message's requests that wait or run, and have the planner close whatever work it left."""
    source_id = requests.source_of(tx, message_id)
    # A typed /continue or /takeover gives its id to the new request, whose source is still the original message.
    if (continued := tx.get(Request, message_id)) and continued.parent_id and _waits_or_runs(tx, continued):
        stop_actions.request_stop(tx, continued, by=message_id)
    for request in requests.of_source(tx, source_id):
        if _waits_or_runs(tx, request) and not joining.take_out(tx, request, message_id):
            stop_actions.request_stop(tx, request, by=message_id)
            others = [it.id for it in requests.content_of(tx, request).joined if it.id != message_id]
            # The sender's other messages are still in the chat, and must not seem to have been ignored.
            if request.state is State.STOPPED and others:
                notify.tell(tx, request, NoticeKind.JOINED_RECALLED, reply_to=others[-1])
    for work in remaining_work.of_source(tx, source_id):
        work_actions.reconsider(tx, work)


def _waits_or_runs(tx: Tx, request: Request) -> bool:
    running = availability.request_in_progress(tx, request.session_id) == request.id
    return running or request.state in (State.QUEUED, State.PAUSED)
