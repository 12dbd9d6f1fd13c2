"""Giving the uploads and worktrees of the first release to their projects."""

from pathlib import Path

from config.settings import Settings
from storage.db.database import Database
from storage.queries import folders


async def sort(db: Database, settings: Settings) -> None:
    """Give the first release's uploads and worktrees to their projects. Each step is safe to repeat."""
    for upload in [*settings.shared_dir.glob("files/*")]:
        if not upload.is_symlink():
            project = await db.read(folders.project_of_message, upload.name)
            moved = settings.shared_with(project) / "files" / upload.name
            moved.parent.mkdir(parents=True, exist_ok=True)
            # The link is made first, under another name, so that a crash just after the move does not lose it.
            if not (draft := upload.with_suffix(".link")).is_symlink():
                draft.symlink_to(moved)
            upload.replace(moved)
        elif not upload.exists() and upload.suffix != ".link":  # The upload has expired.
            upload.unlink()
    for draft in [*settings.shared_dir.glob("files/*.link")]:
        draft.replace(draft.with_suffix(""))
    for project, worktree in await db.read(folders.worktrees):
        folder = Path(worktree or "")
        link = settings.shared_with(project) / "earlier" / folder.name
        if folder.parent == settings.shared_dir / "worktrees" and not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(folder)
