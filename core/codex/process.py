"""A detached process, known by pid and birth. A pid alone may belong to someone else by now."""

import asyncio
import contextlib
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

EXIT_SECONDS = 5


@dataclass(frozen=True)
class Process:
    pid: int
    birth: str

    @classmethod
    def spawn(cls, argv: list[str], env: dict[str, str], cwd: Path, output: Path) -> Self:
        """Start it in a session of its own, so that it outlives us and our terminal."""
        with output.open("wb") as log:
            child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        process = cls(child.pid, _birth(child.pid) or "")
        threading.Thread(target=child.wait, name="reaper", daemon=True).start()
        return process

    @property
    def alive(self) -> bool:
        return _birth(self.pid) == self.birth

    async def end(self) -> bool:
        """End it and its descendants. True once all of them are seen to be gone."""
        tree = [self, *self._descendants()]
        for force in (False, True):
            for member in tree if force else [self]:
                member._signal(force)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(EXIT_SECONDS):
                    while any(member.alive for member in (tree if force else [self])):
                        await asyncio.sleep(0.02)
        return not any(member.alive for member in tree)

    def _descendants(self) -> list["Process"]:
        with contextlib.suppress(psutil.NoSuchProcess):
            children = psutil.Process(self.pid).children(recursive=True) if self.alive else []
            return [Process(child.pid, birth) for child in children if (birth := _birth(child.pid))]
        return []

    def _signal(self, force: bool) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            if self.alive:
                process.kill() if force else process.terminate()


def _birth(pid: int) -> str | None:
    """What tells this process from any other with its pid. None once it has exited."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        if sys.platform != "linux":
            return repr(process.create_time())
        # On Linux psutil derives the time from the wall clock, which can be set. Ticks since boot cannot.
        ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{ticks}"
    except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        return None
