"""`carryon runtime` shows and stops the Codex process from a shell, with or without a running service."""

import asyncio
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from bot.admin import open_store
from core.runtime import cleanup, process_tree
from core.runtime.presence import Sign
from core.runtime.process_tree import CannotProve, Code
from storage.db.database import Database
from storage.queries import runtimes
from storage.states import Ending

Json = dict[str, Any]

_WHY = {
    Code.ORIGINAL_IDENTITY_INCOMPLETE: "its record lacks a process's birth, and a pid alone proves nothing",
    Code.CAPTURE_UNAVAILABLE: "the process table cannot be read",
    Code.CURRENT_IDENTITY_INCOMPLETE: "a process that may be its cannot be read",
    Code.BIRTH_DOMAIN_MISMATCH: "it ran on another host or in another pid namespace, such as an earlier container",
    Code.IDENTITY_CONFLICT: "a pid in its record now belongs to another of its processes",
    Code.REFRESHED: "some of its processes would not end",
}


async def status(config_file: Path) -> Json:
    async with aclosing(open_store.open_for(config_file)) as db:
        return await _describe(db)


async def stop(config_file: Path, override: bool) -> Json:
    async with aclosing(open_store.open_for(config_file)) as db:
        if row := await db.read(runtimes.current):
            await cleanup.stop(db, row.id, by=open_store.shell_user(), override=override)
        return await _describe(db, row.id if row else None)


async def _describe(db: Database, runtime_id: int | None = None) -> Json:
    """These keys are public."""
    row = await db.read(runtimes.get, runtime_id) if runtime_id else await db.read(runtimes.latest)
    if not row:
        return {"state": "none", "pid": None, "processes": [], "needed_for": None, "diagnostic": None}
    processes: list[int] | None = [] if row.diagnostic and row.diagnostic["gone"] else None
    if row.ending is None:
        with suppress(CannotProve):
            processes = sorted(
                member.pid for member in await asyncio.to_thread(process_tree.living, cleanup.tree_of(row))
            )
    return {
        "state": row.ending or ("running" if cleanup.process_of(row).alive and not row.diagnostic else "unproven"),
        "pid": row.pid,
        "processes": processes,
        "needed_for": None if row.ending else await db.read(runtimes.needed_for, row.id),
        "diagnostic": row.diagnostic,
    }


def in_words(seen: Json) -> str:
    codex, attempt = f"Codex (pid {seen['pid']})", seen["diagnostic"]
    match seen["state"]:
        case "none":
            return "No Codex runtime has been started."
        case "running":
            use = f"It is needed for {seen['needed_for']}." if seen["needed_for"] else "It is idle."
            return f"{codex} is running. Its processes: {_pids(seen['processes'])}. {use}"
        case Ending.LOST if not attempt["gone"]:
            return (
                f"{codex} ran in another container or on another host, so its exit is not proven. It had nothing "
                f"in flight and showed no sign of life ({attempt['sign']}). A request starts another."
            )
        case Ending.STOPPED | Ending.LOST:
            return f"{codex} was {seen['state']}, and its processes are proven gone. A request starts another."
        case Ending.OVERRIDDEN:
            return f"The record of {codex} was closed by an override. Its exit is not proven ({attempt['code']})."
        case _ if not attempt:
            left = _pids(seen["processes"])
            return f"{codex} is lost. Processes left: {left}. Run `carryon runtime stop` to clean up."
    if attempt.get("sign") and Sign(attempt["sign"]).alive:
        return (
            f"{codex} is still running in another pid namespace, such as an earlier container ({attempt['sign']}). "
            "Stop it there. No turn starts until then."
        )
    cause = ", ".join(filter(None, [attempt["code"], attempt["errno"]]))
    return (
        f"{codex} is lost, and not proven gone: {_WHY[attempt['code']]} ({cause}). "
        f"Processes left: {_pids(seen['processes'])}. No turn starts until then.\n"
        "Once you have seen for yourself that none of it runs: carryon runtime stop --override"
    )


def _pids(pids: list[int] | None) -> str:
    return "unknown" if pids is None else ", ".join(map(str, pids)) or "none"
