"""Putting a notice into words and into Lark's shapes. Each notice is rendered once, and stored as rendered."""

from bot.lark import shapes
from bot.lark.shapes import Outgoing
from bot.render import cards, notes
from bot.render.phrases import Params
from bot.words import Words
from storage.states import NoticeKind
from storage.tables import Notice


def render(notice: Notice, params: Params, say: Words) -> list[Outgoing]:
    match notice.kind:
        case NoticeKind.ANSWER:
            return shapes.answer(params["text"]) or shapes.answer(say("empty_answer"))
        case NoticeKind.WORK:
            return [cards.work(params, say)]
        case NoticeKind.QUESTION:
            return cards.question(params, say)
        case kind:
            return [notes.note(kind, params | {"request": notice.request_id}, say)]
