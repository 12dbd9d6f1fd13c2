"""What each thread was last heard doing. It is only ever shown or timed, so it need not outlive a connection."""

import time
from typing import Any

from core.agents.codex.rpc import Incoming
from core.agents.types import Activity
from storage.values import Step

MAX_CHARACTERS = 300
_STEPS = {"imageGeneration": "draw", "imageView": "look", "sleep": "wait", "contextCompaction": "compact"}


class Activities:
    def __init__(self) -> None:
        self._by_thread: dict[str, Activity] = {}

    def of(self, thread_id: str) -> Activity:
        return self._by_thread.get(thread_id) or Activity()

    def note(self, thread_id: str, message: Incoming) -> None:
        if message.method in ("turn/completed", "thread/closed"):
            self._by_thread.pop(thread_id, None)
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
            activity.step = _step(message.params["item"], begins=message.method == "item/started")


def _step(item: dict[str, Any], begins: bool) -> Step:
    match item:
        case {"type": "commandExecution", "command": str(command)} if begins:
            return Step("command", command.partition(" -c ")[2].strip("'")[:MAX_CHARACTERS] or command[:MAX_CHARACTERS])
        case {"type": "fileChange", "changes": [{"path": str(path)}, *_]}:
            return Step("edit", path[-MAX_CHARACTERS:])
        case {"type": "agentMessage", "phase": "commentary", "text": str(text)} if text:
            return Step("says", text[:MAX_CHARACTERS])
        case {"type": "mcpToolCall", "server": str(server), "tool": str(tool)} if begins:
            return Step("tool", f"{server}: {tool}"[:MAX_CHARACTERS])
        case {"type": "dynamicToolCall", "tool": str(tool)} if begins:
            return Step("tool", tool[:MAX_CHARACTERS])
        case {"type": "imageGeneration" | "imageView" | "sleep" | "contextCompaction" as name} if begins:
            return Step(_STEPS[name])
        case {"type": "webSearch"}:
            return Step("search")
    return Step("thinking")
