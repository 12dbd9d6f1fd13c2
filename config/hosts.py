"""What may be listed in a project's `download_hosts`."""

import ipaddress
import re

_LABEL = r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?"
_NAME = re.compile(rf"(\*\.{_LABEL}\.)?({_LABEL}\.)*(?!\d+$){_LABEL}")


def download_host(entry: str) -> str:
    """Return the entry in its usual spelling, or raise ValueError with the way to correct it."""
    host = entry.strip().lower().removesuffix(".")
    if "/" in host or "@" in host:  # A URL may hold a password, so it is not quoted.
        raise ValueError('is a URL or a range; give the host alone, such as "packages.example.com"')
    try:
        address = ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
    except ValueError:
        address = None
    if isinstance(address, ipaddress.IPv6Address):
        address = address.ipv4_mapped or address
    host = str(address or host)
    if address:
        if address.is_link_local or address.is_unspecified or address.is_multicast:
            raise ValueError(f"{entry!r} is not the address of a package server; remove it")
    elif re.fullmatch(r".+:\d+", host):
        raise ValueError(f"{entry!r} has a port; give the host alone, which allows all its ports")
    elif "*" in host and not _NAME.fullmatch(host):
        raise ValueError(f'{entry!r} is not a pattern like "*.example.com"; for every host, set network = true')
    elif len(host) > 253 or not _NAME.fullmatch(host):
        raise ValueError(f"{entry!r} is not one host name; use ASCII letters, digits, dots and hyphens")
    return host
