import aiohttp
import pytest

from bot.demo.lark import LarkSimulator
from tests.lark_client import Client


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
