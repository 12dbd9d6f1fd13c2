"""A commit names the person who asked for it."""

import shutil
import subprocess

from bot.demo.model import run
from tests.journeys.chat import git
from tests.journeys.steps import DONE, REPORT
from tests.waiting import until

NAME = '测试 "$(touch named)" `id`; \\ #1'


def commit(subject, program="git"):
    return f"{program} commit --quiet --allow-empty --message {subject}"


async def test_two_people_take_turns_in_one_session_on_a_machine_without_a_git_identity(world):
    chat = world.chat(group=True)
    first, second = chat.user, f"{chat.user}_unnamed"
    chat.grant_to(first, second)
    world.lark.names[first] = NAME
    subprocess.run(["git", "config", "--remove-section", "user"], cwd=chat.path, check=True)

    later = run(f"until [ -e go ]; do sleep 0.05; done; {commit('Background')}; touch gone", yield_time_ms=250)
    await chat.reaches(await chat.ask("One.", run(commit("First")), later, DONE), "done")
    await chat.hears(await chat.say("/keep"), "stays running")
    its_own_way = commit("Second", f"{shutil.which('git')} -c user.name=Agent")
    request, gate = await chat.begin("Two.", run(its_own_way), then=REPORT, sender=second)
    source = chat.gate_source(request)
    gate.set()
    await until(lambda: source.hits)
    await chat.reaches(await chat.ask("Three.", run(commit("Third")), DONE), "done")
    chat.expect(run(f"touch go; until [ -e gone ]; do sleep 0.05; done; {commit('Continued')}"), DONE)
    source.gate.set()
    await chat.reaches(request, "done")

    named, unnamed = f"{NAME} <{first}@carryon.invalid>", f"{second} <{second}@carryon.invalid>"
    log = git(chat.path, "log", "--reverse", "--format=%s|%an <%ae>").splitlines()[1:]
    assert [line.split("|") for line in log] == [
        ["First", named],
        ["Second", unnamed],
        ["Third", named],
        ["Background", named],
        ["Continued", unnamed],
    ]
    assert git(chat.path, "log", "-1", "--format=%cn <%ce>") == "Carryon <carryon@carryon.invalid>"
    assert chat.read("named") is None


async def test_in_a_worktree_the_machine_stays_the_committer_and_a_tests_own_repository_is_left_alone(world):
    chat = world.chat("code", worktrees=True)
    world.lark.names[chat.user] = "Tester"
    show = "git log -1 --format='%an, %cn.'"
    fixture = f"cd $(mktemp -d) && git init -q && {commit('Fixture', 'git -c user.name=Own -c user.email=a@b.invalid')}"
    output = await chat.output_of(f"{commit('Work')}; {show}; {fixture} && {show}")
    assert "Tester, Test." in output and "Own, Own." in output
