import contextlib
import os

import aiohttp
import pytest

from bot.demo.lark import LarkSimulator
from bot.lark.api import LarkApi
from storage.db.database import Database
from tests.lark_client import Client, app_of


@pytest.fixture
async def sim():
    async with LarkSimulator() as simulator:
        yield simulator


@pytest.fixture
async def bot(sim):
    async with aiohttp.ClientSession() as http:
        client = Client(sim, http)
        await client.log_in()
        yield client


@pytest.fixture
def direct(monkeypatch):
    """No proxy or certificate of this machine's applies."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
async def api(sim, direct):
    async with contextlib.aclosing(LarkApi(app_of(sim))) as api:
        yield api


@pytest.fixture
async def db(tmp_path):
    async with contextlib.aclosing(Database.open(tmp_path / "db")) as db:
        yield db
