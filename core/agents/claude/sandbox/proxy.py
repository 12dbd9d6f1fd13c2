"""The HTTP proxy through which a command reaches `download_hosts`. Nothing else leads out of its network namespace."""

import asyncio
import contextlib
import re
import socket
import sys
import urllib.request
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import urlsplit

from python_socks import ProxyError
from python_socks.async_.asyncio import Proxy

from config.hosts import download_host
from core.sandbox import local_hosts

PORT = 31280
CONNECT_SECONDS = 30
MAX_CONNECTIONS = 128
Allows = Callable[[str], Awaitable[bool]]

# It runs first in the sandbox. It listens on the sandbox's own loopback, and hands that socket out to us.
_LISTEN = """
import _signal, _socket, os, sys
listener, way_out = _socket.socket(), _socket.socket(fileno=int(sys.argv[1]))
listener.bind(("127.0.0.1", int(sys.argv[2])))
listener.listen(128)
way_out.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))])
way_out.close()
for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(ignored_by_python, _signal.SIG_DFL)
os.execv(sys.argv[3], sys.argv[3:])
"""
_HOP_HEADER = re.compile(rb"(?im)^(proxy-[\w-]+|connection|keep-alive):[^\r\n]*\r\n")


class _Refusal(Exception):
    def __init__(self, status: str, why: str) -> None:
        head = f"HTTP/1.1 {status}\r\nContent-Length: {len(why) + 1}\r\nConnection: close\r\n\r\n"
        self.response = f"{head}{why}\n".encode()


def listening(way_out: socket.socket) -> list[str]:
    """Return the words that open the proxy's port in the sandbox, and then run a program."""
    return [sys.executable, "-I", "-S", "-c", _LISTEN, str(way_out.fileno()), str(PORT)]


def variables(hosts: Sequence[str]) -> dict[str, str]:
    address, direct = f"http://127.0.0.1:{PORT}", ",".join(local_hosts.own_loopback(hosts))
    names = {"HTTP_PROXY": address, "HTTPS_PROXY": address, "ALL_PROXY": address, "NO_PROXY": direct}
    return names | {name.lower(): value for name, value in names.items()} | {"NODE_USE_ENV_PROXY": "1"}


def is_listed(host: str, hosts: Sequence[str]) -> bool:
    return any(host.endswith(entry[1:]) if entry.startswith("*.") else host == entry for entry in hosts)


async def serve(way_in: socket.socket, allows: Allows) -> None:
    """Take the listening socket from the other end of `listening`, and serve it until this is cancelled."""
    loop, handed_over = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(way_in, handed_over.set)
    try:
        await handed_over.wait()
    finally:
        loop.remove_reader(way_in)
    if not (descriptors := socket.recv_fds(way_in, 1, 1)[1]):
        return
    free = asyncio.Semaphore(MAX_CONNECTIONS)
    with socket.socket(fileno=descriptors[0]) as listener:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as clients:
            while await free.acquire():
                client, _ = await loop.sock_accept(listener)
                clients.create_task(_serve_client(client, allows)).add_done_callback(lambda _: free.release())


async def _serve_client(client: socket.socket, allows: Allows) -> None:
    reader, writer = await asyncio.open_connection(sock=client)
    with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
        try:
            far_reader, far_writer, head = await _open(await reader.readuntil(b"\r\n\r\n"), allows)
        except _Refusal as refusal:
            writer.write(refusal.response)
            return
        with contextlib.closing(far_writer):
            if head:
                far_writer.write(head)
            else:
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _open(request: bytes, allows: Allows) -> tuple[asyncio.StreamReader, asyncio.StreamWriter, bytes]:
    try:
        host, port, head = _parse(request)
    except ValueError:
        raise _Refusal("400 Bad Request", "This proxy takes HTTP and HTTPS requests for package servers.") from None
    if not await allows(host):
        raise _Refusal("403 Forbidden", f"{host} is not among this project's download_hosts.")
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return *await _connect(host, port, "http" if head else "https"), head
    except (OSError, ProxyError, ValueError) as error:
        raise _Refusal("502 Bad Gateway", f"{host} cannot be reached: {type(error).__name__}.") from None


def _parse(head: bytes) -> tuple[str, int, bytes]:
    """Return the host, the port, and the head that the host is to get. A tunnel has no such head."""
    line, _, headers = head.partition(b"\r\n")
    method, target, version = line.decode("ascii").split(" ")
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    if not url.hostname or "*" in url.hostname or (method != "CONNECT" and url.scheme != "http"):
        raise ValueError(target)
    host = download_host(url.hostname)
    if method == "CONNECT":
        return host, url.port or 443, b""
    path = url._replace(scheme="", netloc="").geturl() or "/"
    own = f"{method} {path} {version}\r\nConnection: close\r\n".encode()
    return host, url.port or 80, own + _HOP_HEADER.sub(b"", headers)


async def _connect(host: str, port: int, scheme: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """The machine's own proxy is always asked for a tunnel, so that one connection can reach only one host."""
    proxies = urllib.request.getproxies()
    upstream = proxies.get(scheme) or proxies.get("all")
    if not upstream or local_hosts.is_local(host) or urllib.request.proxy_bypass(host):
        return await asyncio.open_connection(host, port)
    url = upstream.replace("socks5h://", "socks5://") if "://" in upstream else f"http://{upstream}"
    return await asyncio.open_connection(sock=await Proxy.from_url(url).connect(host, port))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while chunk := await reader.read(65536):
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.close()
