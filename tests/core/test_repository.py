"""Which changes to git's config a command may ask for, and what the search for traps finds."""

import asyncio
import os

import psutil
import pytest

from config.settings import Settings
from core.sandbox import programs, subprocesses, untrusted_files
from core.sandbox.repository import protection, tracking, traps
from core.workspace import git as reading
from tests.journeys.chat import git
from tests.waiting import until

PRESENT = {"remote.origin.url": ["/srv/app.git"]}


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "data").mkdir()
    return Settings.model_construct(data_dir=tmp_path / "data", shared_dir=tmp_path / "shared")


@pytest.fixture
def project(tmp_path):
    git(tmp_path, "init", "--quiet", "project")
    return tmp_path / "project"


@pytest.mark.parametrize(
    ("key", "values", "allowed"),
    [
        ("branch.a.b/c.merge", ["refs/heads/x"], True),
        ("branch.x.remote", ["origin"], True),
        ("branch.x.remote", [], True),
        ("remote.fork.url", ["git@example.invalid:team/app.git"], True),
        ("user.email", ["a@example.invalid"], True),
        ("branch.x.remote", ["folder"], False),
        ("branch.x.pushremote", ["/tmp/planted"], False),
        ("remote.pushdefault", ["folder"], False),
        ("remote.fork.url", ["/tmp/planted"], False),
        ("remote.fork.url", ["ext::sh -c planted"], False),
        ("remote.fork.url", ["ssh://-oProxyCommand=planted/x"], False),
        ("remote.origin.url", [], False),
        ("remote.origin.pushurl", ["https://example.invalid/theirs"], False),
        ("remote.origin.receivepack", ["planted"], False),
        ("submodule.lib.update", ["!planted"], False),
        ("core.bare", ["true"], False),
        ("core.hookspath", [], False),
        ("alias.st", ["!planted"], False),
        ("include.path", ["../planted"], False),
        ("rebase.instructionformat", ["%s%nexec planted"], False),
        ("gc.recentobjectshook", ["planted"], False),
        ("remote.origin.mirror", ["true"], False),
        ("a.future.key", ["planted"], False),
    ],
)
def test_only_harmless_changes_are_made_on_request(key, values, allowed):
    assert tracking.allowed(key, {key: values}, PRESENT) is allowed


async def test_a_forged_request_reads_no_link_and_waits_for_no_pipe(settings, project, tmp_path):
    store, before = project / ".git", (project / ".git" / "config").read_text()
    (secret := tmp_path / "secret").write_text("[user]\nname = canary\n")
    (store / "carryon-link.new").symlink_to(secret)
    os.mkfifo(store / "carryon-pipe.new")
    (store / "carryon-answer.new").write_text("not a config")
    (store / "carryon-answer.refused").symlink_to(secret)
    for name in ("link", "pipe", "answer"):
        (store / f"carryon-{name}.old").touch()
    await tracking.answer(settings, store)
    assert (store / "config").read_text() == before and secret.read_text().endswith("canary\n")
    assert [*store.glob("carryon-*.new"), *store.glob("carryon-*.done")] == []


async def test_fresh_clones_and_submodules_hold_no_trap(settings, project):
    git(project, "commit", "--allow-empty", "--message", "One")
    git(project, "clone", "--quiet", ".", "clone")
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "./", "lib")
    git(project, "worktree", "add", "tree")
    found = await traps.survey(settings, project)
    assert found.traps == [] and len(found.configs) == 3


async def test_traps_are_found_in_ignored_folders_and_behind_links(settings, project, tmp_path):
    (project / ".gitignore").write_text("*")
    for name in ("deep/down", "linked", "piped"):
        git(project, "init", "--quiet", name)
    (project / "deep/down/.git/hooks/pre-commit").write_text("planted")
    (project / "linked/.git/hooks").rename(project / "moved")
    (project / "linked/.git/hooks").symlink_to(project / "moved")
    (project / "piped/.git/config").unlink()
    os.mkfifo(project / "piped/.git/config")
    (tmp_path / "detour").symlink_to(project)
    (project / "deep/.git").write_text(f"gitdir: {tmp_path}/detour/linked/.git\n")
    found = {str(trap.path.relative_to(project)) for trap in (await traps.survey(settings, project)).traps}
    assert found == {"deep/down/.git/hooks/pre-commit", "linked/.git/hooks", "piped/.git/config", "deep/.git"}


async def test_a_spoilt_repository_is_unknown_and_never_taken_for_the_one_around_it(settings, project):
    git(project, "commit", "--allow-empty", "--message", "Outer")
    git(project, "init", "--quiet", "inner")
    inner = project / "inner"
    assert await reading.head(settings, inner) is None
    (inner / ".git" / "HEAD").unlink()
    assert reading.stores(inner) == (inner / ".git",)
    assert await reading.head(settings, inner) == reading.UNKNOWN


async def test_a_nested_repositorys_own_hooks_folder_is_searched_and_a_skipped_folder_is_not(settings, project):
    for name in ("inner", "hidden"):
        git(project, "init", "--quiet", name)
        git(project / name, "config", "core.hooksPath", "hooks")
        (project / name / "hooks" / "no-hook").mkdir(parents=True)
        (project / name / "hooks" / "pre-commit").write_text("planted")
    found = await traps.survey(settings, project, skipped=[str(project / "hidden")])
    assert [trap.path for trap in found.traps if not trap.key] == [project / "inner" / "hooks" / "pre-commit"]


async def test_a_git_that_does_not_answer_makes_no_config_a_trap(settings, project, monkeypatch):
    git(project, "config", "user.name", str(project))
    monkeypatch.setattr(programs, "search_path", lambda _: "/nonexistent")
    with pytest.raises(reading.NoAnswer):
        await traps.survey(settings, project)


async def test_hooks_that_a_conditional_include_names_are_protected(settings, project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".gitconfig").write_text('[includeIf "onbranch:later"]\npath = work\n')
    (tmp_path / "work").write_text("[core]\nhooksPath = .githooks\n")
    assert project / ".githooks" in await protection.paths(settings, project)


def test_a_pointer_counts_only_if_it_leads_to_this_folders_own_repository(project, tmp_path):
    git(project, "commit", "--allow-empty", "--message", "One")
    git(project, "worktree", "add", str(tmp_path / "tree"))
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "./", "lib")
    git(tmp_path, "init", "--quiet", "--separate-git-dir", "store", "apart")
    store, own = project / ".git", project / ".git" / "worktrees" / "tree"
    assert reading.stores(tmp_path / "tree") == (store, own)
    assert reading.stores(project / "lib") == (store / "modules" / "lib",)
    assert reading.stores(tmp_path / "apart") == (tmp_path / "store",)
    for folder in ("notes", "ssh"):
        (tmp_path / folder).mkdir()
    (tmp_path / "ssh" / "config").touch()
    for target in (tmp_path / "ssh", store, own, store / "modules" / "lib"):
        (tmp_path / "notes" / ".git").write_text(f"gitdir: {target}\n")
        assert reading.stores(tmp_path / "notes") == ()


def test_no_link_is_followed_on_the_way_to_a_file(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real" / "config").write_text("kept")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with pytest.raises(OSError):
        untrusted_files.overwrite(tmp_path / "link" / "config", b"lost")
    assert untrusted_files.read(tmp_path / "real" / "config", 10) == b"kept"


@pytest.mark.parametrize("ending", ["deadline", "cancellation"])
async def test_a_program_that_hangs_is_killed_with_its_children(tmp_path, ending):
    script = f"sleep 600 & echo $! > {tmp_path}/draft; mv {tmp_path}/draft {tmp_path}/pid; wait"
    task = asyncio.create_task(subprocesses.run(["/bin/sh", "-c", script], {}, 2 if ending == "deadline" else 600))
    await until((tmp_path / "pid").exists)
    if ending == "cancellation":
        task.cancel()
    with pytest.raises(subprocesses.DidNotFinish if ending == "deadline" else asyncio.CancelledError):
        await task
    pid = int((tmp_path / "pid").read_text())
    await until(lambda: not any(it.pid == pid and it.status() != "zombie" for it in psutil.process_iter()))
