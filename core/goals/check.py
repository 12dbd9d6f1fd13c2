"""Running a project's `check` command in its sandbox, when a goal's turn has claimed to be done.

A check that a crash has cut short is run again from its start.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from config.live import LiveConfig
from core.access import rule
from core.agents.errors import CannotStart
from core.goals import actions as goal_actions
from core.requests.cancellation import Halted, unless_halted
from core.sandbox.boundary import CannotConfine
from core.sandbox.repository.guard import Guard
from core.sandbox.sandboxes import Sandboxes
from core.sandbox.subprocesses import DidNotFinish
from core.turns import outcome
from core.turns.next_turn import TurnJob
from core.workspace.git import GitFailed
from storage.db.database import Database
from storage.queries import witness
from storage.tables import Turn
from storage.values import CheckResult

OUTPUT_BYTES = 3000


@dataclass(frozen=True)
class Checker:
    db: Database
    config: LiveConfig
    sandboxes: Sandboxes
    guard: Guard

    async def run(self, job: TurnJob, turn: Turn) -> None:
        settings, name, result = await self.config.current(), job.session.project, None
        project = await self.db.read(rule.project_of, settings, job.request.owner, job.session)
        if not project or name not in settings.local_projects:
            return await self.db.write(goal_actions.refuse_check, turn)
        if project.check and job.request.stopping_since is None:
            with contextlib.suppress(Halted):
                checking = self._check(name, project.check, turn, settings.deadlines.check_seconds)
                result = await unless_halted(self.db, job.request.id, checking)
        await self.guard.check(turn.folder, close=False)  # The check has run code that the agent wrote.
        witnessed = await self.db.read(witness.calls, turn, [turn.native_id or ""])
        steps = outcome.open_steps(witnessed, self.sandboxes.agent.kind_of)
        return await self.db.write(goal_actions.finish_check, turn, result, steps, settings.continuation.delay_seconds)

    async def _check(self, project: str, command: str, turn: Turn, seconds: float) -> CheckResult:
        try:
            sandbox = await self.sandboxes.for_turn(project, Path(turn.folder))
            if sandbox.access.writable:
                await self.guard.open(sandbox.access, turn.request_id)
            ran = await self.sandboxes.agent.run_command(sandbox, command, seconds, OUTPUT_BYTES)
        except DidNotFinish as error:
            return CheckResult(command, None, f"It {error}.")
        except (CannotConfine, CannotStart, GitFailed) as error:
            return CheckResult(command, None, f"It could not be run: {error}")
        return CheckResult(command, ran.code, ran.output.decode(errors="replace"))
