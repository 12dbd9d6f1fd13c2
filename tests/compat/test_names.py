"""Whatever a release had a name for, today's code has under the same name. Names may be added."""

import pytest

from tests.compat import surface
from tests.journeys.audit.store import Store


def missing(release, today):
    return [f"{kind}: {name}" for kind in today for name in release.names[kind] if name not in today[kind]]


def takes_the_same_calls(released, today):
    """Both are in the notation of `surface.python`."""
    (by_place, _, by_name), (now_by_place, _, _) = released.partition("*"), (today or "").partition("*")
    places, now_places = by_place.replace("?", "").split(), now_by_place.replace("?", "").split()
    was, now = set(released.split()) - {"*"}, set((today or "").split()) - {"*"}
    return (
        now_places[: len(places)] == places
        and all(word in now or f"{word}?" in now for word in by_place.split() + by_name.split())
        and all(word.endswith("?") for word in now - was)
    )


def test_commands_flags_config_keys_and_stored_names_are_kept(release):
    assert missing(release, surface.declared()) == []


def test_the_json_keys_and_csv_columns_of_the_records_are_kept(release, tmp_path):
    release.unpack(tmp_path)
    assert missing(release, surface.reported(Store(tmp_path, tmp_path / "data" / "carryon.db"))) == []


@pytest.mark.slow
async def test_routes_metrics_and_the_json_keys_of_a_running_service_are_kept(release):
    assert missing(release, await surface.served()) == []


def test_public_python_names_are_kept_and_take_the_same_calls(release):
    released, today = release.names["python"], surface.python()
    assert [name for name in released if name not in today] == []
    callables = {name: was for name, was in released.items() if was is not None}
    assert {
        name: (was, today[name]) for name, was in callables.items() if not takes_the_same_calls(was, today[name])
    } == {}


@pytest.mark.parametrize(
    ("today", "same"),
    [
        ("a b? * c", True),
        ("a? b? d? * c? e?", True),
        ("a b? c?", True),
        ("a b * c", False),
        ("b? a? * c", False),
        ("a d? b? * c", False),
        ("a * b? c", False),
        ("a b?", False),
        ("a b? * c d", False),
        (None, False),
    ],
)
def test_which_changes_to_parameters_break_a_caller(today, same):
    assert takes_the_same_calls("a b? * c", today) is same
