"""Show the progress of a long turn on one card, and notify the chat if the model does not answer."""

import time
from dataclasses import dataclass, replace

from core.continuation import card
from core.replies import notify
from storage import notice_types
from storage.db.database import Tx
from storage.queries import notices, people, progress, requests, traces
from storage.tables import ProviderWait, Request, Turn
from storage.values import PlanStep, Recap, Step

MAX_EARLY_UPDATES = 30


@dataclass
class Pace:
    """This says when a turn's card is updated. Each update is an API call, so the intervals grow.

    A turn of an hour takes about twenty. A change of the plan is shown sooner, a limited number of times.
    """

    shown_at: float = 0
    plan: tuple[PlanStep, ...] = ()
    early: int = 0

    def take_update(self, seconds_worked: float, plan: tuple[PlanStep, ...], least_seconds: float) -> bool:
        """Return whether an update is due, and count it if so."""
        waited = seconds_worked - self.shown_at
        regular = waited >= self.shown_at / 4
        if waited < least_seconds or not (regular or (plan != self.plan and self.early < MAX_EARLY_UPDATES)):
            return False
        self.shown_at, self.plan, self.early = seconds_worked, plan, self.early + (not regular)
        return True


def note(tx: Tx, seen: Turn, step: Step | None, recap: Recap) -> None:
    """Store what the turn is doing. After a restart the adapter knows less, so an empty part keeps what is stored."""
    if not (turn := requests.still_live(tx, seen)):
        return
    _, before = progress.of(tx, turn.id)
    steps = tuple(_in_folder(it, turn.folder) for it in recap.steps)
    merged = Recap(recap.plan or before.plan, recap.remark or before.remark, steps or before.steps)
    progress.store(tx, turn.id, step and _in_folder(step, turn.folder), merged)


def show(tx: Tx, seen: Turn) -> None:
    """A goal shows its progress on its own card."""
    if not (turn := _worth_showing(tx, seen)):
        return
    step, recap = progress.of(tx, turn.id)
    if not card.show_round(tx, tx.get_one(Request, turn.request_id), step or Step("thinking"), recap):
        notify.overtake(tx, _card(turn))
        _tell(tx, turn, notice_types.Progress(time.time() - turn.started_at, step, None, recap))


def provider_is_slow(tx: Tx, seen: Turn, provider: str | None, seconds: float, retrying: bool) -> None:
    """Notify the chat at most twice in a turn: once that the provider is silent, and once that calls are retried."""
    if _worth_showing(tx, seen) and not notices.was_posted(tx, key := f"provider/{seen.id}/{retrying}"):
        slow = notice_types.ProviderSlow(provider, seconds, retrying)
        notify.tell(tx, tx.get_one(Request, seen.request_id), slow, turn_id=seen.id, card=key)


def close(tx: Tx, turn: Turn, plan: tuple[PlanStep, ...] = ()) -> None:
    """If the turn has a card, end it with the last plan and the files that have changed."""
    if notify.overtake(tx, _card(turn)):
        recap, changed = Recap(plan or progress.of(tx, turn.id)[1].plan), traces.files_changed(tx, [turn])
        _tell(tx, turn, notice_types.Progress(time.time() - turn.started_at, None, turn.status, recap, changed))
    progress.forget(tx, turn.id)


def _in_folder(step: Step, folder: str) -> Step:
    return replace(step, text=step.text.removeprefix(f"{folder}/")) if step.kind == "edit" else step


def _worth_showing(tx: Tx, seen: Turn) -> Turn | None:
    """A session that waits for the provider has been told so, and hears nothing of each probe."""
    return None if tx.get(ProviderWait, seen.session_id) else requests.still_live(tx, seen)


def _tell(tx: Tx, turn: Turn, body: notice_types.Progress) -> None:
    request = tx.get_one(Request, turn.request_id)
    body = replace(body, owner_name=people.owner_in_group(tx, request))
    notify.tell(tx, request, body, turn_id=turn.id, card=_card(turn))


def _card(turn: Turn) -> str:
    return f"progress/{turn.id}"
