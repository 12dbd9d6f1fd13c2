"""What each thread was last heard doing. It is only ever shown or timed, so it need not outlive a connection."""

import contextlib
import shlex
import time
from typing import Any

from core.agents.codex.rpc import Incoming
from core.agents.types import MAX_STEP_CHARACTERS, Activity
from storage.values import PlanStatus, PlanStep, Step

_STATUSES: dict[str, PlanStatus] = {"completed": "done", "inProgress": "active"}
MAX_PARSED_CHARACTERS = 5000
_STEPS = {"imageGeneration": "draw", "imageView": "look", "sleep": "wait", "contextCompaction": "compact"}


class Activities:
    def __init__(self) -> None:
        self._by_thread: dict[str, Activity] = {}

    def of(self, thread_id: str) -> Activity:
        return self._by_thread.get(thread_id) or Activity()

    def forget(self, thread_id: str) -> None:
        self._by_thread.pop(thread_id, None)

    def note(self, thread_id: str, message: Incoming) -> None:
        if message.method == "thread/closed":
            self.forget(thread_id)
            return
        if message.method == "turn/completed":
            self._by_thread[thread_id] = Activity(recap=self.of(thread_id).recap)
            return
        activity = self._by_thread.setdefault(thread_id, Activity())
        now = activity.heard_at = time.monotonic()
        if message.method.startswith(("item/", "turn/")) and message.method != "item/commandExecution/outputDelta":
            activity.advanced_at = now
        if message.method == "error" and message.params.get("willRetry"):
            activity.retrying_since = activity.retrying_since or now
        elif message.method == "item/completed":
            activity.retrying_since = None
        if message.method in ("item/started", "item/completed"):
            item = message.params["item"]
            activity.note_step(_step(item, begins=message.method == "item/started"))
            # Some providers give their messages no phase. Only the last of those is the answer.
            if item["type"] == "agentMessage" and item.get("phase") in ("commentary", None):
                activity.note_remark(item.get("text") or "")
        elif message.method == "turn/plan/updated":
            activity.note_plan(
                PlanStep(it["step"], _STATUSES.get(it["status"], "pending")) for it in message.params["plan"]
            )


def _step(item: dict[str, Any], begins: bool) -> Step:
    match item:
        case {"type": "commandExecution", "command": str(command)} if begins:
            return Step("command", _script(command))
        case {"type": "fileChange", "changes": [{"path": str(path)}, *_]} if begins:
            return Step("edit", path[-MAX_STEP_CHARACTERS:])
        case {"type": "mcpToolCall", "server": str(server), "tool": str(tool)} if begins:
            return Step("tool", f"{server}: {tool}")
        case {"type": "dynamicToolCall", "tool": str(tool)} if begins:
            return Step("tool", tool)
        case {"type": "imageGeneration" | "imageView" | "sleep" | "contextCompaction" as name} if begins:
            return Step(_STEPS[name])
        case {"type": "webSearch"}:
            return Step("search")
    return Step("thinking")


def _script(command: str) -> str:
    """Return a command without the shell that Codex wraps it in. A long one keeps its quotes, to spare the parsing."""
    with contextlib.suppress(ValueError):
        match shlex.split(command) if len(command) <= MAX_PARSED_CHARACTERS else command.split(maxsplit=2):
            case [_, "-c" | "-lc", script]:
                return script
    return command
