"""How long the audit's search and first page take on a large store, on SQLite and on PostgreSQL if it is installed.

Run by hand: python -m tests.bench.audit_search [RECORDS]
"""

import asyncio
import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psycopg

from bot.audit import lookup
from bot.audit.web import pages
from storage.db import copy
from storage.db.database import Database
from storage.reports.filters import Filters
from tests import postgres
from tests.bench import store

RECORDS, RUNS = 1_000_000, 3
CASES = {
    "A common word": (lookup.page, Filters(), pages.PAGE_SIZE, None, ["changelog"]),
    "A rare word, as far as the page goes": (pages.requests, {"q": "对账"}, None),
    "A rare word, in the last 30 days": (pages.requests, {"q": "对账", "since": "30d"}, None),
    "A rare word, in the whole store": (lookup.page, Filters(), pages.PAGE_SIZE, None, ["对账"]),
    "The first page, which counts every request": (pages.requests, {}, None),
}


async def measure(name, place):
    async with contextlib.aclosing(Database.open(place)) as db:
        for case, query in CASES.items():
            taken = []
            for _ in range(RUNS):
                began, used = time.perf_counter(), time.process_time()
                await db.read(*query)
                taken.append((time.perf_counter() - began, time.process_time() - used))
            elapsed, cpu = (statistics.median(it) * 1000 for it in zip(*taken, strict=True))
            print(f"| {name} | {case} | {elapsed:,.0f} ms | {cpu:,.0f} ms of this process's CPU |", flush=True)


def main(records):
    with tempfile.TemporaryDirectory(prefix="carryon-bench-") as folder:
        made = store.build(file := Path(folder, "carryon.db"), records)
        print(f"{records:,} records, {len(made):,} requests, {file.stat().st_size / 1e6:.0f} MB", flush=True)
        asyncio.run(measure("SQLite", file))
        if postgres.programs():
            with postgres.Server.running() as server:
                copy.copy(file, url := server.new_database(), rehome=lambda host: host)
                with psycopg.connect(url, autocommit=True) as connection:
                    connection.execute("ANALYZE")  # Autovacuum would have done this while the store grew.
                asyncio.run(measure("PostgreSQL", url))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else RECORDS)
