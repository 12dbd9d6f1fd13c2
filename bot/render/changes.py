"""This module says what a call, a turn or a goal has changed. It claims no more and no less than was measured."""

from collections.abc import Sequence

from bot.render.escape import printable
from bot.render.phrases import one_line
from bot.words import Words
from storage.notice_types import GoalProgress
from storage.states import Reach
from storage.values import FailureDetails, FilesChanged

MAX_FILES = 10


def of_failed_call(failure: FailureDetails, say: Words) -> list[str]:
    paragraphs = [] if failure.exit_code is None else [say("failed.exit_code", code=failure.exit_code)]
    paragraphs += [say("failed.output", output=printable(failure.output))] if failure.output else []
    if not (trace := failure.trace):
        paragraphs.append(say("failed.unmeasured"))
    elif trace.changed:
        paragraphs.append(
            "\n".join([say("failed.changed"), *_files(trace.files, trace.changed > len(trace.files), say)])
        )
    else:
        paragraphs.append(say("failed.no_trace" if trace.empty else "failed.no_files"))
    paragraphs += [say("changes.outside")] if trace and trace.reach is not Reach.SANDBOX else []
    return paragraphs + ([say("failed.others", count=failure.others)] if failure.others else [])


def of_turns(changed: FilesChanged, say: Words) -> list[str]:
    lines = [say("changes.files"), *_files(changed.files, changed.more, say)] if changed.files else []
    lines += [say("changes.unmeasured")] if changed.unmeasured else []
    return (lines or [say("changes.none")]) + ([say("changes.outside")] if changed.outside else [])


def of_goal(goal: GoalProgress, changed: FilesChanged, say: Words) -> list[str]:
    lines = [say("goal.used", round=goal.round, rounds=goal.rounds, tokens=goal.tokens_used)]
    if goal.check_passed is not None:
        lines.append(say("goal.check_passed" if goal.check_passed else "goal.check_failed"))
    return lines + of_turns(changed, say)


def _files(names: Sequence[str], more: bool, say: Words) -> list[str]:
    lines = [f"• {printable(one_line(name))}" for name in names[:MAX_FILES]]
    return lines + ([say("changes.more")] if more or len(names) > MAX_FILES else [])
