"""Codex saves `auth.json` anew when it is given a key, so it is given one only if nothing else would be lost."""

import json

import pytest

from core.agents.codex.login import Login


def login(home, stored):
    (home / "auth.json").write_text(stored if isinstance(stored, str) else json.dumps(stored))
    return Login.read(home)


@pytest.mark.parametrize(
    ("stored", "key"),
    [
        ({"auth_mode": "apikey", "OPENAI_API_KEY": "k", "tokens": None, "last_refresh": None}, "k"),
        ({"OPENAI_API_KEY": "k", "tokens": {"account_id": "a"}}, None),
        ({"OPENAI_API_KEY": "k", "a_later_secret": "s"}, None),
        ({"OPENAI_API_KEY": 7}, None),
        ('{"OPENAI_API_KEY": "cut sh', None),
        ([], None),
    ],
)
def test_only_a_key_that_stands_alone_is_handed_over(tmp_path, stored, key):
    assert login(tmp_path, stored).api_key == key


def test_a_renewed_token_is_the_same_login_and_another_account_is_not(tmp_path):
    tokens = [{"account_id": account, "access_token": token} for account, token in ("a1", "a2", "b2")]
    first, renewed, other = (login(tmp_path, {"tokens": it}).digest for it in tokens)
    assert first == renewed != other
