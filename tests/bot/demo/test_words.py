import re

import pytest

from bot.demo import scripts, suggestions, words


def shape(language):
    """Return each entry's table and key, with the placeholders in its text."""
    tables = words.of(language).items()
    return {
        (name, key): set(re.findall(r"\{\w+\}", str(text))) for name, table in tables for key, text in table.items()
    }


def test_both_languages_have_the_same_entries_and_placeholders():
    assert shape("zh") == shape("en")


@pytest.mark.parametrize("menu", [suggestions.DIRECT, suggestions.GROUP])
def test_the_scripted_model_has_a_script_for_each_suggested_task(menu):
    offered = (it["key"].split() for section in suggestions.worded(menu, "en") for it in section["suggestions"])
    tasks = {part for parts in offered for part in parts if not part.startswith("/")}
    assert "greet" in tasks
    assert tasks <= scripts.TASKS.keys()
