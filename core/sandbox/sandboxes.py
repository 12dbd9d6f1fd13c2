"""Working out a project's sandbox, and creating what it needs."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from config.settings import Settings
from core.access import rule
from core.agents.base import Agent, AgentConfig
from core.agents.errors import CannotStart
from core.agents.types import Access, Sandbox
from core.runtime.files import RuntimeFiles
from core.sandbox import boundary, local_hosts, package_tools, shared_folder, start_up
from core.sandbox.boundary import CannotConfine
from core.sandbox.confined import Confined
from core.sandbox.repository import authors, protection, tracking
from core.sandbox.untrusted_files import resolved
from core.workspace import git
from storage.db.database import Database


@dataclass(frozen=True)
class Sandboxes:
    """Each method raises CannotConfine, GitFailed or CannotStart if no command may run."""

    config: AgentConfig
    agent: Agent
    db: Database | None
    """This has the stored grants. Without it, as in a check that runs nobody's request, no other project is read."""
    others: Mapping[str, Agent] = field(default_factory=dict)
    """These are the other agents, by name. Their private paths are hidden too."""

    @classmethod
    def of(cls, config: AgentConfig, name: str, agents: Mapping[str, Agent], db: Database | None) -> Self:
        return cls(config, agents[name], db, {key: agent for key, agent in agents.items() if key != name})

    async def for_turn(self, name: str, folder: Path) -> Sandbox:
        """Return a project's sandbox once a probe has shown that it holds."""
        sandbox = await self.for_project(name, folder)
        await self.proven(sandbox.access)
        return sandbox

    async def for_project(self, name: str, folder: Path | None = None) -> Sandbox:
        """`folder` is a session's worktree, if it has one."""
        settings = self._settings_with(name)
        project = settings.projects[name]
        folder = folder or project.path
        hosts = () if project.network else project.download_hosts
        visible = await self._visible_from(settings, name)
        try:
            access, env = await asyncio.to_thread(self._set_up, settings, name, folder, hosts, visible)
        except OSError as error:
            raise CannotConfine(f"{error.filename or folder} cannot be used: {error.strerror or error}.") from None
        if project.writable:
            access = replace(access, protected=(*access.protected, *await protection.paths(settings, folder)))
        return Sandbox(access, project.network, env, settings.approvers(project), hosts)

    async def boundary(self, name: str, folder: Path) -> Access:
        """Return what the project's commands may read and write, without creating or changing anything."""
        settings = self._settings_with(name)
        return await asyncio.to_thread(self._access, settings, name, folder, await self._visible_from(settings, name))

    async def proven(self, access: Access, network: bool = False) -> Confined:
        """Return a way to run Carryon's own commands with this access, once a probe has shown that it holds."""
        if not self.agent.guarantees.confines:
            raise CannotConfine(f"{self.agent.label} cannot keep its commands inside a sandbox.")
        await (confined := Confined(self.agent, access, network)).prove()
        return confined

    def _settings_with(self, name: str) -> Settings:
        """The config may be saved at any moment, so one sandbox is worked out from one version of it."""
        if name not in (settings := self.config.settings).projects:
            raise CannotConfine(f"The project {name} has been removed.")
        return settings

    def _private_paths(self, settings: Settings) -> Iterator[Path]:
        """Another agent is asked only if it is used here, since that may start it."""
        yield from self.agent.private_paths()
        for name, agent in self.others.items():
            yield (home := settings.agents[name].home)
            if name in settings.agents_in_use or RuntimeFiles(settings.data_dir, name).log.exists():
                try:
                    yield from agent.private_paths()
                except (CannotStart, OSError):  # That it is broken must not stop this agent, nor expose its login.
                    yield from (resolved(path) for path in home.glob("*") if path.is_symlink())

    async def _visible_from(self, settings: Settings, name: str) -> set[str]:
        return await self.db.read(rule.visible_from, settings, name) if self.db else {name}

    def _access(self, settings: Settings, name: str, folder: Path, visible: set[str]) -> Access:
        own = [*self._private_paths(settings)]
        return boundary.access(settings, self.config.path, name, folder, own, visible)

    def _set_up(
        self, settings: Settings, name: str, folder: Path, hosts: tuple[str, ...], visible: set[str]
    ) -> tuple[Access, dict[str, str]]:
        project, search_path = settings.projects[name], os.environ.get("PATH", os.defpath)
        shared_folder.create(settings)
        if project.writable and project.git_write and (stores := git.stores(folder)):
            protection.seal(stores)
            if stand_in := tracking.install(settings):
                search_path = f"{stand_in}{os.pathsep}{search_path}"
        access = self._access(settings, name, folder, visible)
        passed_on = {name: os.environ[name] for name in project.env if name in os.environ}
        env = package_tools.set_up(settings, name, access) | passed_on | {"PATH": search_path}
        lines = local_hosts.start_up_lines(hosts)
        if project.writable:
            lines.append(authors.start_up_line(passed_on))
            env |= authors.variables(settings, name, folder, passed_on)
        return access, env | start_up.set_up(settings.shared_with(name) / "shell", lines, env)
