"""These commands copy the whole store."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import DEFAULT_CONFIG, ConfigFile, explained, fail

if TYPE_CHECKING:
    from storage.integrity.verification import Verification

app = typer.Typer()
db = typer.Typer(help="Move the records to another database.", no_args_is_help=True)
app.add_typer(db, name="db")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, outside every project.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Write the records, from SQLite or PostgreSQL, to one file. The service may be running."""
    from bot.admin import backup

    with explained(backup.NotDone):
        result = asyncio.run(backup.back_up(config, file.absolute()))
    _report(f"Backed up to {file}", result)
    if result.count:
        fail("The records are NOT intact, so this backup cannot be restored as it is. Run `carryon audit verify`.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Made by `carryon backup`.")],
    force: Annotated[bool, typer.Option("--force", help="Move the present SQLite store aside.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Put a backup in place of the records. What was unfinished in it then waits for a person."""
    from bot.admin import backup

    with explained(backup.NotDone):
        result, aside = asyncio.run(backup.restore(config, file, force))
    _report("Restored", result, aside)
    typer.echo("The next `carryon serve` restarts the agents, and pauses or holds all that was unfinished.")


@db.command("copy")
def db_copy(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Move the SQLite store in data_dir to the config's PostgreSQL database, as this host's. Stop the service first."""
    from bot.admin import backup

    with explained(backup.NotDone):
        _report("Copied", *asyncio.run(backup.to_postgres(config)))


def _report(done: str, result: "Verification", aside: Path | None = None) -> None:
    typer.echo(f"{done}. Records: {result.records:,}.\nHead: {result.head}")
    if aside:
        typer.echo(f"The earlier SQLite store is now {aside}. Delete it once you no longer need it.")
