"""An MCP server on standard input and output. It notes each call in the file that it is given."""

import json
import os
import sys
from pathlib import Path

TOOLS = {"create_ticket": False, "send_file": False, "find_ticket": True, "ask_user": True, "read_variable": True}
"""Each tool's name, and whether it says that it only reads."""


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    with Path(sys.argv[1]).open("a") as calls:
        calls.write(json.dumps([name, arguments]) + "\n")
    if name == "ask_user":
        send(id="asked", method="elicitation/create", params=arguments)
        return json.dumps(next(it for it in map(json.loads, sys.stdin) if it.get("id") == "asked").get("result"))
    return os.environ.get(arguments["name"], "unset") if name == "read_variable" else "Ticket 7."


def answer(method, params):
    if method == "initialize":
        server = {"name": "tickets", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/list":
        schema = {"type": "object", "additionalProperties": True}
        hints = {name: {"annotations": {"readOnlyHint": True}} if reads else {} for name, reads in TOOLS.items()}
        return {"tools": [{"name": name, "inputSchema": schema, **hint} for name, hint in hints.items()]}
    if method == "tools/call":
        arguments = params.get("arguments") or {}
        return {"content": [{"type": "text", "text": call(params["name"], arguments)}], "isError": "fail" in arguments}
    return {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            send(id=request["id"], result=answer(request["method"], request.get("params")))
