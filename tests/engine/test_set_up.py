"""A worktree starts from the project's branch, and is set up before its first turn."""

import contextlib

import psutil

from bot.demo.model import run
from tests.journeys.chat import git
from tests.journeys.steps import DONE
from tests.waiting import until

UNTIL_TOLD = "echo $$ > pid; until [ -e go ]; do sleep 0.05; done"


async def begun(chat):
    """Return the worktree whose set-up waits to be told, and that command's process."""

    def look():
        with contextlib.suppress(IndexError, OSError, ValueError, psutil.Error):
            folder = chat.project.folders[1]
            return folder, psutil.Process(int((folder / "pid").read_text()))

    return await until(look)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


async def test_a_failed_set_up_is_told_and_tried_again_until_it_succeeds(world):
    chat = world.chat(worktrees=True, setup="echo ran >> runs; seq 100; echo 'No <at> such package' >&2; exit 3")
    request = await chat.say("Go.")
    told = (await chat.hears(request, "setup command failed")).text
    assert "Exit code: 3" in told and "\n99\n100\nNo " in told and "\n50\n" not in told
    story = await chat.reaches(request, "failed")
    assert ([it["exit_code"] for it in story["set_ups"]], story["turns"]) == ([3], [])
    assert "The worktree's set-up" in (await world.cli("audit", "show", request.id)).stdout
    await chat.reaches(await chat.ask("/ask Why?", DONE), "done")

    chat.set(setup="echo ran >> runs")
    for _ in range(2):
        await chat.reaches(await chat.ask("Again.", DONE), "done")
    assert (chat.project.folders[1] / "runs").read_text() == "ran\n" * 2


async def test_a_branch_that_does_not_exist_is_told(world):
    chat = world.chat(worktrees=True, base_branch="release/1")
    told = (await chat.hears(await chat.say("Go."), "correct base_branch")).text
    assert "Exit code: 128" in told and "release/1" in told and "fatal:" in told
    git(chat.path, "branch", "release/1")
    await chat.reaches(await chat.ask("Again.", DONE), "done")


async def test_a_set_up_takes_no_slot_and_ends_on_stop(own_world):
    own_world.settings["codex"]["max_turns"] = 1
    own_world.configure_chat(progress_seconds=0.1)
    await own_world.service.start()
    chat, other = own_world.chat(worktrees=True, setup=UNTIL_TOLD), own_world.chat()
    request = await chat.say("Go.")
    _, process = await begun(chat)
    await chat.hears(request, "I am preparing")
    await other.reaches(await other.ask("Meanwhile.", DONE), "done")
    await chat.hears(await chat.say("/stop"), "Stopped")
    await until(lambda: has_ended(process))
    assert chat.prompts == []


async def test_a_set_up_has_a_deadline(world):
    chat = world.chat(worktrees=True, setup="echo Resolving; sleep 600")
    world.deadlines(setup=2)
    told = (await chat.hears(await chat.say("Go."), "setup command failed")).text
    assert "setup_seconds" in told and "Resolving\nIt did not finish within 2 s." in told


async def test_a_message_that_is_edited_during_a_slow_set_up_is_not_run(world):
    world.configure_chat(progress_seconds=0.1)
    chat = world.chat(worktrees=True, setup=UNTIL_TOLD)
    request = await chat.say("Go.")
    folder, _ = await begun(chat)
    await chat.hears(request, "I am preparing")
    chat.lark.edit(request.id, "Do not go.")
    (folder / "go").touch()
    await chat.hears(request, "was edited")


async def test_installed_packages_keep_no_worktree_and_a_new_one_is_set_up_again(own_world):
    world = own_world
    await world.service.start()
    plain = world.chat(worktrees=True, setup="mkdir -p web/node_modules/tiny && touch web/node_modules/tiny/index.js")
    (plain.path / ".git" / "info" / "exclude").write_text("node_modules/\n*.csv\n")
    with_results = world.chat(project=plain.project)
    await with_results.reaches(await with_results.ask("Measure.", run("touch results.csv"), DONE), "done")
    (kept,) = plain.project.folders[1:]
    await plain.reaches(await plain.ask("Look.", DONE), "done")
    (removed,) = set(plain.project.folders[1:]) - {kept}
    for chat in (with_results, plain):
        await chat.hears(await chat.say("/new"), "New session")
    world.deadlines(idle_thread=1)
    await until(lambda: not removed.exists())
    world.deadlines(idle_thread=3600)
    assert (kept / "results.csv").exists()

    await plain.say(f"/sessions {removed.name.partition('-')[0]}")
    await plain.reaches(await plain.ask("Again.", DONE), "done")
    assert (removed / "web/node_modules/tiny/index.js").exists()
