"""This module runs a short-lived program with a timeout. The program is killed if its caller is cancelled."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from subprocess import PIPE

MAX_OUTPUT_BYTES = 256 * 1024 * 1024
MAX_ERROR_BYTES = 4000


class DidNotFinish(Exception):
    """The program could not be started, or it timed out."""


@dataclass(frozen=True)
class Ran:
    code: int
    output: bytes
    errors: str
    cut: bool
    """This is true if the program printed more than the caller's limit."""


async def run(
    argv: Sequence[str], env: Mapping[str, str], seconds: float, given: bytes = b"", max_bytes: int = MAX_OUTPUT_BYTES
) -> Ran:
    try:
        child = await asyncio.create_subprocess_exec(
            *argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, cwd="/", start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise DidNotFinish(f"could not be started: {error}") from None
    assert child.stdin and child.stdout and child.stderr
    child.stdin.write(given)
    child.stdin.close()
    try:
        async with asyncio.timeout(seconds):
            (output, cut), (errors, _), code = await asyncio.gather(
                _first(child.stdout, max_bytes), _first(child.stderr, MAX_ERROR_BYTES), child.wait()
            )
    except TimeoutError:
        raise DidNotFinish(f"did not finish within {seconds:g} s") from None
    finally:
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    return Ran(code, output, errors.decode(errors="replace").strip(), cut)


async def _first(stream: asyncio.StreamReader, most: int) -> tuple[bytes, bool]:
    """Read the stream to its end, and return its first bytes and whether there were more."""
    kept = bytearray()
    while chunk := await stream.read(65536):
        kept += chunk[: most + 1 - len(kept)]
    return bytes(kept[:most]), len(kept) > most
