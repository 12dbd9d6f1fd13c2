from dataclasses import replace

import pytest

from tests.chaos.campaign import Plan, run

CALM = Plan(1, requests=2, kills=0, chats=1, kinds=("plain",), every_boundary=False, duplicates=0, lark_faults=0)


async def test_a_short_campaign_finds_nothing():
    result = await run(Plan(seed=7, requests=30, kills=8))
    assert {name: cases for name, cases in result.faults.items() if cases} == {}
    assert {"before turns.started", "after turns.begin", "before outbox.sent"} <= set(result.boundaries)


@pytest.mark.parametrize(
    ("guard", "trouble", "fault"),
    [
        ("dedup", {"duplicates": 1}, "repeated effects"),
        ("uuid_reuse", {"lark_faults": 1, "faults": [("reply", {"drop": True, "after": True})]}, "duplicate replies"),
        ("adoption", {"aim": "before turns.started"}, "repeated effects"),
        ("witness", {"kinds": ("hidden",), "requests": 1}, "second or unearned continuations"),
    ],
)
async def test_the_checker_fails_without_a_guard(guard, trouble, fault):
    assert (await run(replace(CALM, without=guard, **trouble))).faults[fault]
