"""Sending commands to the proxy for a listed host that is on this machine or has a private address.

The agent tells commands to reach loopback and the private IPv4 networks without its proxy, and no setting changes
that. In the sandbox, that way leads only to the command's own loopback. So the command's shell reads a start-up file
that corrects NO_PROXY.
"""

import ipaddress
import os
import pwd
from collections.abc import Sequence
from pathlib import Path

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PRIVATE_NETWORKS = tuple(map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")))
_NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy", "NPM_CONFIG_NOPROXY", "npm_config_noproxy", "BUNDLE_NO_PROXY")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(host: str) -> bool:
    """Return whether this entry alone shows that the host is on this machine or on a private IPv4 network."""
    try:
        return is_loopback(host) or any(ipaddress.ip_address(host) in network for network in _PRIVATE_NETWORKS)
    except ValueError:
        return False


def own_loopback(hosts: Sequence[str]) -> list[str]:
    """Return the names that still lead to a command's own loopback. Clients match NO_PROXY against a host's end."""
    return [name for name in _LOOPBACK if not any(host.endswith(name) for host in hosts)]


def needs_correction(hosts: Sequence[str]) -> bool:
    return any(host.endswith(_LOOPBACK) or (is_local(host) and not is_loopback(host)) for host in hosts)


def shell_reads_no_file() -> bool:
    """The agent runs commands in the account's login shell if that is bash, zsh or sh, and otherwise in bash or zsh."""
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_shell).name == "sh"
    except KeyError:
        return False


def start_up_lines(hosts: Sequence[str]) -> list[str]:
    """Return the lines that correct NO_PROXY, if these hosts need that."""
    direct = ",".join(own_loopback(hosts))
    return [f"export {name}={direct}" for name in _NO_PROXY_VARIABLES] if needs_correction(hosts) else []
