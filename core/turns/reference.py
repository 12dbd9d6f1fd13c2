"""Naming a stored turn to an adapter, which gets no rows."""

from core.agents.types import TurnRef
from storage.states import TurnKind
from storage.tables import Turn


def reference_to(turn: Turn) -> TurnRef:
    compact = turn.kind is TurnKind.COMPACT
    return TurnRef(turn.id, turn.thread_id, turn.native_id, turn.after_native_id, turn.model, turn.effort, compact)
