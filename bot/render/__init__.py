"""This package turns a notice into Lark messages. Each notice is rendered once, and stored as rendered."""

from bot.lark import messages
from bot.lark.messages import Outgoing
from bot.render import access, answers, cards, lists, notes, proposals, runs, schedules, work
from bot.words import Words
from core.agents import registry
from core.replies import notify
from storage import notice_types
from storage.tables import Notice


def render(notice: Notice, content: object, say: Words, count: int = 1) -> list[Outgoing]:
    """Render a notice from its stored content. `count` is the number of refusals that it stands for, if merged."""
    say = say.about(registry.label(notice.agent)) if notice.agent else say
    match body := notice_types.from_storage(notice.kind, content):
        case notice_types.Answer():
            return answers.answer(body, say)
        case notice_types.File():
            return _file(notice, body)
        case notice_types.Diff():
            return lists.diff(body, say)
        case notice_types.Question():
            return cards.question(body, say)
        case notice_types.RunCard():
            return [runs.card(body, say)]
        case notice_types.Schedules():
            return schedules.listing(body, say)
        case notice_types.ScheduleCard() | notice_types.ScheduleSkipped() | notice_types.SchedulePaused():
            return [schedules.card(body, say)]
        case notice_types.QueueFull() if count > 1:
            return [messages.note(say("queue_full_many", limit=body.limit, count=count))]
        case _:
            return [_one_message(body, notice.request_id, say)]


def _one_message(body: notice_types.NoticeBody, request_id: str | None, say: Words) -> Outgoing:
    match body:
        case notice_types.Receipt() | notice_types.PassingOn():
            return cards.receipt(body, request_id, say)
        case notice_types.Progress():
            return cards.progress(body, request_id, say)
        case notice_types.Offer():
            return cards.offer(body, say)
        case notice_types.Work():
            return work.work(body, request_id, say)
        case notice_types.ProviderWait():
            return work.provider_wait(body, request_id, say)
        case notice_types.AccessCard():
            return access.card(body, say)
        case notice_types.Holds():
            return access.holds(body, say)
        case notice_types.TakenOver():
            return access.taken_over(body, say)
        case notice_types.Proposal():
            return proposals.card(body, request_id, say)
        case _:
            return notes.note(body, request_id, say)


def _file(notice: Notice, body: notice_types.File) -> list[Outgoing]:
    return answers.copy(body.file) if notice.card == notify.copy_card(notice.turn_id) else [messages.file(body.file)]
