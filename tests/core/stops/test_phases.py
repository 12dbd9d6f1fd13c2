"""The table of phases, and the transactions that follow it. These tests need SQLite and no agent."""

import ast
import itertools
from pathlib import Path

import pytest

import core
from core.commands import pause, stop
from core.questions import actions as question_actions
from core.questions.actions import Posing
from core.requests import after_restore
from core.runtime import actions as runtime_actions
from core.sessions import actions as session_actions
from core.stops import actions as stop_actions
from core.stops import phases
from core.stops.phases import TRANSITIONS, Event, IllegalTransition, Phase, phase_of
from core.turns import actions as turn_actions
from storage.db.database import Database
from storage.queries import inbox, notices, requests
from storage.states import EntryKind, Failure, Halt, QuestionKind, State, TurnStatus
from storage.tables import Request, Runtime
from storage.values import Origin, Outcome, Prompt, RequestContent, Subject, TurnSetup

COLUMNS = {
    Phase.NONE: (State.RUNNING, None, None),
    Phase.PAUSING: (State.RUNNING, Halt.PAUSE, 1.0),
    Phase.PAUSE_UNCONFIRMED: (State.INTERRUPTION_UNCONFIRMED, Halt.PAUSE, 1.0),
    Phase.PAUSE_LAPSED: (State.RUNNING, Halt.PAUSE, None),
    Phase.PAUSED: (State.PAUSED, Halt.PAUSE, None),
    Phase.STOPPING: (State.RUNNING, Halt.STOP, 1.0),
    Phase.STOP_UNCONFIRMED: (State.INTERRUPTION_UNCONFIRMED, Halt.STOP, 1.0),
    Phase.STOPPED: (State.STOPPED, Halt.STOP, None),
}


def message(message_id):
    return Origin(1, message_id, "ou_1", "oc_1", "", False, 0)


def begin(tx):
    inbox.receive(tx, [inbox.Arrival.of(EntryKind.MESSAGE, "om_1", "oc_1", {})])
    session = session_actions.create(tx, message("om_1"), "app")
    requests.create(tx, message("om_1"), session.id, RequestContent("Go.", "Go."))
    runtime = Runtime(pid=1, birth="b", domain={}, socket="s", launch_sha256="l", checked=True)
    setup = TurnSetup(runtime_actions.mark_started(tx, runtime).id, "T", None, 0, "/p", True, None, "model", None)
    turn_actions.begin(tx, "om_1", setup, Prompt("Go.", ""), capacity=1)


@pytest.fixture
async def db(tmp_path):
    """The store has one request, whose turn is live."""
    db = Database.open(tmp_path / "db")
    await db.write(begin)
    yield db
    await db.aclose()


async def test_each_event_leads_where_the_table_says_or_is_refused_and_changes_nothing(db):
    def check(tx):
        request = tx.get_one(Request, "om_1")
        for phase, event in itertools.product(Phase, Event):
            request.state, request.halt, request.stopping_since = COLUMNS[phase]
            assert phase_of(request) is phase
            if event in TRANSITIONS[phase]:
                phases.apply(tx, request, event, by="om_2")
                assert phase_of(request) is TRANSITIONS[phase][event], (phase, event)
            else:
                before = request.model_dump()
                with pytest.raises(IllegalTransition):
                    phases.apply(tx, request, event, by="om_3")
                assert request.model_dump() == before

    await db.write(check)


def test_a_stop_can_be_asked_for_in_every_other_phase_and_is_never_undone():
    for phase, row in TRANSITIONS.items():
        if phase in phases.STOP_PHASES:
            assert set(row.values()) <= phases.STOP_PHASES
        else:
            assert {Event.STOP_ASKED, Event.STOP_ASKED_WHILE_IDLE} & set(row)


def test_no_other_module_sets_the_columns_of_an_interrupt():
    setters = {
        path
        for path in Path(core.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if node.attr in ("halt", "stopping_since", "resumed_by")
    }
    assert setters == {Path(phases.__file__)}


def turn(tx):
    return requests.turns_of(tx, "om_1")[-1]


def restore(tx):
    after_restore.mark(tx, backed_up_at=1)
    after_restore.settle(tx)


QUESTION = Posing("7", 0, "call", Subject(QuestionKind.INPUT, "Which?"), seconds=60, admin_only=False)
INTERRUPTED = Outcome(TurnStatus.INTERRUPTED, failure=Failure.INTERRUPTED)
STEPS = {
    "/stop": lambda tx: stop.stop(tx, message("om_stop"), everyone=False),
    "/pause": lambda tx: pause.pause(tx, message("om_pause")),
    "/resume": lambda tx: pause.resume(tx, message("om_resume"), None),
    "deadline": lambda tx: stop_actions.request_pause(tx, turn(tx), Halt.SILENT),
    "question": lambda tx: question_actions.pose(tx, turn(tx), QUESTION),
    "interrupted": lambda tx: turn_actions.finish(tx, turn(tx), INTERRUPTED),
    "completed": lambda tx: turn_actions.finish(tx, turn(tx), Outcome(TurnStatus.COMPLETED, "Done.")),
    "timeout": lambda tx: stop_actions.doubt(tx, stop_actions.outstanding(tx, "om_1")),
    "confirm": lambda tx: stop_actions.confirm(tx, stop_actions.outstanding(tx, "om_1")),
    "lost": lambda tx: runtime_actions.store_attempt(tx, turn(tx).runtime_id, {"gone": True, "code": "refreshed"}),
    "unstartable": lambda tx: turn_actions.fail_to_start(tx, "om_1", Failure.SANDBOX, ""),
    "restore": restore,
}
PAUSED = "/pause interrupted confirm"
LAPSED = "question /pause timeout"


@pytest.mark.parametrize(
    ("steps", "phase", "state", "last_notice"),
    [
        ("/stop deadline /pause", Phase.STOPPING, "running", "nothing_to_pause"),
        ("/stop timeout timeout", Phase.STOP_UNCONFIRMED, "interruption_unconfirmed", "stop_unconfirmed"),
        ("/stop timeout completed confirm", Phase.STOPPED, "stopped", "stopped"),
        ("/stop restore", Phase.STOPPING, "running", "stopping"),
        (PAUSED, Phase.PAUSED, "paused", "paused"),
        (f"{PAUSED} /stop", Phase.STOPPED, "stopped", "stopped"),
        (f"{PAUSED} /resume", Phase.NONE, "queued", "resuming"),
        (f"{PAUSED} /resume unstartable", Phase.PAUSED, "paused", "paused"),
        (f"{PAUSED} /resume restore", Phase.PAUSED, "paused", "paused"),
        ("/pause completed", Phase.NONE, "running", "pause_too_late"),
        ("/pause interrupted lost confirm", Phase.NONE, "running", "pausing"),
        ("/pause /resume /pause interrupted confirm", Phase.PAUSED, "paused", "paused"),
        ("/pause timeout /resume timeout", Phase.PAUSE_UNCONFIRMED, "interruption_unconfirmed", "pause_unconfirmed"),
        ("/pause timeout /resume interrupted confirm", Phase.NONE, "queued", "resuming"),
        ("/pause timeout /resume /stop", Phase.STOPPING, "running", "stopping"),
        ("/pause timeout restore", Phase.PAUSED, "paused", "paused"),
        (LAPSED, Phase.PAUSE_LAPSED, "waiting_input", "pause_lapsed"),
        (f"{LAPSED} /resume", Phase.PAUSE_LAPSED, "waiting_input", "nothing_to_resume"),
        (f"{LAPSED} deadline", Phase.PAUSING, "waiting_input", "pause_lapsed"),
        (f"{LAPSED} interrupted confirm", Phase.PAUSED, "paused", "paused"),
        (f"{LAPSED} completed", Phase.NONE, "running", "answer"),
        (f"{LAPSED} /stop", Phase.STOPPING, "running", "stopping"),
        (f"{LAPSED} restore", Phase.PAUSED, "paused", "paused"),
    ],
)
async def test_the_transactions_follow_the_table(db, steps, phase, state, last_notice):
    for step in steps.split():
        await db.write(STEPS[step])
    request = await db.read(lambda tx: tx.get_one(Request, "om_1"))
    last = max(await db.read(notices.pending), key=lambda notice: notice.id)
    assert (phase_of(request), request.state, last.kind) == (phase, state, last_notice)


async def test_an_unconfirmed_pause_waits_for_resume_but_an_unconfirmed_stop_is_retried(db):
    due = []
    for step in ("/pause", "timeout", "/resume", "timeout", "/stop", "timeout"):
        await db.write(STEPS[step])
        due.append(bool(await db.read(stop_actions.due_keys)))
    assert due == [True, False, True, False, True, True]
