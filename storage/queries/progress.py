"""These functions store and read what each live turn is doing."""

from pydantic import TypeAdapter
from pydantic_core import from_json

from storage.audit import journal
from storage.db.database import Tx
from storage.tables import TurnProgress
from storage.values import Recap, Step

_STEP: TypeAdapter[Step | None] = TypeAdapter(Step | None)
_RECAP = TypeAdapter(Recap)


def of(tx: Tx, turn_id: str) -> tuple[Step | None, Recap]:
    """Return the turn's present step and its recap. Both are empty until they are first stored, and after its end."""
    if not (row := tx.get(TurnProgress, turn_id)):
        return None, Recap()
    return _STEP.validate_python(row.shown["step"]), _RECAP.validate_python(row.shown["recap"])


def store(tx: Tx, turn_id: str, step: Step | None, recap: Recap) -> None:
    shown = from_json(journal.as_body({"step": step, "recap": recap}))
    if row := tx.get(TurnProgress, turn_id):
        row.shown = shown
    else:
        tx.insert(TurnProgress(turn_id=turn_id, shown=shown))


def forget(tx: Tx, turn_id: str) -> None:
    if row := tx.get(TurnProgress, turn_id):
        tx.delete(row)
