"""This module serves a scripted model over the Responses API, for the real Codex binary to call.

A script is a list of steps, one for each time that Codex calls the model in a turn. The same script works in both of
Codex's tool modes: where Codex offers only `exec`, each tool call is wrapped in JavaScript.
"""

import asyncio
import json
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from aiohttp import web

Json = dict[str, Any]

DIRECT_MODEL, CODE_MODE_MODEL = "gpt-5.5", "gpt-6.1-sol"
USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 400},
    "output_tokens": 50,
    "total_tokens": 1050,
}
"""Each call reports this token usage."""
IMAGE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
"""Each generated image is this PNG of one pixel."""
_NEVER_IN_A_SCRIPT = ("wait", "request_user_input", "request_user_input_async")
_STILL_RUNNING = r'(?:Process running with session ID |"session_id":)(\d+)'


@dataclass(frozen=True)
class Say:
    text: str
    phase: str | None = "final_answer"


@dataclass(frozen=True)
class Tool:
    name: str
    arguments: Json | str
    namespace: str | None = None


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


Step = Say | Tool | Script | Fail | Wait | Collect | Poll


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


@dataclass(frozen=True)
class Call:
    """A call is one request from Codex to the model."""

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
    def code_mode(self) -> bool:
        return all(tool.get("name") != "exec_command" for tool in self.body.get("tools", []))

    @property
    def outputs(self) -> list[str]:
        """Return the outputs of the thread's tool calls so far."""
        outputs = (item["output"] for item in self.body["input"] if item["type"].endswith("_output"))
        return [it if isinstance(it, str) else "".join(part.get("text", "") for part in it) for it in outputs]


class ScriptedModel:
    """This serves at `url` inside an `async with` block. On a turn's first call, `direct` returns its script."""

    url: str

    def __init__(self, direct: Callable[[Call], Sequence[Step]]) -> None:
        self.calls: list[Call] = []
        self.objection: Callable[[Call], Fail | None] = lambda _: None
        """This stands for the provider's own rules. A call that they refuse uses up no script."""
        self._direct = direct
        self._scripts: dict[str, list[Step]] = {}
        app = web.Application(client_max_size=256 * 1024 * 1024)
        app.router.add_post("/v1/responses", self._respond)
        app.router.add_post("/v1/images/generations", _generate_image)
        app.router.add_get("/v1/models", _list_no_models)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _respond(self, request: web.Request) -> web.Response:
        turn = json.loads(request.headers["x-codex-turn-metadata"])
        call = Call(turn["thread_id"], turn["turn_id"], await request.json(), request.headers)
        self.calls.append(call)
        if refusal := self.objection(call):
            return _failure(refusal)
        if call.turn_id not in self._scripts:
            self._scripts[call.turn_id] = list(self._direct(call))
        steps = self._scripts[call.turn_id]
        step = steps.pop(0) if steps else Say("The script has ended.")
        while isinstance(step, Wait | Collect | Poll):
            if isinstance(step, Wait):
                step.reached.set()
                await step.gate.wait()
            elif cell := re.match(r"Script running with cell ID (\S+)", call.outputs[-1]):
                again = [step] if isinstance(step, Poll) else []
                steps[:0] = [Tool("wait", {"cell_id": cell[1], "yield_time_ms": 30_000}), *again]
            elif isinstance(step, Poll) and (session := re.search(_STILL_RUNNING, call.outputs[-1])):
                steps[:0] = [Tool("write_stdin", {"session_id": int(session[1]), "yield_time_ms": 30_000}), step]
            step = steps.pop(0)
        if not isinstance(step, Fail):
            done = {"type": "response.output_item.done", "item": _item(step, call.code_mode)}
            return _stream(done, {"type": "response.completed", "response": {"id": uuid.uuid4().hex, "usage": USAGE}})
        steps.insert(0, step)  # If Codex retries, it gets the same failure.
        return _failure(step)


def _failure(step: Fail) -> web.Response:
    if step.status == 200:
        return _stream({"type": "response.failed", "response": {"error": step.error}})
    return web.json_response({"error": step.error}, status=step.status)


async def _generate_image(request: web.Request) -> web.Response:
    if not (await request.json())["prompt"].strip():
        return _failure(Fail(400, {"message": "The prompt is empty."}))
    return web.json_response({"created": 0, "data": [{"b64_json": IMAGE}]})


async def _list_no_models(request: web.Request) -> web.Response:
    """Codex's doctor asks without a key, and expects to be refused. With a key, Codex keeps its own list."""
    return web.Response(status=404 if "Authorization" in request.headers else 401)


def _item(step: Say | Tool | Script, code_mode: bool) -> Json:
    call_id = f"call_{uuid.uuid4().hex}"
    match step:
        case Say(text, phase):
            content = [{"type": "output_text", "text": text}]
            return {"type": "message", "role": "assistant", "phase": phase, "content": content}
        case Script(source):
            return {"type": "custom_tool_call", "call_id": call_id, "name": "exec", "input": source}
        case Tool(name, arguments, namespace) if code_mode and name not in _NEVER_IN_A_SCRIPT:
            name = f"{namespace}__{name}" if namespace else name
            return _item(Script(f"text(await tools.{name}({json.dumps(arguments)}))"), code_mode)
        case Tool(name, str(text)):
            return {"type": "custom_tool_call", "call_id": call_id, "name": name, "input": text}
        case _:
            return {
                "type": "function_call",
                "call_id": call_id,
                "name": step.name,
                "arguments": json.dumps(step.arguments),
            } | ({"namespace": step.namespace} if step.namespace else {})


def _stream(*events: Json) -> web.Response:
    return web.Response(
        text="".join(f"data: {json.dumps(event)}\n\n" for event in events), content_type="text/event-stream"
    )


def codex_config(url: str, model: str) -> Json:
    """Settings with which Codex needs no login, and talks to nothing but `url`."""
    provider = {"name": "scripted", "base_url": url, "request_max_retries": 0, "stream_max_retries": 0}
    return {
        "model": model,
        "model_provider": "scripted",
        "model_providers": {"scripted": provider},
        "web_search": "disabled",
        "analytics": {"enabled": False},
        "features": {"plugins": False, "apps": False},
        "tools": {"update_plan": {"enabled": True}},
    }
