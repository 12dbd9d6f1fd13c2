"""What each thread was last heard doing. It is only ever shown or timed, so it need not outlive a connection."""

import time
from typing import Any

from core.agents.codex.rpc import Incoming
from storage.values import Step

MAX_CHARACTERS = 300


class Activity:
    def __init__(self) -> None:
        self.heard: dict[str, float] = {}
        """On the monotonic clock."""
        self.steps: dict[str, Step] = {}
        self.advanced: dict[str, float] = {}
        """When its turn last got further. An error does not count, and nor does a background command's output."""
        self.retrying: dict[str, float] = {}
        """Since when Codex has been retrying its call to the model."""

    def note(self, thread_id: str, message: Incoming) -> None:
        now = self.heard[thread_id] = time.monotonic()
        if message.method.startswith(("item/", "turn/")) and message.method != "item/commandExecution/outputDelta":
            self.advanced[thread_id] = now
        if message.method == "error" and message.params.get("willRetry"):
            self.retrying.setdefault(thread_id, now)
        elif message.method == "item/completed":
            self.retrying.pop(thread_id, None)
        if message.method in ("turn/completed", "thread/closed"):
            for known in (self.heard, self.steps, self.advanced, self.retrying):
                known.pop(thread_id, None)
        elif message.method in ("item/started", "item/completed"):
            self.steps[thread_id] = _step(message.params["item"], begins=message.method == "item/started")


def _step(item: dict[str, Any], begins: bool) -> Step:
    match item:
        case {"type": "commandExecution", "command": str(command)} if begins:
            return Step("command", command.partition(" -c ")[2].strip("'")[:MAX_CHARACTERS] or command[:MAX_CHARACTERS])
        case {"type": "fileChange", "changes": [{"path": str(path)}, *_]}:
            return Step("edit", path[-MAX_CHARACTERS:])
        case {"type": "agentMessage", "phase": "commentary", "text": str(text)} if text:
            return Step("says", text[:MAX_CHARACTERS])
        case {"type": "webSearch"}:
            return Step("search")
    return Step("thinking")
