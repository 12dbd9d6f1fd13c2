"""Playing one turn: calling the model, and carrying out each step that it gives."""

import asyncio
import base64
import contextlib
import json
import os
import re
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from bot.demo import model
from bot.demo.model import Fail, Say, Tool
from core.agents.errors import LeftUnanswered, Refused
from core.agents.types import AgentQuestion, Call, CallKind, CallStatus, Image
from core.readback import shell
from storage.states import Choice, Failure, QuestionKind, TurnStatus
from storage.values import PlanStep, Recap, Step, Subject, Usage
from tests.support.clock import clock
from tests.support.fake_agent.state import new_id

SHELL, PATCH, PLAN = "Bash", "apply_patch", "update_plan"
USAGE = Usage(1000, 400, 50)
_FAILURES = {401: Failure.LOGIN, 403: Failure.LOGIN, 429: Failure.RATE_LIMIT, 500: Failure.PROVIDER}
_STATUSES = {"completed": "done", "in_progress": "active", "pending": "pending"}
_READ_ONLY = "echo 'Read-only file system' >&2; exit 1"


class Play:
    def __init__(self, runtime, loaded, turn, read_only=False, schema=None):
        """A turn with a schema is a conversion, which has no tools."""
        self._runtime, self._agent, self._loaded, self._thread = runtime, runtime.agent, loaded, loaded.thread
        self._turn, self._schema, self._sandbox = turn, schema, loaded.sandbox
        self._writable = () if read_only else loaded.sandbox.access.writable
        self._may_ask = not read_only and loaded.sandbox.approvers != "never"

    def begin(self, input_id, text, context="", images=()):
        self._thread.turns.append(self._turn)
        self._show("developer", f"<cwd>{self._sandbox.access.folder}</cwd>")
        self._show("developer", context)
        self._take_input(input_id, text, images)
        self._loaded.activity.recap = Recap()
        self._doing(Step("thinking"))
        self._loaded.playing = asyncio.create_task(self._play())
        self._loaded.playing.add_done_callback(self._end)

    def _take_input(self, input_id, text, images=()):
        if self._agent.guarantees.keeps_turn_ids:
            self._turn.input_ids.append(input_id)
        encoded = (base64.b64encode(Path(image).read_bytes()).decode() for image in images)
        self._show("user", text, *({"type": "input_image", "image_url": f"data:;base64,{it}"} for it in encoded))

    def _show(self, role, text, *more):
        message = {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}, *more]}
        self._thread.items.append((self._turn.id, message))

    def _doing(self, step):
        activity = self._loaded.activity
        activity.note_step(step)
        activity.heard_at = activity.advanced_at = time.monotonic()

    async def _play(self):
        turn, steers = self._turn, self._loaded.steers
        while True:
            while steers:
                self._take_input(*steers.pop(0))
            step = await self._agent.model.respond(model.Call(self._thread.id, turn.id, self._request()))
            if isinstance(step, Fail):
                turn.failure, turn.detail = _FAILURES.get(step.status, Failure.OTHER), json.dumps(step.error)
                if step.error.get("type") == "usage_limit_reached":
                    turn.failure, turn.resets_at = (
                        Failure.USAGE_LIMIT,
                        step.error.get("resets_at", 0) // 60 * 60 or None,
                    )
                return TurnStatus.FAILED
            turn.usage = (turn.usage or Usage()) + USAGE
            if not isinstance(step, Say):
                await self._use_tool(step)
            elif not steers:
                self._show("assistant", step.text)
                turn.answer = (
                    re.sub(r"</?proposed_plan>", "", step.text).strip() if "<proposed_" in step.text else step.text
                )
                return TurnStatus.COMPLETED

    def _request(self):
        return {
            "model": self._thread.model,
            "reasoning": {"effort": self._thread.effort},
            "input": [item for _, item in self._thread.items],
            "tools": [{"name": "exec_command"}],
            "text": {"format": self._schema} if self._schema else {},
        }

    def _end(self, playing):
        turn, loaded = self._turn, self._loaded
        loaded.playing, loaded.in_a_tool, loaded.activity.step = None, False, None
        loaded.steers.clear()
        if playing.cancelled():
            turn.status = TurnStatus.INTERRUPTED
        elif error := playing.exception():
            self._agent.errors.append(error)
            turn.status, turn.failure, turn.detail = TurnStatus.FAILED, Failure.OTHER, repr(error)
        else:
            turn.status = playing.result()
        turn.ended = self._runtime.alive
        if self._runtime.connection:
            self._runtime.connection.turn_ended(self._thread.id, turn.view())

    async def _use_tool(self, step):
        call_id, self._loaded.in_a_tool = f"call_{new_id()}", True
        self._loaded.activity.note_remark(getattr(step, "remark", ""))
        match step:
            case Tool() if self._schema:
                output = "There are no tools."
            case Tool("exec_command", arguments):
                output = await self._command(call_id, arguments)
            case Tool("apply_patch", patch):
                output = await self._patch(call_id, patch)
            case Tool("request_user_input", {"questions": questions}):
                with self._witnessed(call_id, step.name):
                    output = await self._questions(call_id, questions)
            case Tool("request_user_input_async" | "imagegen"):
                output = self._announce(call_id, step.arguments)
            case Tool("update_plan", {"plan": plan}):
                output = "\n".join(it["step"] for it in plan if it["status"] != "completed")
                self._loaded.activity.note_plan(PlanStep(it["step"], _STATUSES[it["status"]]) for it in plan)
                for before in (True, False):
                    self._sight(call_id, PLAN, output, before)
            case Tool(name, arguments) if name in self._thread.tools:
                with self._witnessed(call_id, name):
                    output = await self._host_tool(call_id, name, arguments)
            case _:
                raise NotImplementedError(f"Only the real agent can play {step}.")
        self._thread.items.append((self._turn.id, {"type": "function_call_output", "output": output}))
        self._loaded.in_a_tool = False
        self._doing(Step("thinking"))

    def _announce(self, call_id, arguments):
        """An image's prompt names a file that the test has put in the images' folder."""
        if "prompt" in arguments:
            self._turn.images.append(Image(str(self._agent.images_folder(self._thread.id) / arguments["prompt"])))
        for raw in arguments.get("questions", ()):
            options = tuple((label, "") for label in raw.get("options", ()))
            self._turn.asides.append((call_id, Subject(QuestionKind.ASIDE, raw["title"], options=options)))
        if self._runtime.connection:
            self._runtime.connection.turn_has_news(self._thread.id)
        return "It was shown."

    def _sight(self, call_id, tool, command, before):
        self._agent.witness(self._thread.id, self._turn.id, call_id, tool, command, before)

    @contextlib.contextmanager
    def _witnessed(self, call_id, tool):
        self._sight(call_id, tool, "", before=True)
        yield
        self._sight(call_id, tool, "", before=False)

    def _record(self, call_id, kind, status, **more):
        word = "completed" if status is CallStatus.SUCCEEDED else "failed"
        self._turn.calls[call_id] = Call(call_id, kind, status, native_status=word, **more)

    async def _host_tool(self, call_id, name, arguments):
        try:
            result = await self._runtime.ask_host("call_tool", self._thread.id, call_id, name, arguments)
            accepted, text = result.accepted, result.text
        except Refused as error:
            accepted, text = False, str(error)
        status = CallStatus.SUCCEEDED if accepted else CallStatus.FAILED
        self._record(call_id, CallKind.NO_EFFECT, status, host_tool=name, arguments=arguments)
        return text

    async def _ask(self, call_id, *subjects):
        question = AgentQuestion(self._thread.id, self._turn.id, new_id(), call_id, subjects)
        try:
            return await self._runtime.ask_host("ask", question)
        except Refused:
            return []
        except LeftUnanswered:
            return await asyncio.Future()
        finally:
            self._runtime.tell_host("question_withdrawn", self._thread.id, question.request_id)

    async def _questions(self, call_id, questions):
        def subject(raw):
            options = tuple((option["label"], option["description"]) for option in raw["options"])
            kind = QuestionKind.SECRET if raw.get("isSecret") else QuestionKind.INPUT
            return Subject(kind, raw["question"], options=options)

        given = zip(questions, await self._ask(call_id, *map(subject, questions)), strict=False)
        return json.dumps({"answers": {raw["id"]: {"answers": [answer.text]} for raw, answer in given}})

    async def _approved(self, call_id, subject, what):
        if self._may_ask and what not in self._loaded.allowed:
            choices = [answer.choice for answer in await self._ask(call_id, subject)]
            if choices == [Choice.ALLOW]:
                return True
            if choices == [Choice.ALLOW_FOR_SESSION]:
                self._loaded.allowed.add(what)
        if self._may_ask and what in self._loaded.allowed:
            return True
        self._turn.refused.append(call_id)
        return False

    async def _command(self, call_id, arguments):
        command, folder = arguments["cmd"], self._sandbox.access.folder
        self._sight(call_id, SHELL, command, before=True)
        self._doing(Step("command", command))
        script = command if self._writable or shell.only_reads(command) else _READ_ONLY
        if "sandbox_permissions" in arguments:
            subject, script = Subject(QuestionKind.COMMAND, command, arguments["justification"], str(folder)), command
            if not await self._approved(call_id, subject, command):
                return "The command was rejected."
        running = self._agent.spawn(self._run(call_id, command, script))
        # Without a time to yield at, a command is taken to be short, and the clock waits for it.
        with contextlib.nullcontext() if "yield_time_ms" in arguments else clock.held():
            await asyncio.wait([running], timeout=arguments.get("yield_time_ms", 10_000) / 1000)
        return running.result() if running.done() else "The command is still running."

    async def _run(self, call_id, command, script):
        """Run a command to its end, which may come after that of its turn."""
        process = self._loaded.commands[call_id] = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", script),
            cwd=self._sandbox.access.folder,
            env={"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **self._sandbox.env},
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            start_new_session=True,
        )
        clock.ignore(process.pid)
        if self._runtime.loaded.get(self._thread.id) is not self._loaded:
            self._loaded.end_command(call_id)
        output = (await process.communicate())[0].decode(errors="replace")
        del self._loaded.commands[call_id]
        if self._runtime.alive:
            code = process.returncode
            status = CallStatus.TERMINATED if code < 0 else CallStatus.FAILED if code else CallStatus.SUCCEEDED
            self._record(call_id, CallKind.COMMAND, status, exit_code=128 - code if code < 0 else code, output=output)
            self._sight(call_id, SHELL, command, before=False)
            if self._turn.status is TurnStatus.COMPLETED:
                self._turn.outlasted_by.append(call_id)
            self._runtime.tell_host("command_ended", self._thread.id, call_id)
        return output

    async def _patch(self, call_id, patch):
        """A patch can add files. Any other change is refused, as one is whose context does not fit."""
        self._sight(call_id, PATCH, patch, before=True)
        if re.search(r"^\*\*\* (Update|Delete) File", patch, re.MULTILINE):
            self._turn.refused.append(call_id)
            return "The patch does not fit."
        added = re.findall(r"^\*\*\* Add File: (.*)\n((?:\+.*\n)*)", patch, re.MULTILINE)
        files = {self._sandbox.access.folder / name: re.sub(r"(?m)^\+", "", lines) for name, lines in added}
        inside = all(any(map(path.is_relative_to, self._writable)) for path in files)
        if not (inside or await self._approved(call_id, Subject(QuestionKind.PATCH), patch)):
            return "The patch was rejected."
        for path, text in files.items():
            path.write_text(text)
        self._record(call_id, CallKind.FILE_CHANGE, CallStatus.SUCCEEDED)
        self._sight(call_id, PATCH, patch, before=False)
        return "The patch is applied."
