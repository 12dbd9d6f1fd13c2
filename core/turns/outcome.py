"""What a finished native turn means for its request: the answer, the report, and why it failed."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from core.agents.codex.history import TERMINATED, NativeTurn, TurnError
from core.runtime.witness import NO_EFFECT, SHELL
from core.turns import tools
from storage.states import Failure, TurnStatus
from storage.values import Outcome, WitnessedCall

_BY_KIND = {
    "unauthorized": Failure.LOGIN,
    "rateLimitExceeded": Failure.RATE_LIMIT,
    "usageLimitExceeded": Failure.USAGE_LIMIT,
    "contextWindowExceeded": Failure.CONTEXT_FULL,
    "internalServerError": Failure.PROVIDER,
    "serverOverloaded": Failure.PROVIDER,
}
_BY_STATUS = {401: Failure.LOGIN, 403: Failure.LOGIN, 429: Failure.RATE_LIMIT}
_CONNECTION = {"httpConnectionFailed", "responseStreamConnectionFailed", "responseStreamDisconnected"}


def of(turn: NativeTurn | None, request_id: str, runtime_lost: bool, running: Sequence[str]) -> Outcome:
    """`running` are the calls that Codex listed as terminals when the turn had ended."""
    if not turn:
        return Outcome(TurnStatus.INTERRUPTED, failure=Failure.RUNTIME_LOST)
    report, withdrawn = tools.calls_in(turn, request_id)
    inputs = tuple(filter(None, turn.client_ids))
    said = [item for item in turn.items if item.type == "agentMessage" and item.text.strip()]
    answer = "\n\n".join(item.text for item in said if item.phase in ("partial_answer", "final_answer"))
    items = tuple((item.id, item.status, item.exit_code) for item in turn.items if item.status)
    told = partial(Outcome, report=report, withdrawn=withdrawn, inputs=inputs, items=items)
    if turn.status == "completed":
        # Some providers mark no phase. Then the last thing said is the answer.
        answer = answer or (said[-1].text if said else "")
        # Codex cuts a proposed plan out of the message that it came in.
        if plans := [item.text.strip() for item in turn.items if item.type == "plan"]:
            answer = "\n\n".join([answer.strip(), *plans]).strip()
        return told(TurnStatus.COMPLETED, answer, outlasting=(*running, *_late(turn)))
    if turn.error:
        status, failure, detail = TurnStatus.FAILED, _cause(turn.error), turn.error.message
    else:
        status, detail = TurnStatus.INTERRUPTED, ""
        failure = Failure.RUNTIME_LOST if runtime_lost else Failure.INTERRUPTED
    return told(status, answer or None, failure=failure, detail=detail, outlasting=tuple(running))


def without_history(native_id: str | None, heard: Any, running: Sequence[str]) -> Outcome:
    """Codex has no record of the turn, so any report is lost. `heard` is the summary that came with its end."""
    answer = of(NativeTurn.parse(heard), "", False, ()).answer if heard and heard["id"] == native_id else None
    return Outcome(TurnStatus.FAILED, answer or None, failure=Failure.HISTORY_LOST, outlasting=tuple(running))


def with_effects(lost: Outcome, turn: NativeTurn | None, calls: Sequence[WitnessedCall]) -> Outcome:
    """Add what a turn had run when its runtime was lost. Only the witness knows what it had merely begun."""
    ended = {item.id for item in turn.items if item.exit_code not in TERMINATED} if turn else set()
    effects = [call for call in calls if call.tool not in NO_EFFECT]
    begun = [call for call in effects if not call.returned and call.id not in ended]
    if lost.failure is not Failure.RUNTIME_LOST:  # the turn had ended, so these were its terminals
        return replace(lost, outlasting=(*lost.outlasting, *(call.id for call in begun if call.tool == SHELL)))
    return replace(
        lost,
        ran=tuple(call.command or call.tool for call in effects if call not in begun),
        unknown=tuple(call.command or call.tool for call in begun),
    )


def _late(turn: NativeTurn) -> list[str]:
    """Terminals that have exited already. Codex files each under its turn, after the answer."""
    tail = list(itertools.takewhile(lambda item: item.type == "commandExecution", reversed(turn.items)))
    answered = len(tail) < len(turn.items) and turn.items[-1 - len(tail)].type == "agentMessage"
    return [item.id for item in tail] if answered else []


def _cause(error: TurnError) -> Failure:
    if error.kind in _BY_KIND:
        return _BY_KIND[error.kind]
    if error.http_status:
        return _BY_STATUS.get(error.http_status, Failure.PROVIDER if error.http_status >= 500 else Failure.OTHER)
    if "context_length_exceeded" in error.message:  # as an HTTP 400, Codex gives it no kind
        return Failure.CONTEXT_FULL
    if error.kind in _CONNECTION or error.message.startswith("stream disconnected"):
        return Failure.UNREACHABLE
    return Failure.OTHER
