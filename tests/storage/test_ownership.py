"""Results go to their owner: a write that follows a wait changes nothing at all if things have moved on."""

from dataclasses import replace

import pytest

from core.forks import actions as fork_actions
from core.questions import actions as question_actions
from core.questions.actions import Posing
from core.replies import outbox
from core.runtime import actions as runtime_actions
from core.sessions import actions as session_actions
from core.stops import actions as stop_actions
from core.turns import actions as turn_actions
from storage.queries import forks, replies, sessions, usage
from storage.states import ForkOutcome, Halt, Purpose, QuestionKind, TurnStatus, Verdict
from storage.tables import Request, Runtime, Turn
from storage.values import Answer, Outcome, Subject, TurnSetup, Usage

POSING = Posing("7", 0, "call", Subject(QuestionKind.INPUT, "Which?"), seconds=60, admin_only=False)
WRITES = {
    "started": lambda tx, seen: turn_actions.mark_started(tx, seen, "U"),
    "resend": lambda tx, seen: turn_actions.resend(tx, seen, TurnSetup(1, "T", "U0", 0, "/p", True, None, None, None)),
    "finish": lambda tx, seen: turn_actions.finish(
        tx, seen, Outcome(TurnStatus.COMPLETED, "Done.", usage=Usage(9, 0, 9))
    ),
    "usage": lambda tx, seen: usage.note(tx, seen, Usage(9, 0, 9)),
    "pose": lambda tx, seen: question_actions.pose(tx, seen, replace(POSING, native_id="8")),
    "submit": lambda tx, seen: question_actions.submit(tx, seen, "7"),
    "pause": lambda tx, seen: stop_actions.request_pause(tx, seen, Halt.SILENT),
}


@pytest.fixture
async def answered(db, turn):
    question = await db.write(question_actions.pose, turn, POSING)
    await db.write(
        lambda tx: question_actions.close(tx, tx.get_one(type(question), question.id), Answer(text="This."), by="ou_1")
    )


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
async def test_a_write_for_another_session_request_or_runtime_changes_no_column(db, turn, answered, dump, write):
    before = dump()
    for other in ({"session_id": 2}, {"request_id": "om_2"}, {"runtime_id": 2}):
        await db.write(write, Turn(**turn.model_dump() | other))
        assert dump() == before
    await db.write(write, turn)
    assert dump() != before


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
async def test_a_write_for_a_finished_turn_changes_no_column(db, turn, answered, dump, write):
    await db.write(turn_actions.finish, turn, Outcome(TurnStatus.COMPLETED, "First."))
    finished = dump()
    await db.write(write, turn)
    assert dump() == finished


@pytest.mark.parametrize("write", [stop_actions.confirm, stop_actions.doubt])
async def test_an_interrupts_result_for_another_owner_turn_or_purpose_changes_no_column(db, turn, dump, write):
    await db.write(stop_actions.request_pause, turn, Halt.PAUSE, by="om_2")
    seen, before = await db.read(stop_actions.outstanding, "om_1"), dump()
    others = [{"owner": "ou_2"}, {"session_id": 2}, {"halt": Halt.STOP}]
    stale = [replace(seen, request=Request(**seen.request.model_dump() | other)) for other in others]
    stale += [replace(seen, turns=[Turn(**turn.model_dump() | other)]) for other in ({"id": "x"}, {"runtime_id": 2})]
    for each in stale:
        await db.write(write, each)
        assert dump() == before
    await db.write(write, seen)
    assert dump() != before


async def test_a_runtime_that_is_gone_lifts_only_its_own_forks(db, turn):
    def owe(tx):
        fork_actions.order(tx, tx.get_one(Request, turn.request_id), Purpose.PLAN, "U", "model", None)
        fork = forks.of_request(tx, turn.request_id)
        assert fork_actions.intend(tx, fork.id, turn.runtime_id, "U", "input", 1)
        fork_actions.conclude(tx, fork.id, ForkOutcome.LOST)
        fork_actions.postpone_release(tx, fork.id, pause=300)
        return fork.id

    await db.write(session_actions.bind_thread, turn.session_id, "T", "rollout", 0)
    fork_id = await db.write(owe)
    other = await db.write(
        runtime_actions.mark_started, Runtime(pid=2, birth="c", domain={}, socket="t", launch_sha256="l")
    )
    await db.write(runtime_actions.store_attempt, other.id, {"gone": True, "code": "refreshed"})
    assert turn.session_id in await db.read(sessions.barred)
    await db.write(runtime_actions.store_attempt, turn.runtime_id, {"gone": False, "code": "capture_unavailable"})
    assert turn.session_id in await db.read(sessions.barred)
    await db.write(runtime_actions.store_attempt, turn.runtime_id, {"gone": True, "code": "refreshed"})
    assert (turn.session_id in await db.read(sessions.barred), await db.read(forks.due, fork_id)) == (False, None)


async def test_an_instance_that_has_lost_the_lead_changes_no_reply_that_its_successor_took_on(db, turn, dump):
    await db.write(turn_actions.finish, turn, Outcome(TurnStatus.COMPLETED, "Done."))
    ((notice, _),) = await db.read(replies.due, "oc_1")
    seen = (await db.write(outbox.rendered, "oc_1", {notice.id: [{}]})).reply
    await db.write(outbox.sent, seen, "om_2", 0, "om_1")
    before = dump()
    for change, *arguments in [
        (outbox.revise, {}),
        (outbox.sending,),
        (outbox.sent, "om_3", 0, "om_1"),
        (outbox.postpone, 1, "late"),
        (outbox.dismiss,),
        (outbox.close, Verdict.MISSING, "late"),
    ]:
        await db.write(change, seen, *arguments)
    assert dump() == before
