"""What a thread's rollout file shows: scripts that are still parked, calls that Codex refused, and usage."""

import contextlib
import hashlib
import json
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.agents.codex import decoding
from storage.values import Usage

UNREADABLE = (OSError, ValueError, LookupError)
"""Reading raises one of these if the file cannot be read, or is not in the known form."""

_PARKED = re.compile(r"Script running with cell ID (\S+)")
_EXITED = re.compile(r"Process exited with code (-?\d{1,9})")
_ENDED = ("Script completed", "Script failed", "Script terminated")
# Each of these follows a witnessed call that never ran. A patch that does not parse is refused before the hook.
_REFUSED_PATCH = re.compile(r"apply_patch verification failed: (?!invalid (patch|hunk))|patch rejected")
_REFUSED_COMMAND = re.compile(r'exec_command failed[^"\n]*"Rejected\(|approval policy is Never')


@dataclass(frozen=True)
class Refusal:
    turn_id: str
    call_id: str | None
    """It is None inside a script, whose error does not say which of its calls it came from."""
    patch: bool


@dataclass(frozen=True)
class Rollout:
    parked: tuple[tuple[str, str], ...] = ()
    """These scripts yielded and were never seen to end. Each is given as its cell and the turn that started it."""
    refusals: tuple[Refusal, ...] = ()
    sha256: str = ""
    """It covers all that the model is shown. An item that is injected into a thread changes only this."""
    exit_codes: tuple[tuple[str, int], ...] = ()
    """These are the ids and exit codes of the commands that were called directly, and not from a script."""


def size(path: Path) -> int:
    return path.stat().st_size


def read(path: Path, start: int) -> Rollout:
    digest = hashlib.sha256()
    calls: dict[str, dict[str, Any]] = {}
    parked: dict[str, str] = {}
    refusals: list[Refusal] = []
    exit_codes: list[tuple[str, int]] = []
    turn_id = ""
    for line, kind, record in _records(path, start):
        if kind == "response_item":
            digest.update(line)
        match record.get("type"):
            case "task_started":
                turn_id = record["turn_id"]
            case "turn_aborted":  # An interrupt cancels the turn's own scripts.
                parked = {cell: owner for cell, owner in parked.items() if owner != turn_id}
            case "function_call" | "custom_tool_call":
                calls[record["call_id"]] = record
            # Only a call's first output is Codex's own; a script can add more.
            case "function_call_output" | "custom_tool_call_output" if call := calls.pop(record["call_id"], None):
                texts = _texts(record["output"])
                _follow_script(call, texts[0], turn_id, parked)
                refusals.extend(_refusal(call, texts, turn_id))
                if call["name"] == "exec_command" and (exited := _EXITED.search(texts[0].partition("Output:")[0])):
                    exit_codes.append((call["call_id"], int(exited[1])))
    return Rollout(tuple(parked.items()), tuple(refusals), digest.hexdigest(), tuple(exit_codes))


def past_settled(path: Path, start: int) -> int:
    """Return where an idle thread is to be read from now on. That is the file's end, if no script is parked."""
    with contextlib.suppress(*UNREADABLE):
        end = size(path)
        if not read(path, start).parked and size(path) == end:
            return end
    return start


def awaits_a_tool(path: Path, start: int) -> bool:
    """Say whether the newest turn has a tool call without an output."""
    calls: set[str] = set()
    for _, _, record in _records(path, start):
        match record.get("type"):
            case "task_started":
                calls.clear()
            case "function_call" | "custom_tool_call":
                calls.add(record["call_id"])
            case "function_call_output" | "custom_tool_call_output":
                calls.discard(record["call_id"])
    return bool(calls)


def usage(path: Path, turn_id: str | None) -> Usage | None:
    """Return the tokens that a turn has used so far. Unlike the notifications, the file misses none."""
    unreadable = contextlib.suppress(*UNREADABLE)
    with unreadable, path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = data.rfind(b"\n")  # What follows is still being written.
        while turn_id and (at := data.rfind(b'"type":"token_usage_record"', 0, end)) >= 0:
            end = data.rfind(b"\n", 0, at) + 1
            record = json.loads(data[end : data.find(b"\n", at)])
            if record["type"] == "token_usage_record" and record["payload"]["turn_id"] <= turn_id:
                used = record["payload"]["turn_token_usage"]
                found = Usage(used["input_tokens"], used["cached_input_tokens"], used["output_tokens"])
                return found if record["payload"]["turn_id"] == turn_id else None  # The ids rise with time.
    return None


def _records(path: Path, start: int) -> Iterator[tuple[bytes, str, dict[str, Any]]]:
    with path.open("rb") as file:
        file.seek(start)
        for line in file:
            record = decoding.parse(line)
            yield line, record["type"], record["payload"]


def _texts(output: str | list[dict[str, Any]]) -> list[str]:
    return [output] if isinstance(output, str) else [part.get("text", "") for part in output] or [""]


def _follow_script(call: dict[str, Any], status: str, turn_id: str, parked: dict[str, str]) -> None:
    if call["name"] == "exec" and (cell := _PARKED.match(status)):
        parked[cell[1]] = turn_id
    elif call["name"] == "wait" and status.startswith(_ENDED):
        parked.pop(str(json.loads(call["arguments"])["cell_id"]), None)


def _refusal(call: dict[str, Any], texts: list[str], turn_id: str) -> Iterator[Refusal]:
    call_id, error = call["call_id"], texts[0]
    if call["name"] in ("exec", "wait"):
        if not error.startswith("Script failed"):
            return
        call_id, error = None, texts[-1].removeprefix("Script error:\n")
    if _REFUSED_PATCH.match(error):
        yield Refusal(turn_id, call_id, patch=True)
    elif _REFUSED_COMMAND.match(error):
        yield Refusal(turn_id, call_id, patch=False)
