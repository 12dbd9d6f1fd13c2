"""The Responses API, which Codex calls. Where Codex offers only `exec`, each tool call is wrapped in JavaScript."""

import json
import re
import uuid

from aiohttp import web

from bot.demo.model.call import Call
from bot.demo.model.steps import Collect, Fail, Json, Poll, Say, Script, Step, Tool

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


async def read(request: web.Request) -> Call:
    turn = json.loads(request.headers["x-codex-turn-metadata"])
    return Call(turn["thread_id"], turn["turn_id"], await request.json(), request.headers)


def expand(step: Step, call: Call) -> list[Step] | None:
    """Return the steps that take the place of this one, or None if it can be sent as it is."""
    if not isinstance(step, Collect | Poll):
        return None
    again: list[Step] = [step] if isinstance(step, Poll) else []
    if cell := re.match(r"Script running with cell ID (\S+)", call.outputs[-1]):
        return [Tool("wait", {"cell_id": cell[1], "yield_time_ms": 30_000}), *again]
    if again and (session := re.search(_STILL_RUNNING, call.outputs[-1])):
        return [Tool("write_stdin", {"session_id": int(session[1]), "yield_time_ms": 30_000}), step]
    return []


def answer(step: Say | Tool | Script, call: Call) -> web.Response:
    remarks = [Say(step.remark, "commentary")] if isinstance(step, Tool) and step.remark else []
    done = [{"type": "response.output_item.done", "item": _item(it, call.code_mode)} for it in (*remarks, step)]
    return _stream(*done, {"type": "response.completed", "response": {"id": uuid.uuid4().hex, "usage": USAGE}})


def failure(step: Fail) -> web.Response:
    if step.status == 200:
        return _stream({"type": "response.failed", "response": {"error": step.error}})
    return web.json_response({"error": step.error}, status=step.status)


async def generate_image(request: web.Request) -> web.Response:
    if not (await request.json())["prompt"].strip():
        return failure(Fail(400, {"message": "The prompt is empty."}))
    return web.json_response({"created": 0, "data": [{"b64_json": IMAGE}]})


async def list_no_models(request: web.Request) -> web.Response:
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
    }
