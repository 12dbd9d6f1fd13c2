"""This module compares the text of a reply as it was sent with the text that Lark returned."""

import json
import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from bot.audit.document import Json
from bot.lark.messages import Outgoing, texts_in

Runs = list[tuple[str, bool]]
"""Runs are the pieces of a text. Each has a flag that says whether the other side lacks it."""

_TOKEN = re.compile(r"[A-Za-z0-9_]+|\s+|.")


@dataclass(frozen=True)
class Comparison:
    sent: str
    returned: str | None
    """This is None if Lark returned nothing, or was not asked."""

    @property
    def same(self) -> bool:
        return self.sent == self.returned

    def diff(self) -> tuple[Runs, Runs]:
        if self.returned is None or self.same:
            return [(self.sent, False)], [(self.returned or "", False)]
        ours, theirs = _TOKEN.findall(self.sent), _TOKEN.findall(self.returned)
        steps = SequenceMatcher(None, ours, theirs).get_opcodes()
        return (
            [("".join(ours[start:end]), step != "equal") for step, start, end, _, _ in steps if start < end],
            [("".join(theirs[start:end]), step != "equal") for step, _, _, start, end in steps if start < end],
        )


def of(reply: Json) -> Comparison:
    """The reply or notice must not have been erased."""
    message = Outgoing(**reply["sent"])
    sent = f"[{message.content['name']}]" if message.msg_type == "upload" else message.text
    match reply["read_back"]:
        case {"deleted": True}:
            return Comparison(sent, None)
        case {"body": {"content": str(content)}}:
            # Lark has only a key for a file, so a file that was verified is the one that was named.
            named = message.file and reply["verdict"] in ("exact", "equivalent")
            return Comparison(sent, sent if named else _text_of(content))
    return Comparison(sent, None)


def _text_of(content: str) -> str:
    """Extract the text of what Lark returned. Content of an unfamiliar shape is shown unchanged."""
    try:
        body = json.loads(content)
    except ValueError:
        return content
    match body:
        case {"content_v2": [_, *_] as rows} | {"content": [*rows]}:
            lines = ["".join(texts_in(row)) for row in rows]
            return "\n".join([str(body["title"]), *lines] if body.get("title") else lines)
    return "\n".join(texts_in(body)) or content
