"""What `carryon doctor` says of each project: what its commands will be unable to do, and if its worktrees can start.

Each limit follows from the project's sandbox, and names the key that lifts it.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path

from bot.setup.findings import CheckResult, Status
from config.settings import Project, Settings
from core.agents.types import Access
from core.sandbox import boundary
from core.sandbox.boundary import CannotConfine
from core.workspace import git
from core.workspace.git import GitFailed

_APPROVERS = {
    "owner": "The agent may ask for more, and the person who made the request decides.",
    "admin": "The agent may ask for more, and an admin decides.",
    "never": "The agent may not ask for more.",
}


async def run(settings: Settings, config_file: Path) -> AsyncIterator[CheckResult]:
    for name, project in settings.local_projects.items():
        if project.fault:
            continue
        with contextlib.suppress(CannotConfine):  # The check of the sandbox reports this.
            access = boundary.access(settings, config_file, name, project.path, (), settings.visible_from(name))
            limits = [*_of_network(project), *_of_git(project), *_of_writing(project), *_of_reading(project, access)]
            lines = [f"In {name}, commands cannot:", *(f"- {limit}" for limit in limits)]
            lines.append(
                f"{_APPROVERS[settings.approvers(project)]} To change that: {_approval_keys(settings, project)}."
            )
            yield CheckResult("commands", Status.OK, "\n".join(lines))
        if finding := await _worktrees(settings, name, project):
            yield finding


def _of_network(project: Project) -> Iterator[str]:
    if project.network:
        if "SSH_AUTH_SOCK" in os.environ and "SSH_AUTH_SOCK" not in project.env:
            yield 'push with the keys of your SSH agent. To allow it: env = ["SSH_AUTH_SOCK"].'
        return
    if hosts := ", ".join(project.download_hosts):
        yield f"reach or install packages from any host but {hosts}. To allow another: download_hosts."
        yield "push or fetch over SSH, or with a remote on any other host. To allow it: network = true."
    else:
        yield "reach the network, or a server on this machine. To allow it: network = true."
        yield "download and install packages. To allow it: download_hosts."
        yield "push to a remote on another machine, or fetch from one. To allow it: network = true."
    yield "use Docker's socket, or any other Unix socket. To allow it: network = true. Docker gives them the machine."


def _of_git(project: Project) -> Iterator[str]:
    if not git.stores(project.path):
        yield "commit in the project's folder, which is in no git repository. To allow it: run `git init` there."
    elif not (project.writable and project.git_write):
        keys = {'sandbox = "workspace-write"': project.writable, "git_write = true": project.git_write}
        yield f"commit. To allow it: {' and '.join(key for key, is_set in keys.items() if not is_set)}."
    else:
        yield "change git's hooks, or its settings that run programs. No key allows it."


def _of_writing(project: Project) -> Iterator[str]:
    if not project.writable:
        yield 'write any file. To allow it: sandbox = "workspace-write".'
        return
    own = "the session's worktree" if project.worktrees else str(project.path)
    places = ", ".join([own, *map(str, project.writable_roots)])
    yield f"write outside {places}, their package caches and the temporary folder. To allow more: writable_roots."


def _of_reading(project: Project, access: Access) -> Iterator[str]:
    def hidden(paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if any(map(path.is_relative_to, access.hidden))]

    chosen = hidden(project.hidden_roots)
    if stores := [path for path in hidden(boundary.credential_stores()) if not any(map(path.is_relative_to, chosen))]:
        yield f"read the credentials in {', '.join(map(str, stores))}. To allow one: readable_roots."
    if chosen:
        yield f"read {', '.join(map(str, chosen))}. To allow one: take it out of hidden_roots."
    yield "read Carryon's config and records, or an agent's login. No key allows it."
    yield "see your own variables, such as a token. To pass one on: env."


def _approval_keys(settings: Settings, project: Project) -> str:
    """Where only an admin may approve and there is none, naming one changes it too."""
    return (
        "approvals" if settings.approvers(project) != "never" or project.approvals == "never" else "approvals, admins"
    )


async def _worktrees(settings: Settings, name: str, project: Project) -> CheckResult | None:
    def finding(status: Status, found: str, fix: str | None = None) -> CheckResult:
        return CheckResult("worktrees", status, f"{name}: {found}", fix)

    if not project.worktrees:
        unused = " and ".join(key for key in ("base_branch", "setup") if getattr(project, key))
        fix = f"Set worktrees = true, or remove {unused}."
        return finding(Status.WARNING, f"It has no worktrees, and so no use for {unused}.", fix) if unused else None
    if git.top(project.path) != project.path or not git.stores(project.path):
        return finding(Status.FAULT, f"{project.path} is not the top of a repository.", "Correct path, or worktrees.")
    base = project.base_branch or "HEAD"
    try:
        await git.run(settings, *git.location(project.path), "rev-parse", "--verify", f"{base}^{{commit}}")
    except GitFailed as error:
        fix = "Fetch or create that branch, or correct base_branch." if project.base_branch else "Make a first commit."
        return finding(Status.FAULT, f"Git does not find {base} ({error}).", fix)
    if project.setup and not project.writable:
        return finding(Status.WARNING, "It is read-only, so its setup is not run.", "Remove setup, or change sandbox.")
    set_up = (
        "Its setup was not tried." if project.setup else "It has no setup, so a new one has only what is committed."
    )
    return finding(Status.OK, f"Each worktree starts from {base}. {set_up}")
