"""A copy of a service's records, on which to run commands and serve the page."""

import contextlib
import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import aiohttp
from typer.testing import CliRunner

from bot.audit.web import site as web_site
from bot.cli import app
from storage.db.database import Database

TOKEN = "a token of the auditor's own"
RAW = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\u2066\u061c]")
"""What neither may pass on unescaped."""


class Store:
    def __init__(self, folder, source):
        """A copy, so that nothing changes while it is read."""
        self.file, self.config = folder / "carryon.db", folder / "carryon.toml"
        self.config.write_text('data_dir = "."\n[server]\nlisten = "0.0.0.0:18080"\n')
        with contextlib.closing(sqlite3.connect(source)) as db, contextlib.closing(sqlite3.connect(self.file)) as copy:
            db.backup(copy)

    def execute(self, *statements):
        with contextlib.closing(sqlite3.connect(self.file)) as db, db:
            return [db.execute(statement).fetchall() for statement in statements][-1]

    def run(self, *words):
        return carryon(self.config, *words)

    def out(self, *words):
        result = self.run(*words)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *words):
        return json.loads(self.out(*words, "--json"))

    def ids(self, *options):
        return [request["message_id"] for request in self.json("audit", "list", *options)]

    @contextlib.asynccontextmanager
    async def site(self):
        async with contextlib.aclosing(Database.open(self.file)) as db, web_site.Site(db, token=TOKEN) as site:
            yield site


def carryon(config, *words):
    """In a thread, since a command runs an event loop of its own."""
    with ThreadPoolExecutor(1) as thread:
        words = [*words, "--config", str(config)]
        return thread.submit(CliRunner().invoke, app, words, env={"COLUMNS": "400"}, catch_exceptions=False).result()


@contextlib.asynccontextmanager
async def signed_in(site):
    async with aiohttp.ClientSession(site.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        await http.get(site.link, raise_for_status=True)
        yield http
