"""This module says how far a turn has come, for its progress card, a goal's card and /status."""

from collections.abc import Sequence

from bot.render.escape import printable
from bot.render.phrases import one_line
from bot.words import Words
from storage.values import PlanStep, Recap, Step

MAX_PLAN_LINES = 10
DONE_STEPS_IN_VIEW = 2
_TICKS = {"done": "✅", "active": "▶️", "pending": "⬜"}


def paragraphs(step: Step | None, recap: Recap | None, say: Words) -> list[str]:
    """Return the plan, the latest remark, the last few steps and the present one, as far as there are any."""
    recap = recap or Recap()
    earlier = recap.steps[:-1] if step in recap.steps[-1:] else recap.steps
    steps = [say(f"progress.earlier.{it.kind}", text=one_line(it.text)) for it in earlier]
    parts = [
        "\n".join(_plan(recap.plan, say)),
        recap.remark and f"💬 {recap.remark}",
        "\n".join(f"• {line}" for line in steps),
        step and say(f"progress.step.{step.kind}", text=step.text),
    ]
    return [printable(part) for part in parts if part]


def _plan(plan: Sequence[PlanStep], say: Words) -> list[str]:
    """A long plan is shown from just before its first open step."""
    if not plan:
        return []
    first_open = next((place for place, it in enumerate(plan) if it.status != "done"), len(plan))
    start = max(0, min(first_open - DONE_STEPS_IN_VIEW, len(plan) - MAX_PLAN_LINES))
    shown, left = plan[start : start + MAX_PLAN_LINES], len(plan) - start - MAX_PLAN_LINES
    return [
        say("progress.plan", done=sum(it.status == "done" for it in plan), count=len(plan)),
        *(["…"] if start else []),
        *(f"{_TICKS[it.status]} {one_line(it.text)}" for it in shown),
        *([say("more", count=left)] if left > 0 else []),
    ]
