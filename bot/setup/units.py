"""`carryon service`: units that restart Carryon, and leave the agents running while they do."""

import os
import plistlib
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bot.setup import CannotSetUp, program
from bot.setup.agent_checks import FixedConfig
from config import reader
from config.settings import ENV_PREFIX, Settings
from core.agents import registry
from core.agents.errors import CannotStart

NAME = "carryon"
RESTART_SECONDS = 5
STOP_SECONDS = 60
# A service manager sets these itself, or Carryon does.
_PROVIDED = re.compile(r"CODEX_HOME|DBUS_\w+|HOME|LANG|LC_\w+|LOGNAME|PATH|SHELL|TMPDIR|USER|XDG_\w+")


@dataclass(frozen=True)
class UnitSpec:
    config_file: Path
    argv: list[str]
    path: str
    variables: list[str]
    """Those of this shell that Carryon uses. Their values may be secret, so no unit holds them."""
    caution: str

    @classmethod
    def here(cls, config_file: Path) -> Self:
        if not config_file.is_file():
            raise CannotSetUp(f"{config_file}: no such file. Run `carryon init` first, or pass --config.")
        argv = [*program.argv(), "serve", "--config", str(config_file)]
        path = os.pathsep.join(dict.fromkeys(entry for entry in os.get_exec_path() if Path(entry).is_absolute()))
        for text in (*argv, path):
            if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", text):
                raise CannotSetUp(
                    f"{text!r} has a control character or is not UTF-8, so no unit can hold it. Rename it."
                )
        used, caution = {name for name in os.environ if name.upper().startswith(ENV_PREFIX)}, ""
        try:
            settings = reader.read(config_file, Settings)
            used.update(name for project in settings.projects.values() for name in project.env)
            for agent in settings.agents_in_use:
                used.update(registry.create(FixedConfig(settings, config_file), agent).setup(hook="").env)
        except (reader.ConfigError, CannotStart) as error:  # the service's own environment may yet complete it
            caution = f"\n\nAs things are in this shell, Carryon would not start:\n{error}"
        variables = sorted(name for name in used if name in os.environ and not _PROVIDED.fullmatch(name))
        return cls(config_file, argv, path or os.defpath, variables, caution)


def systemd(job: UnitSpec) -> tuple[str, str]:
    """The unit, and how to install it."""
    variables = job.config_file.with_name(f"{NAME}.env")
    pattern = re.sub(r"([*?[\\])", r"\\\1", str(variables)).replace("%", "%%")
    # systemd refuses quotes and backslashes in a program's own path, but not in its arguments.
    argv = ["/bin/sh", "-c", 'exec "$@"', "sh", *job.argv] if re.search(r"""["'\\$]""", job.argv[0]) else job.argv
    unit = f"""\
[Unit]
Description=Carryon, which runs coding agents from Lark
StartLimitIntervalSec=0

[Service]
ExecStart={" ".join(_quoted(word).replace("$", "$$") for word in argv)}
Environment={_quoted(f"PATH={job.path}")}
EnvironmentFile=-{pattern}
Restart=always
RestartSec={RESTART_SECONDS}
TimeoutStopSec={STOP_SECONDS}
# An agent outlives a restart, with its turns and terminals. Carryon stops it when nothing needs it.
KillMode=process
# A command of the agent's that runs out of memory does not take the service with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""
    steps = f"""
To install it:
  mkdir -p ~/.config/systemd/user
  {_again(job, "systemd")} > ~/.config/systemd/user/{NAME}.service
  systemctl --user daemon-reload
  systemctl --user enable --now {NAME}
  loginctl enable-linger    # so that it runs while you are logged out
Its log: journalctl --user -u {NAME} -f"""
    return unit, steps + _remarks(job, f"as NAME=value lines in {shlex.quote(str(variables))}, with mode 600")


def launchd(job: UnitSpec) -> tuple[str, str]:
    """The property list, and how to install it."""
    log, plist = str(Path.home() / "Library" / "Logs" / f"{NAME}.log"), f"~/Library/LaunchAgents/{NAME}.plist"
    agent = {
        "Label": NAME,
        "ProgramArguments": job.argv,
        "EnvironmentVariables": {"PATH": job.path},
        "RunAtLoad": True,
        "KeepAlive": True,
        "ThrottleInterval": RESTART_SECONDS,
        "ExitTimeOut": STOP_SECONDS,
        "AbandonProcessGroup": True,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    steps = f"""
To install it:
  mkdir -p ~/Library/LaunchAgents
  {_again(job, "launchd")} > {plist}
  launchctl bootstrap gui/$(id -u) {plist}
Its log: tail -f {shlex.quote(log)}"""
    where = "under EnvironmentVariables. The agent's commands can read that file, so keep secrets in the config"
    return plistlib.dumps(agent, sort_keys=False).decode(), steps + _remarks(job, where)


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _again(job: UnitSpec, manager: str) -> str:
    return program.typed("service", "--manager", manager, "--config", str(job.config_file))


def _remarks(job: UnitSpec, where: str) -> str:
    lacking = f"\n\nThe service will not inherit {', '.join(job.variables)} from this shell. Set what it needs {where}."
    return (lacking if job.variables else "") + job.caution
