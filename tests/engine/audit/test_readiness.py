"""/readyz on a store that a service has left."""

import json

from bot.service.readiness import Readiness
from core.runtime import actions as runtime_actions


async def test_a_codex_whose_exit_is_unproven_is_not_ready(copy):
    async with copy.open() as db:
        await db.write(runtime_actions.store_attempt, 1, {"gone": False, "code": "capture_unavailable"})
        response = await Readiness(db).handle(None)
    assert (response.status, json.loads(response.text)["reason"]) == (503, "codex_unproven")
