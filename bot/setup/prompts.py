"""This module asks questions at the terminal. Answers may also be piped in, one on each line."""

import getpass
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bot.setup import CannotSetUp

T = TypeVar("T")

Parser = Callable[[str], T]
"""A parser raises ValueError with a message for the person."""


def ask(question: str, parse: Parser[T], instead: str, *, hidden: bool = False) -> T:
    """Ask a question. At a terminal, repeat it until the answer is valid. `instead` names another way to answer."""
    while True:
        try:
            return parse(_read(f"{question}: ", hidden).strip())
        except EOFError:
            raise CannotSetUp(f"No answer came to {question!r}. Run this at a terminal, or {instead}.") from None
        except ValueError as error:
            if not sys.stdin.isatty():  # The next piped line answers the next question.
                raise CannotSetUp(str(error)) from None
            print(error)


def option(name: str, value: object, parse: Parser[T]) -> T:
    try:
        return parse(str(value))
    except ValueError as error:
        raise CannotSetUp(f"{name}: {error}") from None


def shaped(pattern: str, wanted: str) -> Parser[str]:
    """Return a parser for a pattern. Its error never quotes the answer, which may be a secret pasted by mistake."""

    def parse(answer: str) -> str:
        if not re.fullmatch(pattern, answer):
            raise ValueError(f"That is not {wanted}.")
        return answer

    return parse


def folder(answer: str) -> Path:
    if not answer:
        raise ValueError("Give the path of the folder that the agent works in.")
    try:
        path = Path(answer).expanduser().resolve()
        if path.is_dir():
            return path
    except (OSError, RuntimeError) as error:
        raise ValueError(f"{answer} cannot be used ({error}). Give the folder's full path.") from None
    raise ValueError(f"{path} is not a folder. Create it, or correct the path.")


def _read(prompt: str, hidden: bool) -> str:
    if sys.stdin.isatty():
        return getpass.getpass(prompt) if hidden else input(prompt)
    try:
        return input(prompt)
    finally:
        print()
