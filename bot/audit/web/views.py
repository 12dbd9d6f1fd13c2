"""This module renders the templates. Each value is escaped, and its hidden characters are made visible."""

import base64
import hashlib
import json
from datetime import datetime
from pathlib import Path

import jinja2
from aiohttp import web
from markupsafe import Markup
from yarl import URL

from bot.audit import timeline
from bot.render.escape import printable
from storage.states import Reason, State, Verdict

_FOLDER = Path(__file__).with_name("templates")
_STYLE = (_FOLDER / "audit.css").read_text("utf-8")

STYLE_SHA256 = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()


def render(template: str, status: int = 200, **values: object) -> web.Response:
    zone = datetime.now().astimezone().tzname()
    page = _TEMPLATES.get_template(template).render(values, zone=zone)
    return web.Response(text=printable(page), status=status, content_type="text/html")


def _link(path: str, *given: dict[str, str], **query: str) -> str:
    return str(URL(path).with_query(dict(*given, **query)))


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
    "choices": {"state": list(State), "reason": list(Reason), "verdict": list(Verdict)},
}
_TEMPLATES.filters |= {
    "local": timeline.local,
    "owner": timeline.owner_of,
    "pretty": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "text": timeline.text_of,
    "tokens": timeline.tokens,
    "tone": timeline.tone_of,
}
