"""The `carryon` command. Each command imports what it needs, so that none pays for another's start-up."""

import asyncio
import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NoReturn

import typer

app = typer.Typer(
    help="Run the Codex coding agent from Lark (Feishu), and see each request through.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
audit = typer.Typer(help="Read the record of what was asked, run and answered.", no_args_is_help=True)
app.add_typer(audit, name="audit")
runtime = typer.Typer(help="See or stop the Codex process, which outlives the service.", no_args_is_help=True)
app.add_typer(runtime, name="runtime")

DEFAULT_CONFIG = Path("~/.config/carryon/carryon.toml")
ConfigFile = Annotated[Path, typer.Option("--config", callback=Path.expanduser, help="The config file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def serve(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Take Lark's events and run them on Codex, until SIGTERM or Ctrl-C."""
    from bot import service
    from core.codex.rpc import CodexError

    with _explained(service.CannotServe, CodexError):
        asyncio.run(service.serve(config))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def login(context: typer.Context, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Run `codex login` with the Codex that Carryon uses. Other options go to it, such as --device-auth."""
    from codex_cli_bin import bundled_codex_path

    with _explained():
        home = _codex_home(config)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.execve(bundled_codex_path(), ["codex", "login", *context.args], os.environ | {"CODEX_HOME": str(home)})


@app.command()
def demo(
    check: Annotated[bool, typer.Option("--check", help="Play the story, and exit with 0 or 1.")] = False,
    project: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Instead, drive your own Codex login on this real project."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The chat page's port; 0 takes a free one.")] = 0,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """See Carryon work with no account or network: real service and Codex, simulated Lark and model."""
    from bot.demo import show
    from bot.demo.service import DidNotStart

    if check and project:
        _fail("--check plays a scripted story in a folder of its own, so it cannot go with --project.")
    with _explained(DidNotStart):
        playing = show.on_project(project.resolve(), _codex_home(config), port) if project else show.play(check, port)
        raise typer.Exit(0 if asyncio.run(show.until_interrupted(playing, expected=not check)) else 1)


@audit.command("show")
def audit_show(
    message_id: Annotated[str, typer.Argument(help="The id of the request's message (om_…).")],
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Print a request's story: its turns, decisions and replies. The service need not be running."""
    from rich.console import Console

    from bot.audit import document, lookup, timeline

    with _explained(lookup.NotOnRecord):
        story = document.of(asyncio.run(lookup.story(config, message_id)))
    if as_json:
        print(json.dumps(story, indent=2))
    else:
        Console().print(timeline.of(story))


@runtime.command("status")
def runtime_status(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Show whether Codex runs, what needs it, and how its last clean-up went. Changes nothing."""
    from bot.runtime import in_words, status

    with _explained():
        seen = asyncio.run(status(config))
    print(json.dumps(seen, indent=2) if as_json else in_words(seen))


@runtime.command("stop")
def runtime_stop(
    config: ConfigFile = DEFAULT_CONFIG,
    override: Annotated[
        bool, typer.Option("--override", help="If its exit cannot be proven, go on without proof, on the record.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """End Codex and all that it started, whatever is running. Exits with 1 unless its record is then closed."""
    from bot import logs
    from bot.runtime import in_words, stop

    logs.drop()
    with _explained():
        seen = asyncio.run(stop(config, override))
    print(json.dumps(seen, indent=2) if as_json else in_words(seen))
    raise typer.Exit(1 if seen["state"] == "unproven" else 0)


def _codex_home(config: Path) -> Path:
    """The config's Codex home. Before there is a config, the one that Codex itself would use."""
    from config import reader
    from config.settings import Settings

    if config == DEFAULT_CONFIG.expanduser() and not config.exists():
        return Path(os.environ.get("CODEX_HOME", "~/.codex")).expanduser().resolve()
    return reader.read(config, Settings).codex.home


@contextlib.contextmanager
def _explained(*errors: type[Exception]) -> Iterator[None]:
    """These errors carry a whole message for a person, so they end the command without a traceback."""
    from sqlalchemy.exc import OperationalError

    from config.reader import ConfigError
    from storage.database import CannotOpen

    errors += (ConfigError, CannotOpen)
    try:
        yield
    except errors as error:
        _fail(str(error))
    except OperationalError as error:
        _fail(f"The database cannot be used: {error.orig}. Check for a full disk, or another program that locks it.")


def _fail(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(1)
