"""The small git project on which the demo's scripted model works."""

import contextlib
import difflib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bot.demo.lark.message import Json
from bot.demo.service import DidNotStart

FILES = {
    ".gitignore": "build/\n",
    "CHANGELOG.md": "# Changelog\n",
    "add.sh": "echo $(($1 - $2))\n",
    "build/build.log": "built\n",
    "build/out/app": "app\n",
    "data.txt": "row 1: old\nrow 2: old\n",
    # It fails after it has written half of its data.
    "migrate.sh": 'printf "row 1: new\\nrow 2: old\\n" > data.txt\necho "row 2: Permission denied"; exit 1\n',
    "test.sh": '[ "$(sh add.sh 2 3)" = 5 ] || { echo "FAILED: 2 + 3 is not 5"; exit 1; }\necho PASSED\n',
}
"""The project begins with these files."""

_GIT = ("git", "-c", "user.name=Carryon demo", "-c", "user.email=demo@example.invalid", "-c", "init.defaultBranch=main")


@dataclass(frozen=True)
class Project:
    path: Path

    @classmethod
    def create(cls, path: Path) -> Self:
        """Write the files and commit them. The user's own git settings, such as hooks and signing, do not apply."""
        for name, text in FILES.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text(text, "utf-8")
        env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        try:
            for words in (["init"], ["add", "."], ["commit", "--message", "Begin the project"]):
                subprocess.run([*_GIT, *words], cwd=path, env=env, check=True, capture_output=True, text=True)
        except FileNotFoundError:
            raise DidNotStart("The demo needs git. Install it, and try again.") from None
        except subprocess.CalledProcessError as error:
            raise DidNotStart(f"Git could not make the demo's project: {error.stderr.strip()}") from None
        return cls(path)

    def files(self) -> dict[str, str]:
        """Return each file's text by its name. A command may be removing files meanwhile."""
        found = {}
        for folder, inner, names in os.walk(self.path):
            inner[:] = [name for name in inner if not name.startswith(".")]
            for path in (Path(folder, name) for name in names):
                with contextlib.suppress(OSError):
                    if path.is_file() and not path.is_symlink():
                        found[path.relative_to(self.path).as_posix()] = path.read_text("utf-8", "replace")
        return dict(sorted(found.items()))

    def compared(self) -> list[Json]:
        """Compare each file with how it began, and put the changed ones first. Each line has a diff's sign."""
        now = self.files()
        views = [_compare(name, FILES.get(name), now.get(name)) for name in sorted(now | FILES) if name[0] != "."]
        return sorted(views, key=lambda view: view["state"] is None)


def _compare(name: str, before: str | None, now: str | None) -> Json:
    state = None if before == now else "new" if before is None else "removed" if now is None else "changed"
    lines = difflib.ndiff((before or "").splitlines(), (now or "").splitlines())
    return {"name": name, "state": state, "lines": [[line[0], line[2:]] for line in lines if line[0] != "?"]}
