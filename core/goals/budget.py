"""How many more turns a request may have unasked, and what it has spent so far."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.notice_types import GoalEnding, GoalProgress
from storage.queries import requests, traces, usage
from storage.states import TurnStatus
from storage.tables import Goal, Request, Turn

IDLE_TURNS = 2
"""A goal ends after this many turns in a row that changed nothing."""


@dataclass(frozen=True)
class Budget:
    goal: Goal | None
    rounds_used: int
    tokens_used: int
    no_progress: bool

    @property
    def rounds(self) -> int:
        return self.goal.rounds if self.goal else 1

    @property
    def tokens_spent(self) -> bool:
        return bool(self.goal and self.goal.tokens and self.tokens_used >= self.goal.tokens)

    @property
    def spent(self) -> bool:
        ended = self.goal is not None and self.goal.ended_at is not None
        return ended or self.rounds_used >= self.rounds or self.tokens_spent

    @property
    def may_go_on(self) -> bool:
        return not self.spent and not self.no_progress


def of(tx: Tx, request_id: str) -> Budget:
    goal, turns = tx.get(Goal, request_id), requests.spent_turns(tx, request_id)
    return Budget(goal, *_used(turns), no_progress=goal is not None and _make_no_progress(tx, request_id, turns))


def _used(turns: Sequence[Turn]) -> tuple[int, int]:
    """Return the rounds and the tokens that these turns have used."""
    return sum(turn.kind.automatic for turn in turns), usage.of(turns).tokens


def _make_no_progress(tx: Tx, request_id: str, turns: Sequence[Turn]) -> bool:
    """A turn that was not measured in full may have changed something."""
    completed = [turn for turn in turns if turn.status is TurnStatus.COMPLETED]
    if len(completed) < IDLE_TURNS:
        return False
    since = completed[-IDLE_TURNS].number
    changed = traces.files_changed(tx, [it for it in requests.turns_of(tx, request_id) if it.number >= since])
    return not changed.files and not changed.unmeasured


def progress(tx: Tx, goal: Goal) -> GoalProgress:
    rounds, tokens = _used(requests.spent_turns(tx, goal.request_id))
    return GoalProgress(rounds, goal.rounds, tokens, goal.tokens, goal.check_passed)


def end(tx: Tx, goal: Goal, ending: GoalEnding, tell: bool = True) -> notice_types.GoalEnded:
    """End a goal, and return its one summary. Without `tell`, the caller shows that."""
    goal.ended_at, goal.checking = time.time(), None
    journal.record(tx, RecordKind.GOAL_ENDED, goal.request_id, ending=ending)
    changed = traces.files_changed(tx, requests.turns_of(tx, goal.request_id))
    summary = notice_types.GoalEnded(ending, progress(tx, goal), changed)
    if tell:
        notify.tell(tx, tx.get_one(Request, goal.request_id), summary)
    return summary
