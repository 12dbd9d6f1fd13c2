"""A runtime for one command of the command line. It is on no record, and does not outlive that command."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from subprocess import PIPE, STDOUT

from core.agents.base import Agent, AgentHost, Connection
from core.agents.errors import CannotStart, Disconnected, Refused
from core.runtime import cleanup, process_tree, witness
from core.runtime.manager import START_SECONDS
from core.runtime.process import Domain, Process, ProcessEntry, look_up

# Our end of the standard input closes however we end. The shell in the background then kills its process group.
_TETHER = 'exec 3<&0 </dev/null; { read -r _ <&3; kill -s KILL 0; } & exec "$@" 3<&-'


@contextlib.asynccontextmanager
async def started(agent: Agent, host: AgentHost, data_dir: Path) -> AsyncIterator[Connection]:
    """Yield a verified connection to a new runtime. `data_dir` is a scratch folder that the agent's settings name."""
    spool, socket, output = data_dir / "witness", data_dir / "agent.sock", data_dir / "agent.log"
    hook = witness.command(spool)
    await witness.check_hook(spool, agent.setup(hook).env)
    spec = await agent.process_spec(hook, socket)
    with output.open("wb") as log:
        child = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _TETHER, "sh", *spec.argv),
            stdin=PIPE,
            stdout=log,
            stderr=STDOUT,
            env=spec.env,
            cwd=spec.cwd,
            start_new_session=True,
        )
    assert child.stdin
    root = Process(child.pid, (look_up(child.pid) or ProcessEntry()).birth or "")
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(cleanup.remove_socket, socket)
        stack.push_async_callback(child.wait)
        stack.callback(child.stdin.close)
        stack.push_async_callback(process_tree.end, process_tree.Tree(Domain.here(), root, frozenset(), str(data_dir)))
        try:
            async with asyncio.timeout(START_SECONDS):
                while root.alive and not socket.exists():
                    await asyncio.sleep(0.01)
            connection = await agent.connect(0, socket, hook, host)
        except (Disconnected, Refused, TimeoutError) as error:
            raise CannotStart(agent.explain_exit(output.read_text(errors="replace"))) from error
        stack.push_async_callback(connection.close)
        await connection.verify(secret=output)
        yield connection
