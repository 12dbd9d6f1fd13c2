"""Taking a copy of a file that the agent wants sent. Carryon is outside the sandbox, so it must not be led astray."""

import hashlib
import os
import threading
from collections.abc import Iterable
from pathlib import Path

from core.sandbox import untrusted_files

MAX_BYTES = 30 * 1000 * 1000  # This is Lark's limit.


class NotSendable(Exception):
    pass


def copy(project: Path, path: str, hidden: Iterable[Path], store: Path, most: int = MAX_BYTES) -> dict[str, str]:
    """Return the file's name, and where the copy is. The copy is named by its digest, and stays for the audit."""
    try:
        real = (project / path).resolve()
        if not real.is_relative_to(project) or any(real.is_relative_to(secret) for secret in hidden):
            raise NotSendable("only files inside the project can be sent")
        data = untrusted_files.read(real, most + 1)
        if not 0 < len(data) <= most:
            raise NotSendable(f"the file is larger than {most // 10**6} MB" if data else "the file is empty")
        store.mkdir(exist_ok=True)
        kept = store / hashlib.sha256(data).hexdigest()
        draft = kept.with_suffix(f".{threading.get_ident()}.part")  # Another thread may be copying the same bytes.
        with draft.open("wb") as part:
            part.write(data)
            part.flush()
            os.fsync(part.fileno())
        draft.replace(kept)
    except (OSError, ValueError, RuntimeError) as error:
        raise NotSendable(getattr(error, "strerror", None) or str(error)) from None
    return {"name": os.fsencode(real.name).decode(errors="replace"), "path": str(kept)}
