"""These transactions store a turn's intent, its start and its end. Each is committed before the next step is taken."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import PurePath

from config.settings import Settings
from core.answers.images import Image
from core.continuation import actions as work_actions
from core.continuation import card
from core.forks import proposals
from core.goals import budget
from core.provider import outage
from core.questions import actions as question_actions
from core.replies import notify
from core.requests import discussion, passing_on, schedule
from core.sessions import availability
from core.stops import actions as stop_actions
from core.terminals import actions as terminal_actions
from core.turns import ending, next_turn, progress, send_file, steering
from core.turns.next_turn import Slot
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import goals, notices, requests, sessions, turns, usage
from storage.states import Failure, NoticeKind, State, TurnKind, TurnStatus
from storage.tables import Request, Session, Turn, Work
from storage.values import CheckResult, Materials, Outcome, Prompt, Ruling, TurnSetup

LONG_ANSWER_BYTES = 40_000


def begin(
    tx: Tx,
    request_id: str,
    setup: TurnSetup,
    prompt: Prompt,
    capacity: int,
    materials: Materials | None = None,
    content_id: int | None = None,
) -> Turn | None:
    """Commit the intent to run a request. Return None if it was stopped meanwhile, or may not start just now.

    `content_id` names the content that the prompt was made from. Another message may have joined the request since.
    """
    request = tx.get_one(Request, request_id)
    if content_id not in (None, request.content_id):
        return None
    session = tx.get_one(Session, request.session_id)
    if request.state is not State.QUEUED or sessions.stopping(tx, session) or session.id in sessions.barred(tx):
        return None
    if not schedule.has_room(tx, session.id, setup, capacity):
        return None
    if sessions.is_away(tx, session):
        _take_back(tx, request, setup)
    if materials and materials.left_out and not requests.turns_of(tx, request_id):
        notify.tell(tx, request, notice_types.LeftOut(materials.left_out))
    if materials and materials.discussion:
        discussion.record(tx, request, materials.discussion)
    if earlier := requests.spent_turns(tx, request_id):  # A resumed request keeps its model and effort.
        setup = replace(setup, model=earlier[-1].model, effort=earlier[-1].effort)
    return _insert(tx, request, next_turn.slot_for(tx, request), setup, prompt)


def _take_back(tx: Tx, request: Request, setup: TurnSetup) -> None:
    foreign = turns.with_native_id(tx, setup.after_native_id) is None
    journal.record(tx, RecordKind.TAKEN_BACK, request.id, foreign_input=setup.after_native_id if foreign else None)
    notify.tell(tx, request, notice_types.TakenBack(foreign))


def dispatch(tx: Tx, seen: Work, ruling: Ruling, setup: TurnSetup, prompt: Prompt, capacity: int) -> Turn | None:
    """Commit the intent to continue. Return None if anything has happened since the last check began."""
    if not schedule.has_room(tx, seen.session_id, setup, capacity) or not (work := work_actions.claim(tx, seen)):
        return None
    if availability.busy(tx, tx.get_one(Session, work.session_id), before_queue=work.keeps_place):
        work_actions.replan_session(tx, work.session_id)
        return None
    request = tx.get_one(Request, work.request_id)
    work_actions.store_decision(tx, request.id, ruling)
    work_actions.close(tx, request, work, "continued")
    work_actions.replan_session(tx, work.session_id)
    return _insert(tx, request, next_turn.continuation_slot(tx, request.id), setup, prompt)


def _insert(tx: Tx, request: Request, slot: Slot, setup: TurnSetup, prompt: Prompt) -> Turn:
    goal = goals.open_of(tx, request.id)
    facts = {"turn": slot.turn_id, "runtime": setup.runtime_id} | ({"allowed_by": goal.allowed_by} if goal else {})
    turn = Turn(
        id=slot.turn_id,
        request_id=request.id,
        session_id=request.session_id,
        number=turns.last_number(tx, request.session_id) + 1,
        kind=slot.kind,
        prompt_id=journal.keep(tx, RecordKind.TURN_INTENDED, request.id, prompt, **facts),
        **asdict(setup),
    )
    tx.get_one(Session, request.session_id).rollout_start = setup.rollout_start
    requests.move(tx, request, State.RUNNING)
    tx.wake(Topic.TURNS)
    outage.note_start(tx, tx.insert(turn))
    card.show_round(tx, request)
    return turn


def resend(tx: Tx, seen: Turn, setup: TurnSetup) -> Turn | None:
    """Renew the intent for a turn that is proven never to have arrived. Return None if it is being interrupted."""
    turn = requests.still_live(tx, seen)
    if not turn or tx.get_one(Request, turn.request_id).stopping_since is not None:
        return None
    turn.sqlmodel_update(asdict(replace(setup, model=turn.model, effort=turn.effort, fingerprint=turn.fingerprint)))
    journal.record(tx, RecordKind.TURN_RESENT, turn.request_id, turn=turn.id, runtime=setup.runtime_id)
    return turn


def mark_started(tx: Tx, seen: Turn, native_id: str) -> Turn:
    if not (turn := requests.still_live(tx, seen)):
        return seen
    turn.native_id, turn.status = native_id, TurnStatus.RUNNING
    journal.record(tx, RecordKind.TURN_STARTED, turn.request_id, turn=turn.id, thread=turn.thread_id, native=native_id)
    return turn


def finish(
    tx: Tx, seen: Turn, outcome: Outcome, settings: Settings | None = None, images: Sequence[Image] = ()
) -> None:
    """Store a turn's end, with the answer to send, its images, and the work that it leaves.

    Without `settings`, the provider is not waited for, no check is run, and remaining work is planned at once.
    """
    if not (turn := requests.still_live(tx, seen)):
        return
    request = tx.get_one(Request, turn.request_id)
    if outcome.usage:
        usage.note(tx, turn, outcome.usage)
    turn.status, turn.head_after, turn.ended_at = outcome.status, outcome.head, time.time()
    if settings and settings.continuation.wait_for_provider and outcome.failure and outcome.failure.passes:
        turn.refused = outcome.untouched or turn.kind is TurnKind.COMPACT
        turn.cut_off = not turn.refused
    facts = {"status": outcome.status, "failure": outcome.failure, "items": outcome.items, **asdict(usage.of([turn]))}
    facts |= {"refused": turn.refused, "cut_off": turn.cut_off}
    journal.record(tx, RecordKind.TURN_ENDED, request.id, turn=turn.id, **facts)
    question_actions.void_all(tx, turn)
    passing_on.settle(tx, turn, outcome.inputs)
    steering.settle(tx, turn, outcome.inputs)
    progress.close(tx, turn, outcome.plan)
    if outcome.answer is not None:
        _answer(tx, request, turn, outcome.answer, images)
    if requests.content_of(tx, request).purpose.read_only:  # Such a turn cannot report or withdraw work.
        outcome = replace(outcome, report=None, withdrawn=(), open_steps=())
    halted = stop_actions.apply_turn_end(tx, request, turn, outcome)
    ending.note_provider(tx, turn, outcome)
    spent = budget.of(tx, request.id)
    if not halted or outcome.failure is Failure.RUNTIME_LOST:
        ending.tell_of_failure(tx, request, turn, outcome, spent)
    if not halted:
        terminal_actions.note(tx, turn, outcome.outlasting)
        ending.conclude(tx, request, turn, outcome, spent, settings)
    for request_id in outcome.withdrawn:
        work_actions.withdraw(tx, request_id, by=turn)
    work_actions.replan_session(tx, turn.session_id)
    tx.wake(Topic.TURNS, Topic.STOPS)


def _answer(tx: Tx, request: Request, turn: Turn, text: str, images: Sequence[Image]) -> None:
    """The images follow the answer as messages of their own. One that the turn has sent already is not repeated."""
    sent = notices.files_of_turn(tx, turn.id) if images else []
    names, copies = {file["name"] for file in sent}, {file.get("path") for file in sent}
    unsent = [image.path for image in images if not image.copy and PurePath(image.path).name not in names]
    answer = notice_types.Answer(text, turn.kind is TurnKind.COMPACT, turn.folder, unsent)
    notify.tell(tx, request, answer, turn_id=turn.id)
    for number, image in enumerate(images):
        if image.copy and image.copy["path"] not in copies:
            copies.add(image.copy["path"])
            send_file.post(tx, turn, f"image/{turn.id}/{number}", image.copy, image.data)
    if len(text.encode()) > LONG_ANSWER_BYTES:
        copy = notice_types.File({"name": "answer.md", "text": text})
        notify.tell(tx, request, copy, turn_id=turn.id, card=notify.copy_card(turn.id))


def fail_to_start(
    tx: Tx, request_id: str, cause: Failure, detail: str, waited: bool = False, ran: CheckResult | None = None
) -> None:
    request = tx.get_one(Request, request_id)
    if request.state is not State.QUEUED or request.stopping_since is not None:
        return
    notify.tell(tx, request, notice_types.Failure(cause, detail, waited=waited, result=ran))
    if requests.spent_turns(tx, request_id):
        stop_actions.stay_paused(tx, request)
    else:
        requests.move(tx, request, State.FAILED)
        work_actions.hand_back(tx, request)
        proposals.offer_again(tx, request)
    work_actions.replan_session(tx, request.session_id)


def report_stall(tx: Tx, request_id: str, why: NoticeKind = NoticeKind.NO_ANSWER) -> None:
    """Notify the chat, once, that the agent cannot take the request just now. The request stays queued."""
    if not notices.any_about(tx, request_id, why):
        notify.tell(tx, tx.get_one(Request, request_id), why)
