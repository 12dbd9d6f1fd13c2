"""The commands that read the records."""

import asyncio
import json
from typing import Annotated

import typer

from bot.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, explained

audit = typer.Typer()


@audit.command("show")
def audit_show(
    message_id: Annotated[str, typer.Argument(help="The id of the request's message (om_…).")],
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Print a request's story: its turns, decisions and replies. The service need not be running."""
    from rich.console import Console

    from bot.audit import document, lookup, timeline

    with explained(lookup.NotOnRecord):
        story = document.of(asyncio.run(lookup.story(config, message_id)))
    if as_json:
        print(json.dumps(story, indent=2))
    else:
        Console().print(timeline.of(story))
