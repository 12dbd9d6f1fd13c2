"""This command shows who and what has used the agent."""

import json
from typing import Annotated, Literal

import typer

from bot.cli.audit_commands import Since, Until
from bot.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, explained

app = typer.Typer()


@app.command("usage")
def usage_list(
    by: Annotated[Literal["person", "project", "trigger"], typer.Option(help="What each row stands for.")] = "person",
    since: Since = None,
    until: Until = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Add up requests, turns and tokens by person, project or trigger. Without a period, it covers all records."""
    from bot.admin import open_store
    from bot.audit import export, filters, terminal, usage

    if as_json and as_csv:
        raise typer.BadParameter("--json cannot go with --csv.")
    with explained(filters.BadFilter):
        period = filters.parse({"since": since, "until": until})
        rows = open_store.using(config, lambda db: db.read(usage.rows, by, period))
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
    elif as_csv:
        typer.echo(export.as_csv([usage.columns(by), *(row.values() for row in rows)]), nl=False)
    else:
        terminal.show(terminal.usage(by, rows))
