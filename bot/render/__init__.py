"""Putting a notice into words and into Lark's shapes. Each notice is rendered once, and stored as rendered."""

from bot.lark import shapes
from bot.lark.shapes import Outgoing
from bot.render import cards, lists, notes, proposals
from bot.render.phrases import Params
from bot.words import Words
from storage.states import NoticeKind
from storage.tables import Notice


def render(notice: Notice, params: Params, say: Words) -> list[Outgoing]:
    params = params | {"request": notice.request_id}
    match notice.kind:
        case NoticeKind.ANSWER:
            return shapes.answer(params["text"]) or shapes.answer(
                say("compacted" if params["compacted"] else "empty_answer")
            )
        case NoticeKind.FILE:
            return [shapes.file(params["file"])]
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
            return [notes.note(kind, params, say)]
