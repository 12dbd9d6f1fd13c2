"""Telling changes that matter from those that do not: caches, build output and git's own scratch files."""

import bisect
import contextlib
import functools
import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from config.settings import Settings
from core.sandbox import untrusted_files
from core.traces.change_log import lineage
from core.traces.watcher import CACHE_TAG
from core.workspace import git

CACHES = (
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", "*.egg-info", ".coverage"),
    *("htmlcov", ".cache", ".eslintcache", ".nyc_output", "coverage", "node_modules/.vite", ".next", ".turbo"),
    *("*.tsbuildinfo", ".gradle", "build", "dist", "target", "*.o", "*.class"),
)
"""Each pattern names a file, or a folder with all that it holds, at any depth. docs/holds.md repeats this list."""

_TAG_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
_OF_WORKTREE = r"((worktrees|modules)/[^/]+/)*"
_GIT_SCRATCH = re.compile(rf"{_OF_WORKTREE}(index|sharedindex\.\w+|AUTO_MERGE|COMMIT_EDITMSG|FETCH_HEAD|ORIG_HEAD)")
_GIT_OBJECT = re.compile(rf"{_OF_WORKTREE}objects/.+")
_OPERATION = re.compile(
    rf"{_OF_WORKTREE}(?P<name>MERGE_HEAD|CHERRY_PICK_HEAD|REVERT_HEAD|rebase-merge|rebase-apply|sequencer)(?P<in>/.+)?"
)


@dataclass(frozen=True)
class Layout:
    """This says what the watched folders are."""

    roots: tuple[Path, ...]
    git_folders: tuple[Path, ...]
    patterns: tuple[str, ...]
    """The project adds these to `CACHES`."""

    def in_git(self, path: str) -> str | None:
        """Return the path as seen from the git folder that holds it, if one does."""
        if own := next((str(folder) for folder in self.git_folders if path.startswith(f"{folder}/")), None):
            return path[len(own) + 1 :]
        return self.relative(path).partition("/.git/")[2] or None

    def relative(self, path: str) -> str:
        """Return the part after the innermost root, with its leading slash."""
        return min((path[len(str(root)) :] for root in self.roots if path.startswith(f"{root}/")), key=len, default="")


def without_git_scratch(changes: Mapping[str, bool], layout: Layout) -> list[str]:
    """Git rewrites its index whenever it looks at the files, and a new object changes nothing until a ref names it."""

    def is_scratch(path: str) -> bool:
        inside = layout.in_git(path) or ""
        return not changes[path] and bool(_GIT_SCRATCH.fullmatch(inside) or _GIT_OBJECT.fullmatch(inside))

    return [path for path in changes if not is_scratch(path)]


def git_operations(changes: Mapping[str, bool], layout: Layout) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return git's names for the merges, rebases and cherry-picks that were left open, and for those concluded."""
    found = [(it, gone) for path, gone in changes.items() if (it := _OPERATION.fullmatch(layout.in_git(path) or ""))]
    concluded = {it["name"] for it, gone in found if gone and not it["in"]}
    return tuple(sorted({it["name"] for it, _ in found} - concluded)), tuple(sorted(concluded))


def in_caches(paths: Iterable[str], layout: Layout, tagged: Collection[str]) -> set[str]:
    """Return the paths that a pattern or a cache tag covers. A branch that is named `build` is not among them."""
    pattern, has_valid_tag = _compiled(layout.patterns), functools.cache(_has_valid_tag)

    def covered(path: str) -> bool:
        if any(path.startswith(f"{folder}/") for folder in layout.git_folders):
            return False
        named = pattern.search(layout.relative(path).partition("/.git/")[0])
        return bool(named) or any(folder in tagged and has_valid_tag(folder) for folder in lineage(path))

    cached = set(filter(covered, paths))
    return cached - _linked_to_other_files(cached, layout.roots, covered)


def _linked_to_other_files(paths: set[str], roots: Iterable[Path], covered: Callable[[str], bool]) -> set[str]:
    """Return the paths that are hard links to a file outside the caches. A write is reported for one name only."""
    names: dict[tuple[int, int], list[str]] = defaultdict(list)
    for path in paths:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.lstat(path)).st_mode) and status.st_nlink > 1:
                names[status.st_ino, status.st_nlink].append(path)
    # Compilers link their own output, so the folders are searched only for a name that is still missing.
    wanted = {inode: known for (inode, links), known in names.items() if len(known) < links}
    found: set[str] = set()
    left = [*map(str, roots)] if wanted else []
    while left:
        with contextlib.suppress(OSError), os.scandir(left.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    left += [] if covered(entry.path) else [entry.path]
                elif entry.inode() in wanted and not covered(entry.path):
                    found.update(wanted[entry.inode()])
    return found


async def untracked(settings: Settings, by_repository: Mapping[Path | None, list[str]]) -> set[str]:
    """Return the paths that git is known not to track, nor anything under them."""
    found = set(by_repository.get(None, ()))
    for top in filter(None, by_repository):
        with contextlib.suppress(git.GitFailed):
            tracked = await git.tracked_names(settings, top)
            found |= {path for path in by_repository[top] if not _is_among(path[len(str(top)) + 1 :], tracked)}
    return found


def by_repository(paths: Iterable[str]) -> dict[Path | None, list[str]]:
    top_of, groups = functools.cache(lambda folder: git.top(Path(folder))), dict[Path | None, list[str]]()
    for path in paths:
        groups.setdefault(top_of(path.rpartition("/")[0]), []).append(path)
    return groups


def _is_among(name: str, tracked: list[str]) -> bool:
    def first_from(text: str) -> str:
        return "".join(tracked[(place := bisect.bisect_left(tracked, text)) : place + 1])

    return first_from(name) == name or first_from(f"{name}/").startswith(f"{name}/")


@functools.lru_cache(maxsize=64)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """A pattern that begins with a slash matches only at the top of a root."""

    def translate(pattern: str) -> str:
        return ("^/" if pattern.startswith("/") else "/") + re.escape(pattern.strip("/")).replace(r"\*", "[^/]*")

    return re.compile(f"({'|'.join(map(translate, (*CACHES, *patterns)))})(/|\\Z)")


def _has_valid_tag(folder: str) -> bool:
    try:
        return untrusted_files.read(Path(folder, CACHE_TAG), 4096).startswith(_TAG_SIGNATURE)
    except FileNotFoundError:  # The cache has been cleared.
        return True
    except OSError:
        return False
