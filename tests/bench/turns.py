"""A turn through Carryon against the same turn sent straight to the same Codex, in the same sandbox."""

import asyncio
import contextlib
import statistics
import time
from collections import defaultdict

import psutil

from config.live import LiveConfig
from core.agents import registry
from core.agents.codex.connection import CodexConnection
from core.agents.types import ThreadSpec, TurnRef
from core.sandbox.sandboxes import Sandboxes
from core.turns import prompts, tools
from storage.values import Prompt
from tests.bench.stage import Figure, ask, cpu, processes, stage

LATENCY_TURNS, SESSIONS, ROUNDS, TURNS_IN_A_ROUND = 100, 50, 2, 3


@contextlib.asynccontextmanager
async def straight(world, chats):
    """Yield a `sender` for each chat, on the service's own Codex."""
    async with world.another_client(lambda message: codex.hear(message)) as rpc:
        codex = CodexConnection(0, rpc, LiveConfig(world.service.config_file), hook="")
        yield [await sender(world, codex, chat) for chat in chats]


async def sender(world, codex, chat):
    """Return a function that runs a turn on a thread of its own, and returns how long that took."""
    config = LiveConfig(world.service.config_file)
    sandbox = await Sandboxes(config, registry.create(config, "codex"), None).for_project(chat.project.name)
    thread = await codex.open_thread(None, ThreadSpec(sandbox, prompts.INSTRUCTIONS, tools.SPECS))

    async def send():
        turn = TurnRef(str(time.time()), thread.id, model=thread.model)
        began, ended = time.perf_counter(), codex.next_change(thread.id)
        await codex.start_turn(turn, Prompt("Go.", f"This is turn {turn.id}."))
        await ended.wait()
        return time.perf_counter() - began

    return send


async def compare(name, chats, senders):
    """The two take turns, so that both meet the same noise. Five sessions keep each under Lark's rate limit."""
    times = []
    for number in range(len(chats) + LATENCY_TURNS):
        ours = await ask(chats[number % len(chats)])
        await asyncio.sleep(0.1)  # for the readback, which would otherwise be charged to the baseline
        times.append((ours, await senders[number % len(chats)]()))
    ours, theirs = (1000 * statistics.median(each) for each in zip(*times[len(chats) :], strict=True))
    return Figure(name, ours, theirs, "ms", at_most=2)


async def latency():
    async with stage() as world:
        chats = [world.chat() for _ in range(5)]
        await world.service.start()
        async with straight(world, chats) as senders:
            yield await compare("Message to reply, median", chats, senders)


async def throughput():
    async with stage(max_turns=SESSIONS) as world:
        chats = [world.chat() for _ in range(SESSIONS)]
        team = [user for chat in chats for user in chat.grant["users"]]  # so that no project is hidden from another
        world.settings["grants"] += [{"project": chat.project.name, "users": team} for chat in chats]
        world.service.save()
        await world.service.start()
        carryon, (codex, *_) = await processes(world)
        seconds, spent = defaultdict(float), defaultdict(float)
        parties = {"Carryon": carryon, "Codex": codex, "simulators": psutil.Process()}

        async def play(name, senders, turns):
            async def session(send):
                for _ in range(turns):
                    await send()

            began, before = time.perf_counter(), {who: cpu(process) for who, process in parties.items()}
            await asyncio.gather(*map(session, senders))
            while world.rows("SELECT 1 FROM requests WHERE state = 'running' LIMIT 1"):
                await asyncio.sleep(0.02)
            seconds[name] += time.perf_counter() - began
            for who, process in parties.items():
                spent[name, who] += cpu(process) - before[who]

        async with straight(world, chats) as theirs:
            ours = [lambda chat=chat: ask(chat) for chat in chats]
            for pair in zip(ours, theirs, strict=True):
                await play("warming up", pair, 1)
            for _ in range(ROUNDS):
                await play("ours", ours, TURNS_IN_A_ROUND)
                await play("theirs", theirs, TURNS_IN_A_ROUND)
        count = SESSIONS * ROUNDS * TURNS_IN_A_ROUND
        each = [
            ", ".join(f"{who} {1000 * spent[name, who] / count:.0f}" for who in parties) for name in ("ours", "theirs")
        ]
        note = "CPU for a turn, in ms: {}; straight: {}.".format(*each)
        rates = count / seconds["ours"], count / seconds["theirs"]
        yield Figure(f"Finished turns a second, {SESSIONS} sessions", *rates, "a second", at_least=0.5, note=note)
