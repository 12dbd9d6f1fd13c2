"""`carryon init` and `carryon service`, as a new user runs them."""

import asyncio
import os
import plistlib
import pty
import re
import shlex
import signal
import socket
import stat
import sys
from pathlib import Path

import pytest
import segno

from bot.demo.lark.registration import RegistrationSimulator
from bot.demo.model import Say
from bot.setup import lark_scopes
from bot.setup.lark_domains import Hosts
from config import reader
from config.settings import Settings
from tests.journeys import launcher
from tests.journeys.chat import Project
from tests.journeys.world import until

AWKWARD = """项目 100% "it's" $HOME \\ #1"""


class Newcomer:
    """Someone with an empty home folder and a project."""

    def __init__(self, world):
        self.world, self.lark = world, world.lark
        self.env = world.service.env | {"CODEX_HOME": str(world.home)}
        self.config = world.folder / "user" / ".config" / "carryon" / "carryon.toml"
        self.errors = world.folder / "errors"
        self.project = world.folder / AWKWARD
        self.project.mkdir()

    async def finish(self, process):
        out, _ = await process.communicate()
        errors = self.errors.read_text()
        assert "Traceback" not in errors, errors
        return process.returncode, out.decode(), errors

    async def run(self, *words, typed=""):
        ran = await launcher.run(words, self.env, typed)
        assert "Traceback" not in ran.stderr, ran.stderr
        return ran.returncode, ran.stdout, ran.stderr

    async def type_in(self, *words, typed=None):
        app = ["--app-id", self.lark.app_id, "--domain", self.lark.url]
        typed = f"{self.lark.app_secret}\n" if typed is None else typed
        return await self.run("init", "--project", self.project, *app, *words, typed=typed)

    async def begin_scan(self, accounts, *words):
        """Returns the process, its link, and the lines above that."""
        hosts = ["--domain", self.lark.url, "--accounts-url", accounts.urls["feishu"]]
        command = ["init", "--scan", "--project", self.project, *hosts, *words]
        process = await launcher.Forked.start(command, self.env, self.errors)
        lines = []
        async for line in process.stdout:
            if line.startswith(b"http"):
                return process, line.decode().strip(), lines
            lines.append(line.decode().rstrip("\n"))
        raise AssertionError(await self.finish(process))

    def set_package_tools(self):
        """The real pip is asked. The other two are stand-ins, and nothing of this machine's own settings is used."""
        self.world.service.env["PATH"] = str(Path(sys.executable).parent)
        self.world.put_on_path("npm", "echo https://npm.test/")
        self.world.put_on_path("go", "echo https://go.test,direct; echo sums.test")
        home = self.world.folder / "user"
        self.env = {name: self.world.service.env.get(name, "") for name in ("HOME", "PATH", "PYTHONPATH")}
        self.env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": "https://pip.test/simple"}
        self.env |= {"PIP_EXTRA_INDEX_URL": "https://me:hush@extra.test:8443/ http://10.0.0.5/simple"}
        self.env |= {"UV_INDEX": "http://me@localhost:3141/simple http://0.0.0.0:3141/simple"}
        for name, text in {
            ".npmrc": "@team:registry=https://scoped.test/\nproxy=http://proxy.test\n; registry=https://old.test",
            ".cargo/config.toml": '[source.mirror]\nregistry = "sparse+https://cargo.test/"',
            ".config/uv/uv.toml": '[[index]]\nurl = "https://uv.test/simple"',
        }.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)

    @property
    def its_project(self):
        (project,) = self.settings.projects.values()
        return project

    @property
    def settings(self):
        return reader.read(self.config, Settings)


@pytest.fixture
def newcomer(own_world):
    return Newcomer(own_world)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def dark_modules(lines):
    """Each character shows two modules, and is drawn where they are light."""
    drawn = [line for line in lines if line.startswith("█")]
    grid = [[char not in light for char in line] for line in drawn for light in ("█▀", "█▄")]
    return [row[2:-2] for row in grid[2 : len(grid[0]) - 2]]


async def test_a_config_for_claude_code_needs_no_codex_and_passes_the_doctor_once_it_has_a_key(newcomer):
    newcomer.env["CODEX_HOME"] += "-none"
    key = newcomer.env.pop("ANTHROPIC_API_KEY")
    code, said, _ = await newcomer.type_in("--agent", "claude", "--user", "ou_ann")
    assert (code, newcomer.its_project.agent, "ANTHROPIC_API_KEY" in said, "Codex" in said) == (
        0,
        "claude",
        True,
        False,
    )
    code, said, _ = await newcomer.run("doctor")
    assert (code, "Set ANTHROPIC_API_KEY" in said, "To be mended: claude login." in said) == (1, True, True)
    newcomer.env["ANTHROPIC_API_KEY"] = key
    code, said, _ = await newcomer.run("doctor")
    assert (code, "claude sandbox" in said, "Codex" in said, key in said) == (0, True, False, False)
    _, _, steps = await newcomer.run("service")
    assert "ANTHROPIC_API_KEY" in steps and key not in steps


async def test_one_scan_gives_a_config_that_the_doctor_passes(newcomer):
    async with RegistrationSimulator(newcomer.lark) as accounts:
        process, link, above = await newcomer.begin_scan(accounts)
        accounts.confirm(link, "ou_ann")
        code, said, _ = await newcomer.finish(process)
    assert code == 0 and " doctor\n" in said and " serve\n" in said and newcomer.lark.app_secret not in said
    assert dark_modules(above) == [list(map(bool, row)) for row in segno.make_qr(link, error="L").matrix]
    assert accounts.addons == {
        "scopes": {"tenant": list(lark_scopes.SCOPES)},
        "events": {"items": {"tenant": list(lark_scopes.EVENTS)}},
        "callbacks": {"items": list(lark_scopes.CALLBACKS)},
    }
    settings = newcomer.settings
    assert [project.path for project in settings.granted("ou_ann", None).values()] == [newcomer.project]
    assert (settings.admins, settings.lark.transport, settings.language) == (("ou_ann",), "websocket", "zh")
    assert (mode(newcomer.config), mode(newcomer.config.parent)) == (0o600, 0o700)
    assert "# delay_seconds = 30" in newcomer.config.read_text()
    code, said, _ = await newcomer.run("doctor")
    assert code == 0 and said.endswith("No fault was found.\n"), said
    assert not settings.data_dir.exists()


async def test_a_scan_that_gives_another_apps_open_id_is_found_and_the_advice_works(newcomer):
    world, lark = newcomer.world, newcomer.lark
    world.projects.append(project := Project(world, "app", "direct"))
    newcomer.project, newcomer.config = project.path, world.service.config_file
    lark.foreign_open_ids.add("ou_elsewhere")
    async with RegistrationSimulator(lark) as accounts:
        process, link, _ = await newcomer.begin_scan(accounts, "--config", newcomer.config)
        accounts.confirm(link, "ou_elsewhere")
        assert "If it refuses you" in (await newcomer.finish(process))[1]
    code, said, _ = await newcomer.run("doctor", "--config", newcomer.config)
    assert code == 1 and "wherever ou_elsewhere stands" in " ".join(said.split()) and lark.messages() == []

    world.service.save = lambda: None
    world.service.env |= {"CARRYON_SERVER__LISTEN": "127.0.0.1:0", "CARRYON_DATA_DIR": str(world.service.data_dir)}
    await world.service.start()
    first = await lark.say("Say hello.", sender="ou_ann")
    (refusal,) = await until(lambda: lark.replies_to(first.id))
    newcomer.config.write_text(
        newcomer.config.read_text().replace("ou_elsewhere", re.findall(r"ou_\w+", refusal.text)[0])
    )
    project.scripts.append([Say("Hello, Ann.")])
    second = await lark.say("Say hello.", sender="ou_ann")
    await until(lambda: any("Hello, Ann." in reply.text for reply in lark.replies_to(second.id)))
    assert (await newcomer.run("doctor", "--config", newcomer.config))[0] == 0


async def test_a_scan_follows_a_tenant_to_international_lark(newcomer):
    async with RegistrationSimulator(newcomer.lark, "lark") as accounts:
        abroad = ["--lark-domain", f"{newcomer.lark.url}/abroad", "--lark-accounts-url", accounts.urls["lark"]]
        process, link, _ = await newcomer.begin_scan(accounts, *abroad)
        accounts.confirm(link, scanner=None)
        code, said, _ = await newcomer.finish(process)
    assert code == 0 and "it refuses, with a grant that holds your open id" in said
    assert (newcomer.settings.lark.domain, newcomer.settings.grants) == (f"{newcomer.lark.url}/abroad", ())
    assert newcomer.settings.language == "en" and "The bot speaks English." in said


def test_only_the_public_feishu_gives_way_to_the_public_lark():
    public, private = Hosts(None, None, None, None), Hosts("https://lark.example/", None, None, None)
    assert (public.first.domain, public.first.accounts) == ("feishu", "https://accounts.feishu.cn")
    assert (public.international.domain, public.international.accounts) == ("lark", "https://accounts.larksuite.com")
    assert private.international == private.first and private.first.accounts == "https://lark.example"


@pytest.mark.parametrize(("ending", "words"), [("decline", "was declined"), ("expire", "expired"), ("ctrl-c", "")])
async def test_a_scan_that_is_not_confirmed_writes_nothing(newcomer, ending, words):
    async with RegistrationSimulator(newcomer.lark) as accounts:
        accounts.expires_in = 0 if ending == "expire" else 600
        process, link, _ = await newcomer.begin_scan(accounts)
        if ending == "decline":
            accounts.decline(link)
        elif ending == "ctrl-c":
            process.send_signal(signal.SIGINT)
        code, _, errors = await newcomer.finish(process)
    assert code != 0 and words in errors and not newcomer.config.parent.exists()


async def test_a_host_that_registers_no_apps_is_named(newcomer):
    scan = ["init", "--scan", "--project", newcomer.project, "--domain"]
    assert f"{newcomer.lark.url} does not answer as" in (await newcomer.run(*scan, newcomer.lark.url))[2]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert f"{url} cannot be reached" in (await newcomer.run(*scan, url))[2]


async def test_at_a_terminal_it_asks_again_and_never_shows_the_secret(newcomer):
    newcomer.set_package_tools()
    lark, (keyboard, terminal), screen = newcomer.lark, pty.openpty(), bytearray()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "bot", "init", **streams, env=newcomer.env, start_new_session=True
    )
    asyncio.get_running_loop().add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 4096)))
    try:
        for question, answer in [
            ("folder: ", "~/nowhere"),
            ("correct the path.\r\nThe project's folder: ", newcomer.project),
            ("install packages? [Y/n]: ", ""),
            ("App ID: ", lark.app_id),
            ("[feishu]: ", lark.url),
            ("(not shown): ", lark.app_secret),
            ("know it: ", "ou_ann"),
            ("(zh)? [en]: ", "French"),
            ("for Chinese.\r\nShould the bot speak English (en) or 中文 (zh)? [en]: ", "中文"),
        ]:
            await until(lambda question=question: screen.endswith(question.encode()))
            os.write(keyboard, f"{answer}\n".encode())
        assert await process.wait() == 0
    finally:
        asyncio.get_running_loop().remove_reader(keyboard)
        os.close(keyboard)
        os.close(terminal)
    assert lark.app_secret.encode() not in screen and newcomer.settings.admins == ("ou_ann",)
    assert b"pip.test" in screen and "pip.test" in newcomer.its_project.download_hosts
    assert newcomer.settings.language == "zh"


async def test_the_hosts_of_the_machines_package_tools_are_listed_only_on_request(newcomer):
    newcomer.set_package_tools()
    await newcomer.type_in()
    assert newcomer.its_project.download_hosts == ()
    code, said, _ = await newcomer.type_in("--downloads", "--force")
    names = ("cargo", "extra", "go", "npm", "pip", "scoped", "sums", "uv")
    hosts = sorted(["10.0.0.5", "localhost", *(f"{name}.test" for name in names)])
    assert (code, newcomer.its_project.download_hosts) == (0, tuple(hosts))
    assert "every port of its loopback" in said
    assert newcomer.its_project.env == ("PIP_INDEX_URL",)
    assert "'0.0.0.0' is not the address" in said and "hush" not in said + newcomer.config.read_text()


async def test_typed_credentials_give_a_config_that_serves_its_author(newcomer):
    world, lark = newcomer.world, newcomer.lark
    lark.app_secret = """a "quoted' \\ 密 # secret"""
    world.projects.append(project := Project(world, "app one", "direct"))
    newcomer.project, newcomer.config = project.path, world.service.config_file
    typed = f"{lark.app_secret}\n{lark.encrypt_key}\n{lark.verification_token}\n"
    options = ["--transport", "webhook", "--user", "ou_ann", "--language", "zh", "--config", newcomer.config]
    code, said, _ = await newcomer.type_in(*options, typed=typed)
    assert code == 0 and "/lark/events" in said and f"serve --config {newcomer.config}" in said

    world.service.save = lambda: None
    world.service.env |= {"CARRYON_SERVER__LISTEN": "127.0.0.1:0", "CARRYON_DATA_DIR": str(world.service.data_dir)}
    await world.service.start()
    project.scripts.append([Say("Hello, Ann.")])
    request = await lark.say("Say hello.", sender="ou_ann")
    await until(lambda: any("Hello, Ann." in reply.text for reply in lark.replies_to(request.id)))
    status = await lark.say("/status", sender="ou_ann")
    await until(lambda: any("项目" in reply.text for reply in lark.replies_to(status.id)))


async def test_a_config_is_replaced_only_by_force_and_only_by_one_that_works(newcomer):
    newcomer.config.parent.mkdir(parents=True)
    newcomer.config.write_text("# mine")
    code, _, errors = await newcomer.type_in()
    assert code == 1 and "--force" in errors
    code, _, errors = await newcomer.type_in("--force", typed="not-the-secret\n")
    assert code == 1 and "App Secret" in errors and "not-the-secret" not in errors
    assert newcomer.config.read_text() == "# mine"
    assert (await newcomer.type_in("--force"))[0] == 0 and newcomer.settings.lark.app_id == newcomer.lark.app_id
    assert (mode(newcomer.config), mode(newcomer.config.parent)) == (0o600, 0o700)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "pipe it in"),
        (["--user", "ann"], "--user: That is not an open id"),
        (["--domain", "larksuite"], "is not feishu, lark or a URL"),
        (["--config", f"{__file__}/carryon.toml"], "Cannot write"),
    ],
)
async def test_bad_input_is_named_before_lark_is_asked(newcomer, options, words):
    code, _, errors = await newcomer.type_in(*options, typed="")
    assert code == 1 and words in errors and newcomer.lark.calls == []


@pytest.fixture
def installed(newcomer):
    """With awkward characters wherever a unit must quote them."""
    service = newcomer.world.service
    service.config_file = newcomer.project / "carryon.toml"
    service.save()
    newcomer.env |= {"PATH": f"{newcomer.project}:.:/usr/bin:/usr/bin", "CARRYON_LARK__APP_SECRET": "the-secret"}
    return [sys.executable, "-P", "-m", "bot", "serve", "--config", str(service.config_file)]


async def test_the_systemd_unit_restarts_carryon_and_spares_codex(newcomer, installed):
    code, unit, steps = await newcomer.run("service", "--manager", "systemd", *installed[-2:])
    keys = dict(line.split("=", 1) for line in unit.splitlines() if "=" in line)
    assert code == 0 and (keys["KillMode"], keys["Restart"]) == ("process", "always")
    assert shlex.split(keys["ExecStart"]) == [word.replace("%", "%%").replace("$", "$$") for word in installed]
    assert shlex.split(keys["Environment"]) == [f"PATH={newcomer.project}:/usr/bin".replace("%", "%%")]
    assert "systemctl --user enable" in steps and "CARRYON_LARK__APP_SECRET" in steps
    assert "the-secret" not in unit + steps


async def test_the_launchd_agent_restarts_carryon_and_spares_codex(newcomer, installed):
    code, plist, steps = await newcomer.run("service", "--manager", "launchd", *installed[-2:])
    agent = plistlib.loads(plist.encode())
    assert code == 0 and agent["KeepAlive"] and agent["AbandonProcessGroup"] and "launchctl bootstrap" in steps
    assert agent["ProgramArguments"] == installed
    assert agent["EnvironmentVariables"] == {"PATH": f"{newcomer.project}:/usr/bin"}


async def test_there_is_no_unit_without_a_config(newcomer):
    code, unit, errors = await newcomer.run("service")
    assert (code, unit) == (1, "") and "carryon init" in errors
