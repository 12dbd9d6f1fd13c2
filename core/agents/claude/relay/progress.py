"""What a running turn was last heard doing. It is only shown or timed, and is never evidence."""

import time
from collections.abc import Iterable

from core.agents.claude import environment
from core.agents.claude.relay.context import Context
from core.agents.claude.relay.process import Json
from core.agents.types import Activity
from storage.values import PlanStep, Step

QUIET_SECONDS = 1
"""While the model's answer streams in, Carryon is told of it this often."""


class Progress:
    def __init__(self, context: Context, thread_id: str) -> None:
        self._carryon, self._thread_id = context.carryon, thread_id
        self._published_at = now = time.monotonic()
        self._activity = Activity(now, now, provider=environment.provider(context.env))
        self._said = ""
        """The model's latest text becomes a remark once a tool call shows that it was not the answer."""

    def hear(self, event: Json) -> None:
        activity = self._activity
        now = activity.heard_at = time.monotonic()
        match event:
            case {"type": "system", "subtype": "api_retry"}:
                activity.retrying_since = activity.retrying_since or now
                self.publish()
            case {"type": "system", "status": "compacting"}:
                self.step(Step("compact"))
            case {"type": "user"}:
                self.step(Step("thinking"))
            case {"type": "assistant", "message": {"content": [*_, {"type": "text", "text": str(text)}]}}:
                self._said = text
            case {"type": "stream_event"}:
                activity.advanced_at, activity.retrying_since = now, None
        if now - self._published_at > QUIET_SECONDS:
            self.publish()

    def step(self, step: Step) -> None:
        self._activity.heard_at = self._activity.advanced_at = time.monotonic()
        self._activity.retrying_since = None
        self._activity.note_remark(self._said)
        self._activity.note_step(step)
        self.publish()

    def plan(self, steps: Iterable[PlanStep]) -> None:
        self._activity.note_plan(steps)
        self.publish()

    def end(self) -> None:
        self._activity.step = self._activity.retrying_since = None
        self.publish()

    def publish(self) -> None:
        self._published_at = time.monotonic()
        self._carryon.notify("activity", thread_id=self._thread_id, activity=self._activity)
