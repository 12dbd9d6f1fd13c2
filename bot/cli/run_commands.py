"""These commands start a run from a script, and list the runs."""

import asyncio
import json
import sys
from typing import Annotated

import typer

from bot.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, explained, fail

app = typer.Typer()
audit = typer.Typer()


@app.command()
def send(
    prompt: Annotated[str, typer.Argument(help="What to ask. Without it, or with -, standard input is read.")] = "-",
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several.")] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="ID", help="Whose request it is. Needed if the grants name several people.")
    ] = None,
    chat: Annotated[
        str | None, typer.Option(metavar="ID", help="Where it is posted. By default, the owner's direct chat.")
    ] = None,
    data: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(metavar="FILE", help="Give the agent this file's text as data. With -, standard input is read."),
    ] = None,
    goal: Annotated[bool, typer.Option("--goal", help="Make it a goal.")] = False,
    key: Annotated[
        str | None, typer.Option(help="A request with this key runs once, however often it is sent.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the end, and print the answer.")] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Wait, but no longer than this. The run goes on.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Submit a request to the running service, and print its id.

    With --wait, the exit code is 0 if it is done, 1 if it failed, 3 if it is held, 4 if it was stopped, and 5 after
    the timeout.
    """
    from pydantic import ValidationError

    from bot.render.escape import printable
    from bot.runs import scripts
    from bot.runs import send as sending

    if prompt == "-" and (sys.stdin.isatty() or data is sys.stdin.buffer):
        fail("There is no prompt. Give it as an argument, or on standard input.")
    most = scripts.MAX_BODY_BYTES  # This much is refused below, so the rest need not be read.
    try:
        submission = scripts.Submission(
            prompt=sys.stdin.buffer.read(most).decode(errors="replace") if prompt == "-" else prompt,
            data=data.read(most).decode(errors="replace") if data else "",
            project=project,
            owner=owner,
            chat=chat,
            goal=goal,
            key=key,
        )
    except ValidationError as error:
        fail(scripts.explain(error))
    waiting = wait or timeout is not None
    with explained(sending.NotSent):
        result = asyncio.run(sending.send(config, submission, timeout if waiting else 0, _remark))
    code = sending.exit_code(result, waiting)
    if as_json:
        print(json.dumps(result, indent=2))
    elif shown := (result["answer"] if waiting else result["id"]):
        print(printable(shown) if sys.stdout.isatty() else shown)
    if (waiting or code) and (words := sending.in_words(result)):
        _remark(words)
    raise typer.Exit(code)


@audit.command("runs")
def audit_runs(
    name: Annotated[str | None, typer.Option(help="Only those of this trigger or schedule.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many to print.")] = 50,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """List the runs of triggers, schedules and scripts, newest first, with those that never started."""
    from bot.admin import open_store
    from bot.audit import runs, terminal

    with explained():
        listed = open_store.using(config, lambda db: db.read(runs.listing, name, limit))
    if as_json:
        print(json.dumps(listed, indent=2))
    else:
        terminal.show(terminal.runs(listed))


def _remark(text: str) -> None:
    typer.echo(text, err=True)
