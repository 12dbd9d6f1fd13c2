"""Taking a copy of a file that the agent wants sent. Carryon is outside the sandbox, so it must not be led astray."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

MAX_BYTES = 30 * 1000 * 1000  # Lark's limit


class NotSendable(Exception):
    pass


def copy(project: Path, path: str, hidden: Iterable[Path], store: Path) -> dict[str, str]:
    """Returns the file's name, and where the copy is. The copy is named by its digest, and stays for the audit."""
    try:
        real = (project / path).resolve()
        if not real.is_relative_to(project) or any(real.is_relative_to(secret) for secret in hidden):
            raise NotSendable("only files inside the project can be sent")
        data = _read(project, real.relative_to(project))
        if not 0 < len(data) <= MAX_BYTES:
            raise NotSendable("the file is larger than 30 MB" if data else "the file is empty")
        store.mkdir(exist_ok=True)
        kept = store / hashlib.sha256(data).hexdigest()
        with kept.with_suffix(".part").open("wb") as part:
            part.write(data)
            os.fsync(part.fileno())
        kept.with_suffix(".part").replace(kept)
    except (OSError, ValueError, RuntimeError) as error:
        raise NotSendable(getattr(error, "strerror", None) or str(error)) from None
    return {"name": os.fsencode(real.name).decode(errors="replace"), "path": str(kept)}


def _read(project: Path, inside: Path) -> bytes:
    """Follows no link, since a command that still runs could put one in place after the path was checked."""
    with contextlib.ExitStack() as stack:
        at = os.open(project, os.O_RDONLY)
        stack.callback(os.close, at)
        for name in inside.parts:
            at = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=at)
            stack.callback(os.close, at)
        if not stat.S_ISREG(os.fstat(at).st_mode):
            raise NotSendable("it is not a regular file")
        return stack.enter_context(os.fdopen(at, "rb", closefd=False)).read(MAX_BYTES + 1)
