"""What a long life does: to a continuation in one long session, and to memory over many turns."""

import asyncio
import statistics

from bot.demo.model import Say, report
from tests.bench.stage import Figure, ask, processes, stage

FEW, MANY, CONTINUATIONS = 10, 1000, 9
TURNS, CHATS, TURNS_IN_A_SESSION = 10_000, 4, 25


async def history():
    """From the commit of the reporting turn's end, to the commit of Codex's id for `work-1`."""

    def direct(call):
        return [report("The rest."), Say("Half.")] if call.prompt.startswith("Half") else [Say("Done.")]

    async def continued(chat, number):
        request = await chat.say(f"Half {number}.")
        await chat.reaches(request, "done")
        times = "SELECT at FROM records WHERE request_id = ? AND kind IN ('turn_ended', 'turn_started') ORDER BY id"
        _, (reported,), (started,), _ = world.rows(times, request.id)
        await asyncio.sleep(1)  # so that the next is not held up by the chat's rate limit
        return 1000 * (started - reported)

    async with stage(direct) as world:
        long, *short = [world.chat() for _ in range(1 + CONTINUATIONS)]
        await world.service.start()
        for chat, turns in ((long, MANY), *((chat, FEW) for chat in short)):
            for _ in range(turns):
                await ask(chat)
        times = [(await continued(long, number), await continued(chat, number)) for number, chat in enumerate(short)]
        medians = map(statistics.median, zip(*times, strict=True))
        yield Figure(f"Report to work-1 started, {MANY:,} earlier turns against {FEW}", *medians, "ms", at_most=1.5)


async def memory():
    async def talk(chat, sessions):
        for _ in range(sessions):
            for _ in range(TURNS_IN_A_SESSION):
                await ask(chat)
            await chat.hears(await chat.say("/new"), "New session")

    async with stage() as world:
        chats, megabytes = [world.chat() for _ in range(CHATS)], []
        world.deadlines(idle_thread=30)
        await world.service.start()
        carryon, _ = await processes(world)
        for turns in (TURNS // 10, TURNS - TURNS // 10):
            await asyncio.gather(*(talk(chat, turns // CHATS // TURNS_IN_A_SESSION) for chat in chats))
            megabytes.append(carryon.memory_info().rss / 1e6)
        yield Figure(f"Memory after {TURNS:,} turns against {TURNS // 10:,}", *reversed(megabytes), "MB", at_most=1.1)
