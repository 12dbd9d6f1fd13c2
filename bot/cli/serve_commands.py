"""The commands that run the service, or look after its agents."""

import asyncio
import json
import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from bot.cli.common import DEFAULT_CONFIG, AgentName, AsJson, ConfigFile, codex_home, explained, fail
from bot.service import http

OneAgent = Annotated[AgentName | None, typer.Option(help="Only this agent, and not all of them.")]

app = typer.Typer()
runtime = typer.Typer(help="See or stop the agents' processes, which outlive the service.", no_args_is_help=True)
app.add_typer(runtime, name="runtime")


@app.command()
def serve(
    host: Annotated[
        str | None, typer.Option(help="With PostgreSQL, this instance's name, if not the machine's. As CARRYON_HOST.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Take Lark's events and run them on the projects' agents, until SIGTERM or Ctrl-C."""
    from bot.service import app
    from core.agents.errors import AgentError

    if host is not None:
        os.environ["CARRYON_HOST"] = host
    with explained(http.CannotListen, AgentError):
        asyncio.run(app.serve(config))


@app.command()
def demo(
    check: Annotated[bool, typer.Option("--check", help="Play the story, and exit with 0 or 1.")] = False,
    project: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="Instead, drive your own login and model on this real project."
        ),
    ] = None,
    agent: Annotated[AgentName, typer.Option(help="The agent to run. Claude Code needs the extra `claude`.")] = "codex",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The chat page's port; 0 takes a free one.")] = 0,
    language: Annotated[Literal["en", "zh"], typer.Option(help="The language of the story and the page.")] = "en",
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """See Carryon work with no account or network: real service and agent, simulated Lark and model."""
    from bot.demo import show
    from bot.demo.service import DidNotStart
    from core.agents import registry
    from core.agents.errors import CannotStart

    if check and project:
        fail("--check plays a scripted story in a folder of its own, so it cannot go with --project.")
    with explained(DidNotStart, CannotStart):
        registry.check_installed(agent)
        if project:
            playing = show.on_project(project.resolve(), port, agent, codex_home(config), language)
        else:
            playing = show.play(check, port, agent, language)
        raise typer.Exit(0 if asyncio.run(show.until_interrupted(playing, expected=not check)) else 1)


@runtime.command("status")
def runtime_status(config: ConfigFile = DEFAULT_CONFIG, agent: OneAgent = None, as_json: AsJson = False) -> None:
    """Show whether each agent runs, what needs it, and how its last clean-up went. Changes nothing."""
    from bot.admin.runtime import in_words, status

    with explained():
        seen = asyncio.run(status(config, agent))
    print(json.dumps(seen, indent=2) if as_json else in_words(seen))


@runtime.command("stop")
def runtime_stop(
    config: ConfigFile = DEFAULT_CONFIG,
    agent: OneAgent = None,
    override: Annotated[
        bool, typer.Option("--override", help="If its exit cannot be proven, go on without proof, on the record.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """End the agents and all that they started, whatever is running. Exits with 1 unless their records are closed."""
    from bot.admin.runtime import in_words, stop
    from bot.service import logs

    logs.drop()
    with explained():
        seen = asyncio.run(stop(config, agent, override))
    print(json.dumps(seen, indent=2) if as_json else in_words(seen))
    raise typer.Exit(1 if seen["state"] == "unproven" else 0)
