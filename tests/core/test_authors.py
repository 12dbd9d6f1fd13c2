"""Whatever a name or a path holds, git takes it as text."""

import os
import subprocess

import pytest

from config.settings import Settings
from core.sandbox import shared_folder
from core.sandbox.repository import authors
from tests.journeys.chat import git


async def author_in(tmp_path, name, folder="app", passed_on=None):
    (project := tmp_path / folder).mkdir(exist_ok=True)
    git(project, "init", "--quiet")
    lark = {"app_id": "cli_a", "app_secret": "secret", "transport": "websocket"}
    settings = Settings(data_dir=tmp_path / "data", lark=lark, projects={"app": {"path": project}})
    shared_folder.create(settings)
    await authors.switch_to(settings, "app", project, "ou_1", name)
    env = {"PATH": os.environ["PATH"], **(passed_on or {})}
    env |= authors.variables(settings, "app", project, env)
    script = f"{authors.start_up_line(env)}; git var GIT_AUTHOR_IDENT | cut -d'>' -f1; git config --get-regexp '^alias'"
    return subprocess.run(["bash", "-c", script], cwd=project, env=env, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ('A"\n[alias]\nx = !id', 'A" [alias] x = !id'),
        ("A <boss@example.invalid>", "A boss@example.invalid"),
        ("A\\n\0\u202e\x1bB\ud800", "A\\nB"),
        ("🙂" * 500, "🙂" * 100),
        ("...", "ou_1"),
        (None, "ou_1"),
    ],
    ids=["config", "address", "hidden", "long", "only-punctuation", "unknown"],
)
async def test_a_name_stays_one_line_of_text(tmp_path, name, shown):
    assert await author_in(tmp_path, name) == f"{shown} <ou_1@carryon.invalid\n"


async def test_a_folders_name_is_no_pattern(tmp_path):
    assert await author_in(tmp_path, "Tester", '项目 [a]*"\\\n') == "Tester <ou_1@carryon.invalid\n"


async def test_git_settings_that_the_project_passes_on_stay(tmp_path):
    own = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "alias.st", "GIT_CONFIG_VALUE_0": "status"}
    assert await author_in(tmp_path, "Tester", passed_on=own) == "Tester <ou_1@carryon.invalid\nalias.st status\n"


async def test_an_old_name_is_removed(tmp_path):
    await author_in(tmp_path, "Tester")
    (folder,) = tmp_path.glob("data-shared/projects/*/authors")
    (folder / "old").touch()
    os.utime(folder / "old", (0, 0))
    await author_in(tmp_path, "Tester")
    assert len([*folder.iterdir()]) == 3 and not (folder / "old").exists()
