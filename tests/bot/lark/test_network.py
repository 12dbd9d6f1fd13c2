"""Proxies and certificates apply alike to the API and to the long connection."""

import asyncio
import base64
import contextlib
import datetime
import ipaddress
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


@pytest.fixture
async def proxy(sim, secure):
    """An HTTP proxy to the simulator alone. It keeps the head of each connection's first request."""
    heads = []

    async def pipe(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)

    async def serve(reader, writer):
        heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        tunnel = head.startswith(b"CONNECT ")
        theirs = await asyncio.open_connection("127.0.0.1", URL(secure.url if tunnel else sim.url).port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if tunnel else theirs[1].write(head)
        await asyncio.gather(pipe(reader, theirs[1]), pipe(theirs[0], writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield SimpleNamespace(address=f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads=heads)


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
    assert proxy.heads and all(base64.b64encode(b"me:p@ss") in head for head in proxy.heads)


@pytest.mark.parametrize("use", [call, connect])
@pytest.mark.parametrize(
    ("no_proxy", "exempt"), [("127.0.0.1", True), ("a.invalid, 127.0.0.0/8", True), ("*", True), ("10.0.0.0/8", False)]
)
async def test_no_proxy_exempts_a_host(sim, proxy, monkeypatch, no_proxy, exempt, use):
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    await use(sim, sim.url)
    assert bool(proxy.heads) != exempt


@pytest.mark.parametrize(("variable", "value"), [("ALL_PROXY", "socks5://me:secret@{}"), ("CURL_CA_BUNDLE", "missing")])
async def test_a_setting_that_cannot_be_used_is_named(sim, proxy, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value.format(proxy.address))
    with pytest.raises(LarkError, match=variable) as raised:
        await call(sim, sim.url)
    assert "secret" not in str(raised.value)
