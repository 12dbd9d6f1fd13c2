"""A proxy between Carryon and the real Codex, which records every call and can spoil single ones."""

import asyncio
import contextlib
import json
import signal
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web

from storage.queries import runtimes


@dataclass
class Spoil:
    """`how` is "lose" (Codex never sees the call), "hold" (it does once `gate` is set), "refuse", or "cut"
    (Codex takes the call, and the connection closes in place of its reply). "cut_first" closes it beforehand, and
    "delay" holds back only the reply.
    """

    method: str
    how: str
    times: float = float("inf")
    thread: str | None = None
    gate: asyncio.Event = field(default_factory=asyncio.Event)
    hits: int = 0

    def matches(self, message):
        thread = (message.get("params") or {}).get("threadId")
        meant = self.method == message.get("method", "answer") and self.thread in (None, thread)
        return meant and self.hits < self.times


class CodexProxy:
    def __init__(self, target):
        self.target, self.sent, self.spoils = target, [], []
        self._clients, self._held = set(), set()

    @classmethod
    @contextlib.asynccontextmanager
    async def in_front_of(cls, world):
        """Starts the world. Codex's socket is known by a link, which is pointed here while Carryon is away."""
        await world.service.start()
        await world.service.stop(signal.SIGKILL)
        link = Path((await world.service.db.read(runtimes.current, "codex")).socket)
        proxy = world.proxy = cls(link.resolve())
        app = web.Application()
        app.router.add_get("/", proxy._serve)
        runner = web.AppRunner(app, shutdown_timeout=0.05)
        await runner.setup()
        await web.UnixSite(runner, str(world.folder / "proxy.sock")).start()
        link.unlink()
        link.symlink_to(world.folder / "proxy.sock")
        try:
            await world.service.start()
            yield proxy
        finally:
            await world.service.stop(signal.SIGKILL)
            await runner.cleanup()
            proxy.target.unlink(missing_ok=True)

    def spoil(self, method, how, **options):
        """For Carryon's responses to Codex, the method is "answer"."""
        self.spoils.append(Spoil(method, how, **options))
        return self.spoils[-1]

    def mend(self):
        for spoil in self.spoils:
            spoil.gate.set()
        self.spoils.clear()

    def calls(self, method):
        return [message["params"] for message in self.sent if message.get("method") == method]

    @property
    def answers(self):
        """What Carryon answered to approvals and questions."""
        results = (message["result"] for message in self.sent if "result" in message)
        return [result for result in results if "contentItems" not in result]

    async def send_to_carryon(self, text):
        for client in list(self._clients):
            await client.send_str(text)

    async def _serve(self, request):
        client = web.WebSocketResponse()
        await client.prepare(request)
        self._clients.add(client)
        spoilt = {}
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            async with (
                aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(self.target))) as http,
                http.ws_connect("http://localhost/", max_msg_size=0) as codex,
            ):
                back = asyncio.create_task(self._pass_back(codex, client, spoilt))
                async for frame in client:
                    await self._pass_on(json.loads(frame.data), codex, client, spoilt)
                back.cancel()
        self._clients.discard(client)
        return client

    async def _pass_on(self, message, codex, client, spoilt):
        self.sent.append(message)
        spoil = next((spoil for spoil in self.spoils if spoil.matches(message)), None)
        if not spoil:
            await codex.send_json(message)
            return
        spoil.hits += 1
        match spoil.how:
            case "refuse":
                await client.send_json({"id": message.get("id"), "error": {"code": -32603, "message": "spoilt"}})
            case "cut_first":
                await client.close()
            case "cut" | "delay":
                spoilt[message["id"]] = spoil
                await codex.send_json(message)
            case "hold":
                self._held.add(asyncio.create_task(self._later(spoil.gate, codex, message)))

    async def _later(self, gate, socket, message):
        await gate.wait()
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            await socket.send_json(message)

    async def _pass_back(self, codex, client, spoilt):
        with contextlib.suppress(ConnectionError):
            async for frame in codex:
                message = json.loads(frame.data)
                if not (spoil := None if "method" in message else spoilt.get(message["id"])):
                    await client.send_str(frame.data)
                elif spoil.how == "cut":
                    break
                else:
                    self._held.add(asyncio.create_task(self._later(spoil.gate, client, message)))
        await client.close()
