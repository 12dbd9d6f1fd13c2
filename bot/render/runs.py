"""This module renders the card that announces a run."""

from bot.lark import messages
from bot.lark.messages import Outgoing
from bot.render.phrases import clip
from bot.words import Words
from storage import notice_types


def card(notice: notice_types.RunCard, say: Words) -> Outgoing:
    """The run's id makes each card differ from all others, so that a search of the chat finds the right one."""
    by = say(f"run.by.{notice.ordered_by}", name=notice.name)
    about = say("run.goal" if notice.is_goal else "run.about", project=notice.project, run=notice.run)
    lines = [*([say("run.event", event=notice.event)] if notice.event else []), clip(notice.prompt), about]
    if not notice.failure:
        return messages.card(say("run.started", by=by), "blue", lines, showing=notice.owner)
    why = say(f"run.failure.{notice.failure}", project=notice.project, chat=notice.chat, problem=notice.problem)
    return messages.card(say("run.not_started", by=by), "red", [why, *lines], showing=notice.owner)
