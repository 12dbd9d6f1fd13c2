"""Sending commands to the proxy for a listed host that is on this machine or has a private address.

The agent tells commands to reach loopback and the private IPv4 networks without its proxy, and no setting changes
that. In the sandbox, that way leads only to the command's own loopback. So the command's shell reads a start-up file
that corrects NO_PROXY.
"""

import ipaddress
import os
import pwd
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PRIVATE_NETWORKS = tuple(map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")))
_NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy", "NPM_CONFIG_NOPROXY", "npm_config_noproxy", "BUNDLE_NO_PROXY")
# The first leads bash to the file, and the second leads zsh to its folder.
_START_UP_VARIABLES = ("BASH_ENV", "ZDOTDIR")
_USUAL_START_UP = """\
if [ -n "${ZSH_VERSION-}" ]; then
    if [ -r "${ZDOTDIR:-$HOME}/.zshenv" ]; then . "${ZDOTDIR:-$HOME}/.zshenv"; fi
elif [ -r "${BASH_ENV-}" ]; then . "$BASH_ENV"
fi"""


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


def set_up(folder: Path, hosts: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """Write the start-up file if these hosts need it, and return the variables that lead a shell to it.

    The file puts those variables back as they are in `env`, so the shells that a command starts are left alone.
    """
    if not needs_correction(hosts):
        return {}
    direct = ",".join(own_loopback(hosts))
    lines = [
        *(
            f"export {name}={shlex.quote(env[name])}" if name in env else f"unset {name}"
            for name in _START_UP_VARIABLES
        ),
        _USUAL_START_UP,
        *(f"export {name}={direct}" for name in _NO_PROXY_VARIABLES),
    ]
    folder.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("wb", dir=folder, delete=False) as draft:
        draft.writelines(os.fsencode(f"{line}\n") for line in lines)
    file = Path(draft.name).replace(folder / ".zshenv")
    return {"BASH_ENV": str(file), "ZDOTDIR": str(folder)}
