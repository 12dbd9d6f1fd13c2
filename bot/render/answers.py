"""This module renders the agent's answer. One that is too large for a chat comes as a short preview and a file."""

from bot.lark import messages, split
from bot.lark.messages import Outgoing
from bot.render.phrases import clip
from bot.words import Words
from storage import notice_types

MAX_ANSWER_BYTES = 200_000
MAX_NESTING = 20
PREVIEW_CHARACTERS = 1000


def answer(notice: notice_types.Answer, say: Words) -> list[Outgoing]:
    """The file is a part of the answer, so the request is done only once that has arrived too."""
    text = notice.text
    if not fits_in_chat(text):
        return [
            messages.plain(say("long_answer"), clip(text, PREVIEW_CHARACTERS)),
            messages.file({"name": "answer.md", "text": text}),
        ]
    return messages.answer(text) or messages.answer(say("compacted" if notice.compacted else "empty_answer"))


def fits_in_chat(text: str) -> bool:
    return split.fits(text, MAX_ANSWER_BYTES) and not split.nested_over(text, MAX_NESTING)
