"""`python -m core.agents.claude.relay unix://SOCKET SETUP` serves until it gets SIGTERM."""

import asyncio
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import structlog

from core.agents.claude import wire
from core.agents.claude.home import Home
from core.agents.claude.relay.context import Context
from core.agents.claude.relay.link import Link
from core.agents.claude.relay.server import Server
from core.agents.claude.relay.threads import Threads
from core.agents.claude.setup import Setup


async def serve(socket: Path, setup: Setup) -> None:
    conversions, stopping = socket.with_name("claude-conversions"), asyncio.Event()
    shutil.rmtree(conversions, ignore_errors=True)  # A relay that was killed may have left some.
    context = Context(setup, dict(os.environ), Link())
    threads = Threads(context, Home(setup.home), Home(conversions))

    servers: set[Server] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        servers.add(server := Server(context, threads, reader, writer))
        server.closed.add_done_callback(lambda _: servers.remove(server))

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    # Carryon connects as soon as the socket exists, so it gets its name only once it listens.
    draft = socket.with_suffix(".new")
    with wire.short_path(draft) as address:
        await asyncio.start_unix_server(accept, address, limit=wire.MAX_MESSAGE_BYTES)
    draft.chmod(0o600)
    draft.rename(socket)
    await stopping.wait()
    await threads.unload_all()


if __name__ == "__main__":
    # The default renderer would print a traceback's variables, and so the key.
    steps = structlog.processors
    structlog.configure([steps.add_log_level, steps.TimeStamper("iso"), steps.format_exc_info, steps.JSONRenderer()])
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    asyncio.run(serve(Path(sys.argv[1].removeprefix("unix://")), Setup.parse(sys.argv[2])))
