"""The `carryon` command. Each command imports what it needs, so that none pays for another's start-up."""

import typer

from bot.cli import checking, reading, running, setup, storing

app = typer.Typer(
    help="Run the Codex coding agent from Lark (Feishu), and see each request through.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
audit = typer.Typer(help="Read the record of what was asked, run and answered.", no_args_is_help=True)
app.add_typer(audit, name="audit")
app.add_typer(setup.app)
app.add_typer(running.app)
app.add_typer(storing.app)
audit.add_typer(reading.audit)
audit.add_typer(checking.audit)
app.add_typer(reading.holds, name="holds")
