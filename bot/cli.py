"""The `carryon` command. Each command imports what it needs, so that none pays for another's start-up."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NoReturn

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
_OTHER_HOSTS = "For a private deployment or a gateway"


@app.command()
def init(
    project: Annotated[Path | None, typer.Option(help="The folder that the agent works in.")] = None,
    scan: Annotated[bool, typer.Option("--scan", help="Create a new app by scanning a QR code.")] = False,
    app_id: Annotated[str | None, typer.Option(help="Instead, use this app. Its secret is asked for.")] = None,
    user: Annotated[str | None, typer.Option(help="Your open id (ou_…), which a scan gives by itself.")] = None,
    transport: Annotated[
        Literal["websocket", "webhook"], typer.Option(help="How events arrive. A webhook needs a public URL.")
    ] = "websocket",
    domain: Annotated[str | None, typer.Option(help="feishu, lark, or the URL of the API.")] = None,
    accounts_url: Annotated[
        str | None, typer.Option(help="Where apps are registered, if not at --domain.", rich_help_panel=_OTHER_HOSTS)
    ] = None,
    lark_domain: Annotated[
        str | None,
        typer.Option(help="Replaces --domain if the scan finds international Lark.", rich_help_panel=_OTHER_HOSTS),
    ] = None,
    lark_accounts_url: Annotated[
        str | None, typer.Option(help="Replaces --accounts-url in that case.", rich_help_panel=_OTHER_HOSTS)
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the config file if there is one.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Write a config for a new or an existing Lark app, and let yourself in. Asks for what the options leave out."""
    from bot import logs
    from bot.setup import CannotSetUp, interview
    from bot.setup.hosts import Hosts

    if scan and app_id:
        _fail("--scan creates a new app, so it cannot go with --app-id.")
    logs.drop()
    with _explained(CannotSetUp):
        hosts = Hosts(domain, accounts_url, lark_domain, lark_accounts_url)
        given = interview.Given(project, scan, app_id, user, transport, hosts)
        interview.run(config.absolute(), given, force, _option_for(config))


@app.command()
def doctor(
    live: Annotated[
        str | None,
        typer.Option(metavar="CHAT", help="Also send a few messages to this chat (oc_…), to see what Lark does."),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Check the config, the Lark app, Codex and the database, and say how to mend each fault. Exits with 1 on any."""
    from bot import logs
    from bot.setup import CannotSetUp, findings
    from bot.setup.doctor import examine

    logs.drop()
    with _explained(CannotSetUp):
        healthy = asyncio.run(findings.report(examine(config.absolute(), live), as_json))
    raise typer.Exit(0 if healthy else 1)


@app.command("service")
def print_service(
    manager: Annotated[
        Literal["systemd", "launchd"], typer.Option(help="The service manager to write for.")
    ] = "launchd" if sys.platform == "darwin" else "systemd",
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Print a unit that keeps Carryon running, and lets Codex outlive a restart. How to install it goes to stderr."""
    from bot.setup import CannotSetUp, units

    with _explained(CannotSetUp):
        job = units.Job.here(config.absolute())
        unit, steps = units.launchd(job) if manager == "launchd" else units.systemd(job)
    typer.echo(unit, nl=False)
    typer.echo(steps, err=True)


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


def _option_for(config: Path) -> list[str]:
    """What another command needs to find this config."""
    return [] if config == DEFAULT_CONFIG.expanduser() else ["--config", str(config.absolute())]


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
