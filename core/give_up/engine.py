"""For each worker of the core, this says which job a key stands for, and which transactions give that job up.

The simpler ways read no content, because that may be what the job fails on.
"""

import time
from dataclasses import asdict

from core.commands import deferred
from core.continuation import actions as work_actions
from core.forks import actions as fork_actions
from core.forks import branches, proposals
from core.give_up import GiveUp, Job, Task, record, tell
from core.requests import passing_on
from core.terminals import actions as terminal_actions
from core.turns import actions as turn_actions
from core.turns import next_turn, progress
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import deferred_commands, goals, questions, remaining_work, requests, terminals, usage
from storage.states import (
    Failure,
    ForkOutcome,
    Halt,
    Purpose,
    Reason,
    State,
    SteerStatus,
    TurnStatus,
    WorkStatus,
)
from storage.tables import DeferredCommand, Fork, Goal, Question, Request, Steer, Terminal, Turn, Work


def _in_session(tx: Tx, session_id: int) -> Job | None:
    if turn := requests.live_turn(tx, session_id):
        return Job(Task.FOLLOW, turn.id, turn.request_id)
    if turn := goals.turn_being_checked(tx, session_id):
        return Job(Task.CHECK, turn.id, turn.request_id)
    waiting = next_turn.first_in_line(tx, session_id)
    return Job(Task.START, waiting.id, waiting.id) if isinstance(waiting, Request) else _planning(waiting)


def _fail_or_hold(tx: Tx, job: Job) -> None:
    if job.task is Task.PLAN:
        _hold(tx, job)
    elif job.task is Task.CHECK:
        _only_fail_or_hold(tx, job)
    else:
        turn_actions.fail_to_start(tx, str(job.id), Failure.INTERNAL, "")
        tx.wake(Topic.TURNS)


def _only_fail_or_hold(tx: Tx, job: Job) -> None:
    if job.task is Task.PLAN:
        _only_hold(tx, job)
        return
    if job.task is Task.CHECK:
        tx.get_one(Goal, job.about).checking = None
    if (request := tx.get_one(Request, job.about)).stopping_since is None:
        requests.move(tx, request, State.FAILED)
        tell(tx, job)
    tx.wake(Topic.TURNS, Topic.STOPS)


def _planning(work: Work | None) -> Job | None:
    return Job(Task.PLAN, work.turn_id, work.request_id) if work else None


def _hold(tx: Tx, job: Job) -> None:
    request, work = _set_aside(tx, job)
    work_actions.show_hold(tx, request, work, gap="internal")


def _only_hold(tx: Tx, job: Job) -> None:
    if _set_aside(tx, job)[1].status is WorkStatus.HELD:
        tell(tx, job)


def _set_aside(tx: Tx, job: Job) -> tuple[Request, Work]:
    """Hold the work for a person, or close it if it was stopped. No decision is stored, as the planner made none."""
    request, work = tx.get_one(Request, job.about), tx.get_one(Work, job.about)
    if request.halt is Halt.STOP:
        work.status, work.reason = WorkStatus.CLOSED, Reason.STOPPED
    elif work.status is not WorkStatus.HELD:
        work.status, work.reason, work.reason_since = WorkStatus.HELD, Reason.EVIDENCE_UNAVAILABLE, time.time()
        requests.move(tx, request, State.HELD)
    work.revision, work.due_at = work.revision + 1, None
    tx.wake(Topic.STOPS, Topic.TURNS)
    return request, work


def _watching(tx: Tx, turn_id: str) -> Job | None:
    turn = tx.get_one(Turn, turn_id)
    return Job(Task.WATCH, turn.id, turn.request_id) if turn.ended_at is None else None


def _stopping(tx: Tx, request_id: str) -> Job | None:
    since = tx.get_one(Request, request_id).stopping_since
    return Job(Task.STOP, f"{request_id}@{since}", request_id) if since is not None else None


def _expiring(tx: Tx, question_id: str) -> Job | None:
    question = tx.get_one(Question, question_id)
    due = question_id in questions.due_keys(tx)
    return Job(Task.EXPIRE, question_id, questions.request_of(tx, question).id) if due else None


def _delivering(tx: Tx, question_id: str) -> Job | None:
    request = questions.request_of(tx, tx.get_one(Question, question_id))
    return Job(Task.DELIVER, question_id, request.id) if question_id in questions.undelivered(tx) else None


def _leave_unsent(tx: Tx, job: Job) -> None:
    tx.get_one(Steer, job.id).status = SteerStatus.SENT
    tell(tx, job)


def _leave_open(tx: Tx, job: Job) -> None:
    tx.get_one(Question, job.id).expires_at = None
    tell(tx, job)


def _looking(tx: Tx, terminal_id: int) -> Job | None:
    turn = tx.get_one(Turn, tx.get_one(Terminal, terminal_id).turn_id)
    return Job(Task.TERMINAL, terminal_id, turn.request_id) if terminal_id in terminals.due_keys(tx) else None


def _leave_running(tx: Tx, job: Job) -> None:
    terminal_actions.mark_running(tx, tx.get_one(Terminal, job.id))
    tell(tx, job)


def _command(tx: Tx, command_id: int) -> Job | None:
    command = deferred_commands.due(tx, command_id)
    return Job(Task.COMMAND, command_id, command.origin.get("message_id")) if command else None


def _refuse_command(tx: Tx, job: Job) -> None:
    deferred.close(tx, tx.get_one(DeferredCommand, job.id), notice_types.Fault(job.task))


def _drop_command(tx: Tx, job: Job) -> None:
    tx.get_one(DeferredCommand, job.id).done_at = time.time()
    tx.wake(Topic.TURNS)


def _forking(tx: Tx, fork_id: str) -> Job | None:
    fork = tx.get_one(Fork, fork_id)
    task = Task.CLEAN_UP if fork.outcome else Task.FORK
    return Job(task, fork_id, fork.request_id) if fork.released_at is None else None


def _conclude_fork(tx: Tx, job: Job) -> None:
    conclude = branches.not_forked if tx.get_one(Fork, job.id).purpose is Purpose.FORK else proposals.not_converted
    conclude(tx, str(job.id), ForkOutcome.INTERNAL)


def _drop_fork(tx: Tx, job: Job) -> None:
    fork_actions.conclude(tx, str(job.id), ForkOutcome.INTERNAL)
    requests.move(tx, tx.get_one(Request, job.about), State.FAILED)
    tell(tx, job)


def _showing_goal(tx: Tx, request_id: str) -> Job | None:
    return Job(Task.RENDER, f"goal/{request_id}", request_id) if request_id in goals.due_keys(tx) else None


def _leave_card(tx: Tx, job: Job) -> None:
    tx.get_one(Goal, job.about).seen_state = tx.get_one(Request, job.about).state
    tell(tx, job)


GOALS = GiveUp("goals", _showing_goal, [_leave_card])
TURNS = GiveUp("turns", _in_session, [_fail_or_hold, _only_fail_or_hold])
DEADLINES = GiveUp("deadlines", _watching, [tell])
PLANS = GiveUp[int]("plans", lambda tx, session_id: _planning(remaining_work.due(tx, session_id)), [_hold, _only_hold])
STOPS = GiveUp("stops", _stopping, [tell])
QUESTIONS = GiveUp("questions", _expiring, [_leave_open])
ASIDES = GiveUp("asides", _delivering, [_leave_unsent])
TERMINALS = GiveUp("terminals", _looking, [_leave_running])
ERRANDS = GiveUp("errands", _command, [_refuse_command, _drop_command])
FORKS = GiveUp("forks", _forking, [_conclude_fork, _drop_fork])
CALLS = "calls"
"""This names the worker that answers the agent's own requests."""


def unanswered(tx: Tx, thread_id: str, request: bool, error: str) -> None:
    """Record that a message from the agent could not be handled. If it was a request, that counts as declined."""
    turn = requests.live_in_thread(tx, thread_id)
    job = Job(Task.CALL, turn.id if turn else thread_id, turn.request_id if turn else None)
    record(tx, CALLS, job, error)
    if turn and request:
        tell(tx, job)


def close_stopped(tx: Tx, seen: Turn) -> None:
    """End a stopped turn that cannot be followed. The caller has seen that the agent no longer runs it."""
    if turn := requests.still_live(tx, seen):
        turn.status, turn.ended_at = TurnStatus.INTERRUPTED, time.time()
        facts = {"status": turn.status, "failure": Failure.INTERNAL, **asdict(usage.of([turn]))}
        journal.record(tx, RecordKind.TURN_ENDED, turn.request_id, turn=turn.id, **facts)
        passing_on.settle(tx, turn, ())
        progress.close(tx, turn)
        work_actions.replan_session(tx, turn.session_id)
        tx.wake(Topic.TURNS, Topic.STOPS)
