"""The promises hold on Claude Code, through the real service."""

import asyncio
import contextlib
import json
import shutil
import signal
from pathlib import Path

import pytest

from bot.demo.model import Fail, Say, Tool, escalated, patch, report, run
from storage.queries import runtimes
from tests.journeys.chat import git
from tests.journeys.package_index import PackageIndex
from tests.journeys.steps import DONE, REPORT, SERVER
from tests.journeys.test_downloads import fetch, pip_install
from tests.journeys.world import World
from tests.waiting import until

FIRST, SECOND = run("echo first >> effects"), run("echo second >> effects")


@pytest.fixture(scope="module")
async def crashing():
    """A world of its own, whose service is killed."""
    async with World.create() as world:
        world.chat(agent="claude")
        await world.service.start()
        yield world
        await world.check_records()


async def test_work_is_continued_once_after_a_failure_that_left_no_trace(chat):
    change = patch("*** Add File: a.py\n+x"), patch("*** Update File: a.py\n@@\n-x\n+y")
    request = await chat.ask("Go.", FIRST, *change, run("python3 -c 'raise SystemExit(3)'"), report(""), *REPORT)
    chat.expect(SECOND, *REPORT)
    await chat.held(request, "budget_spent")
    story = await chat.audit(request)
    (dispatch,) = (it for it in story["decisions"] if it["action"] == "dispatch")
    assert [excuse["why"] for excuse in dispatch["evidence"]["readback"]["excuses"]] == ["no_trace"]
    assert [turn["id"] for turn in story["turns"]] == [request.id, f"{request.id}/work-1"]
    assert (chat.read("effects"), chat.read("a.py"), len(chat.project.threads)) == ("first\nsecond\n", "y\n", 1)
    assert "Not recorded" in chat.model_calls[-1].outputs[5]


async def test_a_half_done_command_holds_the_work_even_if_it_ends_in_grep_and_prose_continues_nothing(chat):
    request = await chat.ask("Go.", run("touch half && false && grep x half"), *REPORT)
    await chat.held(request, "effect_failed")
    assert "half" in (await chat.hears(request, "Unfinished: needs you")).text
    story = await chat.reaches(await chat.ask("More.", Say("Work remains, so continue me.")), "done")
    assert (story["decisions"], len(chat.prompts)) == ([], 2)


async def test_work_waits_for_a_background_command_whose_end_starts_no_turn_but_ours(chat):
    request = await chat.ask("Go.", run("until test -e go; do sleep 0.05; done", yield_time_ms=50), *REPORT)
    await chat.held(request, "effect_running")
    await chat.hears(await chat.say("/ps"), "until test -e go")
    chat.expect(SECOND, DONE)
    (chat.path / "go").touch()
    await chat.reaches(request, "done")
    assert (len(chat.model_calls), "one automatic continuation" in chat.prompts[1]) == (5, True)


async def test_a_stop_is_confirmed_once_no_command_is_left_and_a_pause_is_resumed(chat):
    request = await chat.ask("Build.", SERVER, run("setsid sleep 600 & sleep 600; touch built"), DONE)
    await until(lambda: len(chat.running("sleep")) == 3)
    await chat.hears(await chat.say("/stop"), "Stopped:")
    assert (chat.running("sleep"), (await chat.audit(request))["state"], chat.read("built")) == ([], "stopped", None)

    request, _ = await chat.begin("Go.", FIRST)
    await chat.hears(await chat.say("/pause"), "Paused")
    await chat.ask("/resume", SECOND, DONE)
    await chat.reaches(request, "done")
    assert chat.read("effects") == "first\nsecond\n"


async def test_a_refused_turn_is_retried_and_one_that_was_cut_off_is_continued(chat):
    chat.expect(Fail(429))
    chat.expect(FIRST, Fail(529))
    story = await chat.reaches(await chat.ask("Go.", SECOND, DONE), "done")
    assert [turn["id"].partition("/")[2] for turn in story["turns"]] == ["", "retry-1", "work-1"]
    assert chat.read("effects") == "first\nsecond\n"


async def test_a_goal_goes_on_until_its_check_passes_in_the_sandbox(world):
    chat = world.chat(agent="claude", check="touch ../outside-check; cat fixed")
    chat.expect(FIRST, *REPORT)
    chat.expect(SECOND, DONE)
    summary = await chat.hears(await chat.ask("/goal Fix it.", run("touch fixed"), DONE), "The goal is done")
    assert ("check passed" in summary.text, "cat: fixed: No such file" in chat.prompts[-1]) == (True, True)
    assert chat.read("../outside-check") is None


async def test_a_grant_is_a_boundary_for_file_tools_and_commands_and_git_still_works(world, chat):
    (theirs := world.chat(agent="claude").path / "theirs").write_text("their-secret")
    config, hook = chat.read(".git/config"), ".git/hooks/pre-commit"
    reads = [Tool("Read", {"file_path": str(path)}) for path in (theirs, world.service.config_file)]
    writes = (patch(f"*** Add File: {hook}\n+x"), patch("*** Update File: .git/config\n@@\n-[core]\n+[other]"))
    tries = run(f"cat {theirs} {world.service.config_file}; echo x >> {hook}; echo x >> .git/config; env")
    commit = run("touch file && git add -A && git commit -qm Mine")
    await chat.reaches(await chat.ask("Go.", *reads, *writes, tries, commit, DONE), "done")
    shown = json.dumps(chat.model_calls[-1].body)
    for secret in ("their-secret", world.lark.encrypt_key, world.service.env["ANTHROPIC_API_KEY"]):
        assert secret not in shown
    assert (chat.read(hook), chat.read(".git/config")) == (None, config)
    assert git(chat.path, "show", "--format=%s", "--name-only").split() == ["Mine", "file"]
    await chat.output_of("git remote add upstream https://example.invalid/app.git")
    assert git(chat.path, "remote") == "upstream"


async def test_a_listed_host_needs_no_card_and_another_gets_one(chat):
    async with PackageIndex.serving("127.0.0.2") as index, PackageIndex.serving("127.0.0.3") as other:
        chat.set(download_hosts=[index.host])
        request = await chat.ask("Go.", run(pip_install(index)), run(fetch(other.url)), DONE)
        card = await chat.hears(request, f"reach {other.host}")
        assert (other.requests, "tiny for Python" in chat.model_calls[-1].outputs[0]) == ([], True)
        await chat.click(card, "Allow")
        await chat.reaches(request, "done")
    assert f"{other.host} answers" in chat.model_calls[-1].outputs[-1]


async def test_an_approval_and_a_report_both_wait_through_a_crash(crashing):
    chat, outside = crashing.chat(agent="claude"), crashing.folder / "outside"
    request, gate = await chat.begin("Go.", FIRST, then=[escalated(f"echo x >> {outside}"), *REPORT])
    await crashing.service.stop(signal.SIGKILL)
    gate.set()
    await until(lambda: any("outside" in it.read_text() for it in crashing.service.data_dir.glob("*witness/*.json")))
    await crashing.service.start()
    card = await chat.hears(request, "Run this command?")
    await crashing.restart()
    chat.expect(SECOND, DONE)
    await chat.click(card, "Allow")
    story = await chat.reaches(request, "done")
    assert (len(story["questions"]), outside.read_text(), chat.read("effects")) == (1, "x\n", "first\nsecond\n")


@contextlib.asynccontextmanager
async def cutting(world, delivered):
    """Stand between Carryon and the relay, and cut the connection at the first `start_turn`, before its reply."""
    socket = Path((await world.service.db.read(runtimes.current, "claude")).socket)
    real, cuts = socket.rename(socket.with_suffix(".real")), []

    async def copy(reader, writer):
        with contextlib.closing(writer):
            async for line in reader:
                if b'"start_turn"' in line and not cuts:
                    cuts.append(line)
                    writer.write(line if delivered else b"")
                    return
                writer.write(line)

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_unix_connection(real, limit=2**24)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    await asyncio.start_unix_server(serve, socket, limit=2**24)
    await world.restart()
    yield cuts
    real.replace(socket)


@pytest.mark.parametrize("delivered", [True, False])
async def test_a_turn_in_doubt_runs_once(crashing, delivered):
    chat = crashing.chat(agent="claude")
    async with cutting(crashing, delivered) as cuts:
        story = await chat.reaches(request := await chat.ask("Go.", FIRST, DONE), "done")
    adopted = [entry for entry in crashing.log("turn_adopted") if entry["turn"] == request.id]
    assert (len(cuts), bool(adopted), len(story["turns"])) == (1, delivered, 1)
    assert (chat.prompts, chat.read("effects")) == (["Go."], "first\n")


@pytest.mark.parametrize("broken", [False, True], ids=["missing", "broken"])
async def test_without_a_working_sandbox_nothing_runs_and_the_fix_is_named(own_world, broken):
    if broken:
        own_world.put_on_path("bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    else:
        for name in ("cat", "git", "head", "mktemp", "mv", "rm"):
            own_world.put_on_path(name, f'exec {shutil.which(name)} "$@"')
        own_world.service.env["PATH"] = str(own_world.folder / "bin")
    own_world.chat(agent="claude")
    served = await own_world.cli("serve")
    assert (served.returncode, "install your distribution's bubblewrap" in " ".join(served.stderr.split())) == (1, True)
    assert own_world.model.calls == []
