"""`carryon audit verify --live` fetches the replies again."""

from datetime import datetime, timedelta

import pytest

from bot.audit import live
from bot.demo.lark import Fault
from storage.retention import erasure


@pytest.fixture
def lark(history, monkeypatch):
    monkeypatch.setattr(live, "FETCHES_PER_SECOND", 1000)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    lark = history.world.lark
    for message in lark.messages():
        for name in ("versions", "recalled", "changed", "mentions"):
            value = getattr(message, name)
            monkeypatch.setattr(message, name, list(value) if isinstance(value, list) else value)
    faults = list(lark.faults)
    yield lark
    lark.faults[:] = faults


def answers(history):
    return [reply for reply in history.chats["continued"].replies(history.continued) if reply.msg_type == "post"]


def card(history):
    return next(reply for reply in history.chats["approved"].replies(history.approved) if len(reply.versions) > 1)


async def changes(copy):
    result = await copy.json("verify", "--live")
    assert result["findings"] == [] and result["ok"] == (not result["live"]["findings"])
    return {found["message_id"]: found["change"] for found in result["live"]["findings"]}


async def test_our_own_updates_are_no_finding_and_a_rate_limit_is_waited_out(history, copy, lark):
    limit = lark.inject(Fault("get", code=99991400))
    ((sent, messages),) = copy.rows("SELECT count(message_id), count(DISTINCT message_id) FROM replies")
    result = await copy.json("verify", "--live")
    assert result["live"] == {"fetched": messages, "erased": 0, "findings": [], "stopped": None}
    assert sent > messages and limit.hits == 1


async def test_edits_and_recalls_are_named(history, copy, lark):
    edited, recalled = answers(history)
    lark.edit(edited.id, "Something else.")
    await lark.recall(recalled.id, notify=False)
    lark.revise(card(history), card(history).versions[0])
    assert await changes(copy) == {edited.id: "edited", recalled.id: "recalled", card(history).id: "edited"}
    assert f"Reply {edited.id} to {history.continued.id}: edited." in (await copy.run("verify", "--live")).stdout


async def test_an_update_whose_answer_has_not_come_yet_is_no_finding(history, copy, lark):
    shown = card(history)
    ((reply_id,),) = copy.rows("SELECT max(id) FROM replies WHERE message_id = ?", shown.id)
    copy.rows("UPDATE replies SET message_id = NULL, status = 'in_doubt' WHERE id = ?", reply_id)
    assert (await copy.json("verify", "--live"))["live"]["findings"] == []


async def test_of_an_erased_reply_only_a_recall_shows(history, copy, lark):
    async with copy.open() as db:
        await db.write(erasure.erase, 1e12, 0)
    edited, recalled = answers(history)
    lark.edit(edited.id, "Something else.")
    await lark.recall(recalled.id, notify=False)
    assert await changes(copy) == {recalled.id: "recalled"}
    assert "Checked only for a recall" in (await copy.run("verify", "--live")).stdout


async def test_a_reply_that_lark_will_not_show_is_not_taken_for_unchanged(history, copy, lark):
    lark.inject(Fault("get", code=230002, message_id=card(history).id))
    assert await changes(copy) == {card(history).id: "unreadable"}


async def test_a_missing_scope_ends_it_at_the_first_call(copy, lark):
    refusal = lark.inject(Fault("get", code=99991672, times=None))
    ran = await copy.run("verify", "--live")
    assert (ran.exit_code, refusal.hits) == (1, 1) and "Intact." in ran.stdout and "99991672" in ran.stdout


async def test_since_spares_the_older_replies(copy, lark):
    ((newest,),) = copy.rows("SELECT max(at) FROM notices JOIN replies ON notices.id = notice_id WHERE message_id > ''")
    since = datetime.fromtimestamp(newest) - timedelta(microseconds=1)
    assert (await copy.json("verify", "--live", "--since", since.isoformat()))["live"]["fetched"] == 1
