"""This handler reads the argument of /schedule."""

import re

from bot.chat.handlers import Invocation
from config.cron import BadCron, zone_named
from core.commands import schedules
from core.replies import notify
from core.schedules.proposals import Refused, Wish
from storage import notice_types
from storage.db.database import Tx
from storage.states import ScheduleState

_CHANGES = {"remove": ScheduleState.REMOVED, "pause": ScheduleState.PAUSED, "resume": ScheduleState.ACTIVE}
_QUOTES = "\"'`“”‘’"
_GOAL = re.compile(r"[/／](?:goal|目标)(?:\s+|$)", re.IGNORECASE)


def schedule(tx: Tx, sent: Invocation) -> None:
    verb, typed = next(iter(sent.command.argument.split()), "list"), sent.command.typed.split(maxsplit=1)
    rest = typed[1] if len(typed) > 1 else ""
    if verb == "list" and not rest:
        schedules.show(tx, sent.origin, sent.granted, sent.admin)
    elif verb in _CHANGES and len(rest.split()) == 1:
        schedules.change(tx, sent.origin, rest, _CHANGES[verb], sent.settings)
    elif verb == "add" and rest:
        _add(tx, sent, rest)
    elif re.match(r"[*0-9]", verb.lstrip(_QUOTES)):
        _add(tx, sent, sent.command.typed)
    else:
        notify.answer(tx, sent.origin, notice_types.ScheduleRefused("usage"))


def _add(tx: Tx, sent: Invocation, text: str) -> None:
    if sent.has_materials:
        notify.answer(tx, sent.origin, notice_types.ScheduleRefused("only_text"))
        return
    try:
        wish = _wish(text)
    except (BadCron, Refused) as error:
        notify.answer(tx, sent.origin, notice_types.ScheduleRefused(error.problem))
    else:
        schedules.add(tx, sent.origin, sent.granted, wish)


def _wish(text: str) -> Wish:
    """Read five fields, which may be in quotes, then a time zone, and then the task."""
    words = text.split(maxsplit=6)
    if any(zone_named(word) for word in words[:5]):
        raise Refused("fields")
    zone, prompt = [*words[5:], "", ""][:2]
    goal = _GOAL.match(prompt)
    return Wish.checked(" ".join(words[:5]).strip(_QUOTES), zone, prompt[goal.end() :] if goal else prompt, bool(goal))
