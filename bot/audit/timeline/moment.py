"""A moment is one event of a timeline, in no layout yet."""

from dataclasses import dataclass, field

from bot.audit.comparison import Comparison
from bot.audit.document import Json
from bot.audit.meanings import Term
from bot.audit.wording import Person, Tone


@dataclass(frozen=True)
class Link:
    label: str
    request_id: str


@dataclass(frozen=True)
class Quote:
    """This is another message, which came with the request."""

    author: Person | None
    text: str
    attached: list[str]


@dataclass(frozen=True)
class Point:
    """This is one thing that a decision rests on."""

    term: Term
    code: str = ""
    link: Link | None = None


@dataclass(frozen=True)
class Moment:
    at: str
    heading: str
    tone: Tone = "plain"
    tags: list[str] = field(default_factory=list)
    """Each tag gives an outcome in a plain word or two."""
    text: str = ""
    """This is what a person or the model wrote."""
    code: str = ""
    by: Person | None = None
    terms: list[Term] = field(default_factory=list)
    """Each code is given here, with its meaning."""
    points: list[Point] = field(default_factory=list)
    quotes: list[Quote] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    reply: Comparison | None = None
    raw: dict[str, object] = field(default_factory=dict)
    """This is the stored data behind the event, by title."""
    ref: str | None = None
    """This is the id of its message, turn or call."""
    routine: bool = False
    """The page may collapse the reply of a routine event."""


def who(open_id: str | None, story: Json) -> Person | None:
    return Person(open_id, story["names"].get(open_id)) if open_id else None
