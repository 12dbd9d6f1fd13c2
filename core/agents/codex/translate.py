"""Turning Codex's turns, items and errors into the neutral types. An item of an unfamiliar type becomes unknown."""

import itertools
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from core.agents.codex.hooks import NO_EFFECT
from core.agents.codex.items import Shown, type_of
from core.agents.types import Call, CallKind, CallStatus, Image, TurnView
from storage.db.text import storable
from storage.states import Failure, QuestionKind, TurnStatus
from storage.values import Subject

Json = dict[str, Any]

_NEVER_CALLED = ("user rejected MCP tool call", "MCP tool call requires approval, but approval policy is never")
"""Codex stores an MCP call that got no approval as failed, with one of these errors."""
_TERMINATED = (-1, 137)
"""Codex records one of these as the exit code of a command that it has ended, depending on who notices first."""

_FAILURES_BY_KIND = {
    "unauthorized": Failure.LOGIN,
    "rateLimitExceeded": Failure.RATE_LIMIT,
    "usageLimitExceeded": Failure.USAGE_LIMIT,
    "contextWindowExceeded": Failure.CONTEXT_FULL,
    "modelNotFound": Failure.UNKNOWN_MODEL,
    "internalServerError": Failure.PROVIDER,
    "serverOverloaded": Failure.PROVIDER,
}
_FAILURES_BY_STATUS = {401: Failure.LOGIN, 403: Failure.LOGIN, 429: Failure.RATE_LIMIT}
_CONNECTION_FAILURES = {"httpConnectionFailed", "responseStreamConnectionFailed", "responseStreamDisconnected"}
_ABOUT_IMAGES = re.compile(r"(?<![a-z])(?<!view_)(images?|vision|multi-?modal)(?![a-z]|_gen)|图片|图像", re.IGNORECASE)
"""Providers have no common code for refusing an image. Codex sends it again with each later message of the thread."""
_RESET = re.compile(r"ry again at (?:(\w{3}) (\d{1,2})\w\w, (\d{4}) )?(\d{1,2}):(\d\d) ([AP])M")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def turn(raw: Json) -> TurnView:
    items, status, error = raw["items"], _turn_status(raw), raw["error"]
    completed = status is TurnStatus.COMPLETED
    # Each step of a sub-agent is an item, and only its last step says whether it has ended.
    last_steps = {item.get("agentThreadId"): item for item in items if item["type"] == "subAgentActivity"}
    return TurnView(
        native_id=raw["id"],
        status=status,
        input_ids=tuple(item.get("clientId") for item in items if item["type"] == "userMessage"),
        calls=tuple(
            call(item, last_steps.get(item.get("agentThreadId"))) for item in items if type_of(item["type"]).call
        ),
        ended=status is not TurnStatus.RUNNING and raw["completedAt"] is not None,
        complete=raw["itemsView"] == "full",
        answer=_answer(items, completed),
        failure=_failure(error) if error and not completed else None,
        detail=error["message"] if error else "",
        resets_at=reset_time(error["message"], raw["completedAt"]) if error and raw["completedAt"] else None,
        outlasted_by=_filed_after_the_answer(items) if completed else (),
        asides=tuple((_id(item), _aside(asked)) for item in items for asked in _questions(item)),
        images=tuple(_image(item) for item in items if _is_finished_image(item)),
        unshown=tuple({item["type"]: None for item in items if type_of(item["type"]).shown is Shown.BY_NAME}),
    )


def is_news(item: Json) -> bool:
    """Say whether the chat is to get this item before its turn ends."""
    return bool(_questions(item)) or _is_finished_image(item)


def call(item: Json, last_step: Json | None = None) -> Call:
    kind = type_of(item["type"]).call or CallKind.UNKNOWN
    host_tool = item.get("tool") if item["type"] == "dynamicToolCall" else None
    only_reads = item["type"] == "mcpToolCall" and item.get("readOnlyHint") is True
    return Call(
        id=_id(item),
        kind=CallKind.NO_EFFECT if only_reads or host_tool in NO_EFFECT else kind,
        status=_sub_agent_status(last_step or item) if kind is CallKind.SUB_AGENT else _call_status(item, kind),
        exit_code=item.get("exitCode"),
        output=item.get("aggregatedOutput") or "",
        native_status=item.get("status") or item.get("kind"),
        host_tool=host_tool,
        arguments=item.get("arguments") if host_tool else None,
    )


def reset_time(message: str, said_at: float) -> float | None:
    """Codex gives a limit's reset only in words: in local time, to the minute, and without a date on the same day."""
    if not (found := _RESET.search(message)):
        return None
    month, day, year, hour, minute, half = found.groups()
    try:
        date = datetime(int(year), _MONTHS.index(month) + 1, int(day)) if month else datetime.fromtimestamp(said_at)
        return date.replace(hour=int(hour) % 12 + 12 * (half == "P"), minute=int(minute), second=0).timestamp()
    except (ValueError, OverflowError):
        return None


def last_message(raw: Json) -> str:
    return next((item.get("text", "") for item in reversed(raw["items"]) if item["type"] == "agentMessage"), "")


def _id(item: Json) -> str:
    """Return the id as the witness's record of the call has it."""
    return str(storable(item.get("id", "")))


def _turn_status(raw: Json) -> TurnStatus:
    known = {"completed": TurnStatus.COMPLETED, "inProgress": TurnStatus.RUNNING}
    return known.get(raw["status"], TurnStatus.FAILED if raw["error"] else TurnStatus.INTERRUPTED)


def _call_status(item: Json, kind: CallKind) -> CallStatus:
    match item.get("status"):
        case "completed" if kind is not CallKind.COMMAND or item.get("exitCode") == 0:
            return CallStatus.SUCCEEDED
        case "failed" if item["type"] == "mcpToolCall" and (item.get("error") or {}).get("message") in _NEVER_CALLED:
            return CallStatus.NOT_RUN
        case "failed":
            return CallStatus.TERMINATED if item.get("exitCode") in _TERMINATED else CallStatus.FAILED
        case "declined":
            return CallStatus.NOT_RUN
        case "inProgress":
            return CallStatus.RUNNING
    return CallStatus.UNKNOWN


def _sub_agent_status(last_step: Json) -> CallStatus:
    ended = (last_step.get("status") or last_step.get("kind")) in ("completed", "interrupted")
    return CallStatus.UNKNOWN if ended else CallStatus.RUNNING


def _questions(item: Json) -> list[Json]:
    return (item.get("questions") or []) if item["type"] == "agentMessage" else []


def _aside(asked: Json) -> Subject:
    return Subject(QuestionKind.ASIDE, asked["title"], options=tuple((it, "") for it in asked.get("options") or ()))


def _is_finished_image(item: Json) -> bool:
    return bool(item["type"] == "imageGeneration" and item.get("status") != "in_progress")


def _image(item: Json) -> Image:
    if path := item.get("savedPath"):
        return Image(path)
    status = item.get("status")
    return Image(
        None, (item.get("failure") or {}).get("type") or ("not saved" if status == "completed" else str(status))
    )


def _answer(items: Sequence[Json], completed: bool) -> str:
    said = [item for item in items if item["type"] == "agentMessage" and item.get("text", "").strip()]
    said = [item for item in said if not _questions(item)]
    answer = "\n\n".join(item["text"] for item in said if item.get("phase") in ("partial_answer", "final_answer"))
    if not completed:
        return answer
    # Some providers mark no phase. Then the last thing said is the answer.
    answer = answer or (said[-1]["text"] if said else "")
    # Codex cuts a proposed plan out of the message that it came in.
    plans = [item.get("text", "").strip() for item in items if item["type"] == "plan"]
    return "\n\n".join([answer.strip(), *plans]).strip() if plans else answer


def _filed_after_the_answer(items: Sequence[Json]) -> tuple[str, ...]:
    """When a background command exits, Codex files it under the turn that started it, after that turn's answer."""
    tail = list(itertools.takewhile(lambda item: item["type"] == "commandExecution", reversed(items)))
    answered = len(tail) < len(items) and items[-1 - len(tail)]["type"] == "agentMessage"
    return tuple(map(_id, tail)) if answered else ()


def _failure(error: Json) -> Failure:
    info = error.get("codexErrorInfo") or "other"
    kind, details = next(iter(info.items())) if isinstance(info, dict) else (info, {})
    if kind in _FAILURES_BY_KIND:
        return _FAILURES_BY_KIND[kind]
    otherwise = (
        Failure.IMAGE_REFUSED if _ABOUT_IMAGES.search(error["message"].partition(", url: ")[0]) else Failure.OTHER
    )
    if status := details.get("httpStatusCode"):
        return _FAILURES_BY_STATUS.get(status, Failure.PROVIDER if status >= 500 else otherwise)
    if "context_length_exceeded" in error["message"]:  # When this comes as an HTTP 400, Codex gives it no kind.
        return Failure.CONTEXT_FULL
    if error["message"].startswith("Fatal error: application network p"):  # The login changed under the turn.
        return Failure.LOGIN
    if kind in _CONNECTION_FAILURES or error["message"].startswith("stream disconnected"):
        return Failure.UNREACHABLE
    return otherwise
