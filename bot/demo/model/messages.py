"""The Messages API, which Claude Code calls."""

import hashlib
import json
import re
import uuid
from dataclasses import dataclass, replace
from typing import Any

from aiohttp import web

from bot.demo.model import claude_tools
from bot.demo.model.call import Call, last_match
from bot.demo.model.steps import Collect, Fail, Json, Poll, Say, Script, Step, Tool

_INPUT_USAGE = {"input_tokens": 600, "cache_read_input_tokens": 400, "cache_creation_input_tokens": 0}
_OUTPUT_USAGE = {"output_tokens": 50}
_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
_NOT_A_PROMPT = ("<system-reminder>", "<carryon-context ", "[Image")
_CORRECTION = re.compile(r"The user sent a new message while you were working:\n(.*?)\n\nThis is how", re.DOTALL)
_COMPACTION = "CRITICAL: Respond with TEXT ONLY."
_TYPED_ANSWER = "StructuredOutput"


@dataclass(frozen=True)
class MessagesCall(Call):
    """A request from Claude Code to the model."""

    @property
    def prompt(self) -> str:
        said = [""]
        for role, block in self._blocks("text"):
            if role != "assistant" and (correction := _CORRECTION.search(block["text"])):
                said.append(correction[1])
            elif role == "user" and not block["text"].startswith(_NOT_A_PROMPT):
                said.append(block["text"].removesuffix("\n"))
        return said[-1]

    @property
    def folder(self) -> str | None:
        return last_match(
            r'Primary working directory: (.*?)(?:\\n|"| \(was )', [self.body.get("system"), self.body["messages"]]
        )

    @property
    def converts(self) -> bool:
        return any(tool["name"] == _TYPED_ANSWER for tool in self.body.get("tools", []))

    @property
    def last_answer(self) -> str:
        return next((block["text"] for role, block in reversed(self._blocks("text")) if role == "assistant"), "")

    @property
    def code_mode(self) -> bool:
        return False

    @property
    def outputs(self) -> list[str]:
        results = (_as_blocks(block.get("content", "")) for _, block in self._blocks("tool_result"))
        return ["".join(part.get("text", "") for part in parts) for parts in results]

    def _blocks(self, kind: str) -> list[tuple[str, Json]]:
        said = ((it["role"], block) for it in self.body["messages"] for block in _as_blocks(it["content"]))
        return [(role, block) for role, block in said if block["type"] == kind]


def claude_env(url: str) -> dict[str, str]:
    """Variables with which Claude Code needs no login, talks to nothing but `url`, and does not retry."""
    return {
        "ANTHROPIC_API_KEY": "scripted-model-key",
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }


async def read(request: web.Request) -> Call:
    """This API names no turn. Carryon's context does, and any other turn is known by its prompt."""
    call = MessagesCall(request.headers.get("X-Claude-Code-Session-Id", ""), "", await request.json(), request.headers)
    named = last_match(r'<carryon-context turn=\\"([\w-]+)', call.body["messages"])
    if _COMPACTION in call.prompt or not named:
        prompts = sum(role == "user" for role, _ in call._blocks("text"))
        named = hashlib.sha256(json.dumps([call.thread_id, named, prompts, call.prompt]).encode()).hexdigest()
    return replace(call, turn_id=named)


def expand(step: Step, call: Call) -> list[Step] | None:
    """Return the steps that take the place of this one, or None if it can be sent as it is."""
    match step:
        case Poll() if running := re.search(r"running in the background with ID (\w+)", call.outputs[-1]):
            return [Tool("BashOutput", {"id": running[1], "timeout": 30_000}), step]
        case Poll() | Collect():
            return []
        case Say(text) if call.converts:
            typed = _object_in(text)
            return None if typed is None else [Tool(_TYPED_ANSWER, typed)]
        case Tool(remark=remark) if calls := claude_tools.translate(step):
            return [replace(calls[0], remark=remark), *calls[1:]]
    return None


def answer(step: Say | Tool | Script, call: Call) -> web.Response:
    if isinstance(step, Script):
        return failure(Fail(400, {"message": "Only Codex has code mode."}))
    if isinstance(step, Say):
        text = re.sub(r"</?proposed_plan>", "", step.text).strip()
        text = f"<summary>{text}</summary>" if _COMPACTION in call.prompt else text
        blocks, stop = _as_blocks(text), "end_turn"
    else:
        used = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": step.name, "input": step.arguments}
        blocks, stop = [*_as_blocks(step.remark or []), used], "tool_use"
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": call.body["model"]}
    if not call.body.get("stream"):
        whole = {"content": blocks, "stop_reason": stop, "usage": _INPUT_USAGE | _OUTPUT_USAGE}
        return web.json_response(message | whole)
    return _stream(
        {"type": "message_start", "message": message | {"content": [], "usage": _INPUT_USAGE | {"output_tokens": 1}}},
        *(event | {"index": index} for index, block in enumerate(blocks) for event in _streamed(block)),
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": _OUTPUT_USAGE},
        {"type": "message_stop"},
    )


def failure(step: Fail) -> web.Response:
    error = {"type": _ERROR_TYPES.get(step.status, "api_error"), "message": step.error.get("message", "It failed.")}
    body = {"type": "error", "error": error}
    return _stream(body) if step.status == 200 else web.json_response(body, status=step.status)


def _as_blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _object_in(text: str) -> Json | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _streamed(block: Json) -> list[Json]:
    if block["type"] == "text":
        empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    return [
        {"type": "content_block_start", "content_block": empty},
        {"type": "content_block_delta", "delta": delta},
        {"type": "content_block_stop"},
    ]


def _stream(*events: Json) -> web.Response:
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")
