"""Finding the approvals that the sandbox could not honour, so that nobody is asked for them."""

import os
from collections.abc import Sequence
from pathlib import Path

from core.agents.types import Access
from core.sandbox import programs
from core.sandbox.untrusted_files import resolved
from storage.notice_types import CannotAllow, Obstacle
from storage.values import Subject

MAX_PATH_CHARACTERS = 300
_ADVICE = {
    "hidden": "is hidden from this project, and no approval opens it. Do without it, or say in your answer that an "
    "admin would have to change the project's settings.",
    "missing": "does not exist, and the sandbox can open only what exists. Ask for the nearest folder that exists, "
    "or create it with an escalated command first.",
    "unclear": "is not an absolute path. Ask again with absolute paths.",
}


def obstacle(subject: Subject, files: Sequence[str], access: Access) -> CannotAllow | None:
    """Return what stands in the way of an approval. `files` are those that its patch would change.

    A part of a hidden folder is refused too, although an agent would open that for writing, and so for reading.
    """
    wanted = [(how, path) for how, path in subject.paths if how in ("read", "write")]
    for path in (*(path for _, path in wanted), *files):
        if not Path(path).is_absolute() or "\0" in path:
            return _cannot("unclear", path)
        if any(map(resolved(Path(path)).is_relative_to, access.hidden)):
            return _cannot("hidden", path)
    written = [resolved(Path(path)) for how, path in wanted if how == "write"]
    temporary = programs.temporary_folders() if access.writable else ()
    open_folders = [*access.writable, *temporary, *filter(os.path.exists, written)]
    closed = (path for path in written if not any(map(path.is_relative_to, open_folders)))
    return next((_cannot("missing", str(path)) for path in closed), None)


def advice(found: CannotAllow) -> str:
    """Return what the agent is told."""
    return f"Carryon declined that request, and nobody was asked. The path {found.path!r} {_ADVICE[found.why]}"


def _cannot(why: Obstacle, path: str) -> CannotAllow:
    return CannotAllow(why, path[:MAX_PATH_CHARACTERS])
