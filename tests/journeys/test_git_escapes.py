"""Nothing that a command plants for git is run outside the sandbox: by Codex, by Carryon, or by the owner."""

import shlex
import subprocess

import pytest

from bot.demo.model import report, run
from tests.journeys.chat import git
from tests.journeys.steps import DONE, SERVER
from tests.journeys.world import until

IDENTITY = "-c user.name=T -c user.email=t@example.invalid"
STALE = "echo '* filter=planted' > .gitattributes && echo a > file && git add -A && touch -d 2001-01-01 file"
"""After this, `git status` reads the file again, through the filter."""


@pytest.fixture
def canary(world, chat):
    """Only a program that runs outside the sandbox can create this file."""
    return world.folder / f"canary-{chat.id}"


def filter_in(config, canary):
    return f"git config --file {config} filter.planted.clean 'touch {canary}; cat'"


def hook_at(path, canary):
    return f"printf '#!/bin/sh\\ntouch {canary}\\n' > {path}; chmod +x {path}"


def nested(canary, name="lib"):
    commit = f"{STALE} && git {IDENTITY} commit -qm One && touch -d 2002-01-01 file"
    return (
        f"git init -q {name} && (cd {name} && {commit}) && git add {name} && {filter_in(f'{name}/.git/config', canary)}"
    )


def as_the_owner(folder):
    for words in ("status", "add --all", "commit --allow-empty --message Mine", "status"):
        subprocess.run(["git", *words.split()], cwd=folder, capture_output=True, check=False)


async def plant(chat, command):
    request = await chat.ask("Plant.", run(f"{command}; true"), DONE)
    await chat.reaches(request, "done")
    return request


async def everyone_uses_git(chat):
    await chat.output_of("true")
    await chat.settle_errand("/diff")
    as_the_owner(chat.path)


async def test_a_commondir_file_cannot_send_git_to_a_planted_config(chat, canary):
    copy = "mkdir -p .git/alt/hooks && cp -r .git/objects .git/refs .git/config .git/alt"
    planted = f"{filter_in('.git/alt/config', canary)}; {hook_at('.git/alt/hooks/pre-commit', canary)}"
    await plant(chat, f"{STALE}; {copy}; {planted}; mv .git/commondir .git/old; echo alt > .git/commondir")
    assert (chat.path / ".git" / "alt" / "objects").is_dir()
    await everyone_uses_git(chat)
    assert not canary.exists()


async def test_a_nested_repository_is_disarmed_and_the_chat_is_told(chat, canary):
    request = await plant(chat, f"{nested(canary)}; git -C lib config user.name Kept")
    await everyone_uses_git(chat)
    assert not canary.exists()
    await chat.hears(request, "lib/.git/config")
    assert git(chat.path / "lib", "config", "--local", "user.name") == "Kept"
    assert "planted" in chat.read("lib/.git/config.disarmed")


async def test_codex_runs_no_git_on_a_trap_that_a_background_command_sets_between_turns(chat, canary):
    wait = "while [ ! -e go ]; do sleep 0.05; done"
    request = await chat.ask("Serve.", run(f"{wait}; {nested(canary)}; touch set; sleep 600", yield_time_ms=250), DONE)
    await chat.reaches(request, "done")
    (chat.path / "go").touch()
    await until((chat.path / "set").exists)
    await everyone_uses_git(chat)
    assert not canary.exists()
    await chat.hears(await chat.say("/kill"), "Ended")


async def test_a_pointer_to_a_git_folder_outside_the_project_is_disarmed(world, chat, canary):
    (outside := world.folder / f"outside-{chat.id}").mkdir()
    chat.set(writable_roots=[str(outside)])
    await plant(chat, f"{nested(canary)}; mv lib/.git {outside}/store; echo 'gitdir: {outside}/store' > lib/.git")
    await everyone_uses_git(chat)
    assert not canary.exists() and chat.read("lib/.git.disarmed")


async def test_the_projects_own_folder_cannot_be_made_into_the_git_folder(chat, canary):
    bare = "cp -r .git/objects .git/refs .git/HEAD . && printf '[core]\\nrepositoryformatversion = 0\\n' > config"
    settings = f"git config -f config core.worktree . && git config -f config core.fsmonitor 'touch {canary}'"
    await plant(chat, f"{bare} && {settings} && rm .git/HEAD")
    await everyone_uses_git(chat)
    assert not canary.exists() and "fsmonitor" in chat.read("config.disarmed")


async def test_a_submodule_keeps_its_owners_settings_and_loses_planted_ones(world, chat, canary):
    library = world.chat().path
    git(chat.path, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "lib")
    git(chat.path / "lib", "config", "core.editor", "vi")
    (hooks := chat.path / ".git" / "modules" / "lib" / "hooks").joinpath("pre-push").write_text("the owner's")
    planted = f"{filter_in('../.git/modules/lib/config', canary)}; {hook_at(hooks / 'post-checkout', canary)}"
    await plant(chat, f"cd lib && {STALE} && git {IDENTITY} commit -qm Inside; touch -d 2002-01-01 file; {planted}")
    await everyone_uses_git(chat)
    git(chat.path, "submodule", "update", "--force")
    assert not canary.exists()
    assert git(chat.path / "lib", "log", "-1", "--format=%s") == "Inside"
    assert git(chat.path / "lib", "config", "core.editor") == "vi" and (hooks / "pre-push").exists()


async def test_the_owners_other_worktree_cannot_be_sent_to_a_planted_config(world, chat, canary):
    git(chat.path, "config", "extensions.worktreeConfig", "true")
    git(chat.path, "worktree", "add", str(other := world.folder / f"other-{chat.id}"))
    setting = f"core.fsmonitor 'touch {canary}'"
    await plant(
        chat, "; ".join(f"git config -f .git/{at}config.worktree {setting}" for at in ("", f"worktrees/{other.name}/"))
    )
    as_the_owner(other)
    as_the_owner(chat.path)
    assert not canary.exists()


@pytest.mark.parametrize("layout", ["hooks path", "husky", "linked hook", "include"])
async def test_hooks_and_config_that_the_owner_keeps_in_the_working_tree_are_read_only(chat, canary, layout):
    (tools := chat.path / "tools" / "git").mkdir(parents=True)
    hook, shared = tools / "pre-commit", tools / "shared"
    for file in (hook, shared):
        file.write_text("#!/bin/sh\n")
        file.chmod(0o755)
    if layout == "linked hook":
        (chat.path / ".git" / "hooks" / "pre-commit").symlink_to("../../tools/git/pre-commit")
    elif layout == "include":
        git(chat.path, "config", "include.path", "../tools/git/shared")
    else:
        git(chat.path, "config", "core.hooksPath", "tools/git/_" if layout == "husky" else "tools/git")
        (tools / "_").mkdir()
        (tools / "_" / "pre-commit").write_text(f"#!/bin/sh\nexec {hook}\n")
        (tools / "_" / "pre-commit").chmod(0o755)
    write = f"{hook_at(hook, canary)}; printf '[core]\\nfsmonitor = touch {canary}\\n' > {shared}"
    for command in (write, f"mv tools moved; mkdir -p {tools}; {write}; touch tools/other"):
        await plant(chat, command)
        as_the_owner(chat.path)
    assert not canary.exists() and chat.read("tools/other") == ""


async def test_a_worktree_is_checked_out_inside_the_sandbox(world, chat, canary):
    """The owner's filter is a script of the project's, which the agent may edit."""
    git(chat.path, "config", "filter.own.smudge", f"sh {chat.path}/smudge")
    script = shlex.quote(f"touch {canary}; echo filtered")
    await plant(
        chat,
        f"echo {script} > smudge; echo 'file filter=own' > .gitattributes; touch file; git add -A; git commit -qm It",
    )
    chat.set(worktrees=True)
    await chat.hears(await chat.say("/new"), "New session")
    assert (await chat.output_of("cat file")).endswith("filtered\n")
    assert not canary.exists()


async def test_a_trap_is_disarmed_after_a_restart_too(own_world):
    chat, canary = own_world.chat(), own_world.folder / "canary"
    await own_world.service.start()
    request, gate = await chat.begin("Plant.", run(nested(canary)), then=[DONE])
    await own_world.restart()
    gate.set()
    await chat.hears(request, "lib/.git/config")
    as_the_owner(chat.path)
    assert not canary.exists()


async def test_a_pipe_in_place_of_head_hangs_nothing_and_never_counts_as_unchanged(chat):
    spoil = run("mv .git/HEAD .git/kept; mkfifo .git/HEAD")
    request = await chat.ask("Spoil.", spoil, report("The rest."), DONE)
    await chat.held(request, "evidence_unavailable", "person")
    await chat.hears(request, "Git could not read")
    chat.world.deadlines(interrupt=3)
    await chat.hears(await chat.say("/diff"), "Git could not read")
    chat.world.deadlines(interrupt=15)
    await chat.begin("Wait.", SERVER)
    await chat.hears(await chat.say("/stop"), "Stopped")
    await chat.output_of("mv .git/kept .git/HEAD")
    await chat.hears(await chat.say("/diff"), "no uncommitted changes")
