import pytest

from core.shell import identity, only_reads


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
