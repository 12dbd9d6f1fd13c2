"""How many more turns a request may have unasked, and what it has spent so far."""

import time
from dataclasses import dataclass

from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.notice_types import GoalEnding, GoalProgress
from storage.queries import requests, traces, usage
from storage.states import TurnStatus
from storage.tables import Goal, Request

IDLE_TURNS = 2
"""A goal ends after this many turns in a row that changed nothing."""


@dataclass(frozen=True)
class Budget:
    goal: Goal | None
    rounds_used: int
    tokens_used: int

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


def of(tx: Tx, request_id: str) -> Budget:
    turns = requests.spent_turns(tx, request_id)
    used = usage.of(turns)
    rounds = sum(turn.kind.automatic for turn in turns)
    return Budget(tx.get(Goal, request_id), rounds, used.input_tokens + used.output_tokens)


def may_go_on(tx: Tx, request_id: str) -> bool:
    spent = of(tx, request_id)
    return not spent.spent and not (spent.goal and makes_no_progress(tx, request_id))


def makes_no_progress(tx: Tx, request_id: str) -> bool:
    """A turn that was not measured in full may have changed something."""
    completed = [turn for turn in requests.spent_turns(tx, request_id) if turn.status is TurnStatus.COMPLETED]
    if len(completed) < IDLE_TURNS:
        return False
    since = completed[-IDLE_TURNS].number
    changed = traces.files_changed(tx, [it for it in requests.turns_of(tx, request_id) if it.number >= since])
    return not changed.files and not changed.unmeasured


def progress(tx: Tx, goal: Goal) -> GoalProgress:
    spent = of(tx, goal.request_id)
    return GoalProgress(spent.rounds_used, goal.rounds, spent.tokens_used, goal.tokens, goal.check_passed)


def end(tx: Tx, goal: Goal, ending: GoalEnding, tell: bool = True) -> notice_types.GoalEnded:
    """End a goal, and return its one summary. Without `tell`, the caller shows that."""
    goal.ended_at, goal.checking = time.time(), None
    journal.record(tx, RecordKind.GOAL_ENDED, goal.request_id, ending=ending)
    changed = traces.files_changed(tx, requests.turns_of(tx, goal.request_id))
    summary = notice_types.GoalEnded(ending, progress(tx, goal), changed)
    if tell:
        notify.tell(tx, tx.get_one(Request, goal.request_id), summary)
    return summary
