"""Which approvals are declined without asking anyone."""

from pathlib import Path

import pytest

from core.agents.codex import approvals
from core.agents.types import Access
from core.questions import pointless
from storage.states import Choice, QuestionKind
from storage.values import Answer, Subject


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        (["read hidden"], "hidden"),
        (["write open", "write hidden/new"], "hidden"),
        (["write open/link"], "hidden"),
        (["write open/../hidden"], "hidden"),
        (["write new"], "missing"),
        (["write open", "write open/new"], None),
        (["write ."], None),
        (["read new"], None),
        (["deny hidden"], None),
    ],
    ids=str,
)
def test_only_what_the_sandbox_could_give_is_asked(tmp_path, asked, why):
    for name in ("open", "hidden"):
        (tmp_path / name).mkdir()
    (tmp_path / "open" / "link").symlink_to(tmp_path / "hidden")
    paths = tuple((how, str(tmp_path / path)) for how, path in map(str.split, asked))
    access = Access(tmp_path, (), (), (tmp_path / "hidden",))
    found = pointless.obstacle(Subject(QuestionKind.PERMISSIONS, paths=paths), (), access)
    assert (found and found.why) == why


def test_a_place_that_has_no_full_path_cannot_be_checked():
    subject = Subject(QuestionKind.PERMISSIONS, paths=(("write", "{'kind': 'root'}"),))
    assert pointless.obstacle(subject, (), Access(Path("/p"), (), (), ())).why == "unclear"


def test_codexs_own_question_about_a_host_counts_as_more_access():
    params = {"command": "make", "networkApprovalContext": {"host": "a.test", "protocol": "https"}}
    assert approvals.subjects(QuestionKind.COMMAND, params) == (Subject(QuestionKind.PERMISSIONS, host="a.test"),)
    assert approvals.response(QuestionKind.COMMAND, params, [Answer(Choice.ALLOW)]) == {"decision": "accept"}
