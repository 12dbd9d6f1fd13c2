"""Which caches and which network settings a project's commands get."""

import os
from pathlib import Path

import pytest

from config.settings import Settings
from core.agents.codex import proxy
from core.sandbox import boundary, package_tools, shared_folder
from tests.support.in_process import bare_environment

LISTED = {"download_hosts": ["mirror.test"]}


@pytest.fixture(autouse=True)
def home(tmp_path):
    (home := tmp_path / "user").mkdir()
    with bare_environment(home):
        yield home


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def variables(home, **keys):
    (folder := home.with_name("app")).mkdir(exist_ok=True)
    app = {"app_id": "cli_a", "app_secret": "secret", "transport": "websocket"}
    settings = Settings(data_dir=home.with_name("data"), lark=app, projects={"app": {"path": folder, **keys}})
    shared_folder.create(settings)
    access = boundary.access(settings, home.with_name("config") / "carryon.toml", "app", folder, (), {"app"})
    return package_tools.set_up(settings, "app", access)


def test_a_project_that_cannot_download_keeps_the_dependencies_that_the_machine_has(home):
    put(home / ".cargo" / "registry" / "crate")
    assert "CARGO_HOME" not in variables(home) and {"GOCACHE", "GOPATH"} < variables(home).keys()
    assert "CARGO_HOME" in variables(home, **LISTED) and "CARGO_HOME" in variables(home, network=True)


def test_a_cache_that_the_project_may_write_already_stays_where_it_is(home):
    put(home / ".npm" / "entry")
    assert "npm_config_cache" not in variables(home, writable_roots=["~/.npm"], **LISTED)


def test_a_read_only_project_has_no_caches(home):
    assert variables(home, sandbox="read-only", **LISTED) == {}


def test_a_tool_keeps_its_settings_but_not_its_hidden_tokens(home):
    put(home / ".cargo" / "config.toml", "the mirror")
    put(home / ".cargo" / "credentials.toml")
    assert [path.read_text() for path in Path(variables(home, **LISTED)["CARGO_HOME"]).iterdir()] == ["the mirror"]


def test_a_link_in_the_caches_is_not_followed(home):
    cargo = Path(variables(home, **LISTED)["CARGO_HOME"])
    (elsewhere := home / "elsewhere").mkdir()
    cargo.symlink_to(elsewhere)
    put(home / ".cargo" / "config.toml")
    variables(home, **LISTED)
    assert list(elsewhere.iterdir()) == []


def test_only_registries_without_secrets_are_copied_from_the_npmrc(home):
    kept = ["registry=https://a.test/npm/", '@team:registry = "https://b.test/"']
    dropped = ["@x:registry=https://me:hush@c.test/", "@y:registry=https://c.test/?key=hush", "//a.test/:_auth=hush"]
    (home / ".npmrc").write_text("\n".join([*kept, *dropped, "; registry=https://old.test/"]), newline="\r\n")
    assert Path(variables(home, **LISTED)["npm_config_userconfig"]).read_text().splitlines() == kept
    assert "npm_config_userconfig" not in variables(home, network=True)


@pytest.mark.parametrize(
    ("keys", "passed"),
    [
        ({"network": True}, {"http_proxy", "HTTPS_PROXY", "SSL_CERT_FILE"}),
        (LISTED, {"SSL_CERT_FILE"}),
        ({}, {"http_proxy", "SSL_CERT_FILE"}),
        ({"approvals": "never"}, set()),
    ],
)
def test_proxy_settings_reach_commands_that_can_use_them(home, keys, passed):
    given = {"http_proxy": "http://proxy.test", "HTTPS_PROXY": "http://me:hush@proxy.test", "SSL_CERT_FILE": "/ca"}
    os.environ.update(given)
    assert variables(home, **keys).keys() & given.keys() == passed


@pytest.mark.parametrize(("hosts", "used"), [(["a.corp.test"], False), (["a.corp.test", "public.test"], True)])
def test_the_machines_proxy_is_left_out_if_no_listed_host_is_behind_it(hosts, used):
    os.environ.update(https_proxy="http://proxy.test", no_proxy=".corp.test")
    assert proxy.network(hosts)["allow_upstream_proxy"] is used
