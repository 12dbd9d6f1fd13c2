"""A clock that skips the time in which nothing happens, so that no test waits for a deadline or a retry.

While the event loop has work, or waits for a thread or for a short-lived program, time passes as usual. When it only
waits for its next timer, most of that wait is skipped. Timers therefore fire in their usual order, and no timeout ends
work that is in progress. `advance` skips a long time in one step.

Importing this module replaces `time.monotonic`, which asyncio's timers follow. It must be imported before the product,
which binds that function in some defaults. The wall clock is moved by time-machine.
"""

import asyncio
import contextlib
import time
from unittest import mock

import time_machine

SPEED = 100
"""An idle loop runs this many times faster than real time. The rest of each wait lets other processes get on."""

_real_monotonic = time.monotonic


class Clock:
    def __init__(self):
        self._skipped, self._traveller = 0.0, None
        self._holds, self._programs, self._idlers = set(), [], []

    @property
    def skips(self):
        return self._traveller is not None

    def monotonic(self):
        return _real_monotonic() + self._skipped

    @contextlib.contextmanager
    def skipping(self):
        """Skip the running loop's idle time. Afterwards the wall clock is right again."""
        loop = asyncio.get_running_loop()
        select, run_in_executor, subprocess_exec = loop._selector.select, loop.run_in_executor, loop.subprocess_exec

        def in_a_thread(*arguments):
            self._holds.add(future := run_in_executor(*arguments))
            future.add_done_callback(self._holds.discard)
            return future

        async def start_program(*arguments, **options):
            with self.held():
                transport, protocol = await subprocess_exec(*arguments, **options)
            self._programs.append(transport)
            return transport, protocol

        with (
            contextlib.ExitStack() as afterwards,
            time_machine.travel(time.time()) as self._traveller,
            mock.patch.object(loop._selector, "select", lambda timeout: self._wait(select, timeout)),
            mock.patch.multiple(loop, run_in_executor=in_a_thread, subprocess_exec=start_program),
        ):
            afterwards.callback(setattr, self, "_traveller", None)
            yield self

    @contextlib.contextmanager
    def held(self):
        """Skip nothing meanwhile. This is for a wait on something that the event loop does not know about."""
        self._holds.add(hold := object())
        try:
            yield
        finally:
            self._holds.discard(hold)

    def ignore(self, pid):
        """Do not wait for this program, which may run for as long as it likes."""
        self._programs = [program for program in self._programs if program.get_pid() != pid]

    async def advance(self, seconds):
        """Let this much time pass in one step, as soon as nothing is in progress. Each overdue timer fires once."""
        await self._when_idle(seconds)

    def set(self, at):
        """Set the wall clock alone, as an admin or a time server does. No timer notices that."""
        self._traveller.shift(at - time.time())

    async def idle(self, most):
        """Wait until nothing is in progress, or for `most` seconds."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(most):
                await self._when_idle(0)

    def _when_idle(self, then_skip):
        self._idlers.append((idle := asyncio.get_running_loop().create_future(), then_skip))
        return idle

    def _wait(self, select, timeout):
        self._programs = [program for program in self._programs if program.get_returncode() is None]
        if timeout == 0 or self._holds or self._programs:
            return select(timeout)
        if self._idlers:
            if not (events := select(0)):
                idle, seconds = self._idlers.pop(0)
                if not idle.done():
                    self._skip(seconds)
                    idle.set_result(None)
            return events
        if timeout is None:
            return select(None)
        began = _real_monotonic()
        # The selector would round a shorter wait up to a millisecond.
        if not (events := select(timeout / SPEED if timeout / SPEED > 0.0002 else 0)):
            self._skip(max(0, timeout - (_real_monotonic() - began)))
        return events

    def _skip(self, seconds):
        self._skipped += seconds
        self._traveller.shift(seconds)


clock = Clock()
time.monotonic = clock.monotonic
