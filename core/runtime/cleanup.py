"""This module keeps a runtime's record consistent with its processes. The service and `carryon runtime` use it."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from pathlib import Path

import structlog

from core.runtime import actions as runtime_actions
from core.runtime import presence, process, process_tree
from core.runtime.files import RuntimeFiles
from core.runtime.process import Domain, Process
from core.runtime.process_tree import CannotProve, Code, Diagnostic, Tree
from storage.db.database import Database
from storage.queries import runtimes
from storage.tables import Runtime

log = structlog.get_logger()


def process_of(row: Runtime) -> Process:
    return Process(row.pid, row.birth)


def tree_of(row: Runtime) -> Tree:
    domain = Domain(*(row.domain.get(field.name, "") for field in fields(Domain)))
    descendants = frozenset(Process(int(pid), birth) for pid, birth in row.descendants.items())
    # The sandbox is told to hide the data folder, so every helper's command line names it.
    return Tree(domain, process_of(row), descendants, mark=str(Path(row.socket).parent), own_mark=True)


async def capture(db: Database, row: Runtime) -> None:
    """Store a live runtime's descendants. After it has exited, nothing else would show that they belonged to it."""
    kept = tree_of(row)
    with contextlib.suppress(CannotProve):  # The stored descendants stay, and the next attempt may succeed.
        now = await asyncio.to_thread(process_tree.living, kept) - {kept.root}
        if now != kept.descendants:
            await db.write(
                runtime_actions.add_descendants, row.id, _births(now), exited=_births(kept.descendants - now)
            )


async def clean_up(db: Database, runtime_id: int, exit_code: int | None = None) -> Diagnostic:
    """End a runtime's remaining processes, and close its record if they are provably gone. Start nothing.

    No proof is possible for a runtime from another container. Its record is closed if it was idle and shows no sign of
    life.
    """

    async def keep(found: frozenset[Process]) -> None:
        await db.write(runtime_actions.add_descendants, runtime_id, _births(found), exited={})

    row = await db.read(runtimes.get, runtime_id)
    diagnostic = replace(await process_tree.end(tree_of(row), keep), exit_code=exit_code)
    if diagnostic.code is Code.BIRTH_DOMAIN_MISMATCH:
        log_file = RuntimeFiles(Path(row.socket).parent, row.agent).log
        sign = await asyncio.to_thread(presence.look, Path(row.socket), log_file, process_of(row).label)
        diagnostic = replace(diagnostic, sign=sign)
    lifeless = diagnostic.sign is not None and not diagnostic.sign.alive
    closed = await db.write(runtime_actions.store_attempt, runtime_id, asdict(diagnostic), lifeless)
    with contextlib.suppress(Exception):  # A failure to log or to remove the link must not change the outcome.
        log.info("runtime_cleaned_up", pid=row.pid, **asdict(diagnostic))
        if closed and not diagnostic.gone:
            log.warning("runtime_closed_unproven", pid=row.pid, sign=diagnostic.sign, effect="another may start")
        if closed or diagnostic.gone:
            await asyncio.to_thread(remove_socket, Path(row.socket))
    return diagnostic


async def stop(db: Database, runtime_id: int, by: str, override: bool = False) -> Diagnostic:
    """Stop a runtime whatever it is doing. With `override`, its record is closed even without proof."""
    if process_of(await db.read(runtimes.get, runtime_id)).alive:
        await db.write(runtime_actions.retire, runtime_id, by, if_idle=False)
    diagnostic = await clean_up(db, runtime_id)
    if override and not diagnostic.gone:
        await db.write(runtime_actions.override, runtime_id, by)
    return diagnostic


async def end_strays(files: RuntimeFiles, known: Runtime | None) -> None:
    """End any runtime of this agent and data folder that has no record, which can happen after a backup is restored."""
    for link in await asyncio.to_thread(files.sockets) - {Path(known.socket if known else "")}:
        for pid, entry in (await asyncio.to_thread(process.table)).items():
            if entry.birth and entry.session == pid and process.names(pid, f"unix://{link}"):
                log.warning("runtime_not_on_record", pid=pid, effect="it is stopped")
                stray = Tree(Domain.here(), Process(pid, entry.birth), frozenset(), str(files.data_dir))
                await process_tree.end(stray)
        await asyncio.to_thread(remove_socket, link)


def _births(processes: Iterable[Process]) -> dict[str, str]:
    return {str(member.pid): member.birth for member in processes}


def remove_socket(link: Path) -> None:
    """Remove the socket and the link to it. A runtime that was killed leaves both behind."""
    if link.resolve().is_socket():
        link.resolve().unlink()
    link.unlink(missing_ok=True)
