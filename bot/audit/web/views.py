"""This module renders the templates. Each value is escaped, and its hidden characters are made visible."""

import base64
import hashlib
import json
import re
import time
from datetime import datetime
from pathlib import Path

import jinja2
from aiohttp import web
from markupsafe import Markup
from yarl import URL

from bot.audit import meanings, wording
from bot.audit.comparison import Runs
from bot.render.escape import printable
from storage.reports.status import Status
from storage.states import Reason, Verdict

FOLD_CHARACTERS, FOLD_LINES = 500, 8

_FOLDER = Path(__file__).with_name("templates")
_STYLE = (_FOLDER / "audit.css").read_text("utf-8")

STYLE_SHA256 = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()


def render(template: str, status: int = 200, **values: object) -> web.Response:
    zone = datetime.now().astimezone().tzname()
    page = _TEMPLATES.get_template(template).render(values, zone=zone)
    return web.Response(text=printable(page), status=status, content_type="text/html")


def _link(path: str, *given: dict[str, str], **query: object) -> str:
    """A parameter that is None is taken out."""
    return str(URL(path).with_query({key: str(it) for key, it in dict(*given, **query).items() if it is not None}))


def _opening(text: str) -> str:
    """Return the part of a text that is shown before it is unfolded. Only a long text is folded."""
    if len(text) <= 2 * FOLD_CHARACTERS and text.count("\n") < 2 * FOLD_LINES:
        return text
    return "\n".join(text[:FOLD_CHARACTERS].split("\n")[:FOLD_LINES])


def _found(text: str, words: list[str]) -> Runs:
    """Split a text into pieces, each with whether it is one of the words."""
    pattern = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    pieces = re.split(f"({pattern})", text, flags=re.IGNORECASE) if words else [text]
    return [(piece, bool(place % 2)) for place, piece in enumerate(pieces)]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {
    "style": Markup(_STYLE),
    "link": _link,
    "meaning": meanings.of,
    "standing": meanings.of_request,
    "choices": {"status": list(Status), "reason": list(Reason), "verdict": list(Verdict)},
}
_TEMPLATES.filters |= {
    "age": lambda at: wording.duration(time.time() - datetime.fromisoformat(at).timestamp()),
    "found": _found,
    "local": wording.local,
    "opening": _opening,
    "pretty": lambda value: value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False),
    "text": wording.text_of,
    "tokens": wording.tokens,
    "tone": wording.tone_of,
}
