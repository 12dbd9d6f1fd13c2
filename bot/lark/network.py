"""The API and the long connection share these rules for proxies and certificates."""

import asyncio
import contextlib
import ipaddress
import os
import ssl
import urllib.request
from pathlib import Path

import aiohttp
import aiohttp_socks as socks
import certifi
from yarl import URL

_PLAIN_SCHEMES = {"wss": "https", "ws": "http"}
SOCKS_PORT = 1080
_SOCKS = {
    **dict.fromkeys(("socks", "socks5", "socks5h"), (socks.ProxyType.SOCKS5, True)),
    "socks4": (socks.ProxyType.SOCKS4, False),
    "socks4a": (socks.ProxyType.SOCKS4, True),
}
"""Each scheme has its protocol, and a flag that says whether the proxy looks up names."""
_OUT_OF_DATE, _OTHER_NAME = (9, 10), (62, 64)  # These are OpenSSL's codes for a failed verification.


class BadSetting(OSError):
    """A proxy or certificate setting cannot be used. The message names it, and holds no secret."""


FAILURES = (
    aiohttp.ClientError,
    OSError,
    ValueError,
    socks.ProxyError,
    socks.ProxyConnectionError,
    socks.ProxyTimeoutError,
)
"""A connection can fail with any of these, and `cause_of` explains each."""


async def open_session(url: str) -> aiohttp.ClientSession:
    """Open a session for this URL's host, with no limit on connections, so that a call that hangs delays no other."""
    # On macOS, finding the proxy reads the system's settings and may look up a name.
    trusted, proxy = await asyncio.to_thread(lambda: (_certificates(), _proxy_for(URL(url))))
    if proxy and proxy.scheme in _SOCKS:
        kind, remote_names = _SOCKS[proxy.scheme]
        tunnel = socks.ProxyConnector(
            proxy.host or "",
            proxy.port or SOCKS_PORT,
            kind,
            proxy.user,
            proxy.password,
            remote_names,
            limit=0,
            ssl=trusted,
        )
        return aiohttp.ClientSession(connector=tunnel, cookie_jar=aiohttp.DummyCookieJar())
    connector = aiohttp.TCPConnector(limit=0, ssl=trusted)
    return aiohttp.ClientSession(connector=connector, proxy=proxy, cookie_jar=aiohttp.DummyCookieJar())


def cause_of(error: BaseException, url: str) -> str:
    """Say why a connection failed. The error's own message is avoided, because a URL in it may hold a credential."""
    match error:
        case BadSetting():
            return str(error)
        case aiohttp.ClientConnectorCertificateError():
            return _distrust(error.host, error.certificate_error)
        case ssl.SSLCertVerificationError():
            return _distrust(URL(url).host, error)
        case aiohttp.ClientOSError(__cause__=ssl.SSLCertVerificationError() as inner):  # It came through SOCKS.
            return _distrust(URL(url).host, inner)
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
        case aiohttp.WSServerHandshakeError():
            return f"the WebSocket was refused with status {error.status}; a proxy or firewall may not allow WebSockets"
        case aiohttp.ClientProxyConnectionError() | socks.ProxyConnectionError() | socks.ProxyTimeoutError():
            return "the proxy cannot be reached; check HTTPS_PROXY and ALL_PROXY"
        case socks.ProxyError():
            return f"the SOCKS proxy refused the connection ({error})"
    return type(error).__name__


def _distrust(host: str | None, error: Exception) -> str:
    code, file = getattr(error, "verify_code", None), os.environ.get("SSL_CERT_FILE")
    if code in _OUT_OF_DATE:
        advice = "check this machine's clock, and whether the certificate must be renewed"
    elif code in _OTHER_NAME:
        advice = "it is for another host, so check lark.domain and the proxy"
    elif file:
        advice = f"SSL_CERT_FILE names {file}, which {'lacks its CA' if os.access(file, os.R_OK) else 'cannot be read'}"
    else:
        advice = "name your own CA in SSL_CERT_FILE"
    return f"the certificate of {host} is not trusted ({getattr(error, 'verify_message', 'it is not valid')}); {advice}"


def _certificates() -> ssl.SSLContext:
    context = ssl.create_default_context()  # This trusts the system's CAs, or those in SSL_CERT_FILE and SSL_CERT_DIR.
    context.load_verify_locations(certifi.where())
    if variable := next((it for it in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE") if os.environ.get(it)), None):
        path = Path(os.environ[variable])
        try:
            context.load_verify_locations(*((None, path) if path.is_dir() else (path, None)))
        except OSError as error:
            raise BadSetting(f"{variable} names {path}, from which no certificate can be read") from error
    return context


def _proxy_for(url: URL) -> URL | None:
    proxies = urllib.request.getproxies()
    scheme = next((it for it in (url.scheme, _PLAIN_SCHEMES.get(url.scheme, ""), "all") if proxies.get(it)), None)
    if not scheme or _is_exempt(url, proxies.get("no", "")):
        return None
    named = proxies[scheme]
    with contextlib.suppress(ValueError):
        proxy = URL(named if "://" in named else f"http://{named}")
        if proxy.scheme in ("http", "https", *_SOCKS) and proxy.host:
            return proxy
    raise BadSetting(f"{scheme.upper()}_PROXY names no proxy; write it like http://host:port or socks5://host:port")


def _is_exempt(url: URL, no_proxy: str) -> bool:
    """NO_PROXY may list names, addresses, and networks such as 10.0.0.0/8."""
    for entry in no_proxy.split(","):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(url.host or "") in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return bool(urllib.request.proxy_bypass(url.host_port_subcomponent or ""))
