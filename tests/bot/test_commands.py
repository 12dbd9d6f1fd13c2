import pytest

from bot.chat.parser import Command, choice, parse


@pytest.mark.parametrize(
    ("typed", "command"),
    [
        (" ／Stop  ALL ", Command("stop", "all")),
        ("/stop!", Command("stop", "")),
        ("/stop，别改了", Command("stop", "，别改了")),
        ("/plan重构登录", Command("plan", "重构登录")),
        ("/plan: add it", Command("plan", ": add it")),
        ("/plan.md is wrong", None),
        ("/pause.", Command("pause", "")),
        ("/ status？", Command("status", "")),
        ("/ is the root", None),
        ("/new.txt", None),
        ("/kill 12", Command("kill", "12")),
        ("/stop.sh is broken", None),
        ("/stop/x", None),
        ("/tmp里有什么", None),
        ("/etc/hosts", None),
    ],
)
def test_what_is_a_command(typed, command):
    assert parse(typed) == command


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("Yes.", "allow"), ("同意", "allow"), ("拒绝！", "decline"), ("yes but", None), ("yes?", None)],
)
def test_only_a_bare_word_is_a_choice(typed, meant):
    assert choice(typed) == meant
