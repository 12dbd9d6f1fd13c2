"""Native turns and items, parsed once. An item of a type that we do not know parses too, so that it can hold."""

from dataclasses import dataclass
from typing import Any, Self

from core import digest
from storage.db.text import storable


@dataclass(frozen=True)
class Item:
    id: str
    type: str
    status: str | None = None
    exit_code: int | None = None
    tool: str | None = None
    arguments: Any = None
    text: str = ""
    output: str = ""
    phase: str | None = None
    client_id: str | None = None
    agent: str | None = None
    """For a sub-agent's activity, its thread; `status` is then what it did."""
    sha256: str = ""
    """Of all its fields, also those that are not read here."""

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        return cls(
            id=storable(raw.get("id", "")),  # as the witness's record of it has it
            type=raw["type"],
            status=raw.get("status") or raw.get("kind"),
            exit_code=raw.get("exitCode"),
            tool=raw.get("tool"),
            arguments=raw.get("arguments"),
            text=raw.get("text", ""),
            output=raw.get("aggregatedOutput") or "",
            phase=raw.get("phase"),
            client_id=raw.get("clientId"),
            agent=raw.get("agentThreadId"),
            sha256=digest.sha256(raw),
        )


@dataclass(frozen=True)
class TurnError:
    message: str
    kind: str
    http_status: int | None

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        info = raw.get("codexErrorInfo") or "other"
        kind, details = next(iter(info.items())) if isinstance(info, dict) else (info, {})
        return cls(raw["message"], kind, details.get("httpStatusCode"))


@dataclass(frozen=True)
class NativeTurn:
    id: str
    status: str
    items: tuple[Item, ...]
    ended: bool = True
    """False while it runs, and for ever if its runtime was killed."""
    whole: bool = True
    error: TurnError | None = None

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        return cls(
            id=raw["id"],
            status=raw["status"],
            items=tuple(map(Item.parse, raw["items"])),
            ended=raw["status"] != "inProgress" and raw["completedAt"] is not None,
            whole=raw["itemsView"] == "full",
            error=TurnError.parse(raw["error"]) if raw["error"] else None,
        )

    @property
    def in_progress(self) -> bool:
        return self.status == "inProgress"

    @property
    def client_ids(self) -> tuple[str | None, ...]:
        """One for each input. More than one means that someone steered the turn."""
        return tuple(item.client_id for item in self.items if item.type == "userMessage")


TERMINATED = (-1, 137)
"""What Codex records as the exit code of a command that it has ended, depending on who notices first."""
