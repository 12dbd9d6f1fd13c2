"""A short-lived Codex, for a few questions. It is on no record, and ends with its standard input however we end."""

import asyncio
import contextlib
import itertools
import json
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from subprocess import PIPE
from typing import Any

from core.agents.codex.decoding import decode
from core.agents.codex.rpc import CALL_SECONDS, GREETING, refusal
from core.agents.errors import AgentError, Disconnected, Unresponsive
from core.runtime import process_tree
from core.runtime.process import Domain, Process, ProcessEntry, look_up


class OneShot:
    """It takes one call at a time."""

    def __init__(self, calls: asyncio.StreamWriter, replies: asyncio.StreamReader) -> None:
        self._calls, self._replies = calls, replies
        self._ids = itertools.count(1)

    async def call(self, method: str, **params: Any) -> Any:
        number = next(self._ids)
        self._calls.write(json.dumps({"id": number, "method": method, "params": params}).encode() + b"\n")
        try:
            async with asyncio.timeout(CALL_SECONDS):
                async for line in self._replies:
                    if (reply := await decode(line)).get("id") == number and "method" not in reply:
                        if "error" in reply:
                            raise refusal(reply["error"]["message"])
                        return reply["result"]
        except TimeoutError:
            raise Unresponsive(f"Codex did not answer {method} within {CALL_SECONDS} s") from None
        raise Disconnected(f"Codex ended during {method}")


@contextlib.asynccontextmanager
async def started(argv: list[str], env: dict[str, str], cwd: Path, mark: str) -> AsyncIterator[OneShot]:
    """`mark` is text that this Codex's sandbox helpers have in their command line."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        child = await asyncio.create_subprocess_exec(
            *argv,
            stdin=PIPE,
            stdout=PIPE,
            stderr=output,
            env=env,
            cwd=cwd,
            limit=sys.maxsize,
            start_new_session=True,
        )
        assert child.stdin and child.stdout
        root = Process(child.pid, (look_up(child.pid) or ProcessEntry()).birth or "")
        try:
            codex = OneShot(child.stdin, child.stdout)
            try:
                await codex.call("initialize", **GREETING)
            except AgentError as error:
                output.seek(0)
                raise Disconnected(output.read() or str(error)) from error
            yield codex
        finally:
            child.stdin.close()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(child.wait(), process_tree.GRACE_SECONDS)
            await process_tree.end(process_tree.Tree(Domain.here(), root, frozenset(), mark))
