"""These commands read the records or dismiss a hold. None needs the service to be running."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from bot.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, explained
from storage.states import State, Verdict

audit = typer.Typer()
holds = typer.Typer()


def _filter(metavar: str, about: str) -> Any:
    return typer.Option(metavar=metavar, help=about, rich_help_panel="Filters")


Since = Annotated[str | None, _filter("TIME", "From this time on: ISO 8601, or how long ago, like 2h or 7d.")]
Until = Annotated[str | None, _filter("TIME", "Before this time. A date includes that whole day.")]
Chat = Annotated[str | None, _filter("ID", "Asked in this chat (oc_…).")]
Person = Annotated[str | None, _filter("ID", "Asked by this person: their id (ou_…) or name.")]
Project = Annotated[str | None, _filter("NAME", "In this project.")]
InState = Annotated[str | None, _filter("WORD", f"Now in this state: {', '.join(State)}.")]
WithStatus = Annotated[
    str | None, _filter("WORD", "Like --state, but it tells held from continued, closed, will_continue and dismissed.")
]
HeldFor = Annotated[str | None, _filter("WORD", "Held for this reason at some time, such as effect_failed.")]
Judged = Annotated[str | None, _filter("WORD", f"With an answer that was read back as: {', '.join(Verdict)}.")]
InFull = Annotated[bool, typer.Option("--full", help="Do not cut long texts short.")]
AnyId = Annotated[str, typer.Argument(metavar="ID", help="A request, or a reply, card, command, turn or call of one.")]


@audit.command("list")
def audit_list(
    context: typer.Context,
    since: Since = None,
    until: Until = None,
    chat: Chat = None,
    person: Person = None,
    project: Project = None,
    state: InState = None,
    reason: HeldFor = None,
    verdict: Judged = None,
    status: WithStatus = None,
    search: Annotated[str | None, _filter("WORDS", "With all these words in its text, an answer or a command.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many to print.")] = 50,
    before: Annotated[str | None, typer.Option(metavar="ID", help="Page on: those older than this request.")] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """List requests, newest first."""
    from bot.admin import open_store
    from bot.audit import filters, lookup, terminal

    with explained(filters.BadFilter, lookup.NotOnRecord):
        wanted, words = filters.parse(context.params), filters.words(search)
        listed = open_store.using(config, lambda db: db.read(lookup.page, wanted, limit, before, words))
    if as_json:
        _print_json(listed.requests)
    else:
        terminal.show(terminal.listing(listed.requests))
    if listed.next:
        terminal.remark(f"There are older ones. Add: --before {listed.next}")


@audit.command("show")
def audit_show(
    key: AnyId,
    full: InFull = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Print a request's story: what was asked, what ran, what was decided, and what Lark has of each reply."""
    from bot.admin import open_store
    from bot.audit import lookup, terminal

    with explained(lookup.NotOnRecord):
        found = open_store.using(config, lambda db: db.read(lookup.story, key))
    if as_json:
        _print_json(found.story)
    else:
        terminal.show(terminal.story(found.story, full))
    if found.others:
        terminal.remark(f"{key} also concerns: {', '.join(found.others)}")


@audit.command("refused")
def audit_refused(
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many to print.")] = 50,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """List the messages that were refused because their senders had no access, newest first."""
    from bot.admin import open_store
    from bot.audit import refusals, terminal

    with explained():
        refused = open_store.using(config, lambda db: db.read(refusals.newest, limit))
    if as_json:
        _print_json(refused)
    else:
        terminal.show(terminal.refusals(refused))


@audit.command("export")
def audit_export(
    context: typer.Context,
    since: Since = None,
    until: Until = None,
    chat: Chat = None,
    person: Person = None,
    project: Project = None,
    state: InState = None,
    reason: HeldFor = None,
    verdict: Judged = None,
    status: WithStatus = None,
    form: Annotated[Literal["jsonl", "csv"], typer.Option("--format", help="JSON Lines, or CSV.")] = "jsonl",
    raw: Annotated[
        bool, typer.Option("--records", help="Instead, the raw records with their content, salts and digests.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Stream each request's story to standard output, oldest first."""
    from bot.admin import open_store
    from bot.audit import export, filters, lookup

    with explained(filters.BadFilter, lookup.NotOnRecord, export.CannotWrite):
        wanted = filters.parse(context.params)
        open_store.using(config, lambda db: export.write(db, sys.stdout.buffer, wanted, form, raw))


@audit.command("web")
def audit_web(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Port 0 takes a free one.")] = "127.0.0.1:8765",
    token_file: Annotated[
        Path | None, typer.Option(help="Holds the token. Otherwise it is $CARRYON_AUDIT_TOKEN, or made up and printed.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Serve the list and the timelines as a read-only page behind a token, until SIGTERM or Ctrl-C."""
    from bot.admin import open_store
    from bot.audit.web import launch

    with explained(launch.CannotServe):
        address, token = launch.address(listen, config), launch.given_token(token_file)
        open_store.using(config, lambda db: launch.serve(db, address, token))


@holds.callback(invoke_without_command=True)
def holds_list(context: typer.Context, config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """List the open holds, longest held first, each with its reason and remedy."""
    if context.invoked_subcommand:  # --config may also come before the subcommand's name.
        context.default_map = {context.invoked_subcommand: {"config": config}}
        return
    from bot.admin import open_store
    from bot.audit import holds, terminal

    with explained():
        held = open_store.using(config, lambda db: db.read(holds.list_open))
    if as_json:
        _print_json(held)
    else:
        terminal.show(terminal.holds(held))


@holds.command("dismiss")
def holds_dismiss(key: AnyId, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Drop a request's held work and end the commands that it left running, on the record, under your user name."""
    from bot.admin import open_store
    from bot.audit import holds, lookup

    with explained(lookup.NotOnRecord, holds.NotHeld):
        request_id = open_store.using(config, lambda db: db.write(holds.dismiss, key))
    typer.echo(f"Dismissed {request_id}. The service closes its card in the chat, now or when it next starts.")


def _print_json(value: object) -> None:
    """The output is ASCII, so JSON escapes every control character."""
    typer.echo(json.dumps(value, indent=2))
