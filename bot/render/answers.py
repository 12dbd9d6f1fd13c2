"""This module renders the agent's answer. One that is too large for a chat comes as a short preview and a file."""

from bot.lark import messages, split
from bot.lark.messages import Outgoing
from bot.render import links
from bot.render.phrases import clip
from bot.words import Words
from core.answers import marks
from storage import notice_types

MAX_ANSWER_BYTES = 200_000
MAX_NESTING = 20
PREVIEW_CHARACTERS = 1000


def answer(notice: notice_types.Answer, say: Words) -> list[Outgoing]:
    """The file is a part of the answer, so the request is done only once that has arrived too."""
    text = marks.removed(notice.text)
    if fits_in_chat(notice.text):
        shown = links.readable(text, notice.folder, notice.unsent_images, say)
        if split.fits(shown, 2 * MAX_ANSWER_BYTES):  # Many references to one long path can multiply a text.
            return messages.answer(shown) or messages.answer(say("compacted" if notice.compacted else "empty_answer"))
    preview = clip(marks.removed(text[: 10 * PREVIEW_CHARACTERS]), PREVIEW_CHARACTERS)
    return [messages.plain(say("long_answer"), preview), messages.file({"name": "answer.md", "text": text})]


def copy(file: dict[str, str]) -> list[Outgoing]:
    """Render the file that repeats a long answer. One that does not fit in the chat has its file already."""
    return [messages.file(file | {"text": marks.removed(file["text"])})] if fits_in_chat(file["text"]) else []


def fits_in_chat(text: str) -> bool:
    return split.fits(text, MAX_ANSWER_BYTES) and not split.nested_over(text, MAX_NESTING)
