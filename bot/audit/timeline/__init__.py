"""This package turns a story into a sequence of events, which the terminal and the page each lay out.

Each part of the story has one function in `SECTIONS` that gives its events.
"""

from collections.abc import Callable, Iterator

from bot.audit.document import Json
from bot.audit.timeline import asking, decisions, interventions, replies, turns
from bot.audit.timeline.moment import Moment

# Events of the same millisecond keep this order.
SECTIONS: tuple[Callable[[Json], Iterator[Moment]], ...] = (
    asking.run,
    asking.source,
    asking.edits,
    turns.goal,
    turns.set_ups,
    asking.context,
    interventions.interventions,
    interventions.faults,
    decisions.decisions,
    interventions.questions,
    turns.turns,
    replies.messages,
    turns.fork,
    asking.children,
)


def of(story: Json) -> list[Moment]:
    return sorted((event for section in SECTIONS for event in section(story)), key=lambda event: event.at)
