"""This module parses a shell command well enough to excuse its failure. What it cannot parse is not excused.

Codex labels commands too, but only those that it keeps in its history, and it calls `find -delete` a search. The agent
chooses the text, so no text may make this module raise, or take more than linear time.
"""

import itertools
import re
import shlex
from collections.abc import Callable
from pathlib import PurePosixPath

MAX_CHARACTERS = 65_536  # A longer command is not parsed, so it counts as one that may write.
MAX_WORDS = 200  # A longer command is compared by its whole text. This also limits how deeply runners nest.

_TOKEN = re.compile(
    r"""[ \t]*(?:
        (?P<harmless>[0-9]?>&[0-9](?![^\s;&|]) | (?:[0-9]|&)?>[ ]?/dev/null(?![^\s;&|]))
      | (?P<separator>&&|\|\||[;|\n])
      | (?P<word>(?!\#)(?:[^\s;&|<>()'"\\`]|\\.|'[^']*'|"(?:[^"\\`$]|\\.|\$(?!\())*")+)
    )""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""\\(?P<escaped>.)|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)\"""")
_ESCAPE_IN_DOUBLE_QUOTES = re.compile(r'\\(["\\])')
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_BARE_WORD = re.compile(r"[A-Za-z][\w:-]*")
_INTERPRETER = re.compile(r"(python|pypy|node|ruby|perl|php|bash|zsh|sh)[0-9.]*")
_RUNNERS = {"bunx", "env", "nice", "nohup", "npx", "sudo", "time", "timeout", "uvx", "xargs"}
_CHECKERS = {"ctest", "eslint", "flake8", "jest", "mocha", "mypy", "phpunit", "pyright", "pytest", "rspec", "unittest"}
_RUNNING_SUBCOMMANDS = {"run", "exec", "run-script"}
_DRY_RUN_OPTIONS = {"--check", "--collect-only", "--dry-run", "--help", "--version", "-h"}


def _without(*prefixes: str) -> Callable[[list[str]], bool]:
    return lambda arguments: not any(argument.startswith(prefixes) for argument in arguments)


def _git_reads(arguments: list[str]) -> bool:
    reading = {"blame", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"}
    words = iter(arguments)
    while (subcommand := next(words, None)) in ("--no-pager", "-C"):
        if subcommand == "-C":
            next(words, None)  # Skip the option's folder.
    if subcommand == "config":
        return next(words, None) in ("--get", "--get-all", "--list")
    return subcommand in reading and _without("--ou", "--op", "-O")([*words])


def _xargs_reads(arguments: list[str]) -> bool:
    """The input of xargs could add any option, so accept only a program that cannot write with any option."""
    program = next((argument for argument in arguments if argument not in ("-0", "-r")), "")
    return program in _ONLY_READ


def _sed_prints(arguments: list[str]) -> bool:
    script = len(arguments) > 1 and re.fullmatch(r"([0-9$]+(,[0-9$]+)?p;?)+", arguments[1])
    return bool(script) and arguments[0] == "-n" and _without("-")(arguments[2:])


_ONLY_READ = shlex.split(
    "[ cat cd cmp cut diff du echo egrep false fgrep grep head jq ls nl printf pwd stat tail test tr true wc which"
)
_READERS: dict[str, Callable[[list[str]], bool]] = {
    **dict.fromkeys(_ONLY_READ, _without()),
    "command": lambda arguments: arguments[:1] == ["-v"],
    "find": _without("-delete", "-exec", "-ok", "-fprint", "-fls"),
    "git": _git_reads,
    "rg": _without("--pre", "--hostname-bin"),
    "sed": _sed_prints,
    "sort": lambda arguments: not any(re.match(r"--(o|com)|-\w*o", argument) for argument in arguments),
    "xargs": _xargs_reads,
}


def _simple_commands(command: str) -> list[list[str]] | None:
    """Split a list or pipeline into each command's words.

    Return None if the text is too long, or if it uses redirection, substitution or nesting.
    """
    if len(command) > MAX_CHARACTERS:
        return None
    commands: list[list[str]] = [[]]
    position, command = 0, command.strip()
    while position < len(command):
        if not (token := _TOKEN.match(command, position)):
            return None
        if token["separator"]:
            commands.append([])
        elif token["word"]:
            commands[-1].append(_QUOTED.sub(_unquote, token["word"]))
        position = token.end()
    return [words for words in commands if words]


def _unquote(part: re.Match[str]) -> str:
    """Remove one pair of quotes or one escape. `shlex` would take quadratic time in the length of a word."""
    return part["escaped"] or part["single"] or _ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", part["double"] or "")


def only_reads(command: str) -> bool:
    """Return whether every part of the command only reads, lists or searches."""
    commands = _simple_commands(command)
    return commands is not None and all(name in _READERS and _READERS[name](rest) for name, *rest in commands)


def only_runs_git(command: str) -> bool:
    """Return whether every part of the command is git, or only reads."""
    commands = _simple_commands(command) or [[""]]
    programs = ([*itertools.dropwhile(_ASSIGNMENT.match, words)] or words for words in commands)
    return all(name == "git" or (name in _READERS and _READERS[name](rest)) for name, *rest in programs)


def identity(command: str) -> tuple[str, ...]:
    """Return what a later command must share with this one to count as a retry of it.

    That is the program and subcommand or, for a compound command, the whole text.
    """
    commands = _simple_commands(command)
    if not commands or len(commands) > 1 or len(commands[0]) > MAX_WORDS:
        return ("", command.strip())
    # A dry run, or a run that only prints help, does not count as a retry of a real run.
    return (*_program_and_subcommand(commands[0]), *sorted(_DRY_RUN_OPTIONS.intersection(commands[0])))


def names_a_task(identity: tuple[str, ...]) -> bool:
    """Return whether an identity says what its commands do, as a subcommand, a script or a test runner does."""
    return len(identity) > 1 or PurePosixPath(identity[0]).name in _CHECKERS


def _program_and_subcommand(words: list[str]) -> tuple[str, ...]:
    program, *arguments = [*itertools.dropwhile(_ASSIGNMENT.match, words)] or words
    name = PurePosixPath(program).name
    if name in _CHECKERS:  # These have no subcommand. A word after them only selects what to check.
        return (program,)
    if name in _RUNNERS:
        return (program, *_run_by_another(arguments[1:] if name == "timeout" else arguments))
    if _INTERPRETER.fullmatch(name):
        return (program, *_run_by_another(arguments[1:] if arguments[:1] == ["-m"] else arguments))
    if arguments and arguments[0] in _RUNNING_SUBCOMMANDS:
        return (program, arguments[0], *_run_by_another(arguments[1:]))
    # An option may take a value, so any later word may be the subcommand.
    if arguments and arguments[0].startswith("-"):
        return (program, *filter(_BARE_WORD.fullmatch, arguments))
    return (program, *filter(_BARE_WORD.fullmatch, arguments[:1]))


def _run_by_another(words: list[str]) -> tuple[str, ...]:
    """Identify the script or program that a runner starts. If options come first, it is unclear, so all words count."""
    return _program_and_subcommand(words) if words and words[0][:1] not in "-0123456789" else tuple(words)
