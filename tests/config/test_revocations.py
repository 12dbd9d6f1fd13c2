from pathlib import Path
from unittest.mock import patch

import pytest

from config.live import LiveConfig

VALID = """
language = "en"
admins = ["ou_admin", "ou_a"]
[lark]
app_id = "cli_a"
app_secret = "secret"
transport = "websocket"
[projects.app]
path = "app"
[projects.web]
path = "web"
[[grants]]
project = "app"
users = ["ou_a", "ou_b"]
chats = ["oc_team"]
[[grants]]
project = "web"
users = ["ou_a"]
"""
ADMINS, WEB = {"ou_admin", "ou_a"}, {"ou_a web"}
A_ON_APP, B_ON_APP = {"ou_a app", "ou_a app oc_team"}, {"ou_b app", "ou_b app oc_team"}
BEFORE = ADMINS | WEB | A_ON_APP | B_ON_APP
WEB_GRANT = '[[grants]]\nproject = "web"\nusers = ["ou_a"]\n'
MISSPELT, NOT_TOML = "[contination]\n", "[unclosed\n"


def access(settings):
    places = [(user, chat) for user in ("ou_a", "ou_b", "ou_new") for chat in (None, "oc_team")]
    granted = (filter(None, (user, name, chat)) for user, chat in places for name in settings.granted(user, chat))
    return {*settings.admins, *map(" ".join, granted)}


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "carryon.toml").write_text(VALID)
    return LiveConfig(path)


async def lost_by(config, text):
    config.path.write_text(text)
    now = access(await config.current())
    assert config.broken and now <= BEFORE
    return BEFORE - now


@pytest.mark.parametrize("error", [MISSPELT, NOT_TOML])
@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ('"ou_a", "ou_b"', '"ou_a", "ou_new"', B_ON_APP),
        ('"ou_a", "ou_b"', '"ou_b"', A_ON_APP),
        ('"ou_a", "ou_b"]', '"ou_a"]  # and no longer "ou_b"', B_ON_APP),
        ('"ou_a", "ou_b"]', '\n  "ou_a",\n  # "ou_b",\n]', B_ON_APP),
        ('"ou_b"', '"not ou_b"', B_ON_APP),
        ('chats = ["oc_team"]', "", {"ou_a app oc_team", "ou_b app oc_team"}),
        ('[projects.web]\npath = "web"', "", WEB),
        (WEB_GRANT, "", WEB),
        (WEB_GRANT, WEB_GRANT.replace("web", "app"), WEB),
        (WEB_GRANT, f"{WEB_GRANT}enabled = false\n", WEB),
        (WEB_GRANT, f"[old]\ntext = '''\n{WEB_GRANT}{WEB_GRANT}'''\n", WEB),
        ('"ou_admin", "ou_a"', '"ou_admin"', {"ou_a"}),
        ("admins =", "# admins =", ADMINS),
        (VALID, "", BEFORE),
        ('users = ["ou_a"]', 'users = "ou_a"', set()),
        ("", "", set()),
    ],
)
async def test_a_broken_file_takes_access_away_and_gives_none(config, old, new, error, lost):
    assert await lost_by(config, VALID.replace(old, new) + error) == lost
    config.path.write_text(VALID + "\n")
    assert access(await config.current()) == BEFORE and not config.broken


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ('"en"', '"en', set()),
        ("[lark]", "lark]", set()),
        ('"secret"', '"""secret', set()),
        ('path = "app"', "path = app", set()),
        (WEB_GRANT, f"server]\n{WEB_GRANT}", set()),
        ("[projects.web]", "[projects.web", WEB),
        ('"ou_a", "ou_b"]', '"ou_a", ', A_ON_APP | B_ON_APP),
        (WEB_GRANT, f"{WEB_GRANT}users = []\n", WEB),
        ('"ou_admin", "ou_a"', '"ou_admin" "ou_a"', ADMINS),
        ("[lark]", 'admins = ["ou_admin"]\n[lark]', ADMINS),
    ],
)
async def test_a_syntax_error_costs_only_the_access_that_it_puts_in_doubt(config, old, new, lost):
    assert await lost_by(config, VALID.replace(old, new)) == lost


async def test_grants_that_are_written_inline_are_read_too(config):
    grants = 'grants = [\n  { project = "app", users = ["ou_b"], chats = ["oc_team"] },\n]'
    assert await lost_by(config, grants + VALID.partition("[[grants]]")[0] + NOT_TOML) == A_ON_APP | WEB


async def test_an_empty_or_missing_file_neither_takes_access_nor_gives_it_back(config):
    assert await lost_by(config, "") == set()
    assert await lost_by(config, VALID.replace(WEB_GRANT, NOT_TOML)) == WEB
    assert await lost_by(config, "") == WEB
    config.path.unlink()
    assert access(await config.current()) == BEFORE - WEB


async def test_a_file_that_may_not_be_read_lets_nobody_in(config):
    with patch.object(Path, "read_text", side_effect=PermissionError):  # no mode would keep root out
        assert await lost_by(config, VALID + "\n") == BEFORE
    assert access(await config.current()) == BEFORE


async def test_what_the_environment_gives_stays(config, monkeypatch):
    monkeypatch.setenv("CARRYON_ADMINS", '["ou_admin", "ou_a"]')
    monkeypatch.setenv("CARRYON_PROJECTS__WEB__PATH", "web")
    text = VALID.replace("admins =", "# admins =").replace('[projects.web]\npath = "web"', "")
    assert await lost_by(config, text + NOT_TOML) == set()
    assert await lost_by(config, text.replace(WEB_GRANT, NOT_TOML)) == WEB


@pytest.mark.parametrize(("line", "kept"), [("members = true", True), ("members = false", False), ("# members", False)])
async def test_a_grant_for_members_is_kept_only_while_the_broken_file_shows_it(config, line, kept):
    grant = '[[grants]]\nproject = "web"\nchats = ["oc_team"]\n'
    config.path.write_text(f"{VALID}{grant}members = true\n")
    assert [*(await config.current()).granted_to_members("oc_team")] == ["web"]
    assert await lost_by(config, f"{VALID}{grant}{line}\n{NOT_TOML}") == set()
    assert bool(config.settings.granted_to_members("oc_team")) == kept
