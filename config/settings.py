"""This is the config file's schema. `example.toml` shows the defaults, and docs/configuration.md explains each key."""

import hashlib
import socket
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from config.fields import (
    DEFAULT_AGENT,
    ENV_PREFIX,
    AgentName,
    Approvers,
    ChatId,
    FailedCommands,
    Folder,
    HostName,
    Location,
    PromptText,
    Secret,
    UserId,
    Variable,
)
from config.tables import (
    DOMAIN,
    DOMAINS,
    AgentTable,
    Chat,
    Claude,
    Codex,
    Continuation,
    Deadlines,
    Grant,
    Lark,
    Metrics,
    Project,
    Retention,
    Server,
    Table,
    Trigger,
)

# The tables and the types of their values are public under this module's name.
__all__ = [
    "DEFAULT_AGENT",
    "DOMAIN",
    "DOMAINS",
    "ENV_PREFIX",
    "AgentName",
    "AgentTable",
    "Agents",
    "Approvers",
    "Chat",
    "ChatId",
    "Claude",
    "Codex",
    "Continuation",
    "Deadlines",
    "FailedCommands",
    "Folder",
    "Grant",
    "HostName",
    "Lark",
    "Location",
    "Metrics",
    "Project",
    "PromptText",
    "Retention",
    "Secret",
    "Server",
    "Settings",
    "Store",
    "Table",
    "Trigger",
    "UserId",
    "Variable",
]


class Store(Table):
    """These keys locate the records. Reading the records needs no secret and no project."""

    model_config = ConfigDict(extra="ignore")

    data_dir: Location = Path("~/.local/share/carryon")
    database: str | None = Field(default=None, repr=False)
    host: HostName | None = None

    @field_validator("database")
    @classmethod
    def _postgresql(cls, database: str | None) -> str | None:
        try:
            usable = database is None or (
                (url := urlsplit(database)).scheme in ("postgresql", "postgres") and url.port != 0
            )
        except ValueError:  # The error's own message might quote the password.
            usable = False
        if database and database.count("@") > 1:
            raise ValueError("has more than one @; write one in the user's name or password as %40")
        if not usable:
            raise ValueError('is not a PostgreSQL URL; write it like "postgresql://user:password@host:5432/name"')
        return database

    @property
    def place(self) -> Path | str:
        """Return the database's URL, or the path of the SQLite file."""
        return self.database or self.database_file

    @property
    def here(self) -> str:
        """Return this host's name. It is empty on SQLite, which has only one host."""
        return (self.host or socket.gethostname()) if self.database else ""

    @property
    def database_file(self) -> Path:
        return self.data_dir / "carryon.db"


class Agents(Store):
    """These keys are enough to start an agent."""

    codex: Codex = Field(default_factory=Codex)
    claude: Claude = Field(default_factory=dict)  # type: ignore[assignment]

    @field_validator("claude", mode="before")
    @classmethod
    def _home_beside_data_dir(cls, table: object, info: ValidationInfo) -> object:
        return {"home": f"{info.data.get('data_dir')}-claude"} | table if isinstance(table, dict) else table

    @property
    def agents(self) -> dict[str, AgentTable]:
        return {name: getattr(self, name) for name in get_args(AgentName)}


class Settings(Agents):
    model_config = ConfigDict(extra="forbid")

    shared_dir: Location = Field(default_factory=lambda keys: Path(f"{keys['data_dir']}-shared"))
    """This folder holds uploads and worktrees. Commands must be able to read them, so they cannot be in `data_dir`."""
    language: Literal["en", "zh"] = "en"
    admins: tuple[UserId, ...] = ()
    lark: Lark
    server: Server = Server()
    metrics: Metrics = Metrics()
    retention: Retention = Retention()
    continuation: Continuation = Continuation()
    chat: Chat = Chat()
    deadlines: Deadlines = Deadlines()
    projects: dict[str, Project] = Field(default={})
    grants: tuple[Grant, ...] = ()
    triggers: tuple[Trigger, ...] = ()
    _withdrawn: frozenset[str] = frozenset()
    """A file that has an error no longer shows these projects."""

    @model_validator(mode="after")
    def _named_projects_exist(self) -> Self:
        for key in ("grants", "triggers"):
            for number, entry in enumerate(getattr(self, key), 1):
                if entry.project not in self.projects:
                    known = ", ".join(self.projects) or "none yet"
                    raise ValueError(
                        f"{key}[{number}].project: there is no project {entry.project!r}; "
                        f"add [projects.{entry.project}], or name one of: {known}"
                    )
        return self

    @model_validator(mode="after")
    def _triggers_have_own_names(self) -> Self:
        names = [trigger.name for trigger in self.triggers]
        for number, name in enumerate(names, 1):
            if name in names[: number - 1]:
                raise ValueError(f"triggers[{number}].name: an earlier trigger is named {name!r} too; rename one")
        return self

    @model_validator(mode="after")
    def _projects_name_their_hosts(self) -> Self:
        for name, project in self.projects.items():
            if self.database and not project.host:
                raise ValueError(
                    f'projects.{name}.host: is missing, and PostgreSQL needs it; this host is "{self.here}"'
                )
            if project.host and not self.database:
                raise ValueError(f"projects.{name}.host: needs PostgreSQL; set database, or remove the key")
        return self

    @model_validator(mode="after")
    def _metrics_stand_apart(self) -> Self:
        if self.metrics.listen and self.metrics.address[1] == self.server.address[1] != 0:
            raise ValueError("metrics.listen: has the port of server.listen, which may be public; give it another")
        return self

    @model_validator(mode="after")
    def _data_dir_can_be_hidden(self) -> Self:
        projects = (path for project in self.local_projects.values() for path in project.folders)
        for path in (*(agent.home for agent in self.agents.values()), self.shared_dir, *projects):
            if path.is_relative_to(self.data_dir):
                raise ValueError(f"data_dir: it is hidden from commands, but holds {path}; give it its own folder")
        return self

    @property
    def agents_in_use(self) -> list[str]:
        """Return the agents that this host's projects name. A lone host with no project yet has the default one."""
        named = {project.agent for project in self.local_projects.values()}
        return [name for name in self.agents if name in (named if named or self.database else {DEFAULT_AGENT})]

    def shared_with(self, project: str) -> Path:
        """Return the part of `shared_dir` that belongs to one project. The name is hashed, so any name is safe."""
        return self.shared_dir / "projects" / hashlib.sha256(project.encode()).hexdigest()[:16]

    def offers(self, project: str) -> bool:
        """Say whether a grant for this project can count."""
        return project in self.projects and project not in self._withdrawn

    def withdrawing(self, projects: Iterable[str]) -> Self:
        (narrowed := self.model_copy())._withdrawn = frozenset(projects)
        return narrowed

    def granted(self, user: str, group: str | None) -> dict[str, Project]:
        """Return the projects whose grants name `user` for this group chat, or for a direct chat, in their order."""
        return {
            grant.project: self.projects[grant.project]
            for grant in self.grants
            if user in grant.users and (group is None or group in grant.chats)
        }

    def granted_to_members(self, group: str | None) -> dict[str, Project]:
        return {it.project: self.projects[it.project] for it in self.grants if it.members and group in it.chats}

    def visible_from(self, project: str, excluded: Mapping[str, Set[str]] | None = None) -> set[str]:
        """Return the projects whose files this project's commands may read: those granted to all of its users.

        Anyone may join a group, so its members are covered only by a grant for the same group's members. `excluded`
        has, for each project, the people whom such a grant does not let in.
        """
        users: dict[str, set[str]] = {name: set() for name in self.projects}
        groups: dict[str, set[str]] = {name: set() for name in self.projects}
        for grant in self.grants:
            users[grant.project].update(grant.users)
            groups[grant.project].update(grant.chats if grant.members else ())
        kept_out = {name: set((excluded or {}).get(name, ())) - users[name] for name in self.projects}
        return {
            name
            for name in self.projects
            if users[project] <= users[name]
            and groups[project] <= groups[name]
            and (not groups[project] or kept_out[name] <= kept_out[project])
        }

    def used_in(self, group: str | None) -> set[str]:
        """Return the projects that at least one person may use in this group chat."""
        return {grant.project for grant in self.grants if group in grant.chats and (grant.users or grant.members)}

    def homes(self, user: str, group: str | None) -> dict[str, str]:
        """Return the host of each project that `granted` returns."""
        return {name: project.host or "" for name, project in self.granted(user, group).items()}

    @property
    def local_projects(self) -> dict[str, Project]:
        return {name: project for name, project in self.projects.items() if (project.host or "") == self.here}

    def approvers(self, project: Project | None) -> Approvers:
        """Return who may let the agent leave a project's sandbox. By default, only an admin can lift `read-only`."""
        if project is None:
            return "never"
        approvers = project.approvals or ("owner" if project.writable else "admin")
        return "never" if approvers == "admin" and not self.admins else approvers
