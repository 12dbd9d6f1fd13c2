"""`carryon --version` agrees with what is installed."""

import importlib
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bot.cli import app
from core.agents import registry
from core.agents.claude import program
from core.planner import VERSIONS

ROOT = Path(__file__).parents[2]


def printed():
    ran = CliRunner().invoke(app, ["--version"], catch_exceptions=False)
    assert ran.exit_code == 0
    return ran.stdout.splitlines()


def test_it_names_carryon_and_the_format_of_its_store():
    own = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    schema = max(it.name[:4] for it in (ROOT / "storage/migrations/versions").glob("0*.py"))
    first, *_, last = printed()
    assert (first, last) == (f"Carryon {own}", f"Store format: schema {schema}, rules version {max(VERSIONS)}")


@pytest.mark.slow
@pytest.mark.parametrize("name", registry.NAMES)
def test_it_gives_the_version_that_each_agent_reports(name, tmp_path):
    path = importlib.import_module(f"core.agents.{name}.program").path()
    said = subprocess.check_output([path, "--version"], env={"HOME": str(tmp_path)}, cwd=tmp_path, text=True)
    assert f"{registry.label(name)} {re.search(r'[0-9][0-9.]+', said)[0]}" in printed()


def test_it_says_when_an_agent_is_not_installed(monkeypatch):
    monkeypatch.setattr(program, "folder", lambda: None)
    assert "Claude Code is not installed." in printed()
