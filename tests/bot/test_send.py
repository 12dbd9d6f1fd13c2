"""What `carryon send` says of a run that has not become a request."""

import pytest

from bot.runs import send
from storage.states import RunFailure, RunStatus

RUN = {"id": "run_1", "request_id": None, "project": "app", "chat_id": "oc_1", "problem": None}


@pytest.mark.parametrize(
    ("status", "reason", "code", "words"),
    [
        (RunStatus.STARTING, None, 5, "run_1 has not ended in time"),
        (RunStatus.FAILED, RunFailure.NO_GRANT, 1, "run_1 has failed (no_grant). Its owner may not use"),
    ],
)
def test_it_is_told_in_words_and_by_the_exit_code(status, reason, code, words):
    result = RUN | {"status": status, "reason": reason}
    assert send.exit_code(result, waited=True) == code
    assert send.in_words(result).startswith(words)
