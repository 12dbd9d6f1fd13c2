"""Processes, known by pid and birth. A pid alone may belong to someone else by now."""

import contextlib
import functools
import os
import signal
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

# The child waits for our word before it becomes the program. If we die first, its input ends and it exits.
_LAUNCHER = 'read -r go && exec "$@" </dev/null'


@dataclass(frozen=True)
class Domain:
    """Where a pid and a birth mean something."""

    host: str
    boot: str
    namespace: str

    @classmethod
    def here(cls) -> Self:
        if sys.platform != "linux":
            return cls(socket.gethostname(), _boot(), "none")
        machine = Path("/etc/machine-id")
        host = f"{socket.gethostname()}/{machine.read_text().strip() if machine.exists() else ''}"
        return cls(host, _boot(), str(Path("/proc/self/ns/pid").readlink()))


@dataclass(frozen=True)
class Entry:
    """A line of the process table. Without a birth, the process exists but could not be read."""

    parent: int = 0
    session: int = 0
    birth: str | None = None


@dataclass(frozen=True)
class Process:
    pid: int
    birth: str

    @property
    def alive(self) -> bool:
        entry = look_up(self.pid)
        return entry is not None and entry.birth == self.birth

    def send(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self.alive:
                os.kill(self.pid, number)


class Child:
    """A process in a session of its own, so that it outlives us and our terminal. It runs once it is released.

    In between it can be put on record, so no crash of ours leaves a program running that nobody knows of.
    """

    def __init__(self, argv: list[str], env: dict[str, str], cwd: Path, output: Path) -> None:
        with output.open("wb") as log:
            self._popen = subprocess.Popen(
                ["/bin/sh", "-c", _LAUNCHER, "sh", *argv],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        self.process = Process(self._popen.pid, (look_up(self._popen.pid) or Entry()).birth or "")
        threading.Thread(target=self._popen.wait, name="reaper", daemon=True).start()

    def release(self, run: bool = True) -> None:
        assert self._popen.stdin
        with contextlib.suppress(BrokenPipeError), self._popen.stdin as word:
            word.write(b"\n" if run else b"")

    @property
    def exit_code(self) -> int | None:
        return None if self.process.alive else self._popen.wait()


def table() -> dict[int, Entry]:
    return {pid: entry for pid in psutil.pids() if (entry := look_up(pid))}


def look_up(pid: int) -> Entry | None:
    """None once the process has exited."""
    try:
        if sys.platform != "linux":
            process = psutil.Process(pid)
            exited = process.status() == psutil.STATUS_ZOMBIE
            return None if exited else Entry(process.ppid(), os.getsid(pid), repr(process.create_time()))
        # psutil derives a birth from the wall clock, which can be set. Ticks since boot cannot.
        state, parent, _, session, *rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        # A process whose first thread has exited is shown as a zombie, while its other threads may still run.
        exited = state in (b"Z", b"X") and int(rest[13]) <= 1
        return None if exited else Entry(int(parent), int(session), f"{_boot()}/{rest[15].decode()}")
    except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        return None
    except (psutil.AccessDenied, PermissionError):
        return Entry()


def exists(pid: int) -> bool:
    """Asks the kernel directly, without the process table."""
    return psutil.pid_exists(pid)


def names(pid: int, text: str) -> bool:
    """Whether the process's command line holds this text."""
    try:
        return any(text in argument for argument in psutil.Process(pid).cmdline())
    except psutil.Error:
        return False


@functools.cache
def _boot() -> str:
    if sys.platform != "linux":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
