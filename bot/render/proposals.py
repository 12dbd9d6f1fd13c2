"""This module renders the card of a plan or a review. Nothing is cut, since its button has the agent act on it all."""

from bot.lark import messages
from bot.lark.messages import Button, Outgoing
from bot.render.escape import printable
from bot.render.phrases import Params
from bot.words import Words
from storage.states import ButtonAction, Purpose


def card(params: Params, say: Words) -> Outgoing:
    return _plan(params, say) if params["purpose"] == Purpose.PLAN else _review(params, say)


def _plan(params: Params, say: Words) -> Outgoing:
    plan = params["result"]
    if not plan["steps"]:
        return messages.card(say("plan.title"), "grey", [say("plan.not_yet")])
    paragraphs = ["\n".join(f"{number}. {printable(step)}" for number, step in enumerate(plan["steps"], 1))]
    for key in ("assumptions", "risks"):
        if plan[key]:
            paragraphs.append("\n".join([say(f"plan.{key}"), *(f"• {printable(entry)}" for entry in plan[key])]))
    if params["taken"]:
        return messages.card(say("plan.title"), "green", [*paragraphs, say("plan.taken")])
    return messages.card(
        say("plan.title"), "blue", paragraphs, [_button(params, say("button.run_plan"), ButtonAction.RUN)]
    )


def _review(params: Params, say: Words) -> Outgoing:
    review, stale = params["result"], params["stale"]
    paragraphs = [say("review.stale")] if stale else []
    paragraphs += [_finding(finding, say) for finding in review["findings"]] or [say("review.clean")]
    paragraphs += [say("review.taken")] if params["taken"] else []
    label, action = ("fix_anyway", ButtonAction.RUN_ANYWAY) if stale else ("fix", ButtonAction.RUN)
    buttons = [_button(params, say(f"button.{label}"), action)] if review["findings"] and not params["taken"] else []
    colour = "green" if review["verdict"] == "approve" else "orange"
    return messages.card(say(f"review.verdict.{review['verdict']}"), "grey" if stale else colour, paragraphs, buttons)


def _finding(finding: Params, say: Words) -> str:
    place = f"{finding['file']}:{finding['line']}" if finding["line"] else finding["file"]
    severity = say(f"review.severity.{finding['severity']}")
    return printable(f"{severity} · {place}\n{finding['problem']}")


def _button(params: Params, label: str, action: ButtonAction) -> Button:
    return Button(label, {"request": params["request"], "deed": action}, "primary")
