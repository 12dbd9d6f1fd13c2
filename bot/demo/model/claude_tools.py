"""A script calls Codex's tools. These are the calls that do the same in Claude Code."""

import re
import shlex
from collections.abc import Iterator

from bot.demo.model.steps import Json, Tool

_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n((?:(?!\*\*\* ).*\n)*)", re.MULTILINE)


def translate(step: Tool) -> list[Tool] | None:
    """Return None for a tool that only Claude Code has, or that both agents have."""
    match step:
        case Tool("exec_command", dict(given)):
            return [Tool("Bash", _command(given))]
        case Tool("apply_patch", str(text)):
            return [call for how, path, body in _FILE.findall(text) for call in _change(how, path, body)]
        case Tool("request_user_input", dict(given)):
            keys = ("question", "header", "options")
            asked = [{key: it[key] for key in keys} | {"multiSelect": False} for it in given["questions"]]
            return [Tool("AskUserQuestion", {"questions": asked})]
        case Tool("update_plan", dict(given)):
            plan = given["plan"]
            todos = [{"content": it["step"], "activeForm": it["step"], "status": it["status"]} for it in plan]
            return [Tool("TodoWrite", {"todos": todos})]
        case Tool("request_permissions", {"reason": reason}):
            return [Tool("RequestNetwork", {"reason": reason})]
        case Tool("view_image", {"path": path}):
            return [Tool("Read", {"file_path": path})]
    return None


def _command(given: Json) -> Json:
    names = {"cmd": "command", "yield_time_ms": "timeout", "justification": "description"}
    arguments = {names[key]: value for key, value in given.items() if key in names}
    if "workdir" in given:
        arguments["command"] = f"cd {shlex.quote(given['workdir'])} && {given['cmd']}"
    escalated = given.get("sandbox_permissions") == "require_escalated"
    return arguments | ({"dangerouslyDisableSandbox": True} if escalated else {})


def _change(how: str, path: str, body: str) -> Iterator[Tool]:
    if how == "Add":
        yield Tool("Write", {"file_path": path, "content": _side(body, "+")})
    elif how == "Delete":
        yield Tool("Bash", {"command": f"rm -- {shlex.quote(path)}"})
    else:
        yield Tool("Read", {"file_path": path})  # Claude Code edits only a file that it has read.
        for hunk in filter(None, re.split(r"(?m)^@@.*\n", body)):
            yield Tool("Edit", {"file_path": path, "old_string": _side(hunk, "-"), "new_string": _side(hunk, "+")})


def _side(hunk: str, sign: str) -> str:
    return "".join(line[1:] for line in hunk.splitlines(keepends=True) if line[0] in (sign, " "))
