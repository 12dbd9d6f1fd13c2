import pytest

from core.runtime import actions as runtime_actions
from core.sessions import actions as session_actions
from core.turns import actions as turn_actions
from storage.db.database import Database, connect
from storage.queries import inbox, requests
from storage.states import EntryKind
from storage.tables import Runtime
from storage.values import Origin, Prompt, RequestContent, TurnSetup


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    return tmp_path / "db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
async def db(place):
    db = Database.open(place)
    yield db
    await db.aclose()


@pytest.fixture
async def turn(db):
    await db.write_event(inbox.receive, inbox.Arrival.of(EntryKind.MESSAGE, "om_1", "oc_1", {}))
    origin = Origin(1, "om_1", "ou_1", "oc_1", "", False, 0)
    await db.write(
        requests.create,
        origin,
        (await db.write(session_actions.create, origin, "app")).id,
        RequestContent("Go.", "Go."),
    )
    runtime = Runtime(pid=1, birth="b", domain={}, socket="s", launch_sha256="l", checked=True)
    launch = TurnSetup(
        (await db.write(runtime_actions.mark_started, runtime)).id, "T", None, 0, "/p", True, None, "model", None
    )
    return await db.write(turn_actions.begin, "om_1", launch, Prompt("Go.", ""), capacity=1)


@pytest.fixture
def dump(place):
    """Every column of every row."""
    engine = connect(place)

    def dump():
        with engine.connect() as connection:
            tables = Runtime.metadata.sorted_tables
            return {it.name: connection.execute(it.select().order_by(*it.primary_key)).all() for it in tables}

    yield dump
    engine.dispose()
