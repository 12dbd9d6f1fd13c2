"""How the audit's cost grows with the store. Run by hand: python -m tests.bench.audit_scale [RECORDS]"""

import asyncio
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil

from bot.audit import filters, lookup
from bot.audit.web.site import Site
from storage.db.database import Database
from tests.bench import store

SMALL, LARGE = 10_000, 1_000_000
QUERY_RUNS, COMMAND_RUNS = 21, 3
LISTS = [
    {},
    {"since": "7d"},
    {"until": "7d"},
    *({"chat": it} for it in ("oc_backend", "oc_rare")),
    *({"person": it} for it in ("ou_mei", "ou_rare")),
    *({"project": it} for it in ("shop", "rare")),
    *({"state": it} for it in ("done", "unverified")),
    *({"reason": it} for it in ("session_busy", "reply_unverified")),
    *({"verdict": it} for it in ("exact", "different")),
    {"chat": "oc_rare", "state": "done"},
    {"person": "ou_mei", "state": "unverified"},
    {"chat": "oc_backend", "state": "done"},
]
WORST_LISTS = [{"project": "legacy"}, {"reason": "budget_spent"}]


class Subject:
    def __init__(self, folder, records):
        (folder := folder / str(records)).mkdir()
        self.config = folder / "carryon.toml"
        self.config.write_text('data_dir = "."\n')
        made = store.build(folder / "carryon.db", records)
        stopped = next(it for it in made[len(made) // 2 :] if it["stop"] and not it["reason"])
        self.ids = {name: stopped[name] for name in ("id", "reply", "native", "stop")}
        self.db = Database.open(folder / "carryon.db")
        self.site = Site(self.db)
        print(f"{records:,} records, {len(made):,} requests, {(folder / 'carryon.db').stat().st_size / 1e6:.0f} MB")

    def start(self, *words):
        command = [sys.executable, "-m", "bot", "audit", *words, "--config", self.config]
        return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    async def run(self, *words):
        assert await asyncio.to_thread(self.start(*words).wait) == 0

    def export(self, *options):
        """Its time and its highest resident memory, which is sampled: a child's own peak includes its parent's."""
        began, process, peak = time.perf_counter(), self.start("export", *options), 0
        while not (ended := os.waitpid(process.pid, os.WNOHANG))[0]:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        assert ended[1] == 0
        return f"{peak / 1e6:.0f} MB, {time.perf_counter() - began:.1f} s"


async def compare(subjects, runs, act):
    """The stores take turns, so that the machine's load falls on both alike."""
    times = [[], []]
    for _ in range(runs):
        for subject, taken in zip(subjects, times, strict=True):
            began = time.perf_counter()
            await act(subject)
            taken.append(time.perf_counter() - began)
    small, large = (statistics.median(taken) * 1000 for taken in times)
    return f"{small:.1f} → {large:.1f} (×{large / small:.2f})"


async def measure_list(subjects, http, typed):
    async def load(subject):
        async with http.get(subject.site.url, params=typed) as response:
            await response.read()

    options, wanted = [word for name, value in typed.items() for word in (f"--{name}", value)], filters.parse(typed)
    query = await compare(subjects, QUERY_RUNS, lambda it: it.db.read(lookup.page, wanted, 50))
    command = await compare(subjects, COMMAND_RUNS, lambda it: it.run("list", *options))
    print(f"| `{' '.join(['list', *options])}` | {query} | {command} | {await compare(subjects, QUERY_RUNS, load)} |")


async def measure_show(subjects, name):
    query = await compare(subjects, QUERY_RUNS, lambda it: it.db.read(lookup.story, it.ids[name]))
    command = await compare(subjects, COMMAND_RUNS, lambda it: it.run("show", it.ids[name]))
    print(f"| `show`, by {name} | {query} | {command} | |")


async def main(large):
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="carryon-bench-")))
        subjects = [Subject(folder, records) for records in (SMALL, large)]
        http = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True), raise_for_status=True)
        await stack.enter_async_context(http)
        for subject in subjects:
            stack.push_async_callback(subject.db.aclose)
            await http.get((await stack.enter_async_context(subject.site)).link)
        print("| Milliseconds | In process | Whole command | Page with charts |")
        for typed in (*LISTS, *WORST_LISTS):
            await measure_list(subjects, http, typed)
        for name in subjects[0].ids:
            await measure_show(subjects, name)
        for options in (("--records",), ("--format", "csv")):
            print(f"| `{' '.join(['export', *options])}` | {' | '.join(it.export(*options) for it in subjects)} |")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else LARGE))
