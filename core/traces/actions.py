"""This transaction stores traces, and works out from the approvals what each call could reach."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from core.readback import shell
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import asks, traces, turns, witness
from storage.states import Choice, QuestionKind, Reach
from storage.tables import Question, StoredTrace, Turn, Witness


@dataclass(frozen=True)
class Measured:
    witness_id: str
    files: list[str]
    left_open: tuple[str, ...]
    concluded: tuple[str, ...]


def store(tx: Tx, measured: Sequence[Measured], network: bool) -> None:
    """A call of a turn that Carryon did not start gets no trace, since its sandbox is unknown."""
    allowed: dict[str, list[Question]] = {}
    for each in measured:
        seen = tx.get_one(Witness, each.witness_id)
        if not (turn := turns.with_native_id(tx, seen.native_turn_id)) or tx.get(StoredTrace, seen.id):
            continue
        if turn.id not in allowed:
            allowed[turn.id] = traces.approvals_in_force(tx, turn)
        let_out = any(_covers(tx, approval, seen, turn) for approval in allowed[turn.id])
        if not let_out and asks.among(tx, [turn]):  # It cannot write, so what changed meanwhile is someone else's work.
            each = Measured(each.witness_id, [], (), ())
        reach = Reach.ANYTHING if let_out else Reach.NETWORK if network else Reach.SANDBOX
        facts: dict[str, Any] = {"witness_id": seen.id, "changed": len(each.files), "reach": reach}
        facts |= {"left_open": " ".join(each.left_open), "concluded": " ".join(each.concluded)}
        files_id = None
        if each.files:
            files_id = journal.keep(
                tx, RecordKind.TRACED, turn.request_id, each.files[: traces.MAX_FILES_KEPT], **facts
            )
        else:
            journal.record(tx, RecordKind.TRACED, turn.request_id, **facts)
        tx.insert(StoredTrace(**facts, files_id=files_id))


def _covers(tx: Tx, approval: Question, seen: Witness, turn: Turn) -> bool:
    """Only an approval of a command or a patch is for one call. For the session, it covers the calls that are alike."""
    if approval.kind is QuestionKind.TOOL:  # It lets out no command and no patch, which are the calls that have a text.
        return not witness.command_of(tx, turn.thread_id, seen.call_id)
    if approval.kind not in (QuestionKind.COMMAND, QuestionKind.PATCH):
        return True
    if approval.choice is not Choice.ALLOW_FOR_SESSION:
        return (approval.call_id, approval.turn_id) == (seen.call_id, turn.id)
    approved, command = (witness.command_of(tx, turn.thread_id, call.call_id) for call in (approval, seen))
    if approval.kind is QuestionKind.PATCH or approved is None or command is None:
        return True
    return shell.identity(approved) == shell.identity(command)
