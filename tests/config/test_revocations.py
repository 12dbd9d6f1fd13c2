import pytest

from config.live import LiveConfig

VALID = """
admins = ["ou_admin"]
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
BEFORE = {"ou_admin", "ou_a app", "ou_a app oc_team", "ou_a web", "ou_b app", "ou_b app oc_team"}
MISSPELT, NOT_TOML = "[contination]\n", "[unclosed\n"


def access(settings):
    places = [(user, chat) for user in ("ou_a", "ou_b", "ou_new") for chat in (None, "oc_team")]
    granted = (filter(None, (user, name, chat)) for user, chat in places for name in settings.granted(user, chat))
    return {*settings.admins, *map(" ".join, granted)}


@pytest.mark.parametrize(
    ("old", "new", "error", "lost"),
    [
        ('"ou_a", "ou_b"', '"ou_a", "ou_new"', MISSPELT, {"ou_b app", "ou_b app oc_team"}),
        ('"ou_a", "ou_b"', '"ou_b"', MISSPELT, {"ou_a app", "ou_a app oc_team"}),
        ('chats = ["oc_team"]', "", MISSPELT, {"ou_a app oc_team", "ou_b app oc_team"}),
        ('[projects.web]\npath = "web"', "", "", {"ou_a web"}),
        ('admins = ["ou_admin"]', "", MISSPELT, {"ou_admin"}),
        ('"ou_a", "ou_b"]', '"ou_a"]  # and no longer ou_b', NOT_TOML, {"ou_b app", "ou_b app oc_team"}),
        ('admins = ["ou_admin"]', "", NOT_TOML, {"ou_admin"}),
        ('users = ["ou_a"]', 'users = "ou_a"', "", set()),
        ("", "", NOT_TOML, set()),
        (VALID, "", "", set()),
    ],
)
async def test_a_broken_file_takes_access_away_and_gives_none(tmp_path, old, new, error, lost):
    (path := tmp_path / "carryon.toml").write_text(VALID)
    config = LiveConfig(path)
    path.write_text(VALID.replace(old, new) + error)
    assert access(await config.current()) == BEFORE - lost and config.broken
    path.write_text(VALID + "\n")
    assert access(await config.current()) == BEFORE and not config.broken
