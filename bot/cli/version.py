"""`carryon --version` names Carryon, its agents and the store's format. It needs no config, and starts nothing."""

from collections.abc import Iterator
from typing import Annotated

import typer


def _lines() -> Iterator[str]:
    from importlib import metadata

    from core.agents import registry
    from core.agents.errors import CheckFailed
    from core.evidence import RULES_VERSION
    from storage import migrations

    yield f"Carryon {metadata.version('lark-carryon')}"
    for name in registry.NAMES:
        try:
            yield f"{registry.label(name)} {registry.version(name)}"
        except CheckFailed as missing:
            yield missing.cause
    yield f"Store format: schema {migrations.newest()}, rules version {RULES_VERSION}"


def _show(asked: bool) -> None:
    if asked:
        typer.echo("\n".join(_lines()))
        raise typer.Exit


_HELP = "Print the versions of Carryon, its agents and the store's format."


def option(
    version: Annotated[bool, typer.Option("--version", callback=_show, is_eager=True, help=_HELP)] = False,
) -> None:
    """Typer takes the options that stand before a subcommand from this function."""
