from pathlib import Path
from types import SimpleNamespace

from structlog.testing import capture_logs

from bot.chat.catch_up_worker import CatchUpWorker
from bot.demo.lark import Fault
from bot.lark.intake import Intake
from config.settings import Chat
from core.inbox import catch_up
from storage.queries import inbox
from storage.states import EntryKind


async def test_a_missed_message_that_does_not_parse_is_logged_and_hides_no_other(sim, db, api, monkeypatch):
    monkeypatch.setattr("bot.chat.catch_up_worker.READ_SECONDS", 0)
    odd, good = [await sim.say(text, notify=False) for text in ("Odd.", "Good.")]
    sim.inject(Fault("list", rewrite=lambda item: item.update(chat_id="") if item["message_id"] == odd.id else None))
    await db.write(catch_up.open_one, "oc_a", "", False, 0)
    settings = SimpleNamespace(admins=["ou_a"], data_dir=Path("/nonexistent"), chat=Chat())
    intake = Intake(db, api, SimpleNamespace(settings=settings))
    with capture_logs() as logged:
        await CatchUpWorker(db, api, intake, None).step(("oc_a", ""))
    assert [(line["event"], line["message"]) for line in logged] == [("message_unreadable", odd.id)]
    assert await db.read(inbox.has, EntryKind.MESSAGE, good.id)
