"""These are the tables of the config file, each with the checks that need no other table."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from config.fields import (
    DEFAULT_AGENT,
    ENV_PREFIX,
    AgentName,
    Approvers,
    Branch,
    CachePattern,
    ChatId,
    Command,
    Cron,
    DownloadHost,
    Effort,
    FailedCommands,
    FieldValue,
    Folder,
    HostName,
    Location,
    ModelName,
    PromptText,
    Root,
    Secret,
    TimeZone,
    TriggerSecret,
    UserId,
    Variable,
    not_empty,
    shaped,
)

DOMAIN = r"feishu|lark|https?://\S+"
DOMAINS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}


def _paths(table: dict[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """TOML reads a dotted key as nested tables, unless it is in quotes. Here both mean the same."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _paths(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, list | tuple) else [value]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True, allow_inf_nan=False)


class Lark(Table):
    app_id: Annotated[str, shaped(r"cli_\w+", "an app id (cli_…); copy it from the developer console")]
    app_secret: Secret
    transport: Literal["webhook", "websocket"] = "webhook"
    encrypt_key: Secret | None = None
    verification_token: Secret | None = None
    domain: Annotated[str, shaped(DOMAIN, '"feishu", "lark" or a URL')] = "feishu"

    @field_validator("encrypt_key", "verification_token")
    @classmethod
    def _needed_by_webhook(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if secret is None and info.data.get("transport") == "webhook":
            name = f"{ENV_PREFIX}LARK__{str(info.field_name).upper()}"
            raise ValueError(f'is missing; add it, or set {name}, or use transport = "websocket", which needs none')
        return secret

    @property
    def url(self) -> str:
        return DOMAINS.get(self.domain, self.domain.rstrip("/"))


class Server(Table):
    listen: str = "127.0.0.1:8080"

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        if not (found := re.fullmatch(r"\S+:([0-9]{1,5})", listen)) or int(found[1]) > 65535:
            raise ValueError(f'{listen!r} is not a host and a port; write it like "127.0.0.1:8080"')
        return listen

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


class Metrics(Server):
    listen: str = ""
    """An empty value turns the metrics listener off."""

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        return listen and super()._host_and_port(listen)


class Retention(Table):
    days: float = Field(default=0, ge=0)
    """The value 0 keeps content forever."""


class AgentTable(Table):
    """Each agent has a table with these keys, under its name."""

    home: Location
    max_turns: int = Field(default=4, ge=1, le=1000)
    env: tuple[Variable, ...] = ()


class Codex(AgentTable):
    home: Location = Path("~/.codex")


class Claude(AgentTable):
    """By default, its home is a folder beside `data_dir`, and not the one that a person's own Claude Code uses."""


class Continuation(Table):
    delay_seconds: float = Field(default=30, ge=0)
    max_age_hours: float = Field(default=24, gt=0)
    failed_commands: FailedCommands = "careful"
    quiet_seconds: float = Field(default=60, ge=0)
    patience_seconds: float = Field(default=900, gt=0)
    wait_for_provider: bool = True
    goal_rounds: int = Field(default=10, ge=1, le=1000)
    goal_tokens: int | None = Field(default=None, ge=1, le=10**12)

    @model_validator(mode="after")
    def _delay_before_expiry(self) -> Self:
        if self.delay_seconds >= self.max_age_hours * 3600:
            raise ValueError("all work would expire before it is planned; put delay_seconds below max_age_hours")
        return self


class Chat(Table):
    max_queued: int = Field(default=50, ge=1)
    max_file_mb: float = Field(default=50, gt=0)
    burst_seconds: float = Field(default=2, ge=0)
    progress_seconds: float = Field(default=15, gt=0)
    offer_after_seconds: float = Field(default=1800, gt=0)
    context_messages: int = Field(default=30, ge=0, le=200)
    follow_topics: bool = False
    join_seconds: float = Field(default=10, ge=0, le=600)
    daily_tokens: int | None = Field(default=None, ge=1)


class Deadlines(Table):
    approval_seconds: float = Field(default=1800, gt=0)
    question_seconds: float = Field(default=3600, gt=0)
    silence_seconds: float = Field(default=900, gt=0)
    turn_seconds: float = Field(default=4 * 3600, gt=0)
    interrupt_seconds: float = Field(default=15, gt=0)
    check_seconds: float = Field(default=1800, gt=0)
    setup_seconds: float = Field(default=1800, gt=0)
    idle_thread_seconds: float = Field(default=3600, gt=0)


class Project(Table):
    host: HostName | None = None
    path: Folder
    sandbox: Literal["workspace-write", "read-only"] = "workspace-write"
    network: bool = False
    download_hosts: tuple[DownloadHost, ...] = ()
    git_write: bool = True
    writable_roots: tuple[Folder, ...] = ()
    readable_roots: tuple[Root, ...] = ()
    hidden_roots: tuple[Root, ...] = ()
    env: tuple[Variable, ...] = ()
    failed_commands: FailedCommands | None = None
    caches: tuple[CachePattern, ...] = ()
    check: Command | None = None
    approvals: Approvers | None = None
    worktrees: bool = False
    agent: AgentName = DEFAULT_AGENT
    model: ModelName | None = None
    effort: Effort | None = None
    base_branch: Branch | None = None
    setup: Command | None = None

    @property
    def writable(self) -> bool:
        return self.sandbox == "workspace-write"

    @property
    def runs_setup(self) -> bool:
        return bool(self.setup and self.worktrees and self.writable)

    @property
    def folders(self) -> tuple[Path, ...]:
        return (self.path, *self.writable_roots)

    @property
    def fault(self) -> str | None:
        """Return why the project cannot be used on this machine now, or None. Other projects are not affected."""
        missing = next((folder for folder in self.folders if not os.path.isdir(folder)), None)  # noqa: PTH112
        return f"{missing} is not a folder; create it, or correct the path" if missing else None

    @model_validator(mode="after")
    def _own_folders_are_not_hidden(self) -> Self:
        if both := set(self.hidden_roots).intersection((*self.folders, *self.readable_roots)):
            raise ValueError(f"hidden_roots: {min(both)} is also the project's path or another root; remove one")
        return self


class Grant(Table):
    project: str
    users: tuple[UserId, ...] = ()
    chats: tuple[ChatId, ...] = ()
    members: bool = False
    """Anyone of the app's own tenant who writes in one of `chats` may use the project there."""

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if self.members and "chats" not in self.model_fields_set:
            raise ValueError('members = true needs groups; add chats = ["oc_…"]')
        if not self.members and "users" not in self.model_fields_set:
            raise ValueError('users is missing; add users = ["ou_…"], or members = true with chats')
        return self


class Trigger(Table):
    """With `secret`, an HTTP call starts a run. With `cron`, the clock does."""

    name: Annotated[
        str, shaped(r"[A-Za-z0-9][\w.-]{0,63}", "a trigger's name; use up to 64 letters, digits and hyphens")
    ]
    project: str
    chat: ChatId
    owner: UserId
    prompt: PromptText
    goal: bool = False
    daily_tokens: int | None = Field(default=None, ge=1)
    secret: TriggerSecret | None = None
    filter: dict[str, Annotated[tuple[FieldValue, ...], AfterValidator(not_empty)]] = {}
    """This maps the dotted path of a field in the body to the values that it may have."""
    cron: Cron | None = None
    timezone: TimeZone | None = None

    @field_validator("filter", mode="before")
    @classmethod
    def _by_dotted_path(cls, table: object) -> object:
        return dict(_paths(table)) if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _called_or_timed(self) -> Self:
        if (self.secret is None) == (self.cron is None):
            raise ValueError('needs either secret = "…", for calls over HTTP, or cron = "0 3 * * *", for a schedule')
        if self.cron is not None and not self.timezone:
            raise ValueError('cron needs a time zone; add one, such as timezone = "Asia/Shanghai"')
        if unused := self.model_fields_set & ({"timezone"} if self.secret else {"filter"}):
            raise ValueError(f"{min(unused)} has no effect with {'secret' if self.secret else 'cron'}; remove it")
        return self
