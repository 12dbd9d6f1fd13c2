"""Cleaning up after a runtime, on real processes. Only failures of the system itself are staged."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
from dataclasses import FrozenInstanceError, asdict, replace
from pathlib import Path

import psutil
import pytest

from core.runtime import actions as runtime_actions
from core.runtime import cleanup, process, process_tree
from core.runtime.process import Child, Domain, Process, ProcessEntry
from core.runtime.process_tree import Code, Tree
from storage.db.database import Database
from storage.queries import runtimes
from storage.tables import Runtime
from tests.waiting import until

MARK = "the-mark-of-this-service"


@pytest.fixture
def start(tmp_path):
    """Runs a shell script, and returns it with all that descends from it once that many `sleep`s are there."""
    started = []

    async def start(script, sleeps=1):
        child = Child(["/bin/sh", "-c", script], dict(os.environ), tmp_path, tmp_path / "codex.log")
        child.release()
        started.append(child.process)

        def descendants():
            found = psutil.Process(child.process.pid).children(recursive=True)
            return sum(each.name() == "sleep" for each in found) >= sleeps and found

        found = [identify(each.pid) for each in await until(descendants)]
        started.extend(found)
        return Tree(Domain.here(), child.process, frozenset(found), MARK)

    yield start
    for each in started:
        each.send(signal.SIGKILL)


def identify(pid):
    return Process(pid, process.look_up(pid).birth)


async def lose(kept):
    kept.root.send(signal.SIGKILL)
    await until(lambda: not kept.root.alive)


async def end(kept, found=None):
    async def keep(new):
        assert all(each.alive for each in new), "it must be on record before it is signalled"
        (found if found is not None else set()).update(new)

    return await process_tree.end(kept, keep)


async def test_a_living_tree_is_asked_to_end_and_then_made_to(start):
    kept = await start("setsid sleep 600 & wait")
    attempt = await end(replace(kept, descendants=frozenset()))
    assert (attempt.code, attempt.gone, attempt.signals) == (Code.REFRESHED, True, ("SIGTERM", "SIGKILL"))
    assert not any(each.alive for each in kept.kept)


async def test_a_launcher_that_exits_first_proves_nothing_and_its_captured_child_vouches_for_more(start):
    kept = await start("setsid sh -c 'setsid sleep 600 & wait' & wait")
    (child,) = (each for each in kept.descendants if psutil.Process(each.pid).name() == "sh")
    await lose(kept)
    assert all(each.alive for each in kept.descendants)
    attempt = await end(replace(kept, descendants=frozenset({child})), found := set())
    assert (attempt.code, attempt.gone, found) == (Code.REFRESHED, True, kept.descendants - {child})
    assert set(attempt.pids) == {each.pid for each in kept.descendants}
    assert not any(each.alive for each in kept.descendants)


async def test_a_reused_pid_is_not_signalled_and_vouches_for_nobody(start):
    strangers = await start("sleep 600 & wait")
    attempt = await end(
        replace(strangers, root=Process(strangers.root.pid, "an earlier birth"), descendants=frozenset())
    )
    assert (attempt.code, attempt.gone, attempt.pids, attempt.signals) == (Code.REFRESHED, True, (), ())
    assert all(each.alive for each in strangers.kept)


@pytest.mark.parametrize("marked", [True, False])
async def test_an_uncaptured_helper_in_its_session_is_ended_only_if_it_bears_the_mark(start, marked):
    kept = await start(f"sh -c 'sleep 600; :' {MARK if marked else 'another'} & wait")
    await lose(kept)
    assert (await end(replace(kept, descendants=frozenset()))).gone
    assert {each.alive for each in kept.descendants} == {not marked}


@pytest.mark.parametrize(("mark", "orphan"), [(MARK, True), ("another", True), (MARK, False)])
async def test_a_sandbox_helper_in_another_session_is_ended_only_if_it_is_ours_and_an_orphan(start, mark, orphan):
    kept = await start("sleep 600 & wait")
    other = await start(f"""bash -c 'exec -a bwrap sh -c "sleep 600; :" --die-with-parent {mark}' & wait""")
    await lose(kept)
    if orphan:
        await lose(other)
    assert (await end(kept)).gone and all(each.alive for each in other.descendants)
    assert (await end(replace(kept, own_mark=True))).gone
    assert {each.alive for each in other.descendants} == {not (mark == MARK and orphan)}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda kept: {"root": Process(kept.root.pid, "")}, Code.ORIGINAL_IDENTITY_INCOMPLETE),
        (lambda kept: {"domain": Domain("", "", "")}, Code.ORIGINAL_IDENTITY_INCOMPLETE),
        (lambda kept: {"domain": replace(kept.domain, namespace="pid:[1]")}, Code.BIRTH_DOMAIN_MISMATCH),
        (lambda kept: {"domain": replace(kept.domain, host="another", boot="another")}, Code.BIRTH_DOMAIN_MISMATCH),
        (
            lambda kept: {"descendants": frozenset(Process(each.pid, "earlier") for each in kept.descendants)},
            Code.IDENTITY_CONFLICT,
        ),
    ],
)
async def test_in_doubt_nothing_is_signalled_or_proven(start, change, code):
    kept = await start("sleep 600 & wait")
    attempt = await end(replace(kept, **change(kept)), found := set())
    assert (attempt.code, attempt.gone, attempt.signals, found) == (code, False, (), set())
    assert all(each.alive for each in kept.kept)


async def test_a_reboot_of_the_same_host_proves_the_exit(start):
    strangers = await start("sleep 600 & wait")
    attempt = await end(replace(strangers, domain=replace(strangers.domain, boot="an earlier boot")))
    assert (attempt.gone, attempt.signals, strangers.root.alive) == (True, (), True)


async def test_a_partial_tree_is_not_accepted(start, monkeypatch):
    kept = await start("sleep 600 & wait")
    (child,), table = kept.descendants, process.table
    monkeypatch.setattr(process, "table", lambda: table() | {child.pid: ProcessEntry(parent=kept.root.pid)})
    attempt = await end(replace(kept, descendants=frozenset()))
    assert (attempt.code, attempt.gone, kept.root.alive) == (Code.CURRENT_IDENTITY_INCOMPLETE, False, True)


async def test_without_a_process_table_only_the_absence_of_every_pid_is_proof(start, monkeypatch):
    kept = await start("sleep 600 & wait")

    def unreadable():
        raise OSError(errno.EMFILE, "Too many open files", "/a/secret/path")

    monkeypatch.setattr(process, "table", unreadable)
    attempt = await end(kept)
    assert (attempt.code, attempt.gone, attempt.errno) == (Code.CAPTURE_UNAVAILABLE, False, "EMFILE")
    assert "secret" not in str(attempt)
    with subprocess.Popen(["true"]) as exited:
        pass
    assert (await end(replace(kept, root=Process(exited.pid, "a birth"), descendants=frozenset()))).gone


async def test_a_child_that_is_never_released_never_runs(tmp_path):
    child = Child(["touch", "ran"], dict(os.environ), tmp_path, tmp_path / "codex.log")
    child.release(run=False)
    await until(lambda: not child.process.alive)
    assert not (tmp_path / "ran").exists()


async def test_a_refused_termination_keeps_the_record_and_only_the_latest_attempt_is_kept(start, tmp_path, monkeypatch):
    kept = await start(f"sh -c 'sleep 600; :' {MARK} & wait")
    db = Database.open(tmp_path / "carryon.db")
    row = Runtime(**asdict(kept.root), domain=asdict(kept.domain), socket=str(Path(tmp_path, "s")), launch_sha256="")
    await cleanup.capture(db, await db.write(runtime_actions.mark_started, row))
    await lose(kept)

    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    with monkeypatch.context() as patched:
        patched.setattr(Process, "send", refuse)
        attempt = await cleanup.clean_up(db, row.id)
    assert (attempt.code, attempt.gone, attempt.errno) == (Code.REFRESHED, False, "EPERM")
    assert set(attempt.survivors) == {each.pid for each in kept.descendants}
    assert await db.read(runtimes.unproven, "codex", "") == "refreshed"
    stored = str((await db.read(runtimes.current, "codex")).diagnostic)
    assert not any(secret in stored for secret in ("sleep", MARK, *(each.birth for each in kept.kept)))
    with pytest.raises(FrozenInstanceError):
        attempt.gone = True

    monkeypatch.setattr(cleanup, "log", type("FailingObserver", (), {"info": refuse})())
    assert (await cleanup.clean_up(db, row.id)).gone
    closed = await db.read(runtimes.get, row.id)
    assert (closed.ending, closed.diagnostic["errno"], closed.diagnostic["survivors"]) == ("lost", None, [])
    assert not any(each.alive for each in kept.descendants)
    await db.aclose()


@pytest.fixture
async def db(tmp_path):
    async with contextlib.aclosing(Database.open(tmp_path / "carryon.db")) as db:
        yield db


async def from_another_container(db, kept, folder, **more):
    domain = asdict(replace(kept.domain, host="earlier/", namespace="pid:[1]"))
    row = Runtime(**asdict(kept.root), domain=domain, socket=str(folder / "s"), launch_sha256="", **more)
    return await db.write(runtime_actions.mark_started, row)


async def test_an_idle_runtime_from_another_container_is_closed_only_once_its_lock_is_released(start, db, tmp_path):
    kept = await start("sleep 600 & wait")
    row = await from_another_container(db, kept, tmp_path)
    attempt = await cleanup.clean_up(db, row.id)
    assert (attempt.sign, attempt.signals, kept.root.alive) == ("lock_held", (), True)
    assert await db.read(runtimes.unproven, "codex", "") == "birth_domain_mismatch"

    await lose(kept)
    attempt = await cleanup.clean_up(db, row.id)
    assert (attempt.sign, attempt.gone, attempt.signals) == ("lock_released", False, ())
    assert ((await db.read(runtimes.get, row.id)).ending, await db.read(runtimes.unproven, "codex", "")) == (
        "lost",
        None,
    )
    assert all(each.alive for each in kept.descendants)


@pytest.mark.parametrize("lock", ["none", "another runtime's"])
async def test_one_from_the_first_release_has_no_lock_and_is_closed_once_its_socket_is_silent(
    start, db, tmp_path, lock
):
    kept = await start("sleep 600 & wait")
    await lose(kept)
    if lock == "none":
        (tmp_path / "codex.lock").unlink()
    row = await from_another_container(db, replace(kept, root=Process(kept.root.pid, "earlier")), tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        server.listen()
        assert (await cleanup.clean_up(db, row.id)).sign == "socket_answers"
        assert await db.read(runtimes.current, "codex")
    assert (await cleanup.clean_up(db, row.id)).sign == "socket_silent"
    assert await db.read(runtimes.current, "codex") is None


async def test_one_that_the_first_release_already_doubted_may_have_had_work_in_flight(start, db, tmp_path):
    await lose(kept := await start("sleep 600 & wait"))
    row = await from_another_container(db, kept, tmp_path, diagnostic={"code": "birth_domain_mismatch", "gone": False})
    assert (await cleanup.clean_up(db, row.id)).sign == "lock_released"
    assert await db.read(runtimes.unproven, "codex", "") == "birth_domain_mismatch"
