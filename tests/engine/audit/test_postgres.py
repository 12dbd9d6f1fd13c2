"""The audit reads the same from PostgreSQL as from SQLite."""

import contextlib
import re

import pytest

from bot.audit.web.site import Site
from storage.db import copy
from storage.db.database import Database
from storage.reports.status import Status
from tests.journeys.audit.store import Store, signed_in

SEARCHES = ("对账", "csv 100%", "übersicht", "月度报表", "LEDGER_", "the", "l_dger", "对%单", "\\n", "' OR 1=1 --", '"')


@pytest.fixture(scope="module")
def url(day, postgres):
    copy.copy(day.store.file, url := postgres.new_database(), rehome=lambda host: host)
    return url


def test_the_commands_print_the_same(day, url, tmp_path):
    other = Store(tmp_path, day.store.file)
    other.file.unlink()
    other.config.write_text(f'data_dir = "."\ndatabase = "{url}"\n')
    assert other.ids("--search", "übersicht") == [day.chinese]
    commands = [
        ("refused",),
        ("list", "--person", "the team lead"),
        *(("list", "--search", words) for words in SEARCHES),
        *(("list", "--status", status) for status in Status),
        *(("show", key) for key in day.store.ids()),
    ]
    for words in commands:
        assert other.json("audit", *words) == day.store.json("audit", *words), words


async def test_the_pages_are_the_same(day, url):
    async def pages(site):
        paths = ("/", "/needs", "/refused", "/?status=held", "/?reason=blocked", "/?q=the", f"/show?id={day.held}")
        async with signed_in(site) as http:
            texts = [await (await http.get(path, raise_for_status=True)).text() for path in paths]
        return [re.sub(r">for \d+ \w+<", "><", text) for text in texts]  # An age changes between two loads.

    async with contextlib.aclosing(Database.open(url)) as db, Site(db) as other, day.store.site() as site:
        assert await pages(other) == await pages(site)
