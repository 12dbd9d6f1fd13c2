"""A person or an agent proposes a schedule on a card, and only its owner's click saves it."""

import hashlib
import time
from dataclasses import dataclass
from typing import Self

from config import cron
from config.settings import Settings
from core.access import rule
from core.replies import notify
from core.runs import orders
from core.schedules import actions
from storage import notice_types
from storage.db.database import Tx
from storage.notice_types import ScheduleProblem
from storage.queries import requests, schedules, takeovers
from storage.states import ClickResult, ScheduleState
from storage.tables import Request, Schedule, Session
from storage.values import Origin

MAX_PER_PERSON = 20
MAX_PER_REQUEST = 5
MAX_PROMPT_CHARACTERS = 4000
"""The card shows the whole prompt, since the owner vouches for it."""


class Refused(Exception):
    def __init__(self, problem: ScheduleProblem) -> None:
        super().__init__(problem)
        self.problem: ScheduleProblem = problem


class NotProposed(Exception):
    """Its message tells the agent why."""


@dataclass(frozen=True)
class Wish:
    """This says what is to run, and when."""

    cron: str
    timezone: str
    prompt: str
    is_goal: bool

    @classmethod
    def checked(cls, expression: str, timezone: str, prompt: str, is_goal: bool) -> Self:
        """Raise `BadCron` or `Refused` if it cannot be a schedule."""
        expression = " ".join(cron.checked(expression).split())
        if not (zone := cron.zone_named(timezone)):
            raise Refused("zone")
        if not 0 < len(prompt := prompt.strip()) <= MAX_PROMPT_CHARACTERS:
            raise Refused("too_long" if prompt else "no_prompt")
        return cls(expression, zone, prompt, is_goal)


def by_person(tx: Tx, origin: Origin, project: str, wish: Wish) -> None:
    if _has_too_many(tx, origin.sender):
        notify.answer(tx, origin, notice_types.ScheduleRefused("too_many"))
        return
    schedule = _create(tx, _key(origin.message_id), origin, project, wish)
    notify.show(tx, origin, _card(tx, schedule), _card_name(schedule))


def by_agent(tx: Tx, thread_id: str, call_id: str, wish: Wish) -> None:
    """Propose it to the owner of the running request, once, however often the agent repeats its call.

    A repeat is known by what it proposes, since some providers give different calls the same id.
    """
    if not (turn := requests.live_in_thread(tx, thread_id)):
        raise NotProposed("no request from the chat is running")
    earlier = schedules.proposed_by(tx, turn.request_id)
    if wish in (_wish_of(tx, it) for it in earlier if it.state in (ScheduleState.PROPOSED, ScheduleState.ACTIVE)):
        return
    request, session = tx.get_one(Request, turn.request_id), tx.get_one(Session, turn.session_id)
    if _has_too_many(tx, request.owner):
        raise NotProposed(f"this person has {MAX_PER_PERSON} schedules, and must first remove one with /schedule")
    if len(earlier) >= MAX_PER_REQUEST:
        raise NotProposed(f"one request may propose only {MAX_PER_REQUEST} schedules")
    origin = Origin(0, request.id, request.owner, takeovers.chat_of(tx, request), "", session.in_group, 0)
    schedule = _create(tx, _key(f"{turn.id}/{call_id}/{len(earlier)}"), origin, session.project, wish)
    notify.tell(tx, request, _card(tx, schedule), card=_card_name(schedule))


def click(tx: Tx, key: str, save: bool, sender: str, chat_id: str, settings: Settings) -> ClickResult:
    schedule = schedules.proposed_with(tx, key)
    if not schedule or schedule.chat_id != chat_id or schedule.state is not ScheduleState.PROPOSED:
        return ClickResult.STALE
    if not save and sender != schedule.owner and sender not in settings.admins:
        return ClickResult.NOT_YOURS
    if save and (sender != schedule.owner or not owner_has_grant(tx, schedule, settings)):
        return ClickResult.OWNER_ONLY
    if not save:
        state, result = ScheduleState.CANCELLED, ClickResult.NOT_SAVED
    elif schedule.made_at <= time.time() - schedules.PROPOSAL_SECONDS:
        state, result = ScheduleState.EXPIRED, ClickResult.STALE
    elif _has_too_many(tx, sender):
        return ClickResult.TOO_MANY_SCHEDULES
    else:
        state, result = ScheduleState.ACTIVE, ClickResult.SAVED
    actions.move(tx, schedule, state, sender)
    notify.show(tx, notify.place(chat_id, ""), _card(tx, schedule), _card_name(schedule))
    return result


def owner_has_grant(tx: Tx, schedule: Schedule, settings: Settings) -> bool:
    in_group = schedule.in_group or orders.is_group(tx, settings, schedule.chat_id)  # Its group may be granted later.
    return schedule.project in rule.granted(tx, settings, schedule.owner, schedule.chat_id if in_group else None)


def _has_too_many(tx: Tx, person: str) -> bool:
    return schedules.count_saved_by(tx, person) >= MAX_PER_PERSON


def _wish_of(tx: Tx, schedule: Schedule) -> Wish:
    return Wish(schedule.cron, schedule.timezone, schedules.prompt_of(tx, schedule), schedule.is_goal)


def _key(proposer: str) -> str:
    """A button does not carry the row's number, which a restored backup could give to another schedule."""
    return hashlib.sha256(proposer.encode(errors="surrogatepass")).hexdigest()


def _create(tx: Tx, key: str, origin: Origin, project: str, wish: Wish) -> Schedule:
    definition = actions.Definition(
        key=key,
        project=project,
        chat_id=origin.chat_id,
        in_group=origin.in_group,
        owner=origin.sender,
        is_goal=wish.is_goal,
        cron=wish.cron,
        timezone=wish.timezone,
        source_id=origin.message_id,
    )
    return actions.create(tx, definition, wish.prompt)


def _card(tx: Tx, schedule: Schedule) -> notice_types.ScheduleCard:
    return notice_types.ScheduleCard(schedule.key, schedule.owner, actions.summary(tx, schedule, schedule.chat_id))


def _card_name(schedule: Schedule) -> str:
    return f"schedule/{schedule.key}"
