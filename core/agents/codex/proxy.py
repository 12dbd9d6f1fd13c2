"""Codex's own proxy, through which the commands of a project with `download_hosts` reach the network.

Each such thread has one. Its commands run in a network namespace of their own, where only the proxy leads outside.
"""

import re
import urllib.request
from collections.abc import Sequence
from typing import Any

FEATURE = "network_proxy"
SWITCH = {
    # Codex merges the user's own table of this name into ours, so each key that matters is stated.
    f"features.{FEATURE}": {
        "enabled": True,
        # Without this, a command's own loopback goes to the proxy, and a mirror with a private address is refused.
        "allow_local_binding": True,
        # With this, ALL_PROXY would name a SOCKS proxy, which several HTTP clients refuse to start with.
        "enable_socks5": False,
        "dangerously_allow_all_unix_sockets": False,
        "dangerously_allow_non_loopback_proxy": False,
    }
}
EVERY_HOST = ("*",)

_NOTE = """\
In turn {turn_id}, commands reach only these hosts, through an HTTP proxy: {hosts}. A command that asks for another \
host is ended at once, and escalating it does not help. If you need that host, call `request_permissions` for the \
network, name the host in your reason, and run the command again. Each command has a loopback of its own, so start a \
test's server and its client in one command."""
_MAX_LISTED = 30
_REFUSAL = re.compile(r'Network access to "([\w.:-]{1,253})" was blocked[^\n]*\s*$')


def network(hosts: Sequence[str]) -> dict[str, Any]:
    """Return a profile's network table. Without the feature, it would give commands the whole network."""
    # Codex sends all names to the machine's own proxy, whatever NO_PROXY says. So it is told when none should go there.
    direct = all(urllib.request.proxy_bypass(host) for host in hosts)
    return {"enabled": True, "domains": dict.fromkeys(hosts, "allow"), "allow_upstream_proxy": not direct}


def note(turn_id: str, hosts: Sequence[str]) -> str:
    """Codex tells the model that the network is on. The turn's id makes it send this correction each time."""
    listed = ", ".join(hosts[:_MAX_LISTED]) + (" and more" if len(hosts) > _MAX_LISTED else "")
    return _NOTE.format(turn_id=turn_id, hosts=listed)


def refused_host(output: str) -> str | None:
    """Return the host for which Codex says it ended a command. A command can print the same words."""
    return found[1] if (found := _REFUSAL.search(output[-1000:])) else None
