"""One shell command in a project's sandbox."""

import asyncio
import contextlib
import fcntl
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from subprocess import STDOUT

from core.agents.claude.sandbox import bubblewrap, confined_process, proxy
from core.agents.types import Sandbox
from core.sandbox import subprocesses

# A namespace's first process is spared all signals, so the command must not be that process.
AS_A_CHILD = ("/bin/sh", "-c", '"$@"; exit', "sh")


@dataclass
class Output:
    """The start and the end of what a command has printed, with its errors."""

    first_bytes: int
    last_bytes: int
    first: bytearray = field(default_factory=bytearray)
    last: bytearray = field(default_factory=bytearray)
    left_out: int = 0

    def add(self, chunk: bytes) -> None:
        room = self.first_bytes - len(self.first)
        self.first += chunk[:room]
        self.last += chunk[room:]
        too_many = max(len(self.last) - self.last_bytes, 0)
        del self.last[:too_many]
        self.left_out += too_many

    def take(self) -> str:
        """Return what has come since this was last called."""
        gap = f"\n[{self.left_out} bytes are left out here.]\n".encode() if self.left_out else b""
        text = (self.first + gap + self.last).decode(errors="replace")
        self.first, self.last, self.left_out = bytearray(), bytearray(), 0
        return text


async def run(
    program: str, sandbox: Sandbox, env: Mapping[str, str], command: str, allows: proxy.Allows, *outputs: Output
) -> int:
    """Return the exit code. Nothing that the command has started outlives this call, even if it is cancelled.

    `program` is bubblewrap, and `env` is its environment. `allows` says which hosts the proxy may connect to.
    """
    words = await asyncio.to_thread(bubblewrap.words, program, sandbox.access, sandbox.network)
    variables = dict(sandbox.env)
    async with contextlib.AsyncExitStack() as stack:
        inherited = []
        if hosts := sandbox.download_hosts:
            way_in, other_end = map(stack.enter_context, socket.socketpair())
            moved = fcntl.fcntl(other_end, fcntl.F_DUPFD_CLOEXEC, bubblewrap.FILTER_DESCRIPTOR + 1)
            way_out = stack.enter_context(socket.socket(fileno=moved))
            words, inherited = [*words, *proxy.listening(way_out)], [way_out.fileno()]
            variables |= proxy.variables(hosts)
            serving = asyncio.create_task(proxy.serve(way_in, allows))
            stack.push_async_callback(asyncio.wait, [serving])
            stack.callback(serving.cancel)
        argv = [*words, *AS_A_CHILD, "/bin/sh", "-s"]
        child = await confined_process.start(argv, stderr=STDOUT, pass_fds=inherited, env=env)
        assert child.stdin and child.stdout
        stack.push_async_callback(child.stdout.read)  # The pipe closes only once it has been read to its end.
        stack.push_async_callback(confined_process.end, child)
        child.stdin.write(subprocesses.shell_script(command, sandbox.access.folder, variables))
        child.stdin.close()
        while chunk := await child.stdout.read(65536):
            for output in outputs:
                output.add(chunk)
        return await child.wait()
