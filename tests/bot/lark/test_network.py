"""Proxies and certificates apply alike to the API and to the long connection."""

import asyncio
import base64
import contextlib
import datetime
import ipaddress
import re
import socket
import ssl
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

from bot.lark.api import LarkApi
from bot.lark.errors import LarkError
from bot.lark.long_connection import LongConnection
from bot.setup import CannotSetUp, lark_checks, scan
from bot.setup.lark_domains import Hosts
from tests.lark_client import app_of

pytestmark = pytest.mark.usefixtures("direct")


@pytest.fixture
async def secure(sim, tmp_path):
    """The simulator over HTTPS, with a certificate that signs itself."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, public, private = serialization.Encoding.PEM, tmp_path / "ca.pem", tmp_path / "key.pem"
    public.write_bytes(certificate.public_bytes(pem))
    private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, private)
    return SimpleNamespace(url=await sim.serve_tls(context), certificate=str(public))


async def pipe(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)


@pytest.fixture
async def proxy(sim, secure):
    """An HTTP proxy to the simulator alone. It keeps the head of each connection's first request."""
    heads = []

    async def serve(reader, writer):
        heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        tunnel = head.startswith(b"CONNECT ")
        theirs = await asyncio.open_connection("127.0.0.1", URL(secure.url if tunnel else sim.url).port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if tunnel else theirs[1].write(head)
        await asyncio.gather(pipe(reader, theirs[1]), pipe(theirs[0], writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield SimpleNamespace(address=f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads=heads)


@pytest.fixture
async def socks(sim, secure):
    """A SOCKS5 proxy to the simulator alone, which wants a password. It keeps the host that each client asked for."""
    hosts, ports = [], {URL(url).port for url in (sim.url, secure.url)}

    async def counted(reader):
        return await reader.readexactly((await reader.readexactly(1))[0])

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            await reader.readexactly(1), await counted(reader)
            writer.write(b"\5\2")
            _, user, password = await reader.readexactly(1), await counted(reader), await counted(reader)
            writer.write(b"\1\0" if (user, password) == (b"me", b"p@ss") else b"\1\1")
            named = (await reader.readexactly(4))[3] == 3
            host = (await counted(reader)).decode() if named else ipaddress.ip_address(await reader.readexactly(4))
            port = int.from_bytes(await reader.readexactly(2))
            assert port in ports
            hosts.append(str(host))
            theirs = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"\5\0\0\1" + bytes(6))
            await asyncio.gather(pipe(reader, theirs[1]), pipe(theirs[0], writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield SimpleNamespace(address=f"127.0.0.1:{server.sockets[0].getsockname()[1]}", hosts=hosts)


async def call(sim, url):
    async with contextlib.aclosing(LarkApi(app_of(sim, url))) as api:
        assert await api.bot_id() == sim.bot_open_id


async def connect(sim, url):
    opened = asyncio.Event()

    async def on_open():
        opened.set()

    running = asyncio.create_task(LongConnection(app_of(sim, url), None, on_open).run())
    try:
        await asyncio.wait_for(opened.wait(), 20)
    finally:
        running.cancel()
        await asyncio.wait([running])


@pytest.mark.parametrize("use", [call, connect])
@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"])
async def test_a_named_certificate_is_trusted(sim, secure, monkeypatch, variable, use):
    monkeypatch.setenv(variable, secure.certificate)
    await use(sim, secure.url)


async def test_certifis_bundle_is_trusted_and_an_unknown_certificate_is_not(sim, secure, monkeypatch):
    with pytest.raises(LarkError, match=r"certificate of 127\.0\.0\.1 is not trusted.*SSL_CERT_FILE"):
        await call(sim, secure.url)
    monkeypatch.setattr("certifi.where", lambda: secure.certificate)
    await call(sim, secure.url)


@pytest.mark.parametrize("use", [call, connect])
@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "all_proxy", "HTTP_PROXY"])
async def test_a_proxy_is_used_with_its_password(sim, secure, proxy, monkeypatch, variable, use):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", secure.certificate)
    monkeypatch.setenv(variable, f"http://me:p%40ss@{proxy.address}")
    await use(sim, sim.url if variable == "HTTP_PROXY" else secure.url)
    # The long connection first asks for its address, and then opens the socket.
    assert [base64.b64encode(b"me:p@ss") in head for head in proxy.heads] == [True] * (2 if use is connect else 1)


@pytest.mark.parametrize("use", [call, connect])
@pytest.mark.parametrize(
    ("no_proxy", "exempt"), [("127.0.0.1", True), ("a.invalid, 127.0.0.0/8", True), ("*", True), ("10.0.0.0/8", False)]
)
async def test_no_proxy_exempts_a_host(sim, proxy, monkeypatch, no_proxy, exempt, use):
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    await use(sim, sim.url)
    assert bool(proxy.heads) != exempt


@pytest.mark.parametrize("use", [call, connect])
@pytest.mark.parametrize(
    ("variable", "scheme"), [("ALL_PROXY", "socks5"), ("https_proxy", "socks5h"), ("all_proxy", "socks")]
)
async def test_a_socks_proxy_is_used_with_its_password(sim, secure, socks, monkeypatch, variable, scheme, use):
    monkeypatch.setenv("SSL_CERT_FILE", secure.certificate)
    monkeypatch.setenv(variable, f"{scheme}://me:p%40ss@{socks.address}")
    await use(sim, secure.url)
    assert len(socks.hosts) == (2 if use is connect else 1)


async def test_a_socks_proxy_looks_up_the_name_and_no_proxy_exempts_from_it(sim, socks, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://me:p%40ss@{socks.address}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    await call(sim, sim.url)
    await call(sim, sim.url.replace("127.0.0.1", "localhost"))
    assert socks.hosts == ["localhost"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"ALL_PROXY": "socks5://me:secret@{socks}"}, "the SOCKS proxy refused"),
        ({"ALL_PROXY": "socks5://me:secret@{closed}"}, "the proxy cannot be reached"),
        ({"HTTPS_PROXY": "http://me:secret@{closed}"}, "the proxy cannot be reached"),
        ({"ALL_PROXY": "socks5://me:p%40ss@{socks}"}, r"certificate of 127\.0\.0\.1 is not trusted \(self.signed"),
        ({"SSL_CERT_FILE": "missing.pem"}, "SSL_CERT_FILE names missing.pem, which cannot be read"),
    ],
    ids=["wrong password", "no socks proxy", "no http proxy", "certificate through socks", "missing certificate"],
)
async def test_both_connections_name_why_they_failed(sim, secure, socks, monkeypatch, variables, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(socks=socks.address, closed=f"127.0.0.1:{closed.getsockname()[1]}"))
        with pytest.raises(LarkError, match=cause) as raised:
            await call(sim, secure.url)
        finding = await lark_checks.long_connection(app_of(sim, secure.url))
    assert finding.status == "fault" and re.search(cause, finding.found)
    assert "secret@" not in f"{raised.value} {finding}"


async def test_a_certificate_for_another_name_is_not_blamed_on_its_issuer(sim, secure, socks, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure.certificate)
    monkeypatch.setenv("ALL_PROXY", f"socks5://me:p%40ss@{socks.address}")
    with pytest.raises(LarkError, match=r"certificate of localhost .*mismatch.*check lark\.domain"):
        await call(sim, secure.url.replace("127.0.0.1", "localhost"))


@pytest.mark.parametrize(("variable", "value"), [("ALL_PROXY", "ftp://me:secret@{}"), ("CURL_CA_BUNDLE", "missing")])
async def test_a_setting_that_cannot_be_used_is_named(sim, proxy, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value.format(proxy.address))
    with pytest.raises(LarkError, match=variable) as raised:
        await call(sim, sim.url)
    assert "secret" not in str(raised.value)


async def test_a_scan_follows_the_same_settings(secure, socks, monkeypatch):
    """The simulated API registers no apps, so an answer of any kind shows that the scan has got through."""
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "")
    monkeypatch.setenv("ALL_PROXY", f"socks5://me:p%40ss@{socks.address}")
    hosts = Hosts(*[secure.url] * 4)
    with pytest.raises(CannotSetUp, match=r"certificate of .* is not trusted"):
        await asyncio.to_thread(scan.register, hosts)
    monkeypatch.setenv("SSL_CERT_FILE", secure.certificate)
    with pytest.raises(CannotSetUp, match="does not answer as"):
        await asyncio.to_thread(scan.register, hosts)
    assert len(socks.hosts) == 2
