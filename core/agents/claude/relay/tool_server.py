"""The MCP server that Claude Code reaches through its standard input and output: the shell, and Carryon's tools."""

from collections.abc import Sequence
from typing import Any

from core.agents.claude import wire
from core.agents.claude.relay import shell
from core.agents.claude.relay.calls import Calls, NotRun
from core.agents.claude.relay.commands import Commands
from core.agents.claude.relay.launch import SERVER
from core.agents.claude.relay.process import Json
from core.agents.claude.relay.turn import Turn
from core.agents.errors import Refused
from core.agents.types import CallStatus, ToolResult, ToolSpec
from storage.values import Step


async def respond(message: Json, hosts_tools: Sequence[ToolSpec], turn: Turn | None, commands: Commands) -> Json:
    params, result = message.get("params") or {}, {}
    match message.get("method"):
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": SERVER, "version": "1"}}
            result = about | {"protocolVersion": params["protocolVersion"]}
        case "tools/list":
            result = {"tools": [_listed(tool) for tool in (*shell.SPECS, *hosts_tools)]}
        case "tools/call":
            outcome = await turn.serve(_call(params, turn, commands)) if turn else ToolResult(False, "No turn runs.")
            result = {"content": [{"type": "text", "text": outcome.text}], "isError": not outcome.accepted}
    return {"jsonrpc": "2.0", "id": message.get("id", 0), "result": result}


def _listed(tool: ToolSpec) -> Json:
    """Without the mark, Claude Code would show the model only the tool's name."""
    mark = {"anthropic/alwaysLoad": True}
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.schema, "_meta": mark}


async def _call(params: Json, turn: Turn, commands: Commands) -> ToolResult:
    call_id, name, arguments = params["_meta"]["claudecode/toolUseId"], params["name"], params.get("arguments") or {}
    try:
        if name in shell.ARGUMENTS:
            return await shell.call(turn.calls, turn.progress, commands, call_id, name, arguments)
        turn.progress.step(Step("tool", name))
        return await _call_host(turn.calls, call_id, name, arguments)
    except NotRun as refusal:
        turn.calls.refuse(call_id)
        return ToolResult(False, str(refusal))


async def _call_host(calls: Calls, call_id: str, name: str, arguments: Any) -> ToolResult:
    """Claude Code does not check the arguments. Carryon does."""
    await calls.begin(call_id, name, host_arguments=arguments)
    calls.allow(call_id)
    try:
        asked = {"thread_id": calls.thread_id, "call_id": call_id, "name": name, "arguments": arguments}
        result = wire.parse(ToolResult, await calls.context.carryon.call("call_tool", **asked))
    except Refused as error:
        result = ToolResult(False, str(error))
    await calls.finish(call_id, CallStatus.SUCCEEDED if result.accepted else CallStatus.FAILED)
    return result
