"""Turning a boundary into one rule for each path, as a sandbox that works with mounts needs it."""

from pathlib import Path

from core.agents.types import Access
from core.sandbox import boundary, programs


def rules(access: Access) -> dict[Path, str]:
    """Return the rule of each path that needs one.

    A rule holds for a path, so a command could get round it by renaming a folder above that path. A folder with a rule
    of its own is a mount point and cannot be renamed, so each writable folder on the way gets one.
    """
    wanted = dict.fromkeys(access.writable, "write") | dict.fromkeys(access.protected, "read")
    wanted |= dict.fromkeys(access.hidden, "deny")
    temporary = programs.temporary_folders() if access.writable else ()
    found: dict[Path, str] = {}
    inside: dict[Path, str] = {}  # what commands can do in each folder on the way
    for path in sorted(set(wanted).union(*map(boundary.ancestors, wanted)), key=lambda path: path.parts):
        around = "temporary" if path in temporary else inside.get(path.parent, "read")
        changeable = around in ("write", "temporary")
        if wanted.get(path) in ("write", "deny") and around != "deny":
            found[path] = wanted[path]
        elif path in wanted and (changeable or path in access.writable):
            found[path] = "read"
        elif changeable and path not in temporary and path.is_dir():
            found[path] = "write" if around == "write" else "read"
        inside[path] = found.get(path, around)
    return found
