import math
import shlex
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from core.readback import shell
from core.readback.shell import identity, only_reads
from tests.core.growth import assert_linear, seeded

PROGRAMS = ("git ", "sed -n ", "sort -", "find ", "xargs ", "env ", "timeout 1 ", "python -m ", "uv run ", "cat ")
PIECES = (
    *PROGRAMS,
    *("-C . ", "--no-pager ", "status", "A=1 ", "2>&1", ">/dev/null", "1,2p;", "&&", "$(", "''", '""', '\\"'),
    *"a1p/=-,$#;|&<>()'\"\\` \t\r\n\0\ud800文",
)
fragments = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)


@pytest.mark.parametrize(
    "command",
    [
        "rg -n 'a|b;c > d' src",
        'grep -r "x$" . 2>/dev/null | head -5',
        "cd src && ls -la; cat a 2>&1 || true",
        "sed -n '1,200p' a.py",
        "git --no-pager diff --exit-code",
        "find . -name '*.py' | sort -u",
        "command -v node",
        "printf '%s\\n' '--- refs'; rg nothing .",
        "git ls-files -z | xargs -0 grep nothing",
        "git -C src grep nothing",
        "git config --get remote.origin.url",
        "rg --files -g '!x'\nwc -l 文件",
    ],
)
def test_only_reads(command):
    assert only_reads(command)


@pytest.mark.parametrize(
    "command",
    [
        'echo 1 > f; echo "Permission denied"; exit 1',
        "cat a >b",
        "cat a >/dev/nullify",
        "cat a >&2x",
        "cat a | tee b",
        "ls\nrm a",
        "ls & rm a",
        "ls $(rm a)",
        'ls "$(rm a)"',
        'ls "`rm a`"',
        "ls <(rm a)",
        "ls # it's\nrm a #'",
        "ls 'unclosed",
        "find . -delete",
        "find . -name ';' ls -exec rm {} +",
        "sed -i s/a/b/ f",
        "sed -n 'w out' f",
        "sed -n 1p -i f",
        "sort -uo f f",
        "rg --pre ./script x",
        "git diff --output=f",
        "git -c core.pager=x log",
        "git checkout .",
        "git -C log checkout .",
        "git config user.name x",
        "ls | xargs rm",
        "echo -delete | xargs find .",
        "./cat f",
        "PAGER=x git log",
    ],
)
def test_may_write(command):
    assert not only_reads(command)


@pytest.mark.parametrize(
    ("failed", "later", "same"),
    [
        ("pytest tests/test_a.py", "pytest -q", True),
        ("pytest -q -k login", "pytest -q", True),
        ("pytest tests", "pytest --collect-only", False),
        ("CI=1 python3 -m pytest -x", "python3 -m pytest tests/", True),
        ("git commit -m 'One'", "git commit -am 'Two words'", True),
        ("npm run build -- --watch", "npm run build 2>&1", True),
        ("uv run pytest -x", "uv run pytest", True),
        ("cd a && make", "cd a && make", True),
        ("cd a && make", "cd a && make -j2", False),
        ("git push", "git status", False),
        ("git -C a push", "git -C a status", False),
        ("make -j4 deploy", "make -j4 lint", False),
        ("npm run deploy", "npm run lint", False),
        ("python3 migrate.py", "python3 check.py", False),
        ("python3 -m migrate", "python3 -m pytest", False),
        ("python3 -c 'a()'", "python3 -c 'b()'", False),
        ("bash -c 'a'", "bash -c 'b'", False),
        ("a/run.sh", "b/run.sh", False),
        ("env A=1 ./migrate", "env A=1 ./check", False),
        ("timeout 60 ./migrate", "timeout 60 ./check", False),
        ("npx -y a@1", "npx -y b@1", False),
        ("./migrate", "./migrate --help", False),
        ("cargo publish", "cargo publish --dry-run", False),
    ],
)
def test_what_counts_as_another_try(failed, later, same):
    assert (identity(failed) == identity(later)) is same


def read(command):
    return only_reads(command), identity(command)


def test_options_and_runners_may_repeat_any_number_of_times():
    assert only_reads(f"git {'-C . ' * 5000}status")
    assert not only_reads(f"git {'-C . ' * 5000}push")
    assert identity(f"{'env ' * 5000}make a") != identity(f"{'env ' * 5000}make b")


def test_a_command_over_the_limit_may_write_and_is_compared_by_its_whole_text():
    longest = "cat ".ljust(shell.MAX_CHARACTERS, "/")
    assert read(longest) == (True, ("cat",))
    assert read(f"{longest}/") == (False, ("", f"{longest}/"))


@seeded(500)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join))
def test_no_command_makes_the_reader_raise(command):
    read(command)


@seeded(200)
@given(st.lists(st.sampled_from(["a", "\\'", '\\"', "\\\\", "'\\ \"'", '"\\\\ \'"', '"\\""', '"\\a$"']), min_size=1))
def test_quotes_are_removed_as_the_standard_library_removes_them(parts):
    word = "".join(parts)
    assert identity(word) == tuple(shlex.split(word))


@seeded(100)
@given(st.sampled_from(PROGRAMS), fragments, fragments.filter(bool), fragments, st.just(2000))
@example("git ", "", "-C . ", "status", 5000)
@example("cat ", "", "a", "", 50_000)
@example("cat ", '"', "a", "", 5000)
@example("cat ", "", " ", "(", 5000)
@example("sed -n ", "", "1", "x", 5000)
@example("", "", "timeout 1 ", "make", 2000)
def test_time_is_linear_even_without_the_limit(program, start, repeated, end, size):
    with patch.object(shell, "MAX_CHARACTERS", math.inf, create=True):
        assert_linear(read, lambda length: program + start + repeated * (length // len(repeated)) + end, size)
