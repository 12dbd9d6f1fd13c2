"""The service and its Codex in real namespaces of their own, as in a container that is killed and started again."""

import asyncio
import json
import os
import signal
import subprocess
from subprocess import DEVNULL, PIPE

import psutil
import pytest

from bot.demo.model import Say, run
from tests.journeys.steps import REPORT, SERVER
from tests.journeys.world import World, until

UNSHARE = ["unshare", "--map-root-user", "--pid", "--uts", "--mount-proc", "--fork", "--kill-child"]
# The first process outlives the service, as a container's init may. The temporary folder is the container's own.
INIT = 'hostname "$0" && mount -t tmpfs tmpfs "$TMPDIR" && { "$@"; exec sleep 600; }'


class Containers:
    def __init__(self, world):
        self.world, self.started, self.namespaces = world, [], []
        (world.folder / "tmp").mkdir()
        world.service.env["TMPDIR"] = str(world.folder / "tmp")

    async def start(self, name):
        service = self.world.service

        async def spawn():
            with service.log.open("ab") as log:
                command = [*UNSHARE, "/bin/sh", "-c", INIT, name, *service.command("serve")]
                return await asyncio.create_subprocess_exec(
                    *command, stdin=DEVNULL, stdout=PIPE, stderr=log, env=service.env
                )

        service.spawn = spawn
        await service.start()
        container, service.process = service.process, None
        self.started.append(container)
        # The kernel reuses a freed namespace's number. The next container would then have proof that this one is gone.
        self.namespaces.append(os.open(f"/proc/{container.pid}/ns/pid_for_children", os.O_RDONLY))
        return container

    async def kill(self, container):
        if container.returncode is None:
            (init,) = psutil.Process(container.pid).children()
            init.kill()
        await container.communicate()

    async def kill_only_the_service(self, container):
        (init,) = psutil.Process(container.pid).children()
        (service,) = (child for child in init.children() if "serve" in child.cmdline())
        service.send_signal(signal.SIGKILL)
        await until(lambda: not service.is_running())


@pytest.fixture
async def containers():
    if subprocess.run(["/bin/sh", "-c", '"$@"', "sh", *UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this machine cannot make namespaces")
    async with World.create() as world:
        containers = Containers(world)
        try:
            yield containers
            await world.check_records()
        finally:
            for container in containers.started:
                await containers.kill(container)
            for namespace in containers.namespaces:
                os.close(namespace)


def endings(world):
    return [json.loads(facts) for (facts,) in world.rows("SELECT facts FROM records WHERE kind = 'runtime_ended'")]


async def test_an_idle_container_that_is_killed_starts_again_by_itself(containers):
    world = containers.world
    world.configure(delay_seconds=3600)
    chat, pending = world.chat(), world.chat()
    first = await containers.start("first")
    await chat.reaches(await chat.ask("Hello.", run("echo first >> effects"), Say("Hello.")), "done")
    card = await pending.hears(halved := await pending.ask("Go.", *REPORT), "Not finished yet")
    await containers.kill(first)

    await containers.start("second")
    await chat.reaches(await chat.ask("Again.", run("echo second >> effects"), Say("Here.")), "done")
    assert (chat.read("effects"), len(chat.project.threads)) == ("first\nsecond\n", 1)
    await pending.click(card, "Continue now")
    await pending.held(halved, "owner_lost")
    (ending,) = endings(world)
    assert (ending["code"], ending["proven"], ending["sign"]) == ("birth_domain_mismatch", False, "lock_released")


async def test_no_second_codex_starts_while_the_first_lives_in_another_container(containers):
    world, chat = containers.world, containers.world.chat()
    first = await containers.start("first")
    await containers.kill_only_the_service(first)

    second = await containers.start("second")
    await chat.hears(queued := await chat.ask("Go.", Say("Here.")), "processes may still be running")
    assert "is still running" in (await world.cli("runtime", "status")).stdout
    assert (len(world.rows("SELECT id FROM runtimes")), chat.prompts) == (1, [])

    await containers.kill(first)
    stopped = await world.cli("runtime", "stop")  # or the service would, at its next attempt
    assert (stopped.returncode, second.returncode) == (0, None)
    await chat.reaches(queued, "done")


async def test_a_container_that_is_killed_with_a_turn_in_flight_waits_for_an_admin(containers):
    world, chat = containers.world, containers.world.chat()
    first = await containers.start("first")
    request, _ = await chat.begin("Go.", SERVER)
    await containers.kill(first)

    await containers.start("second")
    await chat.hears(request, "processes may still be running")
    await chat.held(request, "owner_lost")
    # By now the turn has ended on the record, which must not make the runtime count as idle.
    assert ((await world.cli("runtime", "stop")).returncode, endings(world)) == (1, [])
