"""Acknowledging events. Each is a new message from a granted person, so Carryon goes on to queue and answer it."""

import asyncio
import json
import statistics
import time

import aiohttp
from aiohttp import web

from bot.demo.lark.webhook import seal
from tests.bench.stage import Figure, no_collections, stage

RATE, SECONDS, STREAMS, DELTAS_A_SECOND = 200, 15, 20, 20


async def sealed(world, chats, count):
    messages = [await chats[number % len(chats)].say(f"Task {number}.", notify=False) for number in range(count)]
    return [seal(world.lark.event(it.id), world.lark.encrypt_key, time.time(), signed=True) for it in messages]


async def post(http, url, event):
    async with http.post(url, data=event[0], headers=event[1]) as response:
        await response.read()
        assert response.status == 200


async def started(world):
    await world.service.start()
    while not world.log("lark_connected"):
        await asyncio.sleep(0.05)


async def latency():
    """The events go out on schedule whatever becomes of earlier ones, and each is timed from when it was due."""
    streaming, over = [], asyncio.Event()

    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        streaming.append(response)
        item = {"type": "message", "id": f"msg_{len(streaming)}", "role": "assistant", "content": []}
        event = {"type": "response.output_item.added", "item": item}
        while not over.is_set() and request.transport and not request.transport.is_closing():
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
            event = {"type": "response.output_text.delta", "delta": "A few more words. "}
            await asyncio.sleep(1 / DELTAS_A_SECOND)
        return response

    model = web.Application()
    model.router.add_post("/v1/responses", stream)
    runner = web.AppRunner(model, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    async with stage(max_turns=STREAMS) as world, aiohttp.ClientSession() as http:
        config = world.home / "config.toml"
        config.write_text(config.read_text().replace(world.model.url, f"http://127.0.0.1:{runner.addresses[0][1]}/v1"))
        chats = [world.chat() for _ in range(STREAMS)]
        await started(world)
        for chat in chats:
            await chat.say("Write at length.")
        while len(streaming) < STREAMS:
            await asyncio.sleep(0.05)
        events = await sealed(world, chats, RATE * SECONDS)

        async def timed(event, due):
            await post(http, world.service.webhook, event)
            return time.perf_counter() - due

        began, posts = time.perf_counter(), []
        with no_collections():
            for number, event in enumerate(events):
                await asyncio.sleep((due := began + number / RATE) - time.perf_counter())
                posts.append(asyncio.create_task(timed(event, due)))
            times = await asyncio.gather(*posts)
        ((unread,),) = world.rows("SELECT count(*) FROM inbox WHERE consumed_at IS NULL")
        note = f"Median {1000 * statistics.median(times):.0f} ms. Stored but not yet read at the end: {unread}."
        p99 = 1000 * statistics.quantiles(times, n=100)[98]
        yield Figure(f"Ack p99 at {RATE} a second, {STREAMS} streams", p99, 3000, "ms", at_most=1 / 30, note=note)
        over.set()
    await runner.cleanup()
