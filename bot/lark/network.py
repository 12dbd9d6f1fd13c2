"""The API and the long connection share these rules for proxies and certificates."""

import asyncio
import contextlib
import ipaddress
import os
import ssl
import urllib.request
from pathlib import Path

import aiohttp
import certifi
from yarl import URL

_PLAIN_SCHEMES = {"wss": "https", "ws": "http"}


class BadSetting(OSError):
    """A proxy or certificate setting cannot be used. The message names it, and holds no secret."""


async def open_session() -> aiohttp.ClientSession:
    """Open a session with no limit on connections, so that calls that hang cannot make another call wait."""
    trusted = await asyncio.to_thread(_certificates)
    connector = aiohttp.TCPConnector(limit=0, ssl=trusted)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


async def proxy_for(url: str) -> URL | None:
    """Find the proxy in a thread, because on macOS this reads the system's settings and may look up a name."""
    return await asyncio.to_thread(_proxy_for, URL(url))


def cause_of(error: Exception) -> str:
    """Say why a connection failed. The error's own message is avoided, because a URL in it may hold a credential."""
    match error:
        case BadSetting():
            return str(error)
        case aiohttp.ClientConnectorCertificateError():
            why = getattr(error.certificate_error, "verify_message", "it is not valid")
            return f"the certificate of {error.host} is not trusted ({why}); name your own CA in SSL_CERT_FILE"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
    return type(error).__name__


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
        if (proxy := URL(named if "://" in named else f"http://{named}")).scheme in ("http", "https") and proxy.host:
            return proxy
    raise BadSetting(f"{scheme.upper()}_PROXY does not name an HTTP proxy; write it like http://host:port")


def _is_exempt(url: URL, no_proxy: str) -> bool:
    """NO_PROXY may list names, addresses, and networks such as 10.0.0.0/8."""
    for entry in no_proxy.split(","):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(url.host or "") in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return bool(urllib.request.proxy_bypass(url.host_port_subcomponent or ""))
