"""This module writes a new config file. It fills values into the example, so that the comments stay."""

import os
import re
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w
from pydantic import ValidationError

from bot.setup import CannotSetUp
from config.reader import EXAMPLE
from config.settings import Settings

_KEY = re.compile(r"(?:# )?(\w+) = .*?(?:\s+(# .*))?")
_COMMENT_COLUMN = 36

Values = dict[str, str | list[str]]


@dataclass(frozen=True)
class Draft:
    project: Path
    lark: dict[str, str] = field(repr=False)
    user: str | None
    codex_home: Path | None
    agent: str
    downloads: Values = field(default_factory=dict)
    """These are the project's keys for installing packages."""
    language: str = "en"

    @property
    def project_name(self) -> str:
        return re.sub(r"[^\w-]+", "-", self.project.name).strip("-") or "app"

    @property
    def text(self) -> str:
        sections: dict[str, Values] = {
            "": {"language": self.language, **({"admins": [self.user]} if self.user else {})},
            "[lark]": {**self.lark},
            "[codex]": {"home": str(self.codex_home)} if self.codex_home else {},
            "[projects.app]": {"path": str(self.project), "agent": self.agent, **self.downloads},
        }
        parts = re.split(r"(?m)^(?=\[)", EXAMPLE.read_text("utf-8"))
        text = "".join(_filled(part, sections.get(part.split()[0] if part[0] == "[" else "", {})) for part in parts)
        text = text.replace("\n[projects.app]", "\n" + tomli_w.dumps({"projects": {self.project_name: {}}}).strip())
        if self.user:
            grant: Values = {"project": self.project_name, "users": [self.user]}
            text += "\n".join(["", "[[grants]]", *(_line(key, value) for key, value in grant.items()), ""])
        return text

    def settings(self, config_file: Path) -> Settings:
        """Return the settings that this draft would give if it were saved as `config_file`."""
        try:
            return Settings.model_validate(tomllib.loads(self.text.encode().decode()), context=config_file.parent)
        except UnicodeEncodeError:
            raise CannotSetUp("A path or a value is not UTF-8, so the config cannot hold it. Use another.") from None
        except ValidationError as error:
            fault = error.errors()[0]
            cause = ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
            raise CannotSetUp(f"That config would not work: {cause.replace('Value error, ', '')}.") from None


def check_room(path: Path, force: bool) -> None:
    """Check that the file can be written. Call this before any question, and above all before an app is created."""
    try:
        if path.is_dir():
            raise CannotSetUp(f"{path} is a folder. Give --config the name of a file in it.")
        if path.exists() and not force:
            raise _taken(path)
        tempfile.TemporaryFile(dir=next(folder for folder in path.resolve().parents if folder.exists())).close()
    except OSError as error:
        raise _unwritable(path, error) from None


def save(path: Path, text: str, force: bool) -> None:
    """Write the file atomically. Other users cannot read it at any moment."""
    real = path.resolve()
    try:
        real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Any other folder may be shared with other programs.
        if real.parent.name == "carryon" and set(real.parent.iterdir()) <= {real}:
            real.parent.chmod(0o700)
        with tempfile.TemporaryDirectory(dir=real.parent) as folder:
            new = Path(folder, real.name)
            new.touch(0o600)
            with new.open("w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if not force and real.exists():  # The file may have appeared while the questions were being answered.
                raise _taken(path)
            new.replace(real)
    except OSError as error:
        raise _unwritable(path, error) from None


def _filled(section: str, values: Values) -> str:
    lines, left = [], dict(values)
    for line in section.split("\n"):
        if (found := _KEY.fullmatch(line)) and found[1] in left:
            line = _line(found[1], value := left.pop(found[1]))
            # Drop a comment that offers this same value as an alternative.
            if found[2] and f'"{value}"' not in found[2]:
                line = f"{line:{_COMMENT_COLUMN - 1}} {found[2]}"
        elif found and "…" in line and not line.startswith("#"):
            line = f"# {line}"
        lines.append(line)
    assert not left, f"{EXAMPLE} lacks {list(left)}"
    return "\n".join(lines)


def _line(key: str, value: str | list[str]) -> str:
    return f"{key} = [{', '.join(map(_quoted, value))}]" if isinstance(value, list) else f"{key} = {_quoted(value)}"


def _quoted(text: str) -> str:
    return tomli_w.dumps({"_": text}).removeprefix("_ = ").removesuffix("\n")


def _taken(path: Path) -> CannotSetUp:
    return CannotSetUp(f"{path} exists already. Pass --force to replace it, or --config to write another.")


def _unwritable(path: Path, error: OSError) -> CannotSetUp:
    return CannotSetUp(f"Cannot write {path}: {error.strerror}. Pass --config with a place that you can write.")
