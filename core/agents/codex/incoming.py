"""Passing on to the core what Codex sends of its own accord: tool calls, questions, and the ends of commands."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from core.agents.base import AgentHost
from core.agents.codex import approvals, elicitations
from core.agents.codex.elicitations import CannotAsk, Elicitation
from core.agents.codex.grants import Grants
from core.agents.codex.rpc import Incoming
from core.agents.errors import Refused
from core.agents.types import AgentQuestion
from storage.notice_types import NotCarried

TOOL_CALL = "item/tool/call"
REFUSED = {
    "account/chatgptAuthTokens/refresh": "Carryon holds no tokens. Run `carryon login`, so that Codex has its own.",
    "attestation/generate": "Carryon cannot attest to the device.",
    "currentTime/read": "Carryon has no clock of its own to offer.",
    "applyPatchApproval": "Carryon starts no turns through the old API.",
    "execCommandApproval": "Carryon starts no turns through the old API.",
}
"""Codex sends these only to a client that has asked for them. A test compares all requests with Codex's schema."""


async def handle(host: AgentHost, grants: Grants, message: Incoming) -> Any:
    try:
        respond = _translate(host, grants, message)
    except (LookupError, TypeError, AttributeError) as error:
        thread_id = str(message.params.get("threadId")) if isinstance(message.params, dict) else ""
        await host.message_unreadable(thread_id, None if message.id is None else str(message.id), error)
        raise Refused("Carryon could not read this request") from None
    return await respond() if respond else None


def _translate(host: AgentHost, grants: Grants, message: Incoming) -> Callable[[], Awaitable[Any]] | None:
    params = message.params
    match message.method:
        case method if method == TOOL_CALL:
            return partial(_call_tool, host, params["threadId"], params["callId"], params["tool"], params["arguments"])
        case method if method in approvals.KINDS:
            subjects = approvals.subjects(approvals.KINDS[method], params)
            question = AgentQuestion(params["threadId"], params["turnId"], str(message.id), params["itemId"], subjects)
            return partial(_ask, host, grants, question, message)
        case elicitations.METHOD:
            call_id = f"mcp-request-{message.id}"  # Codex does not say which call this is about.
            question = AgentQuestion(params["threadId"], params.get("turnId"), str(message.id), call_id, ())
            return partial(_elicit, host, question, Elicitation.parse(params))
        case "turn/completed":
            return partial(grants.turn_ended, params["threadId"])
        case "serverRequest/resolved":
            return partial(host.question_withdrawn, params["threadId"], str(params["requestId"]))
        case "item/completed" if params["item"]["type"] in ("commandExecution", "fileChange"):
            return partial(host.command_ended, params["threadId"], params["item"]["id"])
        case _ if message.id is not None:
            return partial(_refuse, host, message)
    return None


async def _call_tool(host: AgentHost, thread_id: str, call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    result = await host.call_tool(thread_id, call_id, name, arguments)
    return {"success": result.accepted, "contentItems": [{"type": "inputText", "text": result.text}]}


async def _ask(host: AgentHost, grants: Grants, question: AgentQuestion, message: Incoming) -> dict[str, Any]:
    return approvals.response(approvals.KINDS[message.method], message.params, await grants.ask(host, question))


async def _elicit(host: AgentHost, question: AgentQuestion, elicitation: Elicitation) -> dict[str, Any]:
    try:
        return await elicitation.respond(lambda subjects: host.ask(replace(question, subjects=subjects)))
    except CannotAsk as error:
        await host.request_refused(question.thread_id, question.request_id, NotCarried(error.why, elicitation.server))
        return elicitations.DECLINED


async def _refuse(host: AgentHost, message: Incoming) -> None:
    params = message.params if isinstance(message.params, dict) else {}
    thread_id = str(params.get("threadId") or params.get("conversationId") or "")
    await host.request_refused(thread_id, str(message.id), NotCarried("request", message.method))
    raise Refused(REFUSED.get(message.method, f"Carryon does not answer {message.method}"))
