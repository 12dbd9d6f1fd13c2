"""Tests from `tests/engine` again, on the real service and Codex, for features that no other journey passes through."""
# ruff: noqa: F401

from types import SimpleNamespace

import pytest

from tests.engine.audit.scenes import eventful, garbled
from tests.engine.audit.test_commands import test_each_effect_has_its_outcome_and_one_that_codex_left_out_is_marked
from tests.engine.test_continuation import test_prose_never_authorises_work
from tests.engine.test_holds import (
    test_a_later_turn_is_told_of_pending_work_and_can_withdraw_it,
    test_a_turn_that_fails_after_reporting_holds,
)
from tests.engine.test_materials import test_every_node_of_a_post_reaches_the_agent_or_is_named
from tests.engine.test_pauses import test_an_overlong_turn_is_paused_even_while_its_command_runs
from tests.engine.test_plans import test_a_branch_is_reviewed_against_its_base
from tests.engine.test_questions import test_a_project_can_require_an_admin
from tests.engine.test_transport import long_connection, test_a_long_message_comes_in_pieces_and_runs_once
from tests.journeys.audit.store import Store
from tests.journeys.world import World


@pytest.fixture
def chat(world):
    """The fake agent is most like Codex's direct mode, so these run in the other."""
    return world.chat("code")


@pytest.fixture
async def made(world):
    return SimpleNamespace(**await eventful(world.chat()), **await garbled(world.chat()))


@pytest.fixture
def store(world, made, tmp_path):
    return Store(tmp_path, world.service.data_dir / "carryon.db")


@pytest.fixture
async def connected():
    async with long_connection(World) as world:
        yield world
