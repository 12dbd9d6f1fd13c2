import re
import string
import tomllib
from pathlib import Path

import pytest

import bot.words
from bot.chat.commands import COMMANDS, parse
from bot.render.notes import help_lines
from bot.words import Words
from core.evidence import Gap
from storage.states import MOVES, Choice, ClickResult, Failure, Halt, Reason


def placeholders(language):
    def walk(table, prefix):
        for key, entry in table.items():
            if isinstance(entry, dict):
                yield from walk(entry, f"{prefix}{key}.")
            else:
                yield prefix + key, {name for _, name, _, _ in string.Formatter().parse(entry) if name}

    return dict(walk(tomllib.loads(Path(bot.words.__file__).with_name(f"{language}.toml").read_text("utf-8")), ""))


def test_both_languages_say_the_same_things_with_the_same_values():
    assert placeholders("en") == {
        key: names for key, names in placeholders("zh").items() if not key.startswith("names.")
    }


def test_no_chinese_name_is_left_over():
    assert set(Words.of("zh").names("command")) <= set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_chinese_name_that_works_and_is_in_the_help(name):
    chinese = Words.of("zh").names("command").get(name)
    assert chinese, f"add {name} to [names.command] in bot/words/zh.toml"
    assert parse(f"／{chinese}").name == name
    assert f"/{name}（/{chinese}）" in "\n".join(help_lines(Words.of("zh")))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_help_explains_every_command_and_no_other(language):
    for name, spec in COMMANDS.items():
        assert re.search(rf"/{name}\b", Words.of(language)(f"help.command.{spec.help_under or name}"))
    lines = {key.removeprefix("help.command.") for key in placeholders(language) if key.startswith("help.command.")}
    assert lines == {name for name, spec in COMMANDS.items() if not spec.help_under}


def test_every_code_that_a_chat_can_meet_has_words():
    states = set().union(*MOVES.values())
    tables = {
        "reason": Reason,
        "failure": Failure,
        "gap": Gap,
        "stage": states,
        "response": ClickResult,
        "choice": Choice,
    }
    tables |= {"paused": set(Halt) - {Halt.STOP}}
    assert {f"{table}.{code}" for table, codes in tables.items() for code in codes} <= set(placeholders("en"))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_no_text_names_an_agent_of_its_own_accord(language):
    text = Path(bot.words.__file__).with_name(f"{language}.toml").read_text("utf-8")
    assert re.findall("(?i)codex|claude", text.replace("codex_unreadable", "")) == []
