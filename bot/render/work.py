"""This module renders the cards of remaining work, of a goal, and of a wait for the provider."""

import time

from bot.lark import messages
from bot.lark.messages import Button, Code, Outgoing, Paragraph
from bot.render import cards, changes, recap
from bot.render.escape import printable
from bot.render.phrases import clip
from bot.words import Words
from storage import notice_types
from storage.states import ButtonAction, Reason, Release, WorkCause
from storage.values import FailedCheck

_COLOURS = {"person": "orange", "continued": "green", "handed_over": "green"}
_COLOURS |= dict.fromkeys(("closed", "retired", "ended", "paused"), "grey")
_STOP, _DISMISS = {"stop": ButtonAction.STOP}, {"dismiss": ButtonAction.STOP}
_CONTINUE = {"continue": ButtonAction.CONTINUE}
_ACTIONS = {
    "pending": {"now": ButtonAction.NOW} | _STOP,
    "itself": _CONTINUE | _DISMISS,
    "person": _CONTINUE | _DISMISS,
    **dict.fromkeys(("ready", "working", "checking", "paused"), _STOP),
}
_GOAL_GOES_ON = ("pending", "itself", "ready", "working", "continued", "checking", "paused")


def work(notice: notice_types.Work, request_id: str | None, say: Words) -> Outgoing:
    stage = str(notice.release) if notice.stage == "hold" else notice.stage
    paragraphs = _hold(notice, stage, say) if notice.stage == "hold" else _no_hold(notice, say)
    if (goal := notice.goal) and stage in _GOAL_GOES_ON:
        title = say("goal.round" if goal.round else "goal.first", round=goal.round, rounds=goal.rounds)
    elif notice.reason is Reason.STOPPED:
        title = say("work.title.dismissed" if notice.dismissed else "work.title.stopped")
    else:
        title = say(f"work.title.{stage}")
    calling = notice.owner if stage == "person" else None
    buttons = _buttons(request_id, _actions(notice, stage), say)
    return messages.card(title, _COLOURS.get(stage, "blue"), paragraphs, buttons, calling)


def _no_hold(notice: notice_types.Work, say: Words) -> list[str]:
    if notice.step:
        return recap.paragraphs(notice.step, notice.recap, say)
    key = "goal.next" if notice.goal and notice.stage in ("pending", "continued") else f"work.{notice.stage}"
    return [*_remaining(notice, say), say(key, seconds=notice.seconds)]


def _hold(notice: notice_types.Work, stage: str, say: Words) -> list[Paragraph]:
    paragraphs: list[Paragraph] = [_why(notice, say)]
    if notice.culprit:
        paragraphs.append(Code(printable(clip(notice.culprit))))
    if notice.failure:
        paragraphs += changes.of_failed_call(notice.failure, say)
    paragraphs += _remaining(notice, say)
    if notice.goal and notice.changed:
        paragraphs.append("\n".join(changes.of_goal(notice.goal, notice.changed, say)))
    paragraphs.append(say(f"work.release.{stage}"))
    if "goal" in _actions(notice, stage):
        paragraphs.append(say("goal.offer", rounds=notice.goal_rounds))
    return paragraphs


def _why(notice: notice_types.Work, say: Words) -> str:
    if notice.dismissed:
        return say("work.dismissed")
    if notice.reason is Reason.BUDGET_SPENT and (goal := notice.goal):
        return say("goal.rounds_spent" if goal.round >= goal.rounds else "goal.tokens_spent")
    gap = [say(f"gap.{notice.gap}")] if notice.reason is Reason.EVIDENCE_UNAVAILABLE and notice.gap else []
    return " ".join([say(f"reason.{notice.reason}"), *gap])


def _remaining(notice: notice_types.Work, say: Words) -> list[str]:
    lines, report = [say("work.cut_off")] if notice.cause is WorkCause.CUT_OFF else [], notice.report
    label = _label(notice)
    if report and report.blocked_on and label == "remaining":
        lines.append(say("work.blocked_on", blocked_on=clip(report.blocked_on)))
    if isinstance(report, FailedCheck):
        output = printable(report.check.output.rstrip()[-800:])
        lines.append(say("work.check_failed", command=clip(report.check.command_line), output=output))
    elif report:
        lines.append(say(f"work.{label}", remaining=printable(clip(report.remaining))))
    return lines


def _label(notice: notice_types.Work) -> str:
    """A card stays in the chat after its work is over, and must not say then that something is still to do."""
    if notice.stage in ("continued", "handed_over"):
        return "taken_up"
    over = notice.stage == "ended" or notice.release is Release.CLOSED or notice.reason is Reason.WITHDRAWN
    return "left_then" if over else "remaining"


def _actions(notice: notice_types.Work, stage: str) -> dict[str, ButtonAction]:
    actions = _STOP if stage == "itself" and not notice.offers_dismiss else _ACTIONS.get(stage, {})
    if stage == "itself" and notice.reason is Reason.EFFECT_RUNNING:
        return {"keep": ButtonAction.KEEP} | actions
    if stage == "person" and notice.goal_rounds:
        return _CONTINUE | {"goal": ButtonAction.GOAL} | _DISMISS
    return actions


def _buttons(request_id: str | None, actions: dict[str, ButtonAction], say: Words) -> list[Button]:
    return [cards.button(request_id, label, action, say) for label, action in actions.items()]


def provider_wait(notice: notice_types.ProviderWait, request_id: str | None, say: Words) -> Outgoing:
    if notice.stage != "waiting":
        return messages.card(say(f"wait.{notice.stage}.title"), "grey", [say(f"wait.{notice.stage}.text")])
    when = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(notice.resets_at)) if notice.resets_at else None
    paragraphs = [say(f"wait.cause.{notice.cause}"), say("wait.until" if when else "wait.retrying", time=when)]
    if notice.changed:
        paragraphs.append("\n".join([say("wait.cut_off"), *changes.of_turns(notice.changed, say)]))
    buttons = _buttons(request_id, {"retry": ButtonAction.RETRY, "stop": ButtonAction.STOP_WAITING}, say)
    return messages.card(say("wait.title"), "orange", paragraphs, buttons)
