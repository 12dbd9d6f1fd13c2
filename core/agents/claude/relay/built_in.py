"""Claude Code's own tools. It asks before each call, and reports each result.

The sandbox around Claude Code is what keeps its file tools inside the boundary. They are checked here too, for a
read-only turn, for Claude Code's own files, and so that the model is told why.
"""

import asyncio
import json
from pathlib import Path

from core.agents.claude import tools
from core.agents.claude.relay.calls import Calls, NotRun
from core.agents.claude.relay.process import Json
from core.agents.claude.relay.progress import Progress
from core.agents.claude.sandbox import bubblewrap
from core.agents.types import CallStatus, Sandbox
from core.sandbox.untrusted_files import resolved
from storage.states import QuestionKind
from storage.values import PlanStatus, PlanStep, Step, Subject

_ITS_OWN = (Path("/dev"), Path("/proc"))
_PLAN_STATUSES: dict[str, PlanStatus] = {"in_progress": "active", "completed": "done"}


class BuiltIn:
    def __init__(self, calls: Calls, progress: Progress) -> None:
        self._calls, self._progress = calls, progress
        self._permitted: set[str] = set()

    async def permit(self, request: Json) -> Json:
        call_id, tool, given = request["tool_use_id"], request["tool_name"], request["input"]
        try:
            await self._calls.begin(call_id, tool, _text(tool, given))
            given = await self._check(call_id, tool, given)
        except NotRun as refusal:
            self._calls.refuse(call_id)
            return {"behavior": "deny", "message": str(refusal)}
        self._calls.allow(call_id)
        self._permitted.add(call_id)
        return {"behavior": "allow", "updatedInput": given}

    async def hear(self, event: Json) -> None:
        match event:
            case {"type": "user", "message": {"content": list(blocks)}}:
                for result in (block for block in blocks if block.get("type") == "tool_result"):
                    await self._finish(result["tool_use_id"], result)

    async def _check(self, call_id: str, tool: str, given: Json) -> Json:
        """Return the input with which the tool may run, or raise `NotRun`."""
        if tool == tools.ASK:
            return given | {"answers": await self._answers(call_id, given["questions"])}
        if tool == tools.PLAN:
            steps = (PlanStep(it["content"], _PLAN_STATUSES.get(it["status"], "pending")) for it in given["todos"])
            self._progress.plan(steps)
        elif tool in (tools.READ, *tools.EDITS):
            path, writes = _path(given), tool in tools.EDITS
            await asyncio.to_thread(_check_path, self._calls.sandbox, path, writes)
            self._progress.step(Step("edit", path) if writes else Step("tool", f"{tool} {path}"))
        else:
            raise NotRun(f"Carryon does not offer the tool {tool}.")
        return given

    async def _answers(self, call_id: str, questions: list[Json]) -> dict[str, str]:
        subjects = [
            Subject(
                QuestionKind.INPUT,
                it["question"],
                options=tuple((option["label"], option.get("description", "")) for option in it.get("options", ())),
                several=bool(it.get("multiSelect")),
            )
            for it in questions
        ]
        if not (answers := await self._calls.ask(call_id, *subjects)):
            raise NotRun("Nobody answered.")
        return {subject.text: answer.text or "" for subject, answer in zip(subjects, answers, strict=False)}

    async def _finish(self, call_id: str, result: Json) -> None:
        failed = bool(result.get("is_error"))
        if call_id in self._permitted:
            await self._calls.finish(call_id, CallStatus.FAILED if failed else CallStatus.SUCCEEDED)
            self._calls.announce_end(call_id)
        elif call_id not in self._calls and not failed:  # Claude Code refuses bad arguments before it asks.
            self._calls.note_unseen(call_id)


def _path(given: Json) -> str:
    return str(given.get("file_path") or given.get("notebook_path") or "")


def _text(tool: str, given: Json) -> str:
    """Return what the witness keeps of a call: the open steps of a plan, or the file that is changed."""
    if tool == tools.PLAN:
        return "\n".join(" ".join(it["content"].split()) or "…" for it in given["todos"] if it["status"] != "completed")
    return f"{tool} {_path(given)}" if tool in tools.EDITS else ""


def _check_path(sandbox: Sandbox, path: str, writes: bool) -> None:
    named = sandbox.access.folder / path
    real = resolved(named)
    rule = bubblewrap.rule_at(real, bubblewrap.rules(sandbox.access))
    if rule == "deny" or any(it.is_relative_to(own) for it in (named, real) for own in _ITS_OWN):
        raise NotRun(f"{json.dumps(path)} is hidden from this project, and no approval opens it.")
    if writes and rule != "write":
        way_out = " If it must change, use Bash with dangerouslyDisableSandbox, which asks a person."
        raise NotRun(f"{json.dumps(path)} is read-only here.{way_out if sandbox.approvers != 'never' else ''}")
