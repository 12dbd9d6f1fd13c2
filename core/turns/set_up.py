"""Running a project's `setup` command in a session's worktree, before the first turn that may need it.

Meanwhile the request stays queued, and its session takes no slot. Only success is remembered, so a set-up that has
failed, was stopped or was cut short by a crash is run again from its start.
"""

import asyncio
from pathlib import Path

from config.live import LiveConfig
from config.settings import Settings
from core.requests.cancellation import unless_halted
from core.sandbox.repository.guard import Guard
from core.sandbox.sandboxes import Sandboxes
from core.sandbox.subprocesses import DidNotFinish
from core.turns import actions as turn_actions
from core.turns.next_turn import TurnJob
from core.turns.preparation import NotReady, Preparation, explained
from core.workspace import git, worktrees
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Database, Topic, Tx
from storage.states import Failure, NoticeKind, State
from storage.tables import Request, Session
from storage.values import CheckResult

OUTPUT_BYTES = 3000


class SetUps:
    def __init__(
        self, db: Database, config: LiveConfig, preparation: Preparation, sandboxes: Sandboxes, guard: Guard
    ) -> None:
        self._db, self._config, self._preparation = db, config, preparation
        self._sandboxes, self._guard = sandboxes, guard
        self.sessions: set[int] = set()
        """These sessions are being set up. The scheduler passes over them."""

    async def needed_for(self, job: TurnJob) -> bool:
        """An /ask needs no set-up, and so also works where that fails."""
        settings, session = await self._config.current(), job.session
        project = settings.local_projects.get(session.project)
        if not (project and project.runs_setup) or job.request.is_ask or job.brief.content.compact:
            return False
        folder = worktrees.folder_of(settings, session, project)
        return not (session.set_up and session.worktree == str(folder) and git.top(folder) == folder)

    async def run(self, job: TurnJob) -> None:
        """Raise `Halted` if the request is stopped or recalled first."""
        self.sessions.add(job.session.id)
        self._db.wake([Topic.TURNS])
        try:
            await unless_halted(self._db, job.request.id, self._set_up(job))
        except NotReady as error:
            await self._db.write(
                turn_actions.fail_to_start, job.request.id, error.cause, error.detail, False, error.ran
            )
        finally:
            self.sessions.discard(job.session.id)

    async def _set_up(self, job: TurnJob) -> None:
        settings = await self._config.current()
        project, folder = await self._preparation.workplace(job, settings)
        if not (project.runs_setup and project.setup):
            return
        telling = asyncio.create_task(self._tell_if_slow(job.request.id, settings.chat.progress_seconds))
        try:
            with explained(job.session):
                result = await self._run_command(job, folder, project.setup, settings)
        finally:
            telling.cancel()
        await self._guard.check(str(folder), close=False)  # The command may have run code that an agent committed.
        await self._db.write(_finish, job.request.id, result)

    async def _run_command(self, job: TurnJob, folder: Path, command: str, settings: Settings) -> CheckResult:
        try:
            sandbox = await self._sandboxes.for_turn(job.session.project, folder)
            await self._guard.open(sandbox.access, job.request.id)
            seconds = settings.deadlines.setup_seconds
            ran = await self._sandboxes.agent.run_command(sandbox, command, seconds, OUTPUT_BYTES)
        except DidNotFinish as error:
            return CheckResult(command, None, f"{error.output.decode(errors='replace').rstrip()}\nIt {error}.".lstrip())
        return CheckResult(command, ran.code, ran.output.decode(errors="replace"))

    async def _tell_if_slow(self, request_id: str, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await self._db.write_retrying(_tell_of_wait, request_id)


def _tell_of_wait(tx: Tx, request_id: str) -> None:
    if (request := tx.get_one(Request, request_id)).state is State.QUEUED:
        request.queued_behind = True  # Its message may be edited while it waits.
        turn_actions.report_stall(tx, request_id, NoticeKind.SETTING_UP)


def _finish(tx: Tx, request_id: str, result: CheckResult) -> None:
    session = tx.get_one(Session, tx.get_one(Request, request_id).session_id)
    session.set_up = result.passed
    journal.keep(tx, RecordKind.SET_UP, request_id, result, session=session.id, exit_code=result.exit_code)
    if not result.passed:
        turn_actions.fail_to_start(tx, request_id, Failure.SET_UP, "", ran=result)
