"""The log: JSON lines on standard error."""

import contextlib
import os
import sys

import structlog


class _Stderr:
    """Unbuffered, and a line that cannot be written is dropped. A full disk must not take the service down."""

    def info(self, line: str) -> None:
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="backslashreplace"))

    warning = error = info


def to_stderr() -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,  # plain tracebacks: richer ones show variables, and so secrets
            structlog.processors.JSONRenderer(ensure_ascii=False),
        ],
        logger_factory=lambda *_: _Stderr(),
    )


def drop() -> None:
    """For a command that says what happened in its own words."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
