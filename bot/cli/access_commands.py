"""This command shows who is let in."""

import json

import typer

from bot.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, explained

app = typer.Typer()


@app.command("grants")
def grants_list(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """List who may use each project: the config's grants, and those made in the chat, with who made them and when."""
    from bot.admin import open_store
    from bot.audit import grants, terminal
    from config import reader

    with explained():
        written = reader.read(config, grants.GrantsPart)
        if written.database or written.database_file.exists():
            listed = open_store.using(config, lambda db: db.read(grants.list_all, written))
        else:
            terminal.remark(f"There are no records at {written.database_file} yet, so these are the config's alone.")
            listed = grants.of_config(written)
    if as_json:
        typer.echo(json.dumps(listed, indent=2))
    else:
        terminal.show(terminal.grants(listed))
