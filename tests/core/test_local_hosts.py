import pwd
from types import SimpleNamespace

import pytest

from core.agents.codex import proxy
from core.sandbox import local_hosts


@pytest.mark.parametrize(
    ("hosts", "direct"),
    [
        (["127.0.0.1"], "localhost,::1"),
        (["localhost", "::1"], "127.0.0.1"),
        (["mirror.localhost"], "127.0.0.1,::1"),
        (["mirror.test", "172.20.0.5"], "localhost,127.0.0.1,::1"),
        (["localhost", "127.0.0.1", "::1"], ""),
    ],
)
def test_only_the_unlisted_names_of_loopback_bypass_the_proxy(hosts, direct):
    assert f"export no_proxy={direct}" in local_hosts.start_up_lines(hosts)


def test_other_hosts_need_no_correction():
    assert local_hosts.start_up_lines(["mirror.test", "203.0.113.5", "127.0.0.2"]) == []


@pytest.mark.parametrize(
    ("shell", "host", "exempt"),
    [("/bin/sh", "127.0.0.1", False), ("/bin/sh", "mirror.test", True), ("/usr/sbin/nologin", "127.0.0.1", True)],
)
def test_loopback_goes_to_the_proxy_only_where_the_shell_leaves_no_other_way(monkeypatch, shell, host, exempt):
    monkeypatch.setattr(pwd, "getpwuid", lambda _: SimpleNamespace(pw_shell=shell))
    assert proxy.switch([host])["features.network_proxy"]["allow_local_binding"] is exempt
    assert ("set no_proxy" not in proxy.note("turn", [host])) is exempt
