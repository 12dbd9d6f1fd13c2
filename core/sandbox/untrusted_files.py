"""These functions read and change files in folders that commands can write.

Carryon is outside the sandbox, and a running command could replace any part of a path with a link or a pipe at any
moment. So these functions take resolved paths, follow no link, and never wait for a writer.
"""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def resolved(path: Path) -> Path:
    """Resolve all links. Unlike `Path.resolve`, this does not raise for links that form a loop."""
    return Path(os.path.realpath(path))


def read(path: Path, most: int) -> bytes:
    """Return at most `most` bytes."""
    with _opened(path, os.O_RDONLY) as file:
        return file.read(most)


def create(path: Path, data: bytes) -> None:
    with _opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
        file.write(data)


def create_folders(path: Path) -> None:
    """Create a folder and those above it, where they are missing."""
    for each in (*reversed(path.parents), path):
        if not os.path.lexists(each):
            with _folder(each.parent) as folder, contextlib.suppress(FileExistsError):
                os.mkdir(each.name, dir_fd=folder)


def overwrite(path: Path, data: bytes) -> None:
    """Change a file in place. Replacing it by a rename would lift its protection in every running sandbox."""
    with _opened(path, os.O_WRONLY) as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def rename(path: Path, name: str) -> None:
    with _folder(path.parent) as folder:
        os.rename(path.name, name, src_dir_fd=folder, dst_dir_fd=folder)


def remove(path: Path) -> None:
    with _folder(path.parent) as folder:
        os.unlink(path.name, dir_fd=folder)


@contextlib.contextmanager
def _opened(path: Path, flags: int) -> Iterator[BinaryIO]:
    with _folder(path.parent) as folder:
        descriptor = os.open(path.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError("it is not a regular file")
    with os.fdopen(descriptor, "rb" if flags == os.O_RDONLY else "wb") as file:
        yield file


@contextlib.contextmanager
def _folder(path: Path) -> Iterator[int]:
    with contextlib.ExitStack() as stack:
        at = None
        for name in path.parts:
            at = os.open(name, _FOLDER, dir_fd=at)
            stack.callback(os.close, at)
        assert at is not None
        yield at
