"""What the adapter makes of Codex's items and errors, and of the calls that Codex leaves out."""

import pytest

from core.agents.codex import translate, unlisted
from core.agents.codex.rollout import Refusal
from storage.states import Failure
from storage.values import WitnessedCall
from tests.core.growth import assert_linear


def turn(*items, status="completed", error=None):
    raw = {"id": "U", "status": status, "items": items, "completedAt": 1, "itemsView": "full", "error": error}
    return translate.turn(raw)


def item(kind, /, **fields):
    return {"id": "c", "type": kind, **fields}


def said(text, phase=None):
    return item("agentMessage", text=text, phase=phase)


@pytest.mark.parametrize(
    ("raw", "kind", "status"),
    [
        (item("commandExecution", status="completed", exitCode=0), "command", "succeeded"),
        (item("commandExecution", status="completed"), "command", "unknown"),
        (item("commandExecution", status="failed", exitCode=2), "command", "failed"),
        (item("commandExecution", status="failed", exitCode=-1), "command", "terminated"),
        (item("commandExecution", status="failed", exitCode=137), "command", "terminated"),
        (item("commandExecution", status="inProgress"), "command", "running"),
        (item("fileChange", status="declined"), "file_change", "not_run"),
        (item("fileChange", status="staged"), "file_change", "unknown"),
        (item("mcpToolCall", status="failed", tool="x"), "other_effect", "failed"),
        (item("dynamicToolCall", status="failed", tool="unfinished_work"), "no_effect", "failed"),
        (item("dynamicToolCall", status="completed", tool="x"), "unknown", "succeeded"),
        (item("webSearch"), "no_effect", "unknown"),
        (item("teleport", status="completed"), "unknown", "succeeded"),
        (item("subAgentActivity", kind="started", agentThreadId="T2"), "sub_agent", "running"),
    ],
)
def test_each_item_gets_a_kind_and_a_status(raw, kind, status):
    assert [(call.kind, call.status) for call in turn(raw).calls] == [(kind, status)]


def test_a_sub_agent_has_ended_when_its_last_step_says_so():
    steps = [item("subAgentActivity", kind=kind, agentThreadId="T2") for kind in ("started", "completed")]
    assert [call.status for call in turn(*steps).calls] == ["unknown", "unknown"]


def test_only_a_dynamic_tool_is_one_of_ours():
    calls = [item(kind, tool="unfinished_work", arguments={}) for kind in ("dynamicToolCall", "mcpToolCall")]
    assert [call.host_tool for call in turn(*calls).calls] == ["unfinished_work", None]


@pytest.mark.parametrize(
    ("items", "status", "answer"),
    [
        ([said("On it.", "commentary"), said("A", "partial_answer"), said("B", "final_answer")], "completed", "A\n\nB"),
        ([said("On it."), said("Done.")], "completed", "Done."),
        ([said("On it.")], "interrupted", ""),
        ([said("See:", "final_answer"), item("plan", text="1. Go")], "completed", "See:\n\n1. Go"),
    ],
)
def test_the_answer(items, status, answer):
    assert turn(*items, status=status).answer == answer


def test_a_command_that_is_filed_after_the_answer_outlasted_the_turn():
    command = item("commandExecution", status="completed", exitCode=0)
    assert [turn(*items).outlasted_by for items in ([said("Done."), command], [command, said("Done.")])] == [("c",), ()]


@pytest.mark.parametrize(
    ("info", "message", "failure"),
    [
        ("usageLimitExceeded", "", "usage_limit"),
        ({"httpConnectionFailed": {"httpStatusCode": 401}}, "", "login"),
        ({"httpConnectionFailed": {"httpStatusCode": 502}}, "", "provider"),
        ({"httpConnectionFailed": {"httpStatusCode": None}}, "", "unreachable"),
        (None, "context_length_exceeded", "context_full"),
        (None, "Something else.", "other"),
    ],
)
def test_the_cause_of_a_failure(info, message, failure):
    failed = turn(status="failed", error={"message": message, "codexErrorInfo": info})
    assert (failed.status, failed.failure, failed.detail) == ("failed", failure, message)


def seen(name, tool="Bash", command="make", returned=False, turn_id="U"):
    return WitnessedCall(name, turn_id, tool, command, returned)


PATCHES = [seen("c1", "apply_patch"), seen("c2", "apply_patch")]
UNLISTED = {
    "a command that returned": ([seen("c", returned=True)], [], ("c",), ()),
    "a command that was cut off": ([seen("c")], [], (), ()),
    "a call from an earlier turn's script": ([seen("c", returned=True, turn_id="U0")], [], (), ()),
    "refused by name": (PATCHES, [("c1", True)], (), ("c1",)),
    "refused in scripts": (PATCHES, [(None, True)] * 2, (), ("c1", "c2")),
    "one of two refused": (PATCHES, [(None, True)], (), ()),
    "another kind refused": (PATCHES[:1], [(None, False)], (), ()),
    "a patch in the shell": ([seen("c", command="apply_patch <<EOF")], [(None, True)], (), ("c",)),
}


@pytest.mark.parametrize("case", UNLISTED)
def test_which_unlisted_calls_failed_and_which_never_ran(case):
    witnessed, refusals, *expected = UNLISTED[case]
    assert [*unlisted.explain(witnessed, [turn()], (), [Refusal("U", *it) for it in refusals])] == expected


def test_time_is_linear_in_the_number_of_unlisted_calls():
    def refused_in_scripts(size):
        return [seen(f"c{number}") for number in range(size)], [turn()], (), [Refusal("U", None, False)] * size

    assert_linear(lambda given: unlisted.explain(*given), refused_in_scripts, 100)


@pytest.mark.parametrize(
    ("message", "info", "cause"),
    [
        ("Image inputs are not supported for this model.", "other", Failure.IMAGE_REFUSED),
        ("该模型不支持图片输入", "badRequest", Failure.IMAGE_REFUSED),
        ("Not a multimodal model", {"httpConnectionFailed": {"httpStatusCode": 422}}, Failure.IMAGE_REFUSED),
        ("Gone, url: http://vision.test/v1", {"httpConnectionFailed": {"httpStatusCode": 404}}, Failure.OTHER),
        ("Invalid schema for view_image and image_gen in this revision", "other", Failure.OTHER),
        ("stream disconnected (http://vision.test/v1)", "other", Failure.UNREACHABLE),
    ],
)
def test_a_refused_image_is_recognised_by_the_providers_words(message, info, cause):
    error = {"message": message, "codexErrorInfo": info}
    raw = {"id": "U", "status": "failed", "error": error, "completedAt": 1, "itemsView": "full", "items": []}
    assert translate.turn(raw).failure is cause
