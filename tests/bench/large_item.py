"""How long the service is deaf while Codex sends a huge item: a patch that deletes a large text file."""

import asyncio
import time

import aiohttp

from bot.demo.model import Say, patch, report
from tests.bench.stage import Figure, no_collections, stage

MEGABYTES = (40, 80)


async def measure():
    for megabytes in MEGABYTES:
        yield await _deleting(megabytes)


async def _deleting(megabytes):
    """The turn reports more work, so the item is read back from the history too."""
    scripts = [[patch("*** Delete File: data.csv"), report("Tidy up."), Say("Deleted.")], [Say("Tidied.")]]
    async with stage(lambda call: scripts.pop(0)) as world, aiohttp.ClientSession() as http:
        chat = world.chat()
        (chat.path / "data.csv").write_text("12345,样本,67890,some more words\n" * (megabytes * 1_000_000 // 35))
        await world.service.start()
        health, waits = world.service.webhook.replace("/lark/events", "/healthz"), []
        request = await chat.say("Delete it.")
        with no_collections():
            while not any(reply.text == "Tidied." for reply in chat.replies(request)):
                began = time.perf_counter()
                (await http.get(health)).release()
                waits.append(1000 * (time.perf_counter() - began))
                await asyncio.sleep(0.005)
        name = f"Slowest /healthz while a patch deletes {megabytes} MB"
        return Figure(name, max(waits), 100, "ms", at_most=1, note=f"Of {len(waits)} calls.")
