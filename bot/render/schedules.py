"""This module renders the notices about schedules."""

from datetime import datetime
from zoneinfo import ZoneInfo

from bot.lark import messages
from bot.lark.messages import Button, Outgoing
from bot.render.escape import printable
from bot.render.phrases import one_line
from bot.words import Words
from config.cron import MIN_MINUTES_APART
from core.schedules.proposals import MAX_PER_PERSON, MAX_PROMPT_CHARACTERS
from storage import notice_types
from storage.states import ScheduleState

PER_MESSAGE = 15
_COLOURS = {ScheduleState.PROPOSED: "orange", ScheduleState.ACTIVE: "green"}
_ABOUT_A_FIELD = ("minute", "hour", "day-of-month", "month", "day-of-week")
_WITH_USAGE = ("usage", "fields", "zone", "no_prompt", *_ABOUT_A_FIELD)


def card(
    notice: notice_types.ScheduleCard | notice_types.ScheduleSkipped | notice_types.SchedulePaused, say: Words
) -> Outgoing:
    match notice:
        case notice_types.ScheduleCard():
            return _proposal(notice, say)
        case notice_types.ScheduleSkipped():
            return _skipped(notice, say)
        case notice_types.SchedulePaused():
            return _paused(notice, say)


def _proposal(notice: notice_types.ScheduleCard, say: Words) -> Outgoing:
    it = notice.schedule
    times = [
        say("schedule.next_times", cron=it.cron, zone=it.timezone),
        *(_time(at, it.timezone, say) for at in it.times),
    ]
    paragraphs = [
        *(["\n".join(times)] if it.times else []),
        *([printable(it.prompt)] if it.prompt else []),
        say(f"schedule.note.{it.state}", name=it.name),
        say("schedule.goal" if it.is_goal else "schedule.about", project=one_line(it.project)),
    ]
    buttons = [
        Button(say("schedule.save"), {"schedule": notice.key, "save": True}, "primary"),
        Button(say("schedule.cancel"), {"schedule": notice.key, "save": False}),
    ]
    title, colour = say(f"schedule.title.{it.state}", name=it.name), _COLOURS.get(it.state, "grey")
    asking = it.state is ScheduleState.PROPOSED
    return messages.card(title, colour, paragraphs, buttons if asking else (), showing=notice.owner)


def listing(notice: notice_types.Schedules, say: Words) -> list[Outgoing]:
    """A long list takes several messages, since a schedule that is not listed could not be removed."""
    if not (entries := [_entry(it, say) for it in notice.schedules]):
        return [messages.note(f"{say('schedule.none')}\n{say('schedule.usage')}")]
    entries.append(say("schedule.hint"))
    return [messages.note("\n\n".join(entries[at : at + PER_MESSAGE])) for at in range(0, len(entries), PER_MESSAGE)]


def changed(notice: notice_types.ScheduleChanged, say: Words) -> list[str]:
    when = _time(notice.next_at, notice.timezone, say) if notice.next_at else ""
    return [say(f"schedule.changed.{notice.state}", name=notice.name, time=when, zone=notice.timezone)]


def refused(notice: notice_types.ScheduleRefused, say: Words) -> list[str]:
    limits = {"minutes": MIN_MINUTES_APART, "most": MAX_PER_PERSON, "characters": MAX_PROMPT_CHARACTERS}
    usage = [say("schedule.usage"), say("schedule.hint")] if notice.problem in _WITH_USAGE else []
    return [say(f"schedule.refused.{notice.problem}", **limits), *usage]


def _skipped(notice: notice_types.ScheduleSkipped, say: Words) -> Outgoing:
    why = say(f"schedule.skipped.{notice.why}", time=_time(notice.due_at, notice.timezone, say), zone=notice.timezone)
    return messages.card(say("schedule.skipped.title", name=notice.name), "orange", [why], calling=notice.calling)


def _paused(notice: notice_types.SchedulePaused, say: Words) -> Outgoing:
    why = say(f"schedule.paused.{notice.why}", name=notice.name, count=notice.failures)
    return messages.card(say("schedule.paused.title", name=notice.name), "red", [why], calling=notice.calling)


def _entry(it: notice_types.ScheduleSummary, say: Words) -> str:
    head = [it.name, one_line(it.project), one_line(it.owner)]
    head += [say("schedule.is_goal")] if it.is_goal else []
    head += [say("schedule.in_config")] if it.in_config else []
    head += [say("schedule.other_chat", chat=it.other_chat)] if it.other_chat else []
    when = say("schedule.next", time=_time(it.times[0], it.timezone, say)) if it.times else say("schedule.is_paused")
    return "\n".join([" · ".join(head), f"{it.cron} {it.timezone} · {when}", one_line(printable(it.prompt))])


def _time(at: float, timezone: str, say: Words) -> str:
    local = datetime.fromtimestamp(at, ZoneInfo(timezone))
    return f"{say('schedule.weekdays').split()[local.weekday()]} {local:%Y-%m-%d %H:%M}"
