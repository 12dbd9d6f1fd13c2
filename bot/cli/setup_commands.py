"""The commands that get Carryon ready."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from bot.cli.common import DEFAULT_CONFIG, AgentName, AsJson, ConfigFile, codex_home, explained, fail

app = typer.Typer()
_OTHER_HOSTS = "For a private deployment or a gateway"


@app.command()
def init(
    project: Annotated[Path | None, typer.Option(help="The folder that the agent works in.")] = None,
    agent: Annotated[
        AgentName, typer.Option(help="The project's agent. Claude Code needs the extra `claude`.")
    ] = "codex",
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
    downloads: Annotated[
        bool | None, typer.Option(help="Let commands reach the hosts that this machine's package tools are set to.")
    ] = None,
    language: Annotated[
        Literal["en", "zh"] | None, typer.Option(help="The bot's language. The guess is zh on Feishu, and en on Lark.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the config file if there is one.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Write a config for a new or an existing Lark app, and let yourself in. Asks for what the options leave out."""
    from bot.service import logs
    from bot.setup import CannotSetUp
    from bot.setup.init import Given, run
    from bot.setup.lark_domains import Hosts

    if scan and app_id:
        fail("--scan creates a new app, so it cannot go with --app-id.")
    logs.drop()
    with explained(CannotSetUp):
        hosts = Hosts(domain, accounts_url, lark_domain, lark_accounts_url)
        given = Given(project, scan, app_id, user, transport, hosts, downloads, language)
        run(config.absolute(), agent, given, force, _option_for(config))


@app.command()
def doctor(
    live: Annotated[
        str | None,
        typer.Option(metavar="CHAT", help="Also send a few messages to this chat (oc_…), to see what Lark does."),
    ] = None,
    wait: Annotated[
        int | None,
        typer.Option(min=0, metavar="SECONDS", help="How long --live waits for a click: 60 at a terminal, or else 0."),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the findings to a new file for a bug report, with nothing private."),
    ] = None,
    model: Annotated[
        bool, typer.Option("--model", help="Also give your model a small task, to see whether it reports what is left.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Check the config, Lark, the agents and the database, and give the fix for each fault. Exits with 1 on any."""
    from bot.service import logs
    from bot.setup import CannotSetUp, bug_report, findings
    from bot.setup.doctor import examine

    logs.drop()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # It then cleans up, as it does after Ctrl-C.
    with explained(CannotSetUp):
        if wait is None:
            wait = 60 if sys.stdin.isatty() else 0
        found = examine(config.absolute(), live, model, wait)
        found = bug_report.saving(found, save, config.absolute()) if save else found
        healthy = asyncio.run(findings.report(found, as_json))
    raise typer.Exit(0 if healthy else 1)


@app.command("service")
def print_service(
    manager: Annotated[
        Literal["systemd", "launchd"], typer.Option(help="The service manager to write for.")
    ] = "launchd" if sys.platform == "darwin" else "systemd",
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Print a unit that keeps Carryon running, and lets agents outlive a restart. How to install it goes to stderr."""
    from bot.setup import CannotSetUp, units

    with explained(CannotSetUp):
        job = units.UnitSpec.here(config.absolute())
        unit, steps = units.launchd(job) if manager == "launchd" else units.systemd(job)
    typer.echo(unit, nl=False)
    typer.echo(steps, err=True)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def login(context: typer.Context, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Run `codex login` with the Codex that Carryon uses. Other options go to it, such as --device-auth."""
    from core.agents import registry

    with explained():
        home = codex_home(config)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    process = registry.login(home, context.args)
    os.execve(process.argv[0], process.argv, {**os.environ, **process.env})


def _option_for(config: Path) -> list[str]:
    """Return what another command needs to find this config."""
    return [] if config == DEFAULT_CONFIG.expanduser() else ["--config", str(config.absolute())]
