"""Starting and idling on a large store. Real rows are repeated under new ids; the copies have no records or text."""

import asyncio
import contextlib
import sqlite3
import statistics
import sys
import time

from bot.demo.model import Say, report
from tests.bench.stage import Figure, ask, cpu, processes, stage

REQUESTS, SESSIONS, HOLDS, STARTS, IDLE_SECONDS = 1_000_000, 10_000, 1000, 3, 60
SPAN_SECONDS = 2 * 365 * 86400


def repeat(db, table, count, which, **changes):
    """Copies of the row with rowid `which`. In `changes`, `n` counts from 1."""
    columns = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
    values = ", ".join(changes.get(name, f'"{name}"') for name in columns)
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    db.execute(
        f"{numbers} INSERT INTO {table} SELECT {values} FROM numbers, (SELECT * FROM {table} WHERE rowid = {which})"
    )


async def filled(world, requests):
    """One answered request and one that is held are played, and then repeated."""
    chat = world.chat()
    await world.service.start()
    await ask(chat)
    await chat.held(await chat.say("Hold."), "blocked")
    await chat.settle()
    await world.service.stop()
    key, session, serial = "printf('om_%09d', n)", f"2 + n % {SESSIONS}", "100 + n"
    with contextlib.closing(sqlite3.connect(world.service.data_dir / "carryon.db")) as db, db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000")
        repeat(db, "sessions", SESSIONS, 1, id="1 + n", chat_id="'oc_old' || n", thread_id="'thread' || n")
        repeat(db, "inbox", requests, 1, id=serial, key=key, chat_id=f"'oc_old' || (1 + n % {SESSIONS})")
        # The newest is 15 days old, since the catch-up would list every chat that has been active since.
        at = f"created_at - 15 * 86400 - ({requests} - n) * {SPAN_SECONDS / requests}"
        state = f"CASE WHEN n <= {HOLDS} THEN 'held' ELSE state END"
        repeat(
            db,
            "requests",
            requests,
            1,
            id=key,
            source_id=key,
            entry_id=serial,
            session_id=session,
            created_at=at,
            state=state,
        )
        repeat(db, "turns", requests, 1, id=key, request_id=key, session_id=session, number="n", native_id=key)
        repeat(db, "notices", requests, 2, id=serial, request_id=key, turn_id=key, reply_to=key)
        repeat(db, "replies", requests, 2, id=serial, notice_id=serial, uuid=key, message_id=key)
        repeat(db, "work", HOLDS, 1, request_id=key, session_id=session, turn_id=key)
    return chat


def direct(call):
    return [report("The rest.", blocked_on="A person."), Say("Half.")] if call.prompt == "Hold." else [Say("Done.")]


async def start():
    async with stage(direct) as world:
        chat, ours, theirs = await filled(world, REQUESTS), [], []
        for _ in range(1 + STARTS):  # the first fills the caches
            message = await chat.say("Go.", notify=False)
            began = time.perf_counter()
            await world.service.start()
            assert await world.lark.redeliver(message.id) == 200
            ours.append(time.perf_counter() - began)
            await chat.reaches(message, "done")
            turn = statistics.median([await ask(chat) for _ in range(3)])
            await world.service.stop()
            began = time.perf_counter()
            assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", "import lark_oapi")).wait() == 0
            theirs.append(time.perf_counter() - began)
        medians = statistics.median(ours[1:]), statistics.median(theirs[1:])
        note = f"Message to reply on that store: {1000 * turn:.0f} ms."
        yield Figure(f"Start to first ack, {REQUESTS:,} requests", *medians, "s", at_most=1, note=note)


async def idle():
    async with stage(direct) as world:
        chat = await filled(world, SESSIONS)
        await world.service.start()
        await ask(chat)
        await asyncio.sleep(3)
        carryon, runtime = await processes(world)
        before = [cpu(process) for process in (carryon, *runtime)]
        await asyncio.sleep(IDLE_SECONDS)
        used = [100 * (cpu(it) - then) / IDLE_SECONDS for it, then in zip((carryon, *runtime), before, strict=True)]
        name = f"Idle CPU, {SESSIONS:,} sessions and {HOLDS:,} holds"
        yield Figure(name, used[0], 100, "% of a core", at_most=0.01, note=f"Codex, beside it: {sum(used[1:]):.2f}%.")
        megabytes = [process.memory_info().rss / 1e6 for process in (carryon, *runtime)]
        note = f"Carryon's own: {megabytes[0]:.0f} MB. The baseline is the target, not a measurement."
        yield Figure("Idle memory, runtime included", sum(megabytes), 350, "MB", at_most=1, note=note)
