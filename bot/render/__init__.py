"""This package turns a notice into Lark messages. Each notice is rendered once, and stored as rendered."""

from bot.lark import messages
from bot.lark.messages import Outgoing
from bot.render import answers, cards, lists, notes, proposals
from bot.render.phrases import Params
from bot.words import Words
from core.replies import notify
from storage.states import NoticeKind
from storage.tables import Notice


def render(notice: Notice, params: Params, say: Words) -> list[Outgoing]:
    params = params | {"request": notice.request_id}
    match notice.kind:
        case NoticeKind.ANSWER:
            return answers.answer(params, say)
        case NoticeKind.FILE:
            return _file(notice, params)
        case NoticeKind.DIFF:
            return lists.diff(params, say)
        case NoticeKind.RECEIPT:
            return [cards.receipt(params, say)]
        case NoticeKind.PROGRESS:
            return [cards.progress(params, say)]
        case NoticeKind.OFFER:
            return [cards.offer(params, say)]
        case NoticeKind.WORK:
            return [cards.work(params, say)]
        case NoticeKind.PROPOSAL:
            return [proposals.card(params, say)]
        case NoticeKind.QUESTION:
            return cards.question(params, say)
        case kind:
            return [_note(kind, params, say)]


def _file(notice: Notice, params: Params) -> list[Outgoing]:
    """An answer that does not fit in the chat has its file already, and needs no copy."""
    is_copy = notice.card == notify.copy_card(notice.turn_id)
    return [] if is_copy and not answers.fits_in_chat(params["file"]["text"]) else [messages.file(params["file"])]


def _note(kind: NoticeKind, params: Params, say: Words) -> Outgoing:
    if kind is NoticeKind.QUEUE_FULL and params.get("count", 1) > 1:
        return messages.note(say("queue_full_many", **params))
    return notes.note(kind, params, say)
