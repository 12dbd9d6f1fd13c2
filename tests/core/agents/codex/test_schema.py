"""Whatever Codex's own schema says that it can send is carried to the chat, or refused on purpose with a message."""

import json
import subprocess

import pytest

from core.agents.codex import approvals, elicitations, incoming, items, program, translate
from core.agents.codex.activity import Activities
from core.agents.codex.items import Shown
from core.agents.codex.rpc import Incoming
from core.agents.errors import Refused
from storage.notice_types import NotCarried
from tests.agents.rig import Host


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    home = tmp_path_factory.mktemp("codex")
    command = [program.path(), "app-server", "generate-json-schema", "--experimental", "--out", home / "schema"]
    subprocess.run(command, env={"HOME": home, "CODEX_HOME": home}, check=True, capture_output=True)
    return lambda name: json.loads((home / "schema" / f"{name}.json").read_text())


def names(union, key):
    return sorted(name for variant in union["oneOf"] for name in variant["properties"][key]["enum"])


def test_each_request_is_carried_or_refused(schema):
    carried = [*approvals.KINDS, elicitations.METHOD, incoming.TOOL_CALL]
    assert sorted([*carried, *incoming.REFUSED]) == names(schema("ServerRequest"), "method")


def test_each_way_in_which_a_server_can_ask_is_carried_or_refused(schema):
    assert sorted(["form", *elicitations.REFUSED_MODES]) == names(schema("McpServerElicitationRequestParams"), "mode")


def test_each_item_has_its_place(schema):
    assert sorted(items.TYPES) == names(schema("v2/ItemCompletedNotification")["definitions"]["ThreadItem"], "type")


@pytest.mark.parametrize("method", [*incoming.REFUSED, "a/later/request"])
async def test_a_refused_request_is_explained_to_codex_and_named_to_the_chat(method):
    with pytest.raises(Refused, match="Carryon"):
        await incoming.handle(host := Host(), None, Incoming(method, {"threadId": "T"}, 1))
    assert host.refused == [NotCarried("request", method)]


def shown(how):
    return [name for name, kind in items.TYPES.items() if kind.shown is how]


@pytest.mark.parametrize("name", [*shown(Shown.BY_NAME), "aLaterItem"])
def test_an_item_that_cannot_be_shown_is_named(name):
    raw = {"id": "U", "status": "completed", "error": None, "completedAt": 1, "itemsView": "full"}
    assert translate.turn(raw | {"items": [{"type": name, "id": "1"}] * 2}).unshown == (name,)


@pytest.mark.parametrize("name", shown(Shown.AS_PROGRESS))
def test_an_item_that_counts_as_progress_has_a_step_of_its_own(name):
    item = {"type": name, "command": "make", "changes": [{"path": "a"}], "server": "tickets", "tool": "find"}
    (activities := Activities()).note("T", Incoming("item/started", {"item": item}))
    assert (activities.of("T").step.kind == "thinking") == (name == "reasoning")
