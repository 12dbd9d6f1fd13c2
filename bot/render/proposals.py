"""This module renders the card of a plan or a review. Nothing is cut, since its button has the agent act on it all."""

from bot.lark import messages
from bot.lark.messages import Button, Outgoing
from bot.render.escape import printable
from bot.words import Words
from core.forks.schemas import Plan, Review, ReviewFinding
from storage import notice_types
from storage.states import ButtonAction, Purpose


def card(notice: notice_types.Proposal, request_id: str | None, say: Words) -> Outgoing:
    return (_plan if notice.purpose is Purpose.PLAN else _review)(notice, request_id, say)


def _plan(notice: notice_types.Proposal, request_id: str | None, say: Words) -> Outgoing:
    plan = Plan.model_validate(notice.result)
    if not plan.steps:
        return messages.card(say("plan.title"), "grey", [say("plan.not_yet")])
    paragraphs = ["\n".join(f"{number}. {printable(step)}" for number, step in enumerate(plan.steps, 1))]
    for key, entries in (("assumptions", plan.assumptions), ("risks", plan.risks)):
        if entries:
            paragraphs.append("\n".join([say(f"plan.{key}"), *(f"• {printable(entry)}" for entry in entries)]))
    if notice.taken:
        colour = "grey" if notice.not_started else "green"
        return messages.card(say("plan.title"), colour, [*paragraphs, _taken(notice, say)])
    return messages.card(
        say("plan.title"), "blue", paragraphs, [_button(request_id, say("button.run_plan"), ButtonAction.RUN)]
    )


def _review(notice: notice_types.Proposal, request_id: str | None, say: Words) -> Outgoing:
    review, stale = Review.model_validate(notice.result), notice.stale
    paragraphs = [say("review.stale")] if stale else []
    paragraphs += [_finding(finding, say) for finding in review.findings] or [say("review.clean")]
    paragraphs += [_taken(notice, say)] if notice.taken else []
    label, action = ("fix_anyway", ButtonAction.RUN_ANYWAY) if stale else ("fix", ButtonAction.RUN)
    buttons = [_button(request_id, say(f"button.{label}"), action)] if review.findings and not notice.taken else []
    colour = "green" if review.verdict == "approve" else "orange"
    return messages.card(say(f"review.verdict.{review.verdict}"), "grey" if stale else colour, paragraphs, buttons)


def _taken(notice: notice_types.Proposal, say: Words) -> str:
    if notice.not_started:
        return f"{say(f'reason.{notice.not_started}')} {say('not_started')}"
    return say("plan.taken" if notice.purpose is Purpose.PLAN else "review.taken")


def _finding(finding: ReviewFinding, say: Words) -> str:
    place = f"{finding.file}:{finding.line}" if finding.line else finding.file
    severity = say(f"review.severity.{finding.severity}")
    return printable(f"{severity} · {place}\n{finding.problem}")


def _button(request_id: str | None, label: str, action: ButtonAction) -> Button:
    return Button(label, {"request": request_id, "deed": action}, "primary")
