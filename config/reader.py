"""This module reads the config file and the environment. Its errors name the file, the key and the fix."""

import difflib
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from config.settings import ENV_PREFIX, Settings, Store

EXAMPLE = Path(__file__).with_name("example.toml")

S = TypeVar("S", bound=Store)

_AT_THE_TOP = ("admins", "data_dir", "database", "host", "language", "shared_dir")
_FIXES = {
    "tuple_type": 'must be a list; write it in brackets, like ["…"]',
    "model_type": "must be a table; write it as a [section] with keys below it",
    "dict_type": "must be a table; write it as a [section] with keys below it",
    "path_type": "must be a path; write it in quotes",
    "string_type": "must be text; write it in quotes",
    "too_short": "is empty; fill it in",
    "string_too_short": "is empty; fill it in",
}


class ConfigError(Exception):
    """The config cannot be used. The message is complete, and never quotes a secret."""


class _Environment(BaseSettings, Settings):
    """This class tells pydantic-settings which variables to look for."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_nested_delimiter="__")


def read(path: Path, schema: type[S]) -> S:
    try:
        written = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
        if not written:  # The file is empty for a moment while some editors save it.
            raise ConfigError(f"{path}: is empty; run `carryon init --force`, or start from a copy of {EXAMPLE}")
        overrides = EnvSettingsSource(_Environment)()
        return schema.model_validate(_merge(written, overrides), context=path.absolute().parent)
    except FileNotFoundError:
        raise ConfigError(f"{path}: no such file; run `carryon init`, or pass --config") from None
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: is not valid TOML: {error}; {_syntax_fix(text, error)}") from None
    except SettingsError as error:
        raise ConfigError(f"{path}: {error}; write lists and tables in {ENV_PREFIX}… variables as JSON") from None
    except ValidationError as error:
        raise ConfigError("\n".join(f"{path}: {_explain(fault)}" for fault in _causes(error))) from None


def _syntax_fix(text: str, error: Exception) -> str:
    """A character from a web page or a Chinese keyboard may look just like the one that TOML wants."""
    if place := re.search(r"line (\d+), column (\d+)", str(error)):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii() and not found.isalpha():
            return f"that is a {unicodedata.name(found, 'special character').lower()}, so type the ASCII one there"
    return f"compare it with {EXAMPLE}"


def _merge(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _merge(below.get(key), value) for key, value in above.items()}


def _causes(error: ValidationError) -> list[ErrorDetails]:
    """Return the errors with misspelt keys first, because those explain the missing keys."""
    faults = (fault for fault in error.errors() if fault["type"] != "default_factory_not_called")
    return sorted(faults, key=lambda fault: fault["type"] != "extra_forbidden")


def _explain(fault: ErrorDetails) -> str:
    place = fault["loc"]
    key = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
    match fault["type"]:
        case "extra_forbidden" if len(place) > 1 and place[-1] in _AT_THE_TOP:
            return f"{key}: unknown key; move {place[-1]} to the top of the file, above the first [section]"
        case "extra_forbidden":
            known = _keys_at(place[:-1])
            close = difflib.get_close_matches(str(place[-1]).lower(), known, n=1)
            fix = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
            return f"{key}: unknown key; {fix}"
        case "missing" if len(place) == 2 and place[0] == "lark":
            return f"{key}: is missing; add it, or set {ENV_PREFIX}{key.replace('.', '__').upper()}"
        case "missing":
            return f"{key}: is missing; add it, as {EXAMPLE} shows"
        case "value_error":
            return ": ".join(filter(None, [key, str(fault["ctx"]["error"])]))
        case "tuple_type" if key in ("grants", "triggers"):
            return f"{key}: must be a list of tables; start each with [[{key}]], in double brackets"
        case kind:
            return f"{key}: {_FIXES.get(kind) or fault['msg'].removeprefix('Input ')}"


def _keys_at(place: tuple[int | str, ...]) -> list[str]:
    table: Any = Settings
    for step in place:
        if isinstance(table, type) and issubclass(table, BaseModel):
            table = table.model_fields[str(step)].annotation
        else:  # This step names one project or one grant.
            table = next(part for part in get_args(table) if issubclass(part, BaseModel))
    return list(table.model_fields)
