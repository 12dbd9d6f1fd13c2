"""What the benchmarks share: a started service, people who wait for their answers, and the form of a result."""

import asyncio
import contextlib
import gc
import time
from dataclasses import dataclass

import psutil

from bot.demo.lark import Quirks
from bot.demo.model import Say
from tests.journeys.world import World


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    baseline: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    def __str__(self):
        ratio = self.value / self.baseline
        met = ratio <= self.at_most if self.at_most else ratio >= self.at_least
        target = f"at most {self.at_most:.3g}x" if self.at_most else f"at least {self.at_least:.3g}x"
        figures = f"{self.value:,.4g} against {self.baseline:,.4g} {self.unit} = {ratio:.3g}x"
        return f"{self.name}: {figures} ({target}: {'met' if met else 'MISSED'}). {self.note}"


@contextlib.asynccontextmanager
async def stage(direct=lambda call: [Say("Done.")], **codex):
    """Not yet started. Its service is an ordinary process, not a fork."""
    async with World.create(direct=direct, forked=False) as world:
        world.settings["codex"] |= codex
        world.lark.quirks = Quirks(sends_per_second=None)
        world.model.calls = _Forgetful()
        world.answered, add = {}, world.lark.add

        def noticing(*args, **kwargs):
            message = add(*args, **kwargs)
            if message.from_bot and message.text == "Done.":
                answered(world, message.reply_to).set_result(time.perf_counter())
            return message

        world.lark.add = noticing
        yield world


@contextlib.contextmanager
def no_collections():
    """One takes this process 100 ms or more, which would be charged to whoever it is timing."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class _Forgetful(list):
    count = 0

    def append(self, _):
        self.count += 1


def answered(world, message_id):
    return world.answered.setdefault(message_id, asyncio.get_running_loop().create_future())


async def ask(chat, text="Go."):
    """Seconds from the event's being sent until Lark has the answer."""
    began = time.perf_counter()
    message = await chat.say(text)
    return await asyncio.wait_for(answered(chat.world, message.id), 300) - began


async def processes(world, agent="codex"):
    """Carryon's, and all of its runtime's."""
    runtime = psutil.Process((await world.service.runtime(agent)).pid)
    return psutil.Process(world.service.process.pid), [runtime, *runtime.children(recursive=True)]


def cpu(process):
    """Seconds, with those of the children that it has waited for."""
    return sum(process.cpu_times()[:4])
