import re

import pytest

from config.live import LiveConfig
from config.reader import EXAMPLE, ConfigError, read
from config.settings import Settings, Store

VALID = """\
data_dir = "data"

[lark]
app_id = "cli_a"
app_secret = "hush"
encrypt_key = "key"
verification_token = "token"

[projects.app]
path = "项目 one"

[[grants]]
project = "app"
users = ["ou_a"]
chats = ["oc_a"]
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "项目 one").mkdir()
    (path := tmp_path / "carryon.toml").write_text(VALID, encoding="utf-8")
    return path


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8", "\r\n"), ("utf-8-sig", "\r\n")])
def test_paths_start_at_the_files_folder_however_it_was_saved(path, encoding, newline):
    path.write_text(VALID, encoding=encoding, newline=newline)
    settings = read(path, Settings)
    assert (settings.data_dir, settings.projects["app"].path) == (path.parent / "data", path.parent / "项目 one")


def test_grants_open_direct_chats_and_only_the_listed_groups(path):
    settings = read(path, Settings)
    places = [("ou_a", None), ("ou_a", "oc_a"), ("ou_a", "oc_b"), ("ou_b", None), ("ou_b", "oc_a")]
    assert [list(settings.granted(*place)) for place in places] == [["app"], ["app"], [], [], []]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("app_secret", "app_secrett", "lark.app_secrett: unknown key; did you mean app_secret?"),
        ('app_secret = "hush"', "", "lark.app_secret: is missing; add it, or set CARRYON_LARK__APP_SECRET"),
        ('"hush"', '""', "lark.app_secret: is empty; fill it in"),
        ('"hush"', '"…"', "lark.app_secret: is still the example's placeholder"),
        ("path =", "admins = []\npath =", "projects.app.admins: unknown key; move admins to the top"),
        (VALID, "# nothing yet", "is empty"),
        ('"hush"', '["hush"]', "lark.app_secret: must be text"),
        ('"hush"', "hush", "is not valid TOML: Invalid value (at line 5"),
        ('"cli_a"', '"cli_…"', "lark.app_id: 'cli_…' is not an app id"),
        (
            "[lark]",
            '[lark]\ndomain = "open.feishu.cn"',
            'lark.domain: \'open.feishu.cn\' is not "feishu", "lark" or a URL',
        ),
        ("[lark]", "[Lark]", "Lark: unknown key; did you mean lark?"),
        ("[lark]", "_env_file = 1\n[lark]", "_env_file: unknown key; the keys here are data_dir,"),
        ("[lark]", 'language = "fr"\n[lark]', "language: should be 'en' or 'zh'"),
        (
            "[lark]",
            'database = "postgresql://u:hush@h:port/d"\n[lark]',
            "database: is not a PostgreSQL URL",
        ),
        ("[lark]", 'database = "postgresql://u:x@hush@h/d"\n[lark]', "database: has more than one @"),
        ("[lark]", 'database = "mysql://u:hush@h/d"\n[lark]', "database: is not a PostgreSQL URL"),
        ("[lark]", 'database = "postgresql://u:hush@h/d"\n[lark]', "projects.app.host: is missing"),
        ("[projects.app]", '[projects.app]\nhost = "a"', "projects.app.host: needs PostgreSQL"),
        ("[lark]", '[server]\nlisten = "8080"\n[lark]', "server.listen: '8080' is not a host and a port"),
        ("[lark]", '[metrics]\nlisten = "9464"\n[lark]', "metrics.listen: '9464' is not a host and a port"),
        ("[lark]", '[metrics]\nlisten = "localhost:8080"\n[lark]', "metrics.listen: has the port of server.listen"),
        ("[lark]", "[retention]\ndays = -1\n[lark]", "retention.days: should be greater"),
        ("[lark]", "[continuation]\ndelay_seconds = -1\n[lark]", "continuation.delay_seconds: should be greater"),
        ("[lark]", "[continuation]\ndelay_seconds = 1e9\n[lark]", "continuation: all work would expire"),
        ("path =", 'hidden_roots = ["项目 one"]\npath =', "projects.app: hidden_roots: "),
        ("项目 one", "~nobody-here/x", "projects.app.path: ~nobody-here/x cannot be resolved"),
        ("项目 one", "", "projects.app.path: is empty"),
        *(
            ("path =", f'{key} = [""]\npath =', f"projects.app.{key}[1]: is empty")
            for key in ("writable_roots", "readable_roots", "hidden_roots")
        ),
        ("path =", "netwrok = true\npath =", "projects.app.netwrok: unknown key; did you mean network?"),
        (
            "path =",
            'env = ["CARRYON_LARK__APP_SECRET"]\npath =',
            "projects.app.env[1]: CARRYON_LARK__APP_SECRET is one",
        ),
        ("path =", 'setup = "npm\u00a0ci"\npath =', "projects.app.setup: has the space U+00A0"),
        ("path =", 'check = "make\u3000test"\npath =', "projects.app.check: has the space U+3000"),
        ("path =", 'base_branch = "--all"\npath =', "projects.app.base_branch: '--all' is not a branch"),
        ("path =", 'model = "large high"\npath =', "projects.app.model: 'large high' is not a model's name"),
        ("path =", "path\u00a0=", "that is a no-break space, so type the ASCII one"),
        ('"hush"', "“hush”", "that is a left double quotation mark"),
        ("path =", 'env = ["A=1"]\npath =', "is not a variable's name"),
        ('"data"', '"."', "data_dir: it is hidden from commands, but holds"),
        (
            'project = "app"',
            'project = "ap"',
            "grants[1].project: there is no project 'ap'; add [projects.ap], or name",
        ),
        ('["ou_a"]', '"ou_a"', "grants[1].users: must be a list"),
        ('["ou_a"]', '["a@example.invalid"]', "grants[1].users[1]: 'a@example.invalid' is not an open id"),
        ('users = ["ou_a"]', "", "grants[1]: users is missing; add users"),
        ('chats = ["oc_a"]', "members = true", "grants[1]: members = true needs groups"),
        ("chats", "chat", "grants[1].chat: unknown key; did you mean chats?"),
        ("[[grants]]", "[grants]", "grants: must be a list of tables; start each with [[grants]]"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix_but_no_secret(path, old, new, said):
    path.write_text(VALID.replace(old, new), encoding="utf-8")
    with pytest.raises(ConfigError) as error:
        read(path, Settings)
    first = str(error.value).splitlines()[0]
    assert first.startswith(f"{path}: ") and said in first
    assert "hush" not in str(error.value)


def test_a_file_that_is_missing_or_not_utf8_is_named(path):
    path.write_text(VALID, encoding="utf-16")
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        read(path, Settings)
    with pytest.raises(ConfigError, match="no such file; run `carryon init`"):
        read(path.with_name("other"), Settings)


def test_the_environment_overrides_the_file(path, monkeypatch):
    monkeypatch.setenv("CARRYON_LARK__APP_SECRET", "12345")
    monkeypatch.setenv("CARRYON_CONTINUATION__DELAY_SECONDS", "5")
    settings = read(path, Settings)
    assert (settings.lark.app_secret.get_secret_value(), settings.lark.app_id) == ("12345", "cli_a")
    assert settings.continuation.delay_seconds == 5


def test_the_records_can_be_found_without_secrets_or_projects(path):
    path.write_text('data_dir = "data"\n[projects.app]\npath = "gone"')
    assert read(path, Store).database_file == path.parent / "data" / "carryon.db"


def test_the_example_shows_every_key_with_its_default(path):
    filled = EXAMPLE.read_text("utf-8").replace("…", "x").replace("~/src/app", "项目 one").split("# Nobody")[0]
    path.write_text(filled, encoding="utf-8")
    defaults = read(path, Settings)
    path.write_text(re.sub(r"(?m)^# (?=\w+ = )", "", filled), encoding="utf-8")
    shown = read(path, Settings)

    assert shown.approvers(shown.projects["app"]) == defaults.approvers(defaults.projects["app"])
    derived = {"projects": {"app": {"approvals"}}}
    assert shown.model_dump(exclude=derived) == defaults.model_dump(exclude=derived)
    tables = [
        shown,
        shown.lark,
        shown.server,
        shown.metrics,
        shown.retention,
        shown.codex,
        shown.continuation,
        shown.chat,
        shown.deadlines,
        shown.projects["app"],
    ]
    unshown = [key for table in tables for key in type(table).model_fields if key not in table.model_fields_set]
    without_default = ["failed_commands", "check", "model", "effort", "base_branch", "setup"]
    assert unshown == [
        "database",
        "host",
        "grants",
        "triggers",
        "goal_tokens",
        "daily_tokens",
        "host",
        *without_default,
    ]


async def test_a_running_service_keeps_the_keys_that_need_a_restart(path):
    config = LiveConfig(path)
    path.write_text(VALID.replace('"data"', '"elsewhere"').replace("ou_a", "ou_bb"), encoding="utf-8")
    settings = await config.current()
    assert (settings.data_dir.name, settings.grants[0].users) == ("data", ("ou_bb",))


@pytest.mark.parametrize(
    ("table", "home"), [("", "data-claude"), ("[claude]\nmax_turns = 2", "data-claude"), ('[claude]\nhome = "c"', "c")]
)
def test_claude_code_has_a_home_of_its_own_beside_the_data_folder(path, table, home):
    path.write_text(VALID + table, encoding="utf-8")
    settings = read(path, Settings)
    assert (settings.claude.home, settings.projects["app"].agent) == (path.parent / home, "codex")
