"""Claude Code retries a failed call to the model. All other tests switch that off, and a user's service does not."""

import os

import pytest

from bot.demo.model import Fail, run
from storage.states import Failure, TurnStatus
from tests.agents.claude.helpers import SUCCEEDED, statuses
from tests.agents.conftest import claude, rig_of
from tests.journeys.steps import DONE
from tests.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
async def rig():
    async with rig_of(claude) as rig:
        await rig.aclose()
        del os.environ["CLAUDE_CODE_MAX_RETRIES"]
        await rig.start()
        yield rig


@pytest.mark.parametrize("status", [401, 529])
async def test_a_retry_is_shown_and_repeats_no_command(rig, project, monkeypatch, status):
    monkeypatch.setattr(rig.model, "objection", lambda call: Fail(status) if call.outputs else None)
    turn = await project.send(run("echo once >> effects"), DONE)
    await until(lambda: rig.connection.activity(project.thread_id).retrying_since)
    monkeypatch.undo()
    view = await project.end_of(turn)
    assert (view.answer, statuses(view), (project.folder / "effects").read_text()) == ("Done.", [SUCCEEDED], "once\n")


async def test_a_refused_key_fails_the_turn_before_all_ten_retries_and_the_thread_goes_on(project):
    view = await project.play(Fail(401))
    assert (view.status, view.failure, len(project.model_calls) <= 5) == (TurnStatus.FAILED, Failure.LOGIN, True)
    assert (await project.play(DONE)).answer == "Done."
