"""Small real projects in Python, Node and C. Each has a function that is wrong, and a test that shows it."""

import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Sample:
    files: dict[str, str]
    programs: tuple[str, ...] = ()
    """Its tests are skipped if one of these is missing."""

    def create(self, folder, setup=""):
        """Write and commit the files. `setup` is a shell script that is run afterwards."""
        if missing := [program for program in self.programs if not shutil.which(program)]:
            pytest.skip(f"needs {', '.join(missing)} on PATH")
        for name, text in self.files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        script = f"git add --all; git commit --quiet --message 'Add the code'\n{setup}"
        ran = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr


# The project's environment leads to the interpreter that runs these tests, without the plugins that slow its start.
_PYTHON = f"#!/bin/sh\nPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec {shlex.quote(sys.executable)}"

PYTHON = Sample(
    {
        ".gitignore": ".venv/\n__pycache__/\n.pytest_cache/\n*.db\n.env\n",
        ".venv/bin/python": f'{_PYTHON} "$@"\n',
        ".venv/bin/pytest": f'{_PYTHON} -m pytest "$@"\n',
        ".venv/bin/activate": 'export PATH="$PWD/.venv/bin:$PATH"\n',
        "pytest.ini": "[pytest]\ntestpaths = tests\n",
        "shop.py": "def total(prices):\n    return sum(prices[1:])\n",
        "slow.py": "import time\n\ntime.sleep(600)\n",
        "prices.csv": "apple,3\npear,4\n",
        "tests/test_shop.py": (
            "from shop import total\n\n"
            "def test_empty():\n    assert total([]) == 0\n\n"
            "def test_total():\n    assert total([3, 4]) == 7\n"
        ),
        "checks/test_slow.py": "import time\n\ndef test_slow():\n    time.sleep(1)\n    assert 'slow' == 'quick'\n",
        "checks/test_stock.py": (
            "import sqlite3\n\n"
            "def test_stock():\n"
            "    assert sqlite3.connect('dev.db').execute('SELECT count(*) FROM stock').fetchone() == (5,)\n"
        ),
        "checks/test_export.py": (
            "def test_export(tmp_path):\n"
            "    (tmp_path / 'out.csv').write_text('apple')\n"
            "    assert (tmp_path / 'out.csv').read_text() == 'pear'\n"
        ),
    }
)

NODE = Sample(
    {
        ".gitignore": "node_modules/\n",
        "package.json": '{"name": "shop", "version": "1.0.0", "scripts": {"test": "node shop.test.js"}}\n',
        ".npmrc": "update-notifier=false\n",
        "shop.js": "exports.total = (prices) => prices.slice(1).reduce((a, b) => a + b, 0);\n",
        "shop.test.js": (
            "const assert = require('node:assert');\n"
            "require('node:test')('total', () => assert.strictEqual(require('./shop').total([3, 4]), 7));\n"
        ),
    },
    programs=("node", "npm"),
)

MAKE = Sample(
    {
        ".gitignore": "build/\n",
        "Makefile": (
            "build/check: build/shop.o build/check.o\n\tcc -o $@ $^\n\n"
            "build/%.o: %.c\n\tmkdir -p build\n\tcc -c -o $@ $<\n\n"
            "test: build/check\n\tbuild/check\n"
        ),
        "shop.c": "int total(int a, int b) {\n    return a - b;\n}\n",
        "check.c": "int total(int, int);\nint main(void) { return total(3, 4) != 7; }\n",
    },
    programs=("make", "cc"),
)
