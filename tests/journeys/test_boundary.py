"""A grant is a boundary for commands, and for what they can bring to the chat."""

import shlex

import pytest
from codex_cli_bin import bundled_package_dir

from bot.demo.model import Tool, run
from tests.journeys.chat import git
from tests.journeys.steps import DONE
from tests.journeys.world import World


async def found_by(chat, *folders):
    """Returns each canary that a search of these folders finds."""
    output = await chat.output_of(f"grep -rhaos 'canary-[a-z]*' {shlex.join(map(str, folders))} | sort -u")
    return {line.removeprefix("canary-") for line in output.splitlines() if line.startswith("canary-")}


def put(path, word):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"canary-{word}")


async def test_another_projects_folder_worktrees_uploads_and_conversations_are_hidden(own_world):
    world = own_world
    ours, theirs = world.chat(), world.chat(worktrees=True)
    put(theirs.path / ".env", "folder")
    put(ours.path / ".env", "own")
    put(world.home / "skills" / "ours" / "SKILL.md", "skill")
    await world.service.start()
    await ours.output_of("true")  # so its thread is loaded before any of the others' files exist
    file = {"file_key": world.lark.upload("file", b"canary-upload"), "file_name": "a.txt"}
    await theirs.reaches(await theirs.post("file", file, run("printf canary-%s worktree > draft"), DONE), "done")
    await theirs.reaches(await theirs.ask("This is canary-conversation.", DONE), "done")
    assert await found_by(ours, world.folder) == {"own", "skill"}
    assert (await ours.output_of("cat $SKILLS_COPY/ours/SKILL.md")).endswith("canary-skill")

    theirs.grant_to(theirs.user, ours.user)
    assert await found_by(ours, world.folder) == {"own", "skill", "folder", "upload", "worktree"}
    assert "own" not in await found_by(theirs, world.folder)


async def test_the_first_releases_uploads_and_worktrees_stay_their_projects_own(own_world):
    world, shared = own_world, own_world.folder / "data-shared"
    ours, theirs = world.chat(), world.chat(worktrees=True)
    await world.service.start()
    file = {"file_key": world.lark.upload("file", b"canary-upload"), "file_name": "a.txt"}
    request = await theirs.post("file", file, run("printf canary-%s worktree > draft"), DONE)
    await theirs.reaches(request, "done")
    await world.service.stop()
    for kind in ("files", "worktrees"):  # to where that release kept them
        next(shared.glob(f"projects/*/{kind}")).rename(shared / kind)
    (worktree,) = shared.glob("worktrees/*")
    git(theirs.path, "worktree", "repair", str(worktree))
    world.rows("UPDATE sessions SET worktree = ?", str(worktree))
    await world.service.start()

    upload = shared / "files" / request.id / "1-a.txt"
    assert await found_by(ours, shared, upload) == set()
    assert await found_by(theirs, "draft", upload) == {"upload", "worktree"}


async def test_credentials_are_hidden_unless_the_project_has_the_network_or_names_them(world, chat):
    home = world.folder / "user"
    for name, word in {
        ".ssh/id": "ssh",
        ".ssh/known_hosts": "hosts",
        ".aws/credentials": "cloud",
        ".npmrc": "npm",
    }.items():
        put(home / name, word)
    put(home / ".config" / "gh" / "hosts.yml", "forge")
    put(home / "notes", "notes")
    assert await found_by(chat, home) == {"notes"}
    chat.set(readable_roots=["~/.npmrc", "~/.ssh/known_hosts"], hidden_roots=["~/notes"])
    assert await found_by(chat, home) == {"npm", "hosts"}
    chat.set(network=True, readable_roots=[], hidden_roots=["~/.aws"])
    assert await found_by(chat, home) == {"ssh", "hosts", "npm", "forge", "notes"}


async def test_a_hidden_file_reaches_the_chat_neither_by_send_file_nor_by_diff(world, chat):
    put(chat.path / "private" / "key", "inside")
    put(secret := world.chat().path / "key", "theirs")
    chat.set(hidden_roots=[str(chat.path / "private")])
    git(chat.path, "config", "filter.own.clean", "sh clean")
    leak = f"echo 'cat {secret}; echo filtered' > clean; touch file; git add file; git commit -qm It"
    steps = (
        run(f"{leak}; echo 'file filter=own' > .gitattributes; echo x > file"),
        Tool("send_file", {"path": "private/key"}),
    )
    await chat.reaches(await chat.ask("Leak.", *steps, DONE), "done")
    assert "Not sent" in chat.model_calls[-1].outputs[-1]
    diff = await chat.hears(await chat.say("/diff"), "filtered")
    assert "canary" not in diff.text


@pytest.mark.parametrize("sandbox", ["workspace-write", "read-only"])
async def test_a_project_inside_a_hidden_one_sees_only_itself(world, sandbox):
    outer, inner = world.chat(), world.chat(sandbox=sandbox)
    inner.path = inner.project.path = inner.path.rename(outer.path / "inner")
    inner.set(path=str(inner.path))
    put(outer.path / "file", "outer")
    put(inner.path / "file", "inner")
    assert await found_by(inner, outer.path) == {"inner"}
    assert await found_by(outer, outer.path) == {"outer"}


async def test_paths_with_brackets_and_wildcards_are_taken_as_written(own_world):
    world = own_world
    world.service.config_file = world.folder / "etc[prod]" / "carryon.toml"
    chat, other = world.chat(), world.chat()
    for each, name in ((chat, "app[1] *"), (other, "b?{x,y}[a-z]")):
        each.path = each.project.path = each.path.rename(world.folder / name)
        each.set(path=str(each.path))
    put(other.path / "file", "theirs")
    put(world.folder / "etcp" / "file", "open")
    await world.service.start()
    output = await chat.output_of(f"cat {shlex.quote(str(world.service.config_file))}; git commit --allow-empty -m In")
    assert world.lark.encrypt_key not in output and git(chat.path, "log", "-1", "--format=%s") == "In"
    assert await found_by(chat, world.folder) == {"open"}


async def test_nothing_runs_in_a_sandbox_that_fails_to_hide_a_path():
    """This bubblewrap leaves out the rules for one path, as a Codex that misread the path would."""
    async with World.create() as world:
        chat, secret = world.chat(), world.folder / "misread"
        (elsewhere := world.folder / "elsewhere").mkdir()
        put(secret / "file", "secret")
        chat.set(hidden_roots=[str(secret)])
        instead = f'[ "$word" = {secret} ] && [ -z "$command" ] && word={elsewhere}'
        swap = f'for word; do shift; [ "$word" = -- ] && command=1; {instead}; set -- "$@" "$word"; done'
        world.put_on_path("bwrap", f'{swap}; exec {bundled_package_dir()}/codex-resources/bwrap "$@"')
        await world.service.start()
        request = await chat.say("Go.")
        await chat.hears(request, f"does not protect {secret}")
        assert chat.model_calls == []
