"""A worktree's set-up runs in the real sandbox, and never outlives the service."""

import signal
import sys

import pytest

from bot.demo.model import run
from tests.journeys.chat import git
from tests.journeys.package_index import PackageIndex
from tests.journeys.steps import DONE
from tests.journeys.test_downloads import pip_install
from tests.journeys.world import processes_in, until


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has more than one loopback address")
async def test_a_worktree_starts_from_the_branch_and_installs_from_the_projects_hosts(world):
    async with PackageIndex.serving("127.0.0.2") as index:
        chat = world.chat(worktrees=True, base_branch="stable", download_hosts=[index.host])
        outside = chat.path / "outside"
        chat.set(setup=f"touch {outside} || exit 7")
        await chat.hears(await chat.say("Go."), "correct base_branch")
        git(chat.path, "branch", "stable")
        git(chat.path, "commit", "--allow-empty", "-m", "Unfinished")
        told = await chat.hears(await chat.say("Go."), "Exit code: 7")
        assert "Read-only file system" in told.text and not outside.exists()

        chat.set(setup=f"echo $PIP_CACHE_DIR >> runs; {pip_install(index)}")
        output = await chat.output_of("git log -1 --format=%s; ls lib")
    assert "Start\n" in output and "tiny.py" in output
    assert (await chat.output_of("cat runs")).count("/caches/pip\n") == 1


async def test_a_set_up_ends_with_the_service_or_on_stop_and_is_run_again(own_world):
    world = own_world
    await world.service.start()
    chat = world.chat(worktrees=True, setup="echo ran >> runs; [ -e go ] || exec sleep 600")
    request = await chat.say("Go.")
    folder = await until(lambda: next(iter(chat.project.folders[1:]), None))

    def sleeping():
        return [it for it in processes_in(folder) if it.info["cmdline"] == ["sleep", "600"]]

    for how in (signal.SIGTERM, signal.SIGKILL):
        await until(sleeping)
        await world.service.stop(how)
        await until(lambda: not sleeping())
        await world.service.start()
    await until(sleeping)
    await chat.hears(await chat.say("/stop"), "Stopped")
    await until(lambda: not sleeping())
    assert (await chat.audit(request))["turns"] == []

    (folder / "go").touch()
    await chat.reaches(await chat.ask("Again.", run("touch worked"), DONE), "done")
    assert ((folder / "runs").read_text(), (folder / "worked").exists()) == ("ran\n" * 4, True)
    await world.check_records()
