"""A command that Carryon runs for a project has the agent's sandbox, and never outlives its caller."""

import asyncio
import os
import sys
from dataclasses import replace
from unittest import mock

import pytest

from config.live import LiveConfig
from core.agents import registry
from core.runtime import cleanup, process_tree
from core.sandbox.sandboxes import Sandboxes
from core.sandbox.subprocesses import DidNotFinish
from storage.queries import runtimes
from tests.journeys.steps import DONE, SERVER
from tests.journeys.test_sandbox import probe
from tests.journeys.world import processes_in
from tests.waiting import until

CHILDREN = "setsid sleep 600 & trap '' TERM; sleep 600"
CALLER = """
import asyncio, pathlib, sys
from config.live import LiveConfig
from core.agents import registry
from core.sandbox.sandboxes import Sandboxes
_, file, name, command = sys.argv
config = LiveConfig(pathlib.Path(file))
folder = config.settings.projects[name].path
agent = registry.create(config, "codex")
sandbox = asyncio.run(Sandboxes(config, agent, None).for_turn(name, folder))
asyncio.run(agent.run_command(sandbox, command, 600, 100))
"""


def variables(world):
    names = ("HOME", "PATH", "PYTHONPATH", "CARRYON_LARK__APP_SECRET")
    return {name: value for name, value in world.service.env.items() if name in names}


async def run_in(chat, command, seconds=60, max_bytes=10_000, **env):
    with mock.patch.dict(os.environ, variables(chat.world) | env, clear=True):
        config = LiveConfig(chat.world.service.config_file)
        agent = registry.create(config, "codex")
        sandbox = await Sandboxes(config, agent, None).for_turn(chat.project.name, chat.path)
        return await agent.run_command(sandbox, command, seconds, max_bytes)


@pytest.mark.parametrize("network", [False, True])
async def test_it_has_the_projects_folder_boundary_network_and_variables(world, network):
    chat = world.chat(network=network, env=["GIVEN"])
    command = f"touch inside ../outside; cat {world.service.config_file}; env; {probe(world.lark.url)}; exit 3"
    ran = await run_in(chat, command, GIVEN="it's\n$given", OTHER="kept back")
    output = ran.output.decode()
    assert (ran.code, ran.cut, chat.read("inside"), chat.read("../outside")) == (3, False, "", None)
    assert "Permission denied" in output and world.lark.encrypt_key not in output
    assert "GIVEN=it's\n$given" in output and "kept back" not in output and "CODEX_HOME" not in output
    assert ("CONNECTED" in output) is network


@pytest.mark.parametrize("end", ["exit", "cancel", "timeout", "kill"])
@pytest.mark.parametrize("hosts", [[], ["mirror.test"]], ids=str)
async def test_its_children_end_with_it(chat, end, hosts):
    chat.set(download_hosts=hosts)
    if end == "kill":
        words = (chat.world.service.config_file, chat.project.name, CHILDREN)
        caller = await asyncio.create_subprocess_exec(sys.executable, "-c", CALLER, *words, env=variables(chat.world))
        try:
            await until(lambda: len(chat.running("sleep")) == 2)
        finally:
            caller.kill()
            await caller.wait()
    elif end == "cancel":
        running = asyncio.create_task(run_in(chat, CHILDREN))
        await until(lambda: len(chat.running("sleep")) == 2)
        running.cancel()
        await asyncio.wait([running])
    elif end == "timeout":
        with pytest.raises(DidNotFinish, match="within 2 s"):
            await run_in(chat, CHILDREN, seconds=2)
    else:
        assert (await run_in(chat, "setsid sleep 600 & sleep 600 &")).code == 0
    await until(
        lambda: (
            not [
                it
                for it in processes_in(chat.path)
                if it.info["cwd"] == str(chat.path) or "carryon-own" in str(it.info)
            ]
        )
    )


async def test_a_live_sandbox_is_not_taken_for_the_leftover_of_a_lost_runtime(world, chat):
    await chat.reaches(await chat.ask("Serve.", SERVER, DONE), "done")
    check = asyncio.create_task(run_in(chat, "sleep 600"))
    await until(lambda: len(chat.running("sleep")) == 2)
    tree = cleanup.tree_of(await world.service.db.read(runtimes.current, "codex"))
    lost = replace(tree, root=replace(tree.root, pid=2**22 + 1), descendants=frozenset())
    try:
        assert process_tree.living(lost) == frozenset()
    finally:
        check.cancel()
        await asyncio.wait([check])
        await chat.hears(await chat.say("/kill"), "Ended")
