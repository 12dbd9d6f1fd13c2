"""Starts `carryon serve` again and again, and can make it die at a commit.

Each life is a fork of this process, taken after the slow imports, so that a campaign can afford hundreds. The
product is the real one: all that is added is the tripwire round its commits, the steps that always fail for
some kinds of request and, on request, a sabotage.

A line on standard input starts a life. Standard output says "born PID" and "died", around the service's own words.
"""

import functools
import os
import re
import signal
import sys
from pathlib import Path

import storage.db.postgres  # noqa: F401
from bot.cli import app
from storage.db.database import Database
from tests.chaos import doom
from tests.chaos.sabotage import GUARDS


def trip_at_commits(folder):
    """Dies once at each boundary that matches `folder/armed`, and at the one that `folder/aim` names."""
    hit, aim = set((folder / "hit").read_text().splitlines()), folder / "aim"

    def cross(boundary):
        aimed = aim.read_text() == boundary
        if aimed or (boundary not in hit and re.search((folder / "armed").read_text() or "^$", boundary)):
            if aimed:
                aim.write_text("")
            with (folder / "hit").open("a") as log:
                print(boundary, file=log)
            os.kill(os.getpid(), signal.SIGKILL)

    @functools.cache  # `rush` knows a change by its identity
    def wired(change, name):
        def uncommitted(tx, *args, **kwargs):
            result = change(tx, *args, **kwargs)
            cross(f"before {name}")
            return result

        return uncommitted

    async def tripped(db, write, change, /, *args, **kwargs):
        name = f"{change.__module__.removesuffix('.actions').rpartition('.')[2]}.{change.__name__}"
        result = await write(db, wired(change, name), *args, **kwargs)
        cross(f"after {name}")
        return result

    Database.write, Database.write_event = (
        functools.partialmethod(tripped, it) for it in (Database.write, Database.write_event)
    )


def main(config, folder, guard=None):
    doom.install()
    if guard:
        GUARDS[guard]()
    while sys.stdin.readline():
        if not (pid := os.fork()):
            print("born", os.getpid(), flush=True)
            trip_at_commits(Path(folder))
            app(["serve", "--config", config])
        print("died", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
