"""This module runs a short-lived program with a timeout. The program is killed if its caller is cancelled."""

import asyncio
import contextlib
import io
import os
import shlex
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT

MAX_OUTPUT_BYTES = 256 * 1024 * 1024
MAX_ERROR_BYTES = 4000

# This runs a program, and kills the process group once the pipe in $0 is closed. Only Carryon holds the other end of
# that pipe, so it closes however Carryon ends.
_SUPERVISOR = '{ read -r _ <"$0"; kill -KILL 0; } >/dev/null 2>&1 & exec "$@"'


class DidNotFinish(Exception):
    """The program could not be started, or it timed out."""

    def __init__(self, why: str, output: bytes = b"") -> None:
        super().__init__(why)
        self.output = output
        """For a shell command, this is the end of what it had printed."""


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


async def run_shell(
    sandbox: Sequence[str],
    env: Mapping[str, str],
    *,
    command: str,
    folder: Path,
    variables: Mapping[str, str],
    seconds: float,
    max_bytes: int,
) -> Ran:
    """Run a shell command under the program `sandbox`, and keep the end of its output, which includes its errors.

    `env` is for that program, and `variables` are added for the command alone. They may be secrets, so they are sent
    through standard input. Nothing in the process group outlives the command, this call or Carryon.
    """
    with contextlib.ExitStack() as stack:
        watched, lifeline = _pipe(stack)
        source, sink = _pipe(stack)
        argv = ["/bin/sh", "-c", _SUPERVISOR, f"/dev/fd/{watched.fileno()}", *sandbox, "/bin/sh", "-s"]
        try:
            child = await asyncio.create_subprocess_exec(
                *argv,
                stdin=PIPE,
                stdout=sink,
                stderr=STDOUT,
                pass_fds=[watched.fileno()],
                env=env,
                cwd="/",
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise DidNotFinish(f"could not be started: {error}") from None
        sink.close()
        assert child.stdin
        child.stdin.write(shell_script(command, folder, variables))
        child.stdin.close()

        async def exit_code() -> int:
            with lifeline:
                return await child.wait()

        stream, output = asyncio.StreamReader(), bytearray()
        reading, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(stream), source
        )
        stack.callback(reading.close)
        try:
            async with asyncio.timeout(seconds):
                cut, code = await asyncio.gather(_keep_last(stream, max_bytes, output), exit_code())
        except TimeoutError:
            raise DidNotFinish(f"did not finish within {seconds:g} s", bytes(output)) from None
        finally:
            if child.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
    return Ran(code, bytes(output), "", cut)


def shell_script(command: str, folder: Path, variables: Mapping[str, str]) -> bytes:
    """Return what `/bin/sh -s` must read to run the command, in bash if there is one."""
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    shell = f'exec "$(command -v bash || echo /bin/sh)" -c {shlex.quote(command)} </dev/null'
    return os.fsencode(f"{exports}cd {shlex.quote(str(folder))} && {shell}\n")


def _pipe(stack: contextlib.ExitStack) -> tuple[io.FileIO, io.FileIO]:
    source, sink = os.pipe()
    return stack.enter_context(io.FileIO(source, "r")), stack.enter_context(io.FileIO(sink, "w"))


async def _keep_last(stream: asyncio.StreamReader, most: int, kept: bytearray) -> bool:
    """Read the stream to its end, keep its last bytes in `kept`, and say whether there were more."""
    total = 0
    while chunk := await stream.read(65536):
        kept += chunk
        total += len(chunk)
        del kept[: max(len(kept) - most, 0)]
    return total > most


async def _first(stream: asyncio.StreamReader, most: int) -> tuple[bytes, bool]:
    """Read the stream to its end, and return its first bytes and whether there were more."""
    kept = bytearray()
    while chunk := await stream.read(65536):
        kept += chunk[: most + 1 - len(kept)]
    return bytes(kept[:most]), len(kept) > most
