"""The contract's tests share these commands and helpers."""

import json

from core.agents.errors import (
    Refused,
)
from tests.waiting import until

UNTIL_TOLD = "until test -e go; do sleep 0.05; done"
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


def outcomes(view):
    return [(call.kind, call.status, call.exit_code) for call in view.calls]


def shown(project):
    return json.dumps(project.model_calls[-1].body)


async def yes(*_):
    return True


async def no(*_):
    return False


async def accepted(call, *arguments):
    """An agent may refuse a call for a turn that it has only just taken, and the core then tries again."""

    async def attempt():
        try:
            await call(*arguments)
        except Refused:
            return False
        return True

    await until(attempt)


async def nothing_runs(project):
    async def quiet():
        return not await project.connection.running_calls(project.thread_id)

    await until(quiet)
