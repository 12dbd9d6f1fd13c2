"""These commands check the records."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from bot.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, explained, fail
from bot.render.escape import printable

if TYPE_CHECKING:
    from bot.audit.live import LiveCheck
    from storage.db.database import Database
    from storage.integrity.verification import Verification

audit = typer.Typer()


def _hash(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", head := text.strip().lower()):
        raise typer.BadParameter("a head is 64 hexadecimal digits, as an earlier `carryon audit verify` printed it")
    return head


def _time(text: str) -> float | None:
    from bot.audit import filters

    try:
        return filters.parse({"since": text}).since
    except filters.BadFilter as error:
        raise typer.BadParameter(str(error)) from None


@audit.command("verify")
def audit_verify(
    head: Annotated[
        str | None,
        typer.Option(parser=_hash, metavar="HASH", help="An earlier head, which must still be in the chain."),
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Also fetch each reply from Lark again.")] = False,
    since: Annotated[
        float | None, typer.Option(parser=_time, metavar="TIME", help="With --live, only replies from this time on.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Check that no record was changed or removed, and print the head hash. Exits with 1 on any finding."""
    from bot.admin import open_store
    from bot.audit import reports

    if since is not None and not live:
        fail("--since limits which replies --live fetches, so it needs --live. The chain is always checked whole.")
    with _readable():
        result, fetched = open_store.using(config, lambda db: _verify(db, config, head, live, since or 0))
    ok = not result.count and (not fetched or fetched.ok)
    words = [*reports.of_verification(result), *(reports.of_live_check(fetched) if fetched else [])]
    _finish(ok, asdict(result) | {"live": asdict(fetched) if fetched else None}, words, as_json)


@audit.command("replay")
def audit_replay(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Run the planner on each decision's stored evidence. Exits with 1 unless all come out the same."""
    from bot.admin import open_store
    from bot.audit import replay, reports

    with _readable():
        result = open_store.using(config, lambda db: db.read(replay.run))
    document = vars(result) | {"differences": [asdict(each) for each in result.differences]}
    _finish(result.ok, document, reports.of_replay(result), as_json)


async def _verify(
    db: "Database", config: Path, head: str | None, live: bool, since: float
) -> "tuple[Verification, LiveCheck | None]":
    from bot.audit.live import check
    from bot.lark.api import LarkApi
    from bot.service import logs
    from config import reader
    from config.settings import Settings
    from storage.integrity import verification

    if not live:
        return await db.read(verification.run, head), None
    logs.drop()
    async with contextlib.aclosing(LarkApi(reader.read(config, Settings).lark)) as api:
        return await db.read(verification.run, head), await check(db, api, since)


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    import sqlite3

    from sqlalchemy.exc import DatabaseError

    with explained():
        try:
            yield
        except DatabaseError as error:
            fail(printable(f"The records cannot be read, so nothing is proven: {error.orig}."))
        except sqlite3.OperationalError as error:
            fail(f"The check's temporary file cannot be written: {error}. Set TMPDIR to a folder with more room.")


def _finish(ok: bool, document: dict[str, object], words: Iterable[str], as_json: bool) -> NoReturn:
    if as_json:
        print(json.dumps({"ok": ok} | document, indent=2, default=repr))
    else:
        print("\n".join(printable(line.encode(errors="backslashreplace").decode()) for line in words))
    raise typer.Exit(0 if ok else 1)
