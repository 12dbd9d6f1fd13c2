"""Git's config is read-only in the sandbox, and everyday commands that change it work all the same."""

import pytest

from tests.journeys.chat import git


@pytest.fixture
def origin(world, chat):
    """A remote that commands can reach without the network."""
    (remotes := world.folder / f"remotes-{chat.id}").mkdir()
    git(remotes, "init", "--quiet", "--bare", "origin")
    git(chat.path, "remote", "add", "origin", str(remotes / "origin"))
    git(chat.path, "push", "--quiet", "origin", "HEAD:refs/heads/theirs")
    chat.set(writable_roots=[str(remotes)])
    return remotes / "origin"


@pytest.mark.parametrize("worktrees", [False, True])
async def test_pushing_switching_and_renaming_keep_track_of_the_upstream(chat, origin, worktrees):
    chat.set(worktrees=worktrees)
    with (chat.path / ".git" / "config").open("a") as config:
        config.write("# The owner's remark.\n[core]\neditor = vi\n[alias]\nsw = switch -q\n")
    hook = chat.path / ".git" / "hooks" / "pre-push"
    hook.write_text(f"#!/bin/sh\nunset GIT_DIR; cd {origin.parent} && git init -q hook && git -C hook status -s\n")
    hook.chmod(0o755)
    output = await chat.output_of(
        "git switch -qc mine && git commit -qm One --allow-empty && git push -qu origin mine"
        " && git -C . branch -m mine renamed && git rev-parse --abbrev-ref @{u}"
        " && git sw theirs && git pull -q && git status -sb && echo all worked"
    )
    assert output.endswith("origin/mine\n## theirs...origin/theirs\nall worked\n")
    upstreams = git(chat.path, "for-each-ref", "--format=%(refname:short) %(upstream:short)", "refs/heads").splitlines()
    assert {"renamed origin/mine", "theirs origin/theirs"} <= set(upstreams)
    assert (
        git(origin, "log", "-1", "--format=%s", "mine") == "One"
        and (origin.parent / "hook" / ".git" / "config").exists()
    )
    config = chat.read(".git/config")
    assert 'branch "mine"' not in config and "# The owner's remark." in config and "editor = vi" in config
    assert [*(chat.path / ".git").glob("carryon-*")] == []


async def test_a_remote_with_a_network_address_can_be_added(chat):
    await chat.output_of("git remote add upstream https://example.invalid/app.git && git config user.name 'A B'")
    assert git(chat.path, "remote", "get-url", "upstream") == "https://example.invalid/app.git"
    assert git(chat.path, "config", "--local", "user.name") == "A B"


async def test_what_cannot_be_made_safe_fails_clearly_and_the_agent_is_told_in_advance(chat, origin):
    before = chat.read(".git/config")
    commands = (
        "config core.pager here",
        "remote rename origin theirs",
        "remote add local ./here",
        "remote set-url origin https://example.invalid/x",
    )
    output = await chat.output_of("; ".join(f"git {words}; echo exit $?" for words in commands))
    assert output.count("cannot be changed from inside the sandbox") == output.count("exit 1\n") == 4
    assert "core.pager" in output and chat.read(".git/config") == before
    assert git(chat.path, "branch", "--remotes") == "origin/theirs"
    assert "hooks and config are read-only" in str(chat.model_calls[0].body["input"])


async def test_other_repositories_are_left_to_git(chat):
    output = await chat.output_of(
        "git init -q other && cd other && git config core.editor ed && git config core.editor"
    )
    assert output.endswith("ed\n")
