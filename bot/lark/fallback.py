"""When Lark refuses a message's content, each fallback is plainer than the last."""

import re
from collections.abc import Iterator

from bot.lark import codes, messages
from bot.lark.messages import Outgoing
from bot.words import Words

_MALFORMED = tuple(map(str, codes.MALFORMED))
SCREENED = tuple(map(str, codes.SCREENED))
_CONTACT = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}|\+?[0-9][0-9 ()-]{5,18}[0-9]")


def next_step(
    message: Outgoing, problem: str, last: str | None, answer: bool, say: Words
) -> tuple[str, Outgoing] | None:
    """Return the name and the message of the next fallback, or None if there is none left."""
    if message.msg_type not in ("post", "interactive"):
        return None
    if problem in _MALFORMED and message.msg_type == "interactive":
        return "plain", messages.plain(say("degraded.card"), "\n".join(_card_texts(message)))
    # Lark does not say what it objects to, so the blocks that it may object to lose their format first.
    if problem in _MALFORMED and last is None and (mixed := messages.partly_plain(message)):
        return "partly_plain", mixed
    if problem in _MALFORMED and last in (None, "partly_plain"):
        return "plain", messages.plain(say("degraded.plain"), message.text)
    if problem in _MALFORMED and answer:
        return "file", messages.file({"name": "answer.md", "text": message.text})
    # Content that the tenant's screening rejects is left out, and is never sent in another form. Only an answer is
    # masked, because nobody should approve a command that is partly hidden.
    if problem in SCREENED and answer and last != "masked" and _CONTACT.search(message.text):
        return "masked", messages.plain(say("degraded.masked"), _CONTACT.sub("███", message.text))
    return None


def _card_texts(card: Outgoing) -> Iterator[str]:
    """Yield the title and the paragraphs, without the buttons and the mention."""
    yield from messages.texts_in(card.content["header"])
    for element in card.content["body"]["elements"]:
        if element["tag"] == "div":
            yield from messages.texts_in(element)
        elif code := messages.code_in(element):
            yield code
