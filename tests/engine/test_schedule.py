"""Work that piles up does not make the next turn slower to find."""

import contextlib
import itertools

from config.settings import Settings
from core.requests import schedule
from core.sessions import actions as session_actions
from storage.db.database import Database
from storage.queries import inbox, requests
from storage.states import EntryKind
from storage.values import Origin, RequestContent


async def test_finding_the_next_turn_reads_as_many_rows_however_long_the_queue_is(tmp_path):
    (tmp_path / "app").mkdir()
    app = {"app_id": "cli_a", "app_secret": "secret", "transport": "websocket"}
    settings = Settings(data_dir=tmp_path / "data", lark=app, projects={"app": {"path": tmp_path / "app"}})
    origins = (Origin(number, f"om_{number}", "ou_1", "oc_1", "", False, number) for number in itertools.count(1))

    async def queue(count):
        for origin in itertools.islice(origins, count):
            await db.write_event(inbox.receive, inbox.Arrival.of(EntryKind.MESSAGE, origin.message_id, "oc_1", {}))
            await db.write(requests.create, origin, session.id, RequestContent("Go.", "Go."))

    def rows_read(tx):
        counter, driver = itertools.count(), tx.connection().connection.driver_connection
        driver.row_factory = lambda _, row: (next(counter), row)[1]
        assert list(schedule.due_keys(tx, settings)) == [session.id]
        driver.row_factory = None
        return next(counter)

    async with contextlib.aclosing(Database.open(tmp_path / "db")) as db:
        session = await db.write(session_actions.create, Origin(1, "om_1", "ou_1", "oc_1", "", False, 0), "app")
        await queue(2)
        few = await db.read(rows_read)
        await queue(100)
        assert await db.read(rows_read) == few > 0
