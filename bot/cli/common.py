"""All commands share these options and this error handling."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

DEFAULT_CONFIG = Path("~/.config/carryon/carryon.toml")
ConfigFile = Annotated[Path, typer.Option("--config", callback=Path.expanduser, help="The config file.")]
AgentName = Literal["codex", "claude"]
"""This repeats the type of the settings, which are too slow to import for `--help`."""
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def codex_home(config: Path) -> Path:
    """Return the config's Codex home. Before there is a config, return the one that Codex itself would use."""
    from config import reader
    from config.settings import Settings

    if config == DEFAULT_CONFIG.expanduser() and not config.exists():
        return Path(os.environ.get("CODEX_HOME", "~/.codex")).expanduser().resolve()
    return reader.read(config, Settings).codex.home


@contextlib.contextmanager
def explained(*errors: type[Exception]) -> Iterator[None]:
    """These errors carry a whole message for a person, so they end the command without a traceback."""
    from sqlalchemy.exc import OperationalError, ProgrammingError

    from config.reader import ConfigError
    from storage.db.database import CannotOpen

    errors += (ConfigError, CannotOpen)
    try:
        yield
    except errors as error:
        fail(str(error))
    except (OperationalError, ProgrammingError) as error:
        fail(f"The database cannot be used: {error.orig}. Check for a full disk, or another program that locks it.")


def fail(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(1)
