"""The terminal, the page and the CSV export share these words for the parts of a story."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bot.audit.document import Json

ERASED = "[erased]"

Tone = Literal["plain", "good", "warn", "bad"]

_TONES: dict[str | None, Tone] = {
    **dict.fromkeys(
        ("done", "completed", "exact", "equivalent", "allow", "allow_for_session", "taken", "passed_on"), "good"
    ),
    **dict.fromkeys(("held", "paused", "waiting_input", "interrupted", "decline", "declined", "missed"), "warn"),
    **dict.fromkeys(("failed", "unverified", "interruption_unconfirmed", "different", "missing", "unreadable"), "bad"),
}
_INTERVENTIONS = {
    "stop_asked": "Stopped",
    "pause_asked": "Paused",
    "resumed": "Resumed",
    "kill_asked": "A background command was ended with /kill",
    "terminal_kept": "A background command was marked as meant to stay",
    "retry_asked": "A retry was asked for",
    "withdrawn": "Withdrawn",
    "taken_over": "Taken over",
    "handed_back": "Held again, because the request that continued it failed",
}


@dataclass(frozen=True)
class Person:
    id: str
    name: str | None

    def __str__(self) -> str:
        """The id comes first, since anyone can take another's name."""
        return f"{self.id} ({self.name})" if self.name else self.id


def tone_of(word: str | None) -> Tone:
    return _TONES.get(word, "plain")


def local(at: str, form: str) -> str:
    return datetime.fromisoformat(at).astimezone().strftime(form)


def duration(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{int(seconds // size)} {unit}"
    return f"{max(int(seconds), 0)} s"


def tokens(usage: Json) -> str:
    return "{input_tokens:,} tokens in ({cached_tokens:,} cached), {output_tokens:,} out".format(**usage)


def text_of(part: Json) -> str:
    return ERASED if part["erased"] else str(part["text"])


def owner_of(request: Json) -> Person:
    return Person(request["owner"], request["owner_name"])


def outcome_of(call: Json) -> list[str]:
    if call["never_ran"]:
        return [{"decline": "declined", "void": "not approved"}.get(call["approval"], "refused"), "never ran"]
    if call["approval"] == "open":
        return ["waits for approval"]
    if call["killed_by"]:
        return ["ended with /kill", "in the background"]
    exited = call["exit_code"] is not None and f"exit {call['exit_code']}"
    alone = call["witness_only"] and "seen only by the witness"
    status = "unfinished" if call["status"] == "inProgress" else call["status"]
    return present(status, exited, call["background"] and "in the background", alone)


def intervention_of(intervention: Json) -> str:
    return "Dismissed" if intervention["dismissal"] else _INTERVENTIONS[intervention["kind"]]


def present(*parts: object) -> list[str]:
    return [str(part) for part in parts if part]
