from dataclasses import replace

import pytest

from tests.chaos.campaign import Plan, run
from tests.chaos.runs import RUN_KINDS
from tests.chaos.tasks import DOOMED, GOALS
from tests.journeys.world import AGENTS
from tests.postgres import programs

CALM = Plan(1, requests=2, kills=0, chats=1, kinds=("plain",), boundaries="", duplicates=0, lark_faults=0)


@pytest.mark.timeout(500)
async def test_a_short_campaign_finds_nothing():
    result = await run(
        Plan(seed=7, requests=18, kills=5, boundaries=r"inbox\.receive|turns\.|outbox\.sent", agents=AGENTS)
    )
    assert {name: cases for name, cases in result.faults.items() if cases} == {}
    assert {"before turns.mark_started", "after turns.begin", "before outbox.sent"} <= set(result.boundaries)
    assert result.dealt["records verified"] and result.dealt["decisions replayed"]


@pytest.mark.timeout(500)
async def test_jobs_that_always_fail_end_visibly_and_harm_no_other():
    kinds = (*DOOMED, "paused")
    result = await run(Plan(seed=12, requests=8, kills=1, chats=4, kinds=kinds, boundaries=r"give_up\.|close_stopped"))
    assert {name: cases for name, cases in result.faults.items() if cases} == {}
    assert {"before give_up.apply", "after give_up.apply", "after engine.close_stopped"} <= set(result.boundaries)


@pytest.mark.timeout(500)
async def test_limits_and_goals_repeat_nothing_and_get_no_turn_too_many():
    kinds, steps = (
        ("refused", "cut", "refusedrest", *GOALS),
        r"goals\.|outage\.|worker\.review|turns\.(finish|dispatch)",
    )
    result = await run(Plan(seed=3, requests=12, kills=3, chats=4, kinds=kinds, boundaries=steps, agents=AGENTS))
    assert {name: cases for name, cases in result.faults.items() if cases} == {}
    assert {"before goals.finish_check", "after worker.review"} <= set(result.boundaries)


@pytest.mark.timeout(500)
@pytest.mark.skipif(not programs(), reason="PostgreSQL's server is not installed")
async def test_three_hosts_that_die_at_each_step_of_a_fork_leak_and_repeat_nothing():
    kinds, steps = ("planned", "forked", "approval"), r"forks\.|proposals\.|branches\."
    result = await run(
        Plan(
            seed=1, requests=24, kills=2, chats=4, kinds=kinds, boundaries=steps, hosts=3, lark_faults=0, agents=AGENTS
        )
    )
    assert {name: cases for name, cases in result.faults.items() if cases} == {}
    assert {"after forks.intend", "before forks.adopt", "before forks.mark_released"} <= set(result.boundaries)


@pytest.mark.timeout(500)
@pytest.mark.parametrize("hosts", [1, 3])
async def test_no_run_of_a_trigger_is_lost_or_repeated(hosts):
    if hosts > 1 and not programs():
        pytest.skip("PostgreSQL's server is not installed")
    steps = r"orders\.submit|outbox\.(sending|sent)|inbox\.consume"
    result = await run(Plan(5, 2, kills=2, chats=1, kinds=RUN_KINDS, boundaries=steps, hosts=hosts, runs=8))
    assert {name: cases for name, cases in result.faults.items() if cases} == {}
    assert {"before orders.submit", "after orders.submit", "before outbox.sent"} <= set(result.boundaries)


@pytest.mark.timeout(500)
@pytest.mark.parametrize("hosts", [1, 3])
async def test_no_run_of_a_schedule_is_lost_or_repeated(hosts):
    if hosts > 1 and not programs():
        pytest.skip("PostgreSQL's server is not installed")
    steps = r"firing\.advance|outbox\.sent|inbox\.consume"
    result = await run(Plan(5, 2, kills=1, chats=1, kinds=RUN_KINDS, boundaries=steps, hosts=hosts, schedules=4))
    assert {name: cases for name, cases in result.faults.items() if cases} == {}
    assert {"before firing.advance", "after firing.advance"} <= set(result.boundaries)
    assert result.dealt["kills aimed at a due time"]


async def test_the_checker_finds_a_scheduled_run_that_is_repeated_and_one_that_is_lost():
    faults = (await run(replace(CALM, without="due_times", requests=1, schedules=2, patience=20))).faults
    assert (faults["scheduled runs repeated"], faults["scheduled runs lost"]) == (
        ["Do s0 (plain)."],
        ["Do s1 (plain)."],
    )


@pytest.mark.parametrize(
    ("guard", "trouble", "fault"),
    [
        ("dedup", {"duplicates": 1}, "repeated effects"),
        ("run_keys", {"duplicates": 1, "requests": 1, "runs": 1}, "runs repeated"),
        ("run_announcements", {"requests": 1, "runs": 1, "patience": 10}, "runs lost"),
        ("uuid_reuse", {"lark_faults": 1, "faults": [("reply", {"drop": True, "after": True})]}, "duplicate replies"),
        ("adoption", {"boundaries": "before turns.mark_started"}, "repeated effects"),
        ("giving_up", {"kinds": ("unstartable",), "requests": 1, "patience": 15}, "lost"),
        ("budget", {"kinds": ("endlessgoal",), "requests": 1}, "second or unearned continuations"),
        # Several, since on a busy machine a command may fail too slowly for Codex to leave it out.
        ("witness", {"kinds": ("hidden",), "requests": 6}, "second or unearned continuations"),
    ],
)
async def test_the_checker_fails_without_a_guard(guard, trouble, fault):
    assert (await run(replace(CALM, without=guard, **trouble))).faults[fault]
