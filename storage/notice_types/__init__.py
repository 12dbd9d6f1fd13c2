"""A notice with parameters has a dataclass, in the module of its feature. Any other notice is just its `NoticeKind`.

The names of the fields are the keys of the stored JSON, so they never change. A notice may be stored by one version and
rendered by the next, so a new field needs a default.

To add a notice, add its `NoticeKind`, its dataclass if it has parameters, and its words in each catalogue of
`bot/words`. A notice that is more than one filled-in template also needs a function in `bot/render`.
"""

# ruff: noqa: F403

import functools

from pydantic import TypeAdapter

from storage.notice_types.access import *
from storage.notice_types.admission import *
from storage.notice_types.base import NoticeBody as NoticeBody
from storage.notice_types.base import Parameters as Parameters
from storage.notice_types.faults import *
from storage.notice_types.forks import *
from storage.notice_types.runs import *
from storage.notice_types.schedules import *
from storage.notice_types.sessions import *
from storage.notice_types.stops import *
from storage.notice_types.terminals import *
from storage.notice_types.turns import *
from storage.notice_types.work import *
from storage.states import NoticeKind

TYPES: dict[NoticeKind, type[Parameters]] = {cls.kind: cls for cls in Parameters.__subclasses__()}
"""This maps each kind that has parameters to its dataclass."""


def for_storage(body: NoticeBody) -> tuple[NoticeKind, object]:
    """Return the notice's kind, and the content to store for it."""
    if isinstance(body, Parameters):
        return body.kind, body
    if body in TYPES:
        raise TypeError(f"a {body} notice needs its parameters: pass a {TYPES[body].__name__}")
    return body, {}


def from_storage(kind: NoticeKind, content: object) -> NoticeBody:
    """Parse a notice's stored content. Unknown keys are ignored, and a missing one raises ValueError."""
    return _adapter(kind).validate_python(content) if kind in TYPES else kind


@functools.cache
def _adapter(kind: NoticeKind) -> TypeAdapter[Parameters]:
    return TypeAdapter(TYPES[kind])
