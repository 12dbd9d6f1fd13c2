"""A turn on Claude Code through Carryon against the same turn sent straight to it, and the memory of its sessions."""

import asyncio
import contextlib
import os
import time
import uuid
from unittest import mock

from config.live import LiveConfig
from core.agents import registry
from core.agents.claude import environment, program
from core.agents.claude.home import Home
from core.agents.claude.relay import thread, tool_server
from core.agents.claude.relay.launch import Launch
from core.agents.claude.relay.process import Process
from core.agents.claude.sandbox import bubblewrap
from core.agents.claude.setup import Setup
from core.sandbox import programs
from core.sandbox.sandboxes import Sandboxes
from core.turns import prompts, tools
from tests.bench.stage import Figure, ask, processes, stage
from tests.bench.turns import compare
from tests.waiting import until

SESSIONS = 10


class Straight:
    """One Claude Code on this process's own pipes. It has the flags, the tools and the sandbox of Carryon's."""

    @classmethod
    @contextlib.asynccontextmanager
    async def started(cls, world, chat):
        self, home, thread_id = cls(), Home(world.folder / "claude-straight"), str(uuid.uuid4())
        with mock.patch.dict(os.environ, world.service.env, clear=True):
            config = LiveConfig(world.service.config_file)
            sandbox = await Sandboxes(config, registry.create(config, "claude"), None).for_project(chat.project.name)
            env = environment.of_relay(config.settings)
        home.create(thread_id)
        setup = Setup(program.path(), bubblewrap.find(env["PATH"]), home.root, "", programs.installed())
        launch = Launch(home, thread_id, sandbox.access, prompts.INSTRUCTIONS)
        self.process = await Process.start(setup, env, launch, resume=False, listener=self)
        try:
            yield self.send
        finally:
            await self.process.end()

    async def send(self):
        began, self.result = time.perf_counter(), asyncio.get_running_loop().create_future()
        self.process.send({"type": "user", "message": {"role": "user", "content": f"Go, at {time.time()}."}})
        assert await self.result == "Done."
        return time.perf_counter() - began

    async def hear(self, event):
        if event["type"] == "result":
            self.result.set_result(event["result"])

    async def respond(self, _, request):
        return {"mcp_response": await tool_server.respond(request["message"], tools.SPECS, None, None)}


async def latency():
    async with stage() as world, contextlib.AsyncExitStack() as stack:
        chats = [world.chat(agent="claude") for _ in range(5)]
        await world.service.start()
        senders = [await stack.enter_async_context(Straight.started(world, chat)) for chat in chats]
        yield await compare("Message to reply on Claude Code, median", chats, senders)


async def memory():
    """The sizes are proportional, since the sessions share the pages of one program."""
    async with stage() as world:
        chats = [world.chat(agent="claude") for _ in range(SESSIONS)]
        await world.service.start()

        async def measure():
            carryon, runtime = await processes(world, "claude")
            sessions = sum(process.name() == "claude" for process in runtime)
            return sessions, sum(process.memory_full_info().pss for process in (carryon, *runtime)) / 1e6

        async def all_ended():
            return len((await processes(world, "claude"))[1]) == 1

        for chat in chats:
            await ask(chat)
        live, busy = await measure()
        await asyncio.sleep(thread.IDLE_SECONDS)
        await until(all_ended)
        _, idle = await measure()
        note = (
            f"With {live} of them live: {busy:.0f} MB. An ended one answers in {await ask(chats[0]):.2f} s. "
            "The baseline is the target, not a measurement."
        )
        yield Figure(f"Memory with {SESSIONS} idle sessions on Claude Code", idle, 350, "MB", at_most=1, note=note)
