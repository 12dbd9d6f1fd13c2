"""The log, the metrics and /readyz."""

import json
import subprocess
import sys

import pytest

from bot.demo.model import Say
from tests.engine.audit.history import played_in
from tests.journeys.disk import full
from tests.journeys.world import World
from tests.support.monitoring import becomes, get, public, scrape

LEAKY = """
import logging, sqlite3, warnings
import structlog
from bot.service import logs

logs.to_stderr()
log, text = structlog.get_logger(), "".join(["MA", "RK"])
try:
    try:
        open(f"/{text}/none")
    except OSError as error:
        raise ExceptionGroup(text, [KeyError(text)]) from error
except Exception as error:
    log.exception("step_failed", error=repr(error), detail=text)
    log.warning("step_postponed", error=KeyError(text))
    logging.getLogger("aiohttp.server").exception(f"Error handling {text}")
log.warning("turn_not_started", detail=text)
warnings.warn(text)
int(text)
"""


@pytest.fixture(scope="module")
async def history():
    """The log and the metrics belong to a process, so this service has its own."""
    async with played_in(World) as history:
        yield history


def test_the_log_has_request_ids_and_no_text_or_secret(history):
    world = history.world
    whole = world.service.log.read_text()
    secrets = [world.settings["lark"][key] for key in ("app_secret", "encrypt_key", "verification_token")]
    assert [word for word in ("MARK", "KEEP", "injected fault", *secrets) if word in whole] == []
    assert all({"event", "level", "timestamp"} <= json.loads(line).keys() for line in whole.splitlines())

    assert all(entry["request"] for entry in world.log("turn_started", "turn_ended", "planned"))
    assert history.failed.id in [entry["request"] for entry in world.log("turn_ended") if entry["failure"]]
    refusals = {(entry["request"], entry["error"]) for entry in world.log("reply_not_sent")}
    assert refusals == {(history.unverified.id, "LarkError: 230001")}


def test_no_error_brings_its_message_into_the_log():
    said = subprocess.run([sys.executable, "-c", LEAKY], capture_output=True, text=True).stderr
    ours, another, library, unhandled, warning, crash = map(json.loads, said.splitlines())
    assert "MARK" not in said
    assert (ours["error"], ours["detail"]) == ("ExceptionGroup, from FileNotFoundError: ENOENT", "withheld")
    assert another["error"] == "KeyError"
    assert "line 10, in <module>" in ours["exception"] and "KeyError" in library["exception"]
    assert (unhandled["detail"], warning["logger"]) == ("withheld", "py.warnings")
    assert crash["exception"].endswith("ValueError\n")


async def test_the_metrics_count_what_happened_once(history):
    world = history.world
    await scrape(world)
    seen = await scrape(world)
    for verdict, count in world.rows("SELECT verdict, count(*) FROM replies WHERE verdict > '' GROUP BY verdict"):
        assert seen["replies_total", verdict] == count
    ((turns, done),) = world.rows("SELECT count(*), sum(state = 'done') FROM requests")
    assert (seen["start_seconds_count",], seen["request_seconds_count", "done"]) == (turns, done)
    assert seen["start_seconds_sum",] > 0 and seen["request_seconds_sum", "done"] > 0
    assert (seen["holds", "effects_unsettled"], seen["holds", "expired"], seen["requests", "unverified"]) == (1, 0, 1)
    assert seen["lark_calls_total", "reply", "230001"] == len(world.log("reply_not_sent", "aside_not_sent")) > 0
    assert seen["lark_calls_total", "get", "0"] > 0 < seen["lark_call_seconds_count", "get"]


async def test_the_queue_depth_follows_the_queue(history):
    world = history.world
    chat = world.chat()
    running, gate = await chat.begin("Wait.", then=[Say("Done.")])
    await chat.receipt(queued := await chat.ask("Next.", Say("Done.")))
    seen = await scrape(world)
    gate.set()
    await chat.reaches(running, "done")
    await chat.reaches(queued, "done")
    assert (seen["queue_depth", "requests"], seen["requests", "running"]) == (1, 1)
    assert (await scrape(world))["queue_depth", "requests"] == 0


async def test_the_metrics_are_not_on_the_public_port(history):
    assert (await get(public(history.world, "/metrics")))[0] == 404


async def test_a_full_disk_is_not_ready_but_alive(history):
    with full(history.world):
        await becomes(history.world, 503, status="not_ready", reason="database_not_writable")
        assert (await get(public(history.world, "/healthz")))[0] == 200
    await becomes(history.world, 200, status="ok")
