"""A healthy chat, first in a quiet service, and then beside chats that are as troublesome as they can be."""

import asyncio
import itertools
import statistics
import time

import aiohttp

from bot.demo.lark import Fault
from bot.demo.model import Say
from tests.bench.acks import post, started
from tests.bench.stage import Figure, ask, no_collections, processes, stage
from tests.journeys.world import until

DOWNLOADS, HUNG_CHATS, HEALTHY_CHATS, TURNS = 10, 16, 5, 60
EVENTS_A_SECOND = 10  # at 20 they would count as a flood, and slow the quiet replies too
LONG_ANSWER_EVERY_SECONDS = 2
LONG_ANSWER = "| a | b |\n|---|---|\n" + "| 12345 | 67890 |\n" * 111_111


async def measure():
    async with stage(lambda call: [Say(LONG_ANSWER if "at length" in call.prompt else "Done.")]) as world:
        healthy = [world.chat() for _ in range(HEALTHY_CHATS)]
        slow, hung = ([world.chat() for _ in range(count)] for count in (DOWNLOADS, HUNG_CHATS))
        wordy, acked = world.chat(), world.chat()
        await started(world)
        carryon, _ = await processes(world)
        await reply_times(healthy, HEALTHY_CHATS)
        acks, memory, long_answers = [], [], []
        probing = asyncio.create_task(probe(acked, carryon, acks, memory))
        quiet = await reply_times(healthy, TURNS)

        gate = await make_trouble(world, slow, hung)
        acks.clear()
        writing = asyncio.create_task(write_at_length(wordy, long_answers))
        with no_collections():
            troubled = await reply_times(healthy, TURNS)
        await until(lambda: long_answers)
        for task in (probing, writing):
            assert task.cancel(), task.exception()
        assert world.rows("SELECT count(*) FROM requests WHERE state = 'queued'")[0][0] >= DOWNLOADS
        gate.set()

        note = f"Slowest {max(troubled):.0f} ms, and {max(quiet):.0f} when quiet. Answers of 2 MB: {len(long_answers)}."
        medians = statistics.median(troubled), statistics.median(quiet)
        yield Figure("A healthy chat's reply beside trouble, median", *medians, "ms", at_most=3, note=note)
        p99, note = (
            statistics.quantiles(acks, n=100, method="inclusive")[98],
            f"Slowest of {len(acks)}: {max(acks):.0f} ms.",
        )
        yield Figure("Ack p99 beside trouble", p99, 250, "ms", at_most=1, note=note)
        yield Figure("Carryon's peak memory beside trouble", max(memory), 400, "MB", at_most=1)


async def reply_times(chats, count):
    """In milliseconds. The chats take turns, which keeps each under Lark's rate limit."""
    times = []
    for chat in itertools.islice(itertools.cycle(chats), count):
        times.append(1000 * await ask(chat))
        await asyncio.sleep(0.1)
    return times


async def make_trouble(world, slow, hung):
    crawling = world.lark.inject(Fault("download", bytes_per_second=50_000, times=None))
    file = {"file_key": world.lark.upload("file", bytes(40_000_000)), "file_name": "slow.zip"}
    for chat in slow:
        await chat.post("file", file)
    gate = asyncio.Event()
    hangs = [world.lark.inject(Fault(None, chat=chat.id, gate=gate, times=None)) for chat in hung]
    for chat in hung:
        await chat.say("/status")
    await until(lambda: crawling.hits == len(slow) and all(fault.hits for fault in hangs))
    return gate


async def write_at_length(chat, finished):
    """Each answer is asked for in a new topic, so that the model is not sent the earlier ones."""
    for number in itertools.count():
        request = await chat.say("Write at length.", thread_id=f"omt_{number}")
        await until(lambda: any(reply.msg_type == "file" for reply in chat.replies(request)))  # noqa: B023
        finished.append(request)
        await asyncio.sleep(LONG_ANSWER_EVERY_SECONDS)


async def probe(chat, carryon, acks, memory):
    """Send events on schedule, and time each from when it was due. Each is stored, but it is no task."""

    async def timed(event, due):
        await post(http, chat.world.service.webhook, event)
        acks.append(1000 * (time.perf_counter() - due))

    async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as posts:
        began = time.perf_counter()
        for number in itertools.count():
            message = await chat.say("Recalled on its way.", notify=False)
            message.recalled = chat.lark.quirks.recalled_events_are_empty = True
            event = chat.lark.seal(chat.lark.event(message.id))
            await asyncio.sleep((due := began + number / EVENTS_A_SECOND) - time.perf_counter())
            posts.create_task(timed(event, due))
            memory.append(carryon.memory_info().rss / 1e6)
