"""Codex's own proxy, through which the commands of a project with `download_hosts` reach the network.

Each such thread has one. Its commands run in a network namespace of their own, where only the proxy leads outside.
"""

import re
import urllib.request
from collections.abc import Sequence
from typing import Any

from core.sandbox import local_hosts

FEATURE = "network_proxy"
EVERY_HOST = ("*",)
REQUIREMENTS_FILE, REQUIREMENTS_LINE = "/etc/codex/requirements.toml", "[experimental_network]"
"""Only with this line in this file does Codex ask about an unlisted host. No flag or user config has that effect."""

_NOTE = """\
In turn {turn_id}, commands reach only these hosts, through an HTTP proxy: {hosts}. A command that asks for another \
host waits for an approval or is ended, and escalating it does not help. If it fails and you need that host, call \
`request_permissions` for the network, name the host in your reason, and run the command again. Each command has a \
loopback of its own, so start a test's server and its client in one command."""
_BY_NAME = " HTTP clients reach that server only as {name}, because a listed loopback address leads to the machine."
_WITHOUT_PROXY = " HTTP clients reach that server only if you set no_proxy and NO_PROXY to its address for them."
_MAX_LISTED = 30
_REFUSAL = re.compile(r'Network access to "([\w.:-]{1,253})" was blocked[^\n]*\s*$')


def switch(hosts: Sequence[str]) -> dict[str, Any]:
    """Return the config that turns the proxy on."""
    # Codex merges the user's own table of this name into ours, so each key that matters is stated.
    table = {
        "enabled": True,
        # Without this, NO_PROXY is empty, and a name that leads to a private address is refused.
        "allow_local_binding": not _proxies_everything(hosts),
        # With this, ALL_PROXY would name a SOCKS proxy, which several HTTP clients refuse to start with.
        "enable_socks5": False,
        "dangerously_allow_all_unix_sockets": False,
        "dangerously_allow_non_loopback_proxy": False,
    }
    return {f"features.{FEATURE}": table}


def network(hosts: Sequence[str]) -> dict[str, Any]:
    """Return a profile's network table. Without the feature, it would give commands the whole network."""
    # Codex sends all names to the machine's own proxy, whatever NO_PROXY says. So it is told when none should go there.
    # It never sends a local address there.
    direct = all(local_hosts.is_local(host) or urllib.request.proxy_bypass(host) for host in hosts)
    return {"enabled": True, "domains": dict.fromkeys(hosts, "allow"), "allow_upstream_proxy": not direct}


def note(turn_id: str, hosts: Sequence[str]) -> str:
    """Codex tells the model that the network is on. The turn's id makes it send this correction each time."""
    listed = ", ".join(hosts[:_MAX_LISTED]) + (" and more" if len(hosts) > _MAX_LISTED else "")
    return _NOTE.format(turn_id=turn_id, hosts=listed) + _way_to_own_loopback(hosts)


def refused_host(output: str) -> str | None:
    """Return the host for which Codex says it ended a command. A command can print the same words."""
    return found[1] if (found := _REFUSAL.search(output[-1000:])) else None


def _proxies_everything(hosts: Sequence[str]) -> bool:
    """Where no start-up file can correct NO_PROXY, only an empty one lets commands reach a listed local host."""
    return local_hosts.needs_correction(hosts) and local_hosts.shell_reads_no_file()


def _way_to_own_loopback(hosts: Sequence[str]) -> str:
    names = [] if _proxies_everything(hosts) else local_hosts.own_loopback(hosts)
    match [name for name in ("localhost", "127.0.0.1") if name in names]:
        case []:
            return _WITHOUT_PROXY
        case [name]:
            return _BY_NAME.format(name=name)
    return ""
