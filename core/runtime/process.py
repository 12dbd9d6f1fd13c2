"""A process is identified by its pid and its start time (`birth`), because a pid alone may have been reused."""

import contextlib
import functools
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from core.runtime import presence

PROGRAM_SECONDS = 5

# The child waits for a line from us before it runs the program. If we die first, the pipe closes and the child exits.
# The lock file is its standard input, so the line comes on descriptor 1, which is then redirected to the log.
_LAUNCHER = 'read -r go <&1 && exec "$@" >&2'
# These are the only namespace of macOS, and the namespace that Linux boots into.
_OUTSIDE_CONTAINERS = ("none", "pid:[4026531836]")


@dataclass(frozen=True)
class Domain:
    """A pid and a start time are valid only within one domain: a host, a boot and a pid namespace."""

    host: str
    """This is the machine's name, a slash, and its id if any. On macOS the first release stored only the name."""
    boot: str
    namespace: str

    @classmethod
    def here(cls) -> Self:
        """Return this process's domain. Raise OSError if the boot cannot be identified."""
        namespace = str(Path("/proc/self/ns/pid").readlink()) if sys.platform == "linux" else "none"
        return cls(f"{socket.gethostname()}/{_machine_id()}", _boot(), namespace)

    def rebooted_since(self, earlier: "Domain") -> bool:
        """Return whether this is the same machine in a later boot."""
        (name, _, machine), (old_name, _, old_machine) = self.host.partition("/"), earlier.host.partition("/")
        if self.boot == earlier.boot:
            return False
        # An image can carry one machine id to many machines, so in a container the name must be the same too.
        if machine and old_machine and self.namespace == earlier.namespace in _OUTSIDE_CONTAINERS:
            return machine == old_machine
        return name == old_name and (machine == old_machine or self.namespace == earlier.namespace == "none")


@dataclass(frozen=True)
class ProcessEntry:
    """This is one row of the process table. If `birth` is None, the process exists but could not be read."""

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

    @property
    def label(self) -> bytes:
        return f"{self.pid} {self.birth}".encode()

    def may_be(self, entry: ProcessEntry) -> bool:
        """Return whether the start times differ by whole seconds, so that this may be the same process.

        On macOS, the first release stored a start time that included adjustments of the clock.
        """
        try:
            shift = float(self.birth) - float(entry.birth or "")
            return round(shift) != 0 and abs(shift - round(shift)) < 5e-7
        except ValueError:
            return False

    def send(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self.alive:
                os.kill(self.pid, number)


class Child:
    """A child runs in its own session, so that it outlives this process and its terminal.

    Its program starts only after `release`. The caller records the child before that, so a crash of Carryon never
    leaves an unrecorded program running.
    """

    def __init__(self, argv: list[str], env: dict[str, str], cwd: Path, output: Path) -> None:
        theirs, ours = os.pipe()
        self._go_pipe = os.fdopen(ours, "wb")
        with os.fdopen(theirs, "rb") as go_pipe, output.open("wb") as log, presence.new_lock(output) as lock:
            self._popen = subprocess.Popen(
                ["/bin/sh", "-c", _LAUNCHER, "sh", *argv],
                stdin=lock,
                stdout=go_pipe,
                stderr=log,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
            threading.Thread(target=self._popen.wait, name="reaper", daemon=True).start()
            self.process = Process(self._popen.pid, (look_up(self._popen.pid) or ProcessEntry()).birth or "")
            with contextlib.suppress(OSError):  # If the disk is full, the database gives a clearer error.
                lock.write(self.process.label)  # The child shares this file offset, so it reads nothing.

    def release(self, run: bool = True) -> None:
        with contextlib.suppress(BrokenPipeError), self._go_pipe:
            self._go_pipe.write(b"\n" if run else b"")

    @property
    def exit_code(self) -> int | None:
        try:
            return None if self.process.alive else self._popen.wait(timeout=1)
        except subprocess.TimeoutExpired:  # The process is running, but cannot be read.
            return None


def table() -> dict[int, ProcessEntry]:
    return {pid: entry for pid in psutil.pids() if (entry := look_up(pid))}


def look_up(pid: int) -> ProcessEntry | None:
    """Return the process's entry, or None if it has exited."""
    try:
        if sys.platform != "linux":
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            # `create_time` moves when the clock is set. This is the kernel's own value, which psutil compares by.
            _, birth = process._ident  # type: ignore[attr-defined]
            return ProcessEntry(process.ppid(), os.getsid(pid), None if birth is None else repr(birth))
        # psutil derives a start time from the wall clock, which can be set. The ticks since boot cannot be set.
        state, parent, _, session, *rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        # A process whose first thread has exited is shown as a zombie, while its other threads may still run.
        exited = state in (b"Z", b"X") and int(rest[13]) <= 1
        return None if exited else ProcessEntry(int(parent), int(session), f"{_boot()}/{rest[15].decode()}")
    except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        return None
    except (psutil.AccessDenied, PermissionError):
        return ProcessEntry()


def exists(pid: int) -> bool:
    """Ask the kernel directly whether the pid exists, without reading the process table."""
    return psutil.pid_exists(pid)


def names(pid: int, text: str) -> bool:
    """Return whether the process's command line contains this text."""
    try:
        return any(text in argument for argument in psutil.Process(pid).cmdline())
    except psutil.Error:
        return False


def is_sandbox_helper(pid: int) -> bool:
    """Return whether this is a bubblewrap that was meant to end with its parent."""
    try:
        words = psutil.Process(pid).cmdline()
    except psutil.Error:
        return False
    return words[:1] == ["bwrap"] and "--die-with-parent" in words


@functools.cache
def _boot() -> str:
    if sys.platform != "linux":
        return _output_of("/usr/sbin/sysctl", "-n", "kern.bootsessionuuid")
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


@functools.cache
def _machine_id() -> str:
    """Return the machine's id, or an empty string if it has none."""
    with contextlib.suppress(OSError):
        if sys.platform == "linux":
            return Path("/etc/machine-id").read_text().strip()
        platform = _output_of("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice")
        if found := re.search(r'"IOPlatformUUID" = "([\w-]+)"', platform):
            return found[1]
    return ""


def _output_of(*argv: str) -> str:
    try:
        ran = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROGRAM_SECONDS, check=True)
    except subprocess.SubprocessError as error:
        raise OSError(str(error)) from None
    if not (output := ran.stdout.decode(errors="replace").strip()):
        raise OSError(f"{argv[0]} printed nothing")
    return output
