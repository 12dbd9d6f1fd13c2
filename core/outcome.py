"""What a finished native turn means for its request: the answer, the report, and why it failed."""

from core import tools
from core.codex.history import NativeTurn, TurnError
from storage.states import Failure, TurnStatus
from storage.values import Outcome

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


def of(turn: NativeTurn, request_id: str, runtime_lost: bool, head: str | None) -> Outcome:
    report, withdrawn = tools.calls_in(turn, request_id)
    said = [item for item in turn.items if item.type == "agentMessage" and item.text.strip()]
    answer = "\n\n".join(item.text for item in said if item.phase in ("partial_answer", "final_answer"))
    if turn.status == "completed":
        # Some providers mark no phase. Then the last thing said is the answer.
        answer = answer or (said[-1].text if said else "")
        return Outcome(TurnStatus.COMPLETED, answer, report, withdrawn, head=head)
    if turn.error:
        status, failure, detail = TurnStatus.FAILED, _cause(turn.error), turn.error.message
    else:
        status, failure, detail = (
            TurnStatus.INTERRUPTED,
            Failure.RUNTIME_LOST if runtime_lost else Failure.INTERRUPTED,
            "",
        )
    return Outcome(status, answer or None, report, withdrawn, failure, detail, head)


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
