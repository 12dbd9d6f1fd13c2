"""What the webhook lets in, and what it keeps."""

import asyncio
import base64
import json
import tomllib

import aiohttp
import pytest

from bot.demo.model import Say


async def post(world, body, headers):
    async with aiohttp.request("POST", world.lark.webhook, data=body, headers=headers) as response:
        return response.status, await response.text()


def stored(world, message):
    return world.rows("SELECT count(*) FROM contents WHERE instr(body, ?)", message.id)[0][0]


async def test_the_url_check_and_health_are_answered(world):
    assert await world.lark.check_url()
    async with aiohttp.request("GET", world.lark.webhook.replace("/lark/events", "/healthz")) as response:
        assert response.status == 200


async def test_forged_unsigned_and_malformed_events_get_one_refusal_and_store_nothing(world, chat):
    lark = world.lark
    message = await chat.say("Run me.", notify=False)

    def tampered(change):
        event = lark.event(message.id)
        change(event)
        return lark.seal(event)

    body, headers = lark.seal(lark.event(message.id))
    sealed = base64.b64decode(json.loads(body)["encrypt"])
    attempts = {
        "unsigned": lark.seal(lark.event(message.id), signed=False),
        "not encrypted": (json.dumps(lark.event(message.id)).encode(), {}),
        "wrong signature": (body, headers | {"X-Lark-Signature": "0" * 64}),
        "signature that is not ASCII": (body, headers | {"X-Lark-Signature": "é"}),
        "other timestamp": (body, headers | {"X-Lark-Request-Timestamp": "1"}),
        "bad padding": (json.dumps({"encrypt": base64.b64encode(sealed[:-16]).decode()}).encode(), {}),
        "short ciphertext": (b'{"encrypt": "AAAA"}', {}),
        "empty": (b"", {}),
        "not UTF-8": (b"\xff\xfe", {}),
        "nested": (b"[" * 200_000, {}),
        "wrong token": tampered(lambda event: event["header"].update(token="other")),
        "other app": tampered(lambda event: event["header"].update(app_id="cli_other")),
        "no chat": tampered(lambda event: event["event"]["message"].pop("chat_id")),
        "id with a path": tampered(lambda event: event["event"]["message"].update(message_id=f"{message.id}/work-1")),
        "no envelope": lark.seal({"event": message.id}),
        "URL check with a wrong token": lark.seal({"type": "url_verification", "token": "x", "challenge": "c"}),
    }
    answers = {name: await post(world, *attempt) for name, attempt in attempts.items()}

    assert answers == dict.fromkeys(attempts, (400, '{"error": "refused"}'))
    assert stored(world, message) == 0
    chat.expect(Say("Done."))
    assert (await post(world, body, headers))[0] == 200
    await chat.reaches(message, "done")


@pytest.mark.parametrize(("size", "status"), [(2**20, 400), (2**20 + 1, 413)])
async def test_a_body_over_one_mebibyte_is_too_large(world, size, status):
    assert (await post(world, b" " * size, {}))[0] == status


async def test_an_unknown_event_type_is_acked(world, chat):
    message = await chat.say("Not a message event.", notify=False)
    event = world.lark.event(message.id)
    event["header"]["event_type"] = "contact.user.created_v3"
    assert await world.lark.push(event) == (200, {})
    assert stored(world, message) == 0


async def test_a_message_that_was_recalled_on_its_way_is_acked_and_not_answered(world, chat):
    message = await chat.say("Delete the data.", notify=False)
    await world.lark.recall(message.id, notify=False)
    world.lark.quirks.recalled_events_are_empty = True
    assert await world.lark.push(world.lark.event(message.id)) == (200, {})
    await chat.settle()
    assert stored(world, message) == 1
    assert await chat.audit(message) is None
    assert ["/status" in sent.text for sent in world.lark.messages(chat.id) if sent.from_bot] == [True]  # only the help


async def test_a_redelivered_message_runs_once(chat):
    request = await chat.ask("Go.", Say("Done."), notify=False)
    assert await asyncio.gather(*(chat.lark.redeliver(request.id) for _ in range(5))) == [200] * 5
    await chat.reaches(request, "done")
    assert await chat.lark.redeliver(request.id) == 200
    await chat.settle()
    assert (chat.prompts, chat.answers(request)) == (["Go."], ["Done."])


@pytest.mark.parametrize("group", [False, True])
async def test_without_admins_a_stranger_is_refused_once_with_a_grant_that_works(world, group):
    chat = world.chat(group=group)
    world.settings["grants"].remove(chat.grant)
    world.settings["admins"] = []
    world.service.save()
    first, second = await chat.say("Let me in."), await chat.say("/status")
    refusal = await chat.hears(first, "[[grants]]")

    pasted = refusal.text[refusal.text.index("[[grants]]") :]
    assert tomllib.loads(pasted)["grants"] == [{key: value for key, value in chat.grant.items() if value}]
    config = world.service.config_file
    await chat.hears(await chat.say("/whoami"), chat.user)
    config.write_text(config.read_text().replace("grants = []\n", "") + "\n" + pasted)
    await chat.reaches(await chat.ask("And now?", Say("Welcome.")), "done")
    assert (chat.asked, chat.replies(second), await chat.audit(first)) == (["And now?"], [], None)


async def test_a_grant_for_direct_chats_does_not_open_a_group(chat):
    await chat.hears(await chat.say("Go.", chat="oc_ungranted", group=True, mention_bot=True), "don't have access")


async def test_in_a_group_only_a_person_who_addresses_the_bot_is_heard(world):
    chat = world.chat(group=True)
    chatter = await chat.say("Lunch?", mention_bot=False)
    await chat.say("Beep.", sender_type="bot")
    mentions_another = {"content": [[{"tag": "at", "user_id": "ou_colleague"}, {"tag": "text", "text": " hi"}]]}
    await world.lark.post("post", mentions_another, sender=chat.user, chat=chat.id, group=True)
    await chat.settle()
    assert stored(world, chatter) == 0  # It is stored only once a request brings it along.
    await chat.done()
    assert chat.asked == ["Go."]


@pytest.mark.parametrize("parent_is_root", [True, False])
async def test_a_topic_is_a_session_of_its_own(world, parent_is_root):
    world.lark.quirks.thread_parent_is_root = parent_is_root
    chat = world.chat(group=True)
    topic = f"omt_{chat.id}"
    for text, thread_id in (("One.", topic), ("Two.", None), ("Three.", topic)):
        story = await chat.reaches(await chat.ask(text, Say("Done."), thread_id=thread_id), "done")
        assert story["replies"][0]["read_back"].get("thread_id") == thread_id
    assert len(chat.project.threads) == 2


async def test_one_person_cannot_queue_without_end(world, chat):
    world.configure_chat(max_queued=3)
    await chat.begin("Go.", then=[Say("Never said.")])
    queued = [await chat.say(f"Task {number}.") for number in range(4)]
    await chat.hears(queued[-1], "already have 3")
    await chat.hears(await chat.say("/stop"), "Task 2.")
    assert chat.prompts == ["Go."]


async def test_a_mention_of_everyone_or_of_a_colleague_is_neither_run_nor_kept(world):
    chat = world.chat(group=True)
    chat.lark.quirks.everyone_listed = True
    for whom in ("all", "ou_colleague"):
        rows = [[{"tag": "at", "user_id": whom}, {"tag": "text", "text": " lunch?"}]]
        await chat.post("post", {"content": rows}, group=True)
    await chat.hears(await chat.say("  ／STATUS "), "No task is running, queued")
    assert len(world.rows("SELECT id FROM inbox WHERE chat_id = ?", chat.id)) == 1
