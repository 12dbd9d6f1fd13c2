"""This module checks whether a runtime is alive when its pids are not valid here, as in a new container.

The runtime's standard input is a locked file. The kernel keeps that lock until the process has exited, in whichever
namespace it runs. The lock says nothing about descendants, so it never proves that the whole tree is gone.
"""

import contextlib
import fcntl
import socket
from enum import StrEnum, auto
from pathlib import Path
from typing import BinaryIO

CONNECT_SECONDS = 2


class Sign(StrEnum):
    LOCK_HELD = auto()
    SOCKET_ANSWERS = auto()
    LOCK_RELEASED = auto()
    SOCKET_SILENT = auto()
    """The runtime has no lock here, because the first release started it or its data folder is on another host."""

    @property
    def alive(self) -> bool:
        return self in (Sign.LOCK_HELD, Sign.SOCKET_ANSWERS)


def lock_beside(log: Path) -> Path:
    return log.with_suffix(".lock")


def new_lock(log: Path) -> BinaryIO:
    """Create and lock a new file. An earlier runtime that an admin overrode may still hold the lock on the old one."""
    lock_beside(log).unlink(missing_ok=True)
    lock = lock_beside(log).open("x+b", buffering=0)
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return lock


def look(link: Path, log: Path, holder: bytes) -> Sign:
    """Look for a sign of life. `link` is the runtime's socket, and `holder` is what was written into its lock file."""
    released = False
    with contextlib.suppress(OSError), lock_beside(log).open("rb") as lock:
        if lock.read(len(holder) + 1) == holder:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Sign.LOCK_HELD
            released = True
    if _may_answer(link):
        return Sign.SOCKET_ANSWERS
    return Sign.LOCK_RELEASED if released else Sign.SOCKET_SILENT


def _may_answer(link: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(CONNECT_SECONDS)
        try:
            client.connect(str(link.resolve(strict=True)))
        except OSError as error:
            return not isinstance(error, FileNotFoundError | ConnectionRefusedError)
    return True
