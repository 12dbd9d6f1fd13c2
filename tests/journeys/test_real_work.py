"""Real tools fail in real projects. A harmless failure is continued once, and one that is half done holds."""

import json
import re
import uuid
from dataclasses import dataclass

import pytest

from bot.demo.model import Poll, Say, Step, escalated, patch, run
from tests.journeys.projects import MAKE, NODE, PYTHON, Sample
from tests.journeys.steps import REPORT
from tests.waiting import until

PYTEST = ".venv/bin/python -m pytest -q"
FIX_PYTHON = patch("*** Update File: shop.py\n@@\n-    return sum(prices[1:])\n+    return sum(prices)")
FIX_NODE = run("sed -i.old 's/.slice(1)//' shop.js && rm shop.js.old")
FIX_C = patch("*** Update File: shop.c\n@@\n-    return a - b;\n+    return a + b;")
CONFLICT = """
git checkout --quiet -b feature; echo plum,5 >> prices.csv; git commit --quiet -am 'Add plums'
git checkout --quiet -; echo fig,6 >> prices.csv; git commit --quiet -am 'Add figs'
"""
RESOLVE = r"printf 'apple,3\npear,4\nfig,6\nplum,5\n' > prices.csv && git add prices.csv"


def python(source):
    return f".venv/bin/python - <<'EOF'\n{source}\nEOF"


def sql(statements):
    return python(f"import sqlite3\nsqlite3.connect('dev.db').executescript({statements!r})")


DATABASE = sql("CREATE TABLE stock (name); INSERT INTO stock VALUES ('apple');")


def played(steps):
    """A string is a command that the model waits for, however busy the machine is."""
    return [step for it in steps for step in ((run(it, yield_time_ms=30_000), Poll()) if isinstance(it, str) else [it])]


class Job:
    """One request, in a chat that may have had others."""

    def __init__(self, chat):
        self.chat, self.path, self._earlier = chat, chat.path, len(chat.model_calls)

    async def ask(self, *steps):
        self.request = await self.chat.ask(f"Do both halves of job {uuid.uuid4().hex}.", *played(steps), *REPORT)

    @property
    def calls(self):
        return self.chat.model_calls[self._earlier :]

    @property
    def turns(self):
        return len({call.turn_id for call in self.calls})

    @property
    def shown(self):
        """Return all that the model was shown of its calls in the first turn."""
        first, *_, last = (call for call in self.calls if call.turn_id == self.calls[0].turn_id)
        return "\n".join(last.outputs[len(first.outputs) :])

    def exited_with(self, *codes):
        """On Claude Code, the model is not shown a code of 0."""
        shown = re.findall(r'(?:Process exited with code |"exit_code":|Exit code )(\d+)', self.shown)
        return [*map(int, shown)] == [code for code in codes if code or self.chat.agent == "codex"]

    async def card_of_hold(self):
        """Wait for the hold, see that nothing was continued, and return the text of its card."""
        await self.chat.held(self.request, "effect_failed")
        card = await self.chat.hears(self.request, "Unfinished: needs you")
        assert ((await self.chat.audit(self.request))["state"], self.turns) == ("held", 1)
        return card.text

    async def held_after(self, *steps):
        await self.ask(*steps)
        return await self.card_of_hold()


@pytest.fixture(scope="module", params=["direct", "code", "claude"])
def modes_chat(request, shared_world):
    """A chat is in one of Codex's tool modes, or on Claude Code. Rows share it, since a new thread is slow to start."""
    with shared_world.borrowed() as world:
        chat = world.chat(agent="claude") if request.param == "claude" else world.chat(request.param)
        (uploads := chat.path.with_name(f"{chat.path.name}-uploads")).mkdir()
        chat.set(writable_roots=[str(uploads)])
        yield chat
        assert {call.code_mode for call in chat.model_calls} <= {request.param == "code"}


@pytest.fixture
async def job(world, modes_chat):
    # A row that failed may have left a turn running.
    await until(
        lambda: not world.rows("SELECT 1 FROM turns WHERE ended_at IS NULL AND folder = ?", str(modes_chat.path))
    )
    modes_chat.project.reset()
    return Job(modes_chat)


@dataclass(frozen=True)
class Harmless:
    project: Sample
    steps: list[str | Step]
    exits: list[int]
    says: str
    """With `exits`, this output shows that the turn failed in the way that the row means."""
    excuse: str = "no_trace"
    setup: str = ""


HARMLESS = {
    "pytest is missing, then found": Harmless(
        PYTHON, [".venv/bin/python -S -m pytest", f"{PYTEST} -k empty"], [1, 0], "No module named pytest"
    ),
    "a program is missing": Harmless(PYTHON, ["venv/bin/ruff check ."], [127], "venv/bin/ruff"),
    "a file is not executable": Harmless(PYTHON, ["./slow.py"], [126], "slow.py"),
    "a test is red, then green in other words": Harmless(
        PYTHON,
        [". .venv/bin/activate && pytest -q --tb=no", FIX_PYTHON, ". .venv/bin/activate && pytest -q"],
        [1, 0],
        "1 failed, 1 passed",
    ),
    "a test is red, then the code is edited": Harmless(PYTHON, [PYTEST, FIX_PYTHON], [1], "assert 4 == 7"),
    "a test is written to be red": Harmless(
        PYTHON,
        [patch("*** Add File: tests/test_tax.py\n+from shop import tax"), f"{PYTEST} tests/test_tax.py"],
        [2],
        "cannot import name 'tax'",
    ),
    "a slow test is polled": Harmless(
        PYTHON, [run(f"{PYTEST} checks/test_slow.py", yield_time_ms=250), Poll()], [1], "1 failed"
    ),
    "a test reads a database": Harmless(
        PYTHON, [f"{PYTEST} checks/test_stock.py"], [1], "(1,) == (5,)", setup=DATABASE
    ),
    "a test reads a database with a write-ahead log": Harmless(
        PYTHON,
        [f"{PYTEST} checks/test_stock.py"],
        [1],
        "(1,) == (5,)",
        setup=f"{DATABASE}\n{sql('PRAGMA journal_mode=WAL')}",
    ),
    "a test writes temporary files": Harmless(PYTHON, [f"{PYTEST} checks/test_export.py"], [1], "'apple' == 'pear'"),
    "a script in a heredoc raises": Harmless(PYTHON, [python("import shop\nshop.total(None)")], [1], "TypeError"),
    "a script times out": Harmless(PYTHON, ["echo begun; timeout 0.3 .venv/bin/python slow.py"], [124], "begun"),
    "git knows no such revision": Harmless(PYTHON, ["git log origin/master"], [128], "unknown revision", "only_read"),
    "git has nothing to commit": Harmless(PYTHON, ["git commit -m 'Fix the total'"], [1], "nothing to commit"),
    "git has nowhere to push": Harmless(PYTHON, ["git status --short && git push"], [128], "push destination"),
    "a patch does not apply": Harmless(
        PYTHON,
        ["git apply <<'EOF'\n--- a/prices.csv\n+++ b/prices.csv\n@@ -1 +1 @@\n-fig,1\n+fig,2\nEOF"],
        [1],
        "does not apply",
    ),
    "a merge is resolved": Harmless(
        PYTHON, ["git merge feature", RESOLVE, "git commit --no-edit"], [1, 0, 0], "CONFLICT", "concluded", CONFLICT
    ),
    "a rebase is resolved": Harmless(
        PYTHON,
        ["git rebase feature", RESOLVE, "GIT_EDITOR=true git rebase --continue"],
        [1, 0, 0],
        "CONFLICT",
        "later_succeeded",
        CONFLICT,
    ),
    "a cherry-pick is resolved": Harmless(
        PYTHON,
        ["git cherry-pick feature", RESOLVE, "git commit --no-edit"],
        [1, 0, 0],
        "CONFLICT",
        "concluded",
        CONFLICT,
    ),
    "node's test is red, then the code is edited": Harmless(NODE, ["node --test", FIX_NODE], [1, 0], "fail 1"),
    "npm test is red": Harmless(NODE, ["npm test"], [1], "shop@1.0.0 test"),
    "npm has no such script": Harmless(NODE, ["npm run lint"], [1], "Missing script"),
    "node lacks a module": Harmless(NODE, ["node <<'EOF'\nrequire('left-pad')\nEOF"], [1], "Cannot find module"),
    "make builds, and its test is red": Harmless(MAKE, ["make test", FIX_C], [2], "test] Error 1"),
    "make meets a compile error": Harmless(MAKE, ["make"], [2], "check.o] Error 1", setup="echo oops >> check.c"),
    "a build links its own output": Harmless(
        MAKE, ["ln build/check build/latest && make test"], [2], "test] Error 1", setup="make"
    ),
    "make has no such target": Harmless(MAKE, ["make lint"], [2], "No rule to make target"),
}


@pytest.mark.parametrize("row", HARMLESS.values(), ids=HARMLESS)
async def test_a_harmless_failure_is_continued_once(job, row):
    row.project.create(job.path, row.setup)
    await job.ask(*row.steps)
    chat, request = job.chat, job.request
    chat.expect(patch("*** Add File: CHANGELOG.md\n+- Fix the total"), Say("All done."))
    decision = (await chat.story(request, lambda story: any(map(is_final, story["decisions"]))))["decisions"][-1]
    assert job.exited_with(*row.exits) and row.says in job.shown, job.shown
    assert decision["action"] == "dispatch", (await chat.hears(request, "Unfinished: needs you")).text
    story = await chat.reaches(request, "done")
    assert [excuse["why"] for excuse in decision["evidence"]["readback"]["excuses"]] == [row.excuse]
    assert [turn["id"] for turn in story["turns"]] == [request.id, f"{request.id}/work-1"]
    assert (job.turns, chat.read("CHANGELOG.md")) == (2, "- Fix the total\n")


def is_final(decision):
    return decision["released_by"] != "itself"


@dataclass(frozen=True)
class HalfDone:
    script: str
    """This is the project's own script, so that its text is not on the card. It fails after its last line."""
    changed: str
    setup: str = ""
    project: Sample = PYTHON


SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55"
HALF_DONE = {
    "an ignored database": HalfDone(
        sql("ALTER TABLE stock ADD price; ALTER TABLE orders ADD price;"), "dev.db", DATABASE
    ),
    "a new ignored file": HalfDone("echo DEBUG=1 > .env", ".env"),
    "a file in a new folder": HalfDone(
        "mkdir -p out/2026/12; echo apple > out/2026/12/sold.csv", "out/2026/12/sold.csv"
    ),
    "a deletion": HalfDone("rm prices.csv", "prices.csv"),
    "a rename": HalfDone("mv prices.csv costs.csv", "costs.csv"),
    "a renamed folder": HalfDone("mv checks probes", "probes"),
    "a git ref": HalfDone("git tag v1.0", "refs/tags/v1.0"),
    "a stash": HalfDone('git stash store "$(git stash create)"', "refs/stash", "echo fig,6 >> prices.csv"),
    "the same size and mtime": HalfDone(
        python(
            "import os\nwas = os.stat('prices.csv')\n"
            "with open('prices.csv', 'r+') as file: file.write('APPLE')\n"
            "os.utime('prices.csv', ns=(was.st_atime_ns, was.st_mtime_ns))"
        ),
        "prices.csv",
    ),
    "a mode": HalfDone("chmod +x shop.py", "shop.py"),
    "a write through mmap": HalfDone(
        python("import mmap\nwith open('prices.csv', 'r+b') as file: mmap.mmap(file.fileno(), 0)[:5] = b'APPLE'"),
        "prices.csv",
    ),
    "a write through a hard link in a cache": HalfDone(
        "echo fig,6 >> __pycache__/link", "__pycache__/link", "mkdir __pycache__; ln prices.csv __pycache__/link"
    ),
    "a writable root": HalfDone('echo apple > "$PWD-uploads/sold.csv"', "sold.csv"),
    "a tracked file under build": HalfDone(
        "echo 2 > build/version.txt",
        "build/version.txt",
        "mkdir build; echo 1 > build/version.txt; git add --force build; git commit --quiet -m 'Add the version'",
        MAKE,
    ),
    "a planted CACHEDIR.TAG": HalfDone(
        f"echo '{SIGNATURE}' > data/CACHEDIR.TAG; echo pear >> data/sold.db",
        "data/sold.db",
        "mkdir data; echo apple > data/sold.db",
    ),
    "an unresolved merge": HalfDone("git merge feature >/dev/null", "prices.csv", CONFLICT),
    "an unresolved rebase": HalfDone("git rebase feature >/dev/null 2>&1", "prices.csv", CONFLICT),
    "a version that npm raised": HalfDone("npm version patch --no-git-tag-version", "package.json", project=NODE),
}


@pytest.mark.parametrize("row", HALF_DONE.values(), ids=HALF_DONE)
async def test_a_failure_that_is_half_done_holds_and_its_file_is_named(job, row):
    (job.path / "task.sh").write_text(f"{row.script}\necho 'The next step failed.'; exit 1\n")
    row.project.create(job.path, row.setup)
    card = await job.held_after("sh task.sh")
    assert [
        words for words in ("sh task.sh", "Exit code: 1", "The next step failed.", row.changed) if words not in card
    ] == []
    assert row.changed not in job.shown


async def test_a_rebase_that_is_only_looked_at_holds(job):
    PYTHON.create(job.path, CONFLICT)
    card = await job.held_after("git rebase feature", "git rebase --show-current-patch")
    assert "git rebase feature" in card and job.exited_with(1, 0)


async def test_a_patch_that_fails_part_way_holds(job):
    if job.chat.agent != "codex":
        pytest.skip("only Codex changes several files in one call")
    PYTHON.create(job.path)
    card = await job.held_after(patch("*** Add File: tax.py\n+RATE = 7\n*** Add File: shop.py/rate.py\n+RATE = 7"))
    assert "tax.py" in card and job.chat.read("tax.py") == "RATE = 7\n"


async def test_a_failure_shares_the_trace_of_a_writer_in_the_background(job):
    signal = f'"${{TMPDIR:-/tmp}}/carryon-{uuid.uuid4().hex}"'
    writer = f"until [ -e {signal} ]; do sleep 0.05; done; echo apple > sold.csv; rm {signal}"
    failing = f"touch {signal}; while [ -e {signal} ]; do sleep 0.05; done; exit 1"
    (job.path / "export.sh").write_text(writer)
    assert "sold.csv" in await job.held_after(run("sh export.sh", yield_time_ms=250), failing)


async def test_a_command_that_is_left_out_of_the_history_holds(job):
    if job.chat.agent != "codex":
        pytest.skip("only Codex leaves commands out of its history")
    (job.path / "task.sh").write_text("echo apple > sold.csv; echo 'Permission denied'; exit 1")
    # Codex leaves it out only if it fails within a moment. A busy machine may never be that quick.
    for _ in range(8):
        job = Job(job.chat)
        assert "sold.csv" in await job.held_after(". ./task.sh")
        async with job.chat.world.another_client() as codex:
            newest = await codex.call("thread/turns/list", threadId=job.calls[0].thread_id, itemsView="full", limit=1)
        if "commandExecution" not in json.dumps(newest):
            return
    pytest.skip("the work held each time, but Codex never left the command out of its history")


async def test_a_red_test_holds_if_it_was_let_out_of_the_sandbox(job):
    PYTHON.create(job.path)
    await job.ask(escalated(PYTEST), Poll())
    await job.chat.click(await job.chat.hears(job.request, "outside the sandbox"), "Allow")
    assert PYTEST in await job.card_of_hold() and job.exited_with(1)


async def test_a_red_test_holds_if_it_had_the_network(job):
    job.chat.set(network=True)
    PYTHON.create(job.path)
    assert PYTEST in await job.held_after(PYTEST) and job.exited_with(1)
