"""`carryon runtime` shows and stops the agents' processes from a shell, with or without a running service."""

import asyncio
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from bot.admin import open_store
from core.agents import registry
from core.runtime import cleanup, process_tree
from core.runtime.presence import Sign
from core.runtime.process_tree import CannotProve, Code
from storage.db.database import Database
from storage.queries import runtimes
from storage.states import Ending
from storage.tables import Runtime

Json = dict[str, Any]

_WHY = {
    Code.ORIGINAL_IDENTITY_INCOMPLETE: "its record lacks a process's birth, and a pid alone proves nothing",
    Code.CAPTURE_UNAVAILABLE: "the process table cannot be read",
    Code.CURRENT_IDENTITY_INCOMPLETE: "a process that may be its cannot be read",
    Code.BIRTH_DOMAIN_MISMATCH: "it ran on another host or in another pid namespace, such as an earlier container",
    Code.IDENTITY_CONFLICT: "a pid in its record now belongs to another of its processes",
    Code.REFRESHED: "some of its processes would not end",
}


async def status(config_file: Path, agent: str | None) -> Json:
    async with aclosing(open_store.open_for(config_file)) as db:
        return await _summary(db, await _latest(db, agent))


async def stop(config_file: Path, agent: str | None, override: bool) -> Json:
    async with aclosing(open_store.open_for(config_file)) as db:
        for row in (rows := await _latest(db, agent)):
            if row.ended_at is None:
                await cleanup.stop(db, row.id, by=open_store.shell_user(), override=override)
        return await _summary(db, [await db.read(runtimes.get, row.id) for row in rows])


async def _latest(db: Database, agent: str | None) -> list[Runtime]:
    return [row for name in ([agent] if agent else registry.NAMES) if (row := await db.read(runtimes.latest, name))]


async def _summary(db: Database, rows: list[Runtime]) -> Json:
    """These keys are public. Those at the top repeat the runtime that most needs attention."""
    seen = [await _describe(db, row) for row in rows]
    none: Json = {"agent": None, "state": "none", "pid": None, "processes": [], "needed_for": None, "diagnostic": None}
    first = min(seen, key=lambda it: (it["state"] != "unproven", it["state"] != "running"), default=none)
    return first | {"runtimes": seen}


async def _describe(db: Database, row: Runtime) -> Json:
    processes: list[int] | None = [] if row.diagnostic and row.diagnostic["gone"] else None
    if row.ending is None:
        with suppress(CannotProve):
            processes = sorted(
                member.pid for member in await asyncio.to_thread(process_tree.living, cleanup.tree_of(row))
            )
    return {
        "agent": row.agent,
        "state": row.ending or ("running" if cleanup.process_of(row).alive and not row.diagnostic else "unproven"),
        "pid": row.pid,
        "processes": processes,
        "needed_for": None if row.ending else await db.read(runtimes.needed_for, row.id),
        "diagnostic": row.diagnostic,
    }


def in_words(summary: Json) -> str:
    return "\n".join(map(_in_words, summary["runtimes"])) or "No runtime has been started."


def _in_words(seen: Json) -> str:
    agent, attempt = f"{registry.label(seen['agent'])} (pid {seen['pid']})", seen["diagnostic"]
    stop = f"carryon runtime stop --agent {seen['agent']}"
    match seen["state"]:
        case "running":
            use = f"It is needed for {seen['needed_for']}." if seen["needed_for"] else "It is idle."
            return f"{agent} is running. Its processes: {_pids(seen['processes'])}. {use}"
        case Ending.LOST if not attempt["gone"]:
            return (
                f"{agent} ran in another container or on another host, so its exit is not proven. It had nothing "
                f"in flight and showed no sign of life ({attempt['sign']}). A request starts another."
            )
        case Ending.STOPPED | Ending.LOST:
            return f"{agent} was {seen['state']}, and its processes are proven gone. A request starts another."
        case Ending.OVERRIDDEN:
            return f"The record of {agent} was closed by an override. Its exit is not proven ({attempt['code']})."
        case _ if not attempt:
            left = _pids(seen["processes"])
            return f"{agent} is lost. Processes left: {left}. Run `{stop}` to clean up."
    if attempt.get("sign") and Sign(attempt["sign"]).alive:
        return (
            f"{agent} is still running in another pid namespace, such as an earlier container ({attempt['sign']}). "
            "Stop it there. No turn starts until then."
        )
    cause = ", ".join(filter(None, [attempt["code"], attempt["errno"]]))
    return (
        f"{agent} is lost, and not proven gone: {_WHY[attempt['code']]} ({cause}). "
        f"Processes left: {_pids(seen['processes'])}. No turn starts until then.\n"
        f"Once you have seen for yourself that none of it runs: {stop} --override"
    )


def _pids(pids: list[int] | None) -> str:
    return "unknown" if pids is None else ", ".join(map(str, pids)) or "none"
