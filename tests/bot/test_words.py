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

INTERNAL_TERMS = {
    "en": r"\b(turns?|threads?|conversations?|(un)?settled?|effects?|witness|runtime|read ?back|evidence|traces?"
    r"|grants?|holds?|held|pending|continuations?|workspace|inventory|prove[dn]?|proof|(un)?verif(y|ied)|fork(s|ed)?"
    r"|handed off|hosts?|requests? (is|was|of)|(your|this|the) request|Carryon's user)\b",
    "zh": "这一轮|本轮|线程|落定|挂起|核验|读回|证据|证实|工作区|运行时环境|分叉|移交|主机|(?<!等)待继续|[个的]请求",
}
NOT_PROSE = r"\{[^}]*\}|`[^`]*`|/[a-z]+|\[\[\w+\]\]"
"""These are values, and names that must be typed as they are."""


def texts(language):
    def walk(table, prefix):
        for key, entry in table.items():
            if isinstance(entry, dict):
                yield from walk(entry, f"{prefix}{key}.")
            else:
                yield prefix + key, entry

    return dict(walk(tomllib.loads(Path(bot.words.__file__).with_name(f"{language}.toml").read_text("utf-8")), ""))


def placeholders(language):
    return {
        key: {name for _, name, _, _ in string.Formatter().parse(text) if name} for key, text in texts(language).items()
    }


@pytest.mark.parametrize("language", INTERNAL_TERMS)
def test_no_text_uses_an_internal_term(language):
    prose = {key: re.sub(NOT_PROSE, "", text) for key, text in texts(language).items() if not key.startswith("names.")}
    found = {key: re.search(INTERNAL_TERMS[language], text, re.IGNORECASE) for key, text in prose.items()}
    assert {key: term[0] for key, term in found.items() if term} == {}


def test_an_agent_without_a_label_is_capitalised_only_at_the_start_of_a_sentence():
    text = Words.of("en")("stop_unconfirmed", request_text="{agent}")
    assert text.startswith("The agent has not confirmed that “{agent}”") and text.endswith("/restart the agent.")
    assert Words.of("en")("stopping") == "Stopping. I'll say when the agent confirms it."
    assert ". The agent keeps trying." in Words.of("en")("provider.retrying", name="a", time="5 s")


def test_in_chinese_only_a_latin_label_is_set_off_by_a_space():
    assert Words.of("zh")("stopping").startswith("正在停止，智能体确认")
    assert Words.of("zh").about("Codex")("stopping").startswith("正在停止，Codex 确认")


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
