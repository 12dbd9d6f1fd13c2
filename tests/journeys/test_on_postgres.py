"""The core journeys again, on PostgreSQL. One instance takes events and sends replies, and another has the project."""
# ruff: noqa: F401

import pytest

from tests.engine.test_branches import test_a_fork_within_a_topic_opens_another
from tests.engine.test_cards import test_a_hold_mentions_its_owner_who_alone_can_continue_it_once
from tests.engine.test_continuation import test_a_session_runs_its_turns_in_order
from tests.engine.test_holds import test_a_commit_from_outside_holds, test_edited_source_holds
from tests.engine.test_intake import test_a_redelivered_message_runs_once
from tests.engine.test_plans import test_fix_makes_a_reviews_findings_a_request
from tests.journeys.steps import DONE
from tests.journeys.test_commands import test_stop_ends_the_command_before_it_says_stopped
from tests.journeys.test_continuation import test_a_later_question_goes_first_and_the_past_stays
from tests.journeys.test_groups import test_a_discussion_reaches_the_agent_and_a_strangers_words_in_it_decide_nothing
from tests.journeys.test_interrupts import test_pause_ends_the_command_and_resume_goes_on_in_the_same_thread
from tests.journeys.test_materials import test_the_agent_sends_an_image_and_a_file
from tests.journeys.test_questions import test_an_approval_shows_what_would_run_and_a_click_allows_it_once
from tests.journeys.test_terminals import test_ps_lists_and_kill_ends_just_the_one_named
from tests.journeys.world import World


@pytest.fixture(scope="module")
async def two_hosts(postgres):
    async with World.on_postgres(postgres) as world:
        receiver = await world.instance("receiver")
        await receiver.start()
        await world.leader_is_chosen()
        await world.service.start()
        world.lark.webhook = receiver.webhook
        yield world
        assert (await receiver.runtime(), world.rows("SELECT card FROM parcels")) == (None, [])
        await world.check_records()


@pytest.fixture
def world(two_hosts):
    with two_hosts.borrowed() as world:
        yield world


@pytest.fixture
def either(world):
    return world.chat("code")


async def test_a_nul_in_a_models_name_blocks_nothing(chat):
    await chat.hears(await chat.say("/model a\0b"), "Codex does not list that one")
    await chat.reaches(await chat.ask("Go.", DONE), "done")
