"""One request to the scripted model."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.demo.model.steps import Json


@dataclass(frozen=True)
class Call:
    """A call is one request from the agent to the model. Its body is in the shape of the API that was called."""

    thread_id: str
    turn_id: str
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def prompt(self) -> str:
        """Return the input of the turn that this call is part of."""
        message = next(item for item in reversed(self.body["input"]) if item.get("role") == "user")
        return "".join(part.get("text", "") for part in message["content"])

    @property
    def folder(self) -> str | None:
        """Return the folder in which the agent says that it works."""
        return last_match(r"<cwd>([^<]*)<", self.body)

    @property
    def effort(self) -> str | None:
        settings = self.body.get("reasoning") or self.body.get("output_config") or {}
        return str(settings["effort"]) if settings.get("effort") else None

    @property
    def converts(self) -> bool:
        """Say whether the answer must be JSON in a given form, as when a plan or a review is converted."""
        return "format" in self.body.get("text", {})

    @property
    def last_answer(self) -> str:
        """Return what the model last said in this thread."""
        answers = [item["content"] for item in self.body["input"] if item.get("role") == "assistant"]
        return "".join(part.get("text", "") for part in answers[-1]) if answers else ""

    @property
    def code_mode(self) -> bool:
        return all(tool.get("name") != "exec_command" for tool in self.body.get("tools", []))

    @property
    def outputs(self) -> list[str]:
        """Return the outputs of the thread's tool calls so far."""
        outputs = (item["output"] for item in self.body["input"] if item["type"].endswith("_output"))
        return [it if isinstance(it, str) else "".join(part.get("text", "") for part in it) for it in outputs]


def last_match(pattern: str, body: object) -> str | None:
    """Search all the text in a request, and return the group of the last match."""
    found = re.findall(pattern, json.dumps(body))
    return json.loads(f'"{found[-1]}"') if found else None
