"""This is the `carryon` command. Each subcommand imports what it needs, so that none slows another's start-up."""

import typer

from bot.cli import (
    access_commands,
    audit_commands,
    backup_commands,
    run_commands,
    serve_commands,
    setup_commands,
    usage_commands,
    verify_commands,
    version,
)

app = typer.Typer(
    help="Run Codex or Claude Code from Lark (Feishu), and see each request through.",
    callback=version.option,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
audit = typer.Typer(help="Read the record of what was asked, run and answered.", no_args_is_help=True)
app.add_typer(audit, name="audit")
app.add_typer(setup_commands.app)
app.add_typer(serve_commands.app)
app.add_typer(run_commands.app)
app.add_typer(access_commands.app)
app.add_typer(usage_commands.app)
app.add_typer(backup_commands.app)
audit.add_typer(audit_commands.audit)
audit.add_typer(run_commands.audit)
audit.add_typer(verify_commands.audit)
app.add_typer(audit_commands.holds, name="holds")
