"""Send the project's images that an answer shows or links to. Each is copied and sent as `send_file` does it."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import structlog
from sqlalchemy.exc import OperationalError

from core.answers import markdown, marks, places
from core.sandbox.sandboxes import Sandboxes
from core.turns import send_file
from storage.db.database import Database
from storage.queries import sessions
from storage.tables import Turn

log = structlog.get_logger()

MAX_IMAGES = 10
MAX_PATHS = 50
"""Only this many are tried, since each may be a large file that is then refused."""
SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".webp")


@dataclass(frozen=True)
class Image:
    path: str
    """This is the path as the answer has it."""
    copy: dict[str, str] | None = None
    """This is None if the image may not be sent."""
    data: bytes | None = field(default=None, repr=False)
    """This is for an instance that cannot read this host's copy."""


async def of_answer(db: Database, sandboxes: Sandboxes, turn: Turn, answer: str) -> list[Image]:
    """Copy the images while the turn still has its folder, so that no later turn can change them first."""
    paths: list[str] = []
    try:
        if len(answer) <= markdown.MAX_CHARACTERS and (paths := await asyncio.to_thread(_named_in, answer)):
            project = (await db.read(sessions.get, turn.session_id)).project
            folder, store = Path(turn.folder), sandboxes.config.settings.data_dir / "outgoing"
            hidden = (await sandboxes.boundary(project, folder)).hidden
            return await asyncio.to_thread(_copies, folder, paths, hidden, store, bool(db.host))
    except OperationalError:
        raise
    except Exception as error:  # The project may have been removed, for example. The answer must still be sent.
        log.warning("images_not_sent", turn=turn.id, error=error)
    return [Image(path) for path in paths]


def _named_in(answer: str) -> list[str]:
    named = ((places.of(link.target), link.is_image) for link in markdown.links(marks.removed(answer)))
    return list(dict.fromkeys(place.path for place, shown in named if place and _is_image(place.path, shown)))


def _is_image(path: str, shown: bool = True) -> bool:
    """An SVG file is also source code, so a mere link to one does not count."""
    return PurePath(path).suffix.lower() in (*SUFFIXES, *([".svg"] if shown else []))


def _copies(folder: Path, paths: list[str], hidden: tuple[Path, ...], store: Path, with_data: bool) -> list[Image]:
    images, sizes = [], dict[str, int]()
    for path in paths[:MAX_PATHS]:
        room = send_file.MAX_BYTES - sum(sizes.values()) if len(sizes) < MAX_IMAGES else 0
        try:
            copy = send_file.copy(folder, path, hidden, store, room)
        except send_file.NotSendable:
            copy = None
        if copy and _is_image(copy["name"]):  # A symbolic link may lead to another kind of file.
            kept = Path(copy["path"])
            sizes[kept.name] = kept.stat().st_size
            images.append(Image(path, copy, kept.read_bytes() if with_data else None))
        else:
            images.append(Image(path))
    return images + [Image(path) for path in paths[MAX_PATHS:]]
