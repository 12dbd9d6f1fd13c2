"""The steps of a script. They have the shape of Codex's tools."""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bot.demo.model.call import Call

Json = dict[str, Any]


@dataclass(frozen=True)
class Say:
    text: str
    phase: str | None = "final_answer"


@dataclass(frozen=True)
class Tool:
    name: str
    arguments: Json | str
    namespace: str | None = None
    remark: str = ""
    """The model says this just before the call, in the same response."""


@dataclass(frozen=True)
class Script:
    """Send this JavaScript unchanged, for code mode."""

    source: str


@dataclass(frozen=True)
class Fail:
    """Answer with an HTTP error or, if the status is 200, with an error inside the stream."""

    status: int
    error: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Wait:
    """Hold back the next step until `gate` is set."""

    gate: asyncio.Event = field(default_factory=asyncio.Event)
    reached: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True)
class Collect:
    """Wait for the script that has just yielded. If none has, go on to the next step."""


@dataclass(frozen=True)
class Poll:
    """Poll the command that has just yielded until it has exited. If none has, go on to the next step."""


@dataclass(frozen=True)
class Then:
    """Choose the next steps once the earlier ones have had their results."""

    choose: Callable[["Call"], Sequence["Step"]]


Step = Say | Tool | Script | Fail | Wait | Collect | Poll | Then


def run(command: str, **options: object) -> Tool:
    return Tool("exec_command", {"cmd": command, **options})


def patch(body: str) -> Tool:
    return Tool("apply_patch", f"*** Begin Patch\n{body}\n*** End Patch\n")


def escalated(command: str, why: str = "It needs to leave the sandbox.") -> Tool:
    return run(command, sandbox_permissions="require_escalated", justification=why)


def question(text: str, *labels: str, **more: object) -> Json:
    options = [{"label": label, "description": f"Go with {label}."} for label in labels]
    return {"id": uuid.uuid4().hex, "header": "Question", "question": text, "options": options, **more}


def ask(*questions: Json) -> Tool:
    return Tool("request_user_input", {"questions": questions})


def ask_aside(*questions: Json) -> Tool:
    """Ask without waiting. Only the models that use code mode have this tool."""
    return Tool("request_user_input_async", {"questions": questions})


def draw(prompt: str, **more: object) -> Tool:
    """Codex offers this tool only with a ChatGPT login."""
    return Tool("imagegen", {"prompt": prompt, **more}, "image_gen")


def report(remaining: str, effects_settled: bool = True, **more: object) -> Tool:
    return Tool("unfinished_work", {"remaining": remaining, "effects_settled": effects_settled, **more})
