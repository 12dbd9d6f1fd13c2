"""What a pid, a birth and a host mean after a clock step, a reboot or a new host name."""

import os
import signal
import socket
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from core.runtime import process, process_tree
from core.runtime.process import Child, Domain, Process
from core.runtime.process_tree import Code, Tree

HOST, CONTAINER = "pid:[4026531836]", "pid:[4026532001]"


@pytest.mark.parametrize(
    ("earlier", "now", "namespace", "rebooted"),
    [
        ("old/id", "old/id", HOST, True),
        ("old/id", "new/id", HOST, True),
        ("old/id", "new/id", "none", True),
        ("old/id", "old/another", HOST, False),
        ("old/id", "old/another", "none", False),
        ("old/", "new/", HOST, False),
        ("old/", "old/", CONTAINER, True),
        pytest.param("old/id", "new/id", CONTAINER, False, id="an image may carry one id to many machines"),
        pytest.param("old", "old/id", "none", True, id="the first release kept only a Mac's name"),
        ("old", "new/id", "none", False),
    ],
)
def test_which_hosts_are_the_same_machine_after_a_reboot(earlier, now, namespace, rebooted):
    assert Domain(now, "second boot", namespace).rebooted_since(Domain(earlier, "first boot", namespace)) is rebooted
    assert not Domain(now, "first boot", namespace).rebooted_since(Domain(earlier, "first boot", namespace))


class Mac:
    """Runs the code for macOS on this machine's processes. Its two programs are shell scripts here."""

    def __init__(self, monkeypatch):
        self.name, self.boot, self._monkeypatch = "at-home.local", "echo first-boot", monkeypatch
        platform = '    "IOPlatformSerialNumber" = "C02"\n    "IOPlatformUUID" = "A1B2-C3"'
        real = subprocess.run

        def run(argv, **options):
            script = {"/usr/sbin/sysctl": self.boot, "/usr/sbin/ioreg": f"echo '{platform}'"}[argv[0]]
            return real(["/bin/sh", "-c", script], **options)

        monkeypatch.setattr(process, "sys", SimpleNamespace(platform="darwin"))
        monkeypatch.setattr(subprocess, "run", run)
        monkeypatch.setattr(socket, "gethostname", lambda: self.name)

    def step_the_clock(self, seconds):
        """On macOS, psutil then adds the step to every process's `create_time`."""
        create_time = psutil.Process.create_time
        self._monkeypatch.setattr(psutil.Process, "create_time", lambda self: create_time(self) + seconds)

    def forget(self):
        """As a new service would."""
        for cached in vars(process).values():
            getattr(cached, "cache_clear", lambda: None)()


@pytest.fixture
def mac(monkeypatch):
    (mac := Mac(monkeypatch)).forget()
    yield mac
    mac.forget()


@pytest.fixture
def codex(mac, tmp_path):
    child = Child(["sleep", "600"], dict(os.environ), tmp_path, tmp_path / "log")
    child.release()
    ours = psutil.Process(child.process.pid)
    yield Tree(Domain.here(), child.process, frozenset(), "no mark")
    if ours.is_running():
        ours.send_signal(signal.SIGKILL)


async def test_on_macos_a_process_is_known_again_after_a_clock_step(mac, codex):
    mac.step_the_clock(1)
    assert (codex.root.alive, process_tree.living(codex)) == (True, {codex.root})
    attempt = await process_tree.end(codex)
    assert (attempt.gone, attempt.pids) == (True, (codex.root.pid,))


async def test_on_macos_a_reboot_under_a_new_name_proves_the_exit(mac, codex):
    mac.name, mac.boot = "at-work.example", "echo second-boot"
    mac.forget()
    attempt = await process_tree.end(codex)
    assert (attempt.code, attempt.gone, attempt.signals) == (Code.REFRESHED, True, ())


async def test_on_macos_a_birth_that_the_first_release_noted_after_a_clock_step_proves_nothing(codex):
    noted = Process(codex.root.pid, repr(float(codex.root.birth) + 3))
    attempt = await process_tree.end(replace(codex, root=noted))
    assert (attempt.code, attempt.gone, attempt.signals) == (Code.ORIGINAL_IDENTITY_INCOMPLETE, False, ())
    another = Process(codex.root.pid, repr(float(codex.root.birth) - 3.25))
    assert ((await process_tree.end(replace(codex, root=another))).gone, codex.root.alive) == (True, True)


@pytest.mark.parametrize("sysctl", ["exec sleep 20", "exit 1", "true"], ids=["hangs", "fails", "says nothing"])
async def test_on_macos_an_unknown_boot_proves_nothing(mac, codex, monkeypatch, sysctl):
    monkeypatch.setattr(process, "PROGRAM_SECONDS", 0.5, raising=False)
    mac.boot = sysctl
    mac.forget()
    attempt = await process_tree.end(codex)
    assert (attempt.code, attempt.gone, attempt.signals) == (Code.CURRENT_IDENTITY_INCOMPLETE, False, ())
