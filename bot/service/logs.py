"""The log: JSON lines on standard error, with no secret, and no text from people, the model, a command or Lark.

Such text gets in through errors, whose messages quote what they choked on. So no caller is trusted with that: an error
is logged by its type and code, and a traceback by its frames. The same goes for what libraries log.
"""

import contextlib
import errno
import logging
import os
import sqlite3
import sys
import traceback
from collections.abc import Iterator
from enum import StrEnum

import structlog
from structlog.typing import EventDict

from bot.lark.errors import LarkError
from config.reader import ConfigError
from core.agents.errors import CannotStart, Disconnected
from core.runtime.manager import Unproven

ERROR_FIELDS = ("error", "detail")
_OWN_WORDS = (ConfigError, CannotStart, Disconnected, Unproven)
"""These speak of the set-up or the connection, never of a request, and often name the fix."""


class _Stderr:
    """Unbuffered, and a line that cannot be written is dropped. A full disk must not take the service down."""

    def info(self, line: str) -> None:
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="backslashreplace"))

    warning = error = info


class _Libraries(logging.Handler):
    """Says where a library complained, and leaves out what it said."""

    def emit(self, record: logging.LogRecord) -> None:
        log = structlog.get_logger()
        say = log.error if record.levelno >= logging.ERROR else log.warning
        say("library_complained", logger=record.name, at=f"{record.pathname}:{record.lineno}", exc_info=record.exc_info)


def to_stderr() -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            _without_text,
            structlog.processors.ExceptionRenderer(lambda exc_info: "".join(_traceback(exc_info[1]))),
            structlog.processors.JSONRenderer(ensure_ascii=False),
        ],
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Libraries(logging.WARNING)], force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda *exc_info: structlog.get_logger().error("crashed", exc_info=exc_info)


def drop() -> None:
    """For a command that says what happened in its own words."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())


def _without_text(_: object, __: str, entry: EventDict) -> EventDict:
    for name in ERROR_FIELDS:
        if name in entry:
            entry[name] = _shown(entry[name])
    return entry


def _shown(given: object) -> object:
    """An error field takes an error, or the message of one that is being handled. Any other text is left out."""
    if given is None or isinstance(given, int | StrEnum):
        return given
    if not isinstance(given, BaseException):
        given = next((error for error in _causes(sys.exception()) if given in (str(error), repr(error))), None)
    return ", from ".join(map(_describe, _causes(given))) or "withheld"


def _causes(error: BaseException | None) -> list[BaseException]:
    """The error, then what led to it."""
    found: list[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return found


def _describe(error: BaseException) -> str:
    name = type(error).__name__
    match error:
        case LarkError(problem=code) | sqlite3.Error(sqlite_errorname=code):
            return f"{name}: {code}"
        case OSError(errno=int(number)) if number in errno.errorcode:
            return f"{name}: {errno.errorcode[number]}"
    if state := getattr(error, "sqlstate", None):  # PostgreSQL's code
        return f"{name}: {state}"
    return f"{name}: {error}" if isinstance(error, _OWN_WORDS) else name


def _traceback(last: BaseException | None) -> Iterator[str]:
    for error in reversed(_causes(last)):
        yield "Traceback (most recent call last):\n"
        yield from traceback.format_tb(error.__traceback__)
        yield f"{_describe(error)}\n"
        for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
            yield from _traceback(member)
