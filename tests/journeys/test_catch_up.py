"""The messages that were sent while Carryon was not listening."""

import signal

from bot.demo.lark import Fault
from bot.demo.model import Say, report, run


async def test_after_downtime_missed_messages_run_in_order_and_an_old_one_is_offered(own_world):
    lark = own_world.lark
    direct, group, pending = own_world.chat(), own_world.chat(group=True), own_world.chat()
    await own_world.service.start()
    await group.reaches(await group.ask("Root.", Say("Done."), thread_id="omt_known"), "done")
    _, gate = await direct.begin("Long.", then=[Say("Done.")])
    recalled = await direct.say("Recalled meanwhile.")
    await direct.receipt(recalled)
    own_world.configure(delay_seconds=3600)
    halved = await pending.ask("Halve.", report("The rest."), Say("Half done."))
    await pending.hears(halved, "Half done.")
    await own_world.service.stop(signal.SIGKILL)

    own_world.rows("UPDATE work SET not_before = 0, due_at = 0")
    await pending.say("/stop", notify=False)
    lark.inject(Fault("list", code=2200, chat=pending.id, times=2))
    await lark.recall(recalled.id, notify=False)
    missed = [await direct.ask(text, Say("Done."), notify=False) for text in ("First.", "Second.")]
    await group.say("Chatter.", mention_bot=False, notify=False)
    await group.say("A new topic.", thread_id="omt_new", mention_bot=False, notify=False)
    in_topics = [
        await group.ask(topic, Say("Done."), thread_id=topic, notify=False) for topic in ("omt_known", "omt_new")
    ]
    own_world.configure_chat(offer_after_seconds=120)
    lark.advance(-200)
    old = await own_world.chat(project=direct.project).say("Never seen here before.", notify=False)
    late = await group.say("Sent long ago.", thread_id="omt_late", notify=False)
    lark.advance(200)
    lark.by_id = dict(sorted(lark.by_id.items(), key=lambda pair: pair[1].created))

    await own_world.service.start()
    await direct.reaches(recalled, "stopped")
    gate.set()
    await lark.redeliver(missed[0].id)
    for chat, request in (*((direct, it) for it in missed), *((group, it) for it in in_topics)):
        await chat.reaches(request, "done")
        assert chat.answers(request) == ["Done."]
    assert direct.prompts == ["Long.", "First.", "Second."]
    assert lark.replies_to(old.id) == []
    await pending.reaches(halved, "stopped")
    assert pending.prompts == ["Halve."]

    offer = await group.hears(late, "This reached me late")
    assert len(group.prompts) == 3
    assert "Only the person" in await group.click(offer, "Run it now", sender="ou_other")
    group.expect(run("echo x >> effects"), Say("Done."))
    assert await group.click(offer, "Run it now") == "On it."
    assert "out of date" in await group.click(offer, "Run it now", version=0)
    await group.reaches(late, "done")
    assert group.read("effects") == "x\n"
