"""/fork and /handoff: going on in another topic, or in a terminal."""

import asyncio
import json
import os
import shlex
import subprocess
from pathlib import Path

from codex_cli_bin import bundled_codex_path

from bot.demo.model import Say, Wait, report, run
from tests.journeys.chat import git
from tests.journeys.steps import DONE
from tests.journeys.world import until


def remembered(chat):
    return json.dumps(chat.model_calls[-1].body["input"])


async def test_a_fork_has_the_finished_turns_and_neither_the_running_one_nor_pending_work(world):
    chat = world.chat(group=True, worktrees=True)
    world.configure(delay_seconds=3000)
    await chat.hears(await chat.say("/fork"), "has not answered anything")
    commit = run("echo kept > file && git add file && git commit -qm Kept")
    first = await chat.ask("Remember apples.", commit, report("The rest."), Say("Half done."))
    await chat.hears(first, "Not finished yet")
    running, gate = await chat.begin("Remember pears.", then=[DONE])
    forks = [await chat.say("/fork"), await chat.say("/fork")]
    threads = {(await chat.audit(first))["turns"][0]["native_thread_id"]}
    for fork in forks:
        await chat.reaches(fork, "done")
        assert "Remember apples." in (await chat.hears(fork, "Write in this topic")).text
        there = await chat.ask("Which fruit?", run("cat file"), DONE, thread_id=fork.thread_id)
        threads.add((await chat.reaches(there, "done"))["turns"][0]["native_thread_id"])
        assert ("apples" in remembered(chat), "pears" in remembered(chat)) == (True, False)
        assert "No other work is pending" in remembered(chat).rpartition("This is turn")[2]
        assert chat.model_calls[-1].outputs[-1].endswith("kept\n")
    gate.set()
    await chat.reaches(running, "done")
    await chat.hears(await chat.say("/status"), "waiting to continue")
    assert (len(threads), len(git(chat.path, "worktree", "list").splitlines())) == (3, 4)
    await chat.hears(await chat.say("/stop"), "Stopped")


async def test_handoff_is_refused_under_live_work(world, chat):
    await chat.hears(await chat.say("/handoff"), "no session to hand")
    request, gate = await chat.begin("Serve.", run("sleep 600", yield_time_ms=100), then=[DONE])
    await chat.hears(await chat.say("/handoff"), "a task is running")
    gate.set()
    story = await chat.reaches(request, "done")
    await chat.hears(await chat.say("/handoff"), "would end a background command")
    assert story["turns"][0]["native_thread_id"] in await world.loaded()
    await chat.hears(await chat.say("/kill"), "Ended")
    await chat.hears(await chat.say("/handoff"), "codex resume")


async def test_after_handoff_a_second_codex_resumes_the_thread_and_a_message_takes_it_back(world, chat):
    world.configure(delay_seconds=3000)
    first = await chat.ask("Remember apples.", report("The rest."), Say("Half done."))
    await chat.hears(first, "Not finished yet")
    shown = (await chat.hears(await chat.say("/handoff"), "go on with this session in a terminal")).text.splitlines()[
        -1
    ]
    await chat.held(first, "session_changed")
    await chat.hears(await chat.say("/status"), "handed to a terminal")

    chat.expect(typing := Wait(), Say("Said in the terminal."))
    env = {"PATH": f"{bundled_codex_path().parent}:{os.environ['PATH']}", "HOME": world.service.env["HOME"]}
    command = shown.replace("codex resume", "codex --disable plugins exec resume") + " 'Remember pears.'"
    terminal = asyncio.create_task(
        asyncio.to_thread(subprocess.run, command, shell=True, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    )
    try:
        await until(lambda: typing.reached.is_set() or terminal.done())
        assert "apples" in remembered(chat)
        await chat.hears(await chat.say("Too soon."), "session is still open in")
    finally:
        typing.gate.set()
    assert b"Said in the terminal." in (await terminal).stdout

    back = await chat.ask("Which fruit?", run("touch back; cat " + str(world.home / "auth.json")), DONE)
    await chat.hears(back, "It was used elsewhere")
    await chat.reaches(back, "done")
    assert (len(chat.project.threads), "pears" in remembered(chat), chat.read("back")) == (1, True, "")
    assert "the-codex-login" not in remembered(chat)


async def test_a_handed_off_fork_has_its_own_worktree_which_stays(own_world):
    world = own_world
    await world.service.start()
    chat = world.chat(worktrees=True)
    swept = world.chat(project=chat.project)
    await chat.reaches(
        await chat.ask("Commit.", run("touch file && git add file && git commit -qm Kept"), DONE), "done"
    )
    await swept.reaches(await swept.ask("Nothing.", DONE), "done")
    await chat.reaches(fork := await chat.say("/fork"), "done")
    shown = await chat.hears(await chat.say("/handoff", thread_id=fork.thread_id), "codex resume")
    folder = Path(shlex.split(shown.text.splitlines()[-1])[1])
    await chat.hears(await chat.say("/review", thread_id=fork.thread_id), "no such changes")
    assert shown.text.split()[-1] not in await world.loaded()
    await chat.hears(await chat.say("/new", thread_id=fork.thread_id), "New session")
    await swept.hears(await swept.say("/new"), "New session")
    world.deadlines(idle_thread=1)
    await until(lambda: len(chat.project.folders) == 3)
    assert (folder / "file").exists()
