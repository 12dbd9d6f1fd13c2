"""What becomes of each type of item in Codex's history. A test compares this table with Codex's own schema."""

from dataclasses import dataclass
from enum import Enum, auto

from core.agents.types import CallKind


class Shown(Enum):
    IN_A_REPLY = auto()
    """It is the answer, a question or a file."""
    AS_PROGRESS = auto()
    """The progress card says that it is under way."""
    AS_INPUT = auto()
    """It was said to the model, by the chat or by the user's own hook."""
    BY_NAME = auto()
    """Carryon switches off what produces it. If one turns up, the chat is told its type."""


@dataclass(frozen=True)
class ItemType:
    shown: Shown
    call: CallKind | None = None
    """It is None for an item that is not a tool call."""


TYPES = {
    "agentMessage": ItemType(Shown.IN_A_REPLY),
    "plan": ItemType(Shown.IN_A_REPLY),
    "imageGeneration": ItemType(Shown.IN_A_REPLY, CallKind.NO_EFFECT),  # It writes only into Codex's home.
    "commandExecution": ItemType(Shown.AS_PROGRESS, CallKind.COMMAND),
    "fileChange": ItemType(Shown.AS_PROGRESS, CallKind.FILE_CHANGE),
    "mcpToolCall": ItemType(Shown.AS_PROGRESS, CallKind.OTHER_EFFECT),
    "dynamicToolCall": ItemType(Shown.AS_PROGRESS, CallKind.UNKNOWN),
    "webSearch": ItemType(Shown.AS_PROGRESS, CallKind.NO_EFFECT),
    "imageView": ItemType(Shown.AS_PROGRESS, CallKind.NO_EFFECT),
    "sleep": ItemType(Shown.AS_PROGRESS, CallKind.NO_EFFECT),
    "reasoning": ItemType(Shown.AS_PROGRESS),
    "contextCompaction": ItemType(Shown.AS_PROGRESS),
    "userMessage": ItemType(Shown.AS_INPUT),
    "hookPrompt": ItemType(Shown.AS_INPUT),
    "functionCallOutput": ItemType(Shown.BY_NAME, CallKind.UNKNOWN),
    "collabAgentToolCall": ItemType(Shown.BY_NAME, CallKind.UNKNOWN),
    "subAgentActivity": ItemType(Shown.BY_NAME, CallKind.SUB_AGENT),
    "enteredReviewMode": ItemType(Shown.BY_NAME),
    "exitedReviewMode": ItemType(Shown.BY_NAME),
}
_UNFAMILIAR = ItemType(Shown.BY_NAME, CallKind.UNKNOWN)


def type_of(name: str) -> ItemType:
    return TYPES.get(name, _UNFAMILIAR)
