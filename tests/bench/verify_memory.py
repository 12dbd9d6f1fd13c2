"""The time and peak memory of `carryon audit verify`, by the number of records: python -m tests.bench.verify_memory

One request with a command and a continuation is played through the real service. Its rows are then repeated under new
ids and chained, so that each table grows in proportion.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bot.demo.model import Say, report, run
from storage.audit import chain
from tests.journeys.world import World

STRIDE = 1000
"""Each repetition's serial numbers are this much above the last one's."""
SERIAL_COLUMNS = {"id", "content_id", "prompt_id", "readback_id", "report_id", "entry_id", "session_id", "notice_id"}
SERIAL_FACTS = {"session", "notice"}
TABLES = ("contents", "inbox", "sessions", "requests", "turns", "witness", "work", "decisions", "notices", "replies")
ID = re.compile(r"\b(?:om_|oc_)\w+|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# A process of its own starts the command, since a child's peak counts the memory of the parent that it was forked from.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))"""


async def play(path):
    async with World.create() as world:
        await world.service.start()
        chat = world.chat()
        chat.expect(run("git status"), report("The second half."), Say("Half done."))
        chat.expect(Say("All done."))
        await chat.reaches(await chat.say("Do both halves."), "done")
        world.rows("VACUUM INTO ?", str(path))


def shifted(row, serials, turn):
    def value(name, was):
        if isinstance(was, int) and name in serials:
            return was + turn * STRIDE
        if not isinstance(was, str) or name in ("body", "evidence"):
            return was
        return f"{was}-{turn}" if name == "id" and not ID.match(was) else ID.sub(rf"\g<0>-{turn}", was)

    return {name: value(name, was) for name, was in row.items()}


def grow(path, sizes):
    """Yields the number of records each time that it reaches one of the sizes."""
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.row_factory = sqlite3.Row
        seed = {table: [dict(row) for row in db.execute(f"SELECT * FROM {table}")] for table in (*TABLES, "records")}
        records, turns = seed.pop("records"), itertools.count(1)
        count, head = records[-1]["id"], records[-1]["sha256"]

        def insert(table, row):
            db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])

        for size in sizes:
            while count < size:
                turn = next(turns)
                for table, rows in seed.items():
                    for row in rows:
                        insert(table, shifted(row, SERIAL_COLUMNS, turn))
                for each in records:
                    record = shifted(each, SERIAL_COLUMNS, turn) | {"id": (count := count + 1), "previous": head}
                    record["facts"] = shifted(json.loads(each["facts"]), SERIAL_FACTS, turn)
                    record["sha256"] = head = chain.digest(record)
                    insert("records", record | {"facts": json.dumps(record["facts"])})
            db.commit()
            yield count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[10_000, 1_000_000])
    sizes = sorted(parser.parse_args().sizes)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        path, config = Path(name, "carryon.db"), Path(name, "carryon.toml")
        config.write_text('data_dir = "."')
        asyncio.run(play(path))
        for count in grow(path, sizes):
            verify, began = [sys.executable, "-m", "bot", "audit", "verify", "--config", config], time.monotonic()
            cpu, peak = map(float, subprocess.check_output([sys.executable, "-c", MEASURE, *verify]).split())
            took, size = time.monotonic() - began, path.stat().st_size / 2**20
            print(f"{count:,} records in {size:.0f} MiB: {took:.1f} s, {cpu:.1f} s of CPU, peak {peak:.0f} MiB")


if __name__ == "__main__":
    main()
