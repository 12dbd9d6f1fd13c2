import pytest
import tomli_w

from config.reader import ConfigError, read
from config.settings import Settings

TRIGGER = {"name": "ci", "project": "app", "chat": "oc_a", "owner": "ou_a", "prompt": "Look.", "secret": "hush-hush"}
TIMED = {"secret": None, "cron": "0 3 * * *"}


def with_triggers(folder, *changes):
    triggers = [{key: value for key, value in (TRIGGER | it).items() if value is not None} for it in changes]
    lark = {"app_id": "cli_a", "app_secret": "s", "transport": "websocket"}
    (path := folder / "carryon.toml").write_text(
        tomli_w.dumps({"lark": lark, "projects": {"app": {"path": "app"}}, "triggers": triggers})
    )
    return read(path, Settings)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"name": "ci"}, "an earlier trigger is named 'ci'"),
        ({"name": "a/b"}, "is not a trigger's name"),
        ({"project": "web"}, "there is no project 'web'"),
        ({"prompt": " "}, "prompt: is empty"),
        ({"secret": None}, "needs either secret"),
        ({"secret": "…"}, "openssl rand"),
        ({"secret": "hush-hush now"}, "openssl rand"),
        ({"secrit": "hush-hush"}, "did you mean secret?"),
        ({"cron": "0 3 * * *", "timezone": "UTC"}, "needs either secret"),
        ({"timezone": "UTC"}, "timezone has no effect with secret"),
        ({"filter": {"status": [[1]]}}, "must be text, a number"),
        ({"filter": {"status": []}}, "is empty"),
        (TIMED, "cron needs a time zone"),
        (TIMED | {"timezone": "Asia"}, "is not a time zone"),
        (TIMED | {"timezone": "UTC", "cron": "0 24 * * *"}, "cron: '0 24 * * *' has a wrong hour field"),
        (TIMED | {"timezone": "UTC", "cron": "* * * * *"}, "less than 5 minutes apart"),
        (TIMED | {"timezone": "UTC", "filter": {"a": 1}}, "filter has no effect with cron"),
    ],
)
def test_a_wrong_trigger_is_named_without_its_secret(tmp_path, change, said):
    with pytest.raises(ConfigError, match=r"triggers\[2\]") as error:
        with_triggers(tmp_path, {}, {"name": "second"} | change)
    assert said in str(error.value) and "hush" not in str(error.value)


def test_the_settings_do_not_show_a_secret(tmp_path):
    settings = with_triggers(tmp_path, {})
    assert "hush" not in repr(settings) + settings.model_dump_json()
