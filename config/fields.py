"""These are the types of the config's values. Each refuses a wrong value with a message that says how to fix it."""

import re
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    ValidationInfo,
)

from config import cron
from config.hosts import download_host

ENV_PREFIX = "CARRYON_"


def _absolute(path: Path, info: ValidationInfo) -> Path:
    """A relative path starts at the config file's folder, wherever Carryon was started."""
    base: Path = info.context or Path()
    try:
        return (base / path.expanduser()).resolve()
    except RuntimeError as error:
        raise ValueError(f"{path} cannot be resolved ({error}); write the full path") from None


def _written_out(path: object) -> object:
    """A path that was left empty would give the agent the config's own folder."""
    if path == "":
        raise ValueError("is empty; write the folder's path")
    return path


def shaped(pattern: str, fix: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not {fix}")
        return value

    return AfterValidator(check)


def _not_ours(name: str) -> str:
    if name.upper().startswith(ENV_PREFIX):
        raise ValueError(f"{name} is one of Carryon's own settings, which no agent sees; remove it")
    return name


def _with_plain_spaces(command: str) -> str:
    """The shell would take a no-break or full-width space for part of a word. In quotes, it may be meant."""
    if found := re.match(r"[^'\"]*?([^\S\x00-\x7f])", command):
        raise ValueError(f"has the space U+{ord(found[1]):04X}, as copied text often does; type an ordinary one")
    return command


def _filled_in(secret: SecretStr) -> SecretStr:
    if not secret.get_secret_value().strip("…. "):
        raise ValueError("is still the example's placeholder; copy the value from the developer console")
    return secret


def _own_secret(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{1,1000}", secret.get_secret_value()):
        raise ValueError("must be ASCII without spaces, to fit in a header; make one with `openssl rand -hex 32`")
    return secret


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'{name!r} is not a time zone; write it like "Asia/Shanghai" or "UTC"') from None
    return name


def _plain_value(value: object) -> object:
    if not isinstance(value, str | int | float):
        raise ValueError("must be text, a number, true or false, or a list of those")
    return value


def not_empty(values: tuple[object, ...]) -> tuple[object, ...]:
    if not values:
        raise ValueError("is empty, so no call would match; list the values that you want")
    return values


Location = Annotated[Path, AfterValidator(_absolute)]
Root = Annotated[Location, BeforeValidator(_written_out)]
Folder = Root
"""This is a folder that a project needs. If it is missing, only that project is disabled."""
Secret = Annotated[SecretStr, Field(min_length=1), AfterValidator(_filled_in)]
UserId = Annotated[str, shaped(r"ou_[\w-]+", "an open id (ou_…); the bot tells a person theirs if they send /whoami")]
ChatId = Annotated[str, shaped(r"oc_[\w-]+", "a chat id (oc_…); the bot tells it if you send /whoami in the group")]
HostName = Annotated[str, shaped(r"[\w.-]{1,253}", "a host name; use letters, digits, dots and hyphens")]
Variable = Annotated[
    str,
    shaped(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name; give the name alone"),
    AfterValidator(_not_ours),
]
DownloadHost = Annotated[str, AfterValidator(download_host)]
CachePattern = Annotated[
    str,
    shaped(
        r"(?=.*[^*/.])(?!(.*\*){4})(?!(.*/)?\.\.?(/|$))/?[^/~][^/]*(/[^/]+)*/?",
        'a name or a path in the project, such as "*.log" or "/out", with at most three stars',
    ),
]
FailedCommands = Literal["strict", "careful", "lenient"]
Approvers = Literal["owner", "admin", "never"]
Command = Annotated[
    str, shaped(r"\s*[^\s\0][^\0]{0,9999}", 'a command, such as "make test"'), AfterValidator(_with_plain_spaces)
]
Branch = Annotated[str, shaped(r"(?!-)[^\s\x00-\x1f\x7f]{1,250}", 'a branch, such as "main" or "origin/main"')]
ModelName = Annotated[str, shaped(r"(?!-)[!-~]{1,200}", "a model's name, as /model lists it, without an effort")]
Effort = Annotated[str, AfterValidator(str.lower), shaped(r"[a-z]{1,20}", 'an effort, such as "low" or "high"')]
PromptText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200_000)]
TriggerSecret = Annotated[SecretStr, AfterValidator(_own_secret)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]
Cron = Annotated[str, AfterValidator(cron.checked)]
FieldValue = Annotated[object, AfterValidator(_plain_value)]
AgentName = Literal["codex", "claude"]
DEFAULT_AGENT: AgentName = "codex"
