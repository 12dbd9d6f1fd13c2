"""This worker carries out the chat commands that need the agent."""

import asyncio
import shlex
from collections.abc import Mapping
from dataclasses import asdict

from config.live import LiveConfig
from core.agents.errors import AgentError, CannotStart, Refused
from core.commands import deferred, handoff
from core.evidence import Gap, Source, Sources
from core.forks import proposals, reviews
from core.requests import source_check, source_messages
from core.runtime import cleanup
from core.runtime.manager import RuntimeManager, Unproven
from core.sandbox.boundary import CannotConfine
from core.sandbox.sandboxes import Sandboxes
from core.sessions import models
from core.terminals import actions as terminal_actions
from core.terminals.worker import look_at
from core.turns import steering
from core.workspace import git, worktrees
from core.workspace.inspect import WorkingTree
from storage import notice_types
from storage.db.database import Database
from storage.queries import agents, deferred_commands, requests, sessions, steers, terminals
from storage.states import DeferredKind, NoticeKind
from storage.tables import DeferredCommand
from storage.values import ModelChoice

LOOK_SECONDS = 0.05
_DEFAULT = ("default", "默认")


class DeferredWorker:
    def __init__(
        self,
        db: Database,
        config: LiveConfig,
        runtime: RuntimeManager,
        sandboxes: Sandboxes,
        runtimes: Mapping[str, RuntimeManager],
        sources: Sources,
    ) -> None:
        """A chat's terminals may be in any of `runtimes`, since they outlast /new and /project."""
        self._sources = sources
        self._db, self._config, self._runtime, self._sandboxes = db, config, runtime, sandboxes
        self._runtimes = runtimes

    async def step(self, command_id: int) -> None:
        if not (command := await self._db.read(deferred_commands.due, command_id)):
            return
        with_own_deadlines = {
            DeferredKind.RESTART: self._restart,
            DeferredKind.FORCE_RESTART: self._restart,
            DeferredKind.DIFF: self._diff,
            DeferredKind.FIX: self._fix,
        }
        if command.kind in with_own_deadlines:
            await with_own_deadlines[command.kind](command)
            return
        handlers = {
            DeferredKind.LIST_TERMINALS: self._list,
            DeferredKind.KILL_TERMINAL: self._kill,
            DeferredKind.STEER: self._steer,
            DeferredKind.PASS_ON: self._pass_on,
            DeferredKind.MODEL: self._model,
            DeferredKind.HANDOFF: self._hand_off,
        }
        try:
            async with asyncio.timeout(self._config.settings.deadlines.interrupt_seconds):
                await handlers[command.kind](command)
        except (AgentError, TimeoutError):
            killing = command.kind is DeferredKind.KILL_TERMINAL
            await self._db.write(
                deferred.close, command, NoticeKind.KILL_UNCONFIRMED if killing else NoticeKind.NO_ANSWER
            )

    async def _list(self, command: DeferredCommand) -> None:
        await self._note_terminals(command)
        await self._db.write(deferred.reply_with_terminals, command, self._config.settings)

    async def _note_terminals(self, command: DeferredCommand) -> None:
        """Finished turns' terminals are on record. Those of a running turn are known only to the agent."""
        if turn := await self._db.read(deferred.running_turn, command):
            runtime = self._runtimes[await self._db.read(agents.of_turn, turn.id)]
            running = await (await runtime.attach(start=False)).running_calls(turn.thread_id)
            await runtime.spool.collect()
            await self._db.write(terminal_actions.note, turn, running)

    async def _kill(self, command: DeferredCommand) -> None:
        """The terminal's end is reported like any other, once the agent shows it."""
        await self._note_terminals(command)
        if not (target := await self._db.write(deferred.aim, command, self._config.settings)):
            return
        while live := await self._db.read(terminals.get, target):
            runtime = self._runtimes[live.runtime.agent]
            if live.runtime.in_service:
                connection = await runtime.attach(start=False)
                await connection.end_calls(live.turn.thread_id, [live.terminal.call_id])
            await look_at(self._db, runtime, target)
            await asyncio.sleep(LOOK_SECONDS)
        await self._db.write(deferred.close, command)

    async def _steer(self, command: DeferredCommand) -> None:
        sent = await steering.send(self._db, self._runtime, deferred_commands.origin_of(command).message_id)
        await self._db.write(deferred.close, command, NoticeKind.STEERED if sent else None)

    async def _pass_on(self, command: DeferredCommand) -> None:
        """If the message cannot be checked for an edit just now, it is not sent, and so runs as its own request."""
        origin = deferred_commands.origin_of(command)
        request, content = await self._db.read(requests.with_content, origin.message_id)
        source = await source_messages.check(self._sources, request.source_id, request.owner, origin.chat_id, content)
        if source in (Source.CHANGED, Source.RECALLED):
            await self._db.write(source_check.drop, request.id, source is Source.RECALLED)
        elif source is not Gap.SOURCE_UNREACHABLE:
            await steering.send(self._db, self._runtime, steers.id_for(request.id))
        await self._db.write(deferred.close, command)

    async def _model(self, command: DeferredCommand) -> None:
        assert command.target
        settings, session = self._config.settings, await self._db.read(sessions.get, command.target)
        connection, default = await self._runtime.attach(), ModelChoice()
        offered = await connection.models()
        if project := settings.local_projects.get(session.project):
            agents_own = await connection.default_model(worktrees.present_folder(settings, session, project))
            default = models.default_of(session, project, agents_own)
        match (await self._db.read(deferred_commands.argument_of, command)).split():
            case [word] if word.lower() in _DEFAULT:
                reply = notice_types.Model("default", default.model, default.effort)
                await self._db.write(deferred.choose_model, command, ModelChoice(), reply)
            case [name, *rest] if name.lower() not in _DEFAULT and (
                not rest or (len(rest) == 1 and rest[0].lower() in offered.get(name, self._runtime.agent.efforts))
            ):
                effort = rest[0].lower() if rest else offered.get(name, [None])[0]
                reply = notice_types.Model("chosen" if name in offered else "unlisted", name, effort, default=default)
                await self._db.write(deferred.choose_model, command, ModelChoice(name, effort), reply)
            case words:
                now = models.in_use(session, default)
                reply = notice_types.Model("unclear" if words else "listed", now.model, now.effort, offered, default)
                await self._db.write(deferred.close, command, reply)

    async def _diff(self, command: DeferredCommand) -> None:
        settings, session = self._config.settings, await self._db.read(sessions.get, command.target or 0)
        changes = None
        try:
            if project := settings.local_projects.get(session.project):
                folder = worktrees.present_folder(settings, session, project)
                async with asyncio.timeout(settings.deadlines.interrupt_seconds):
                    tree = await WorkingTree.of(self._sandboxes, session.project, folder)
                    changes = await tree.changes() if tree else None
        except (git.GitFailed, CannotConfine, CannotStart, TimeoutError):
            await self._db.write(deferred.close, command, NoticeKind.DIFF_UNREADABLE)
        else:
            shown = notice_types.Changes(**asdict(changes)) if changes else None
            await self._db.write(deferred.close, command, notice_types.Diff(shown))

    async def _fix(self, command: DeferredCommand) -> None:
        review = await self._db.read(deferred_commands.argument_of, command)
        await reviews.recheck(self._db, self._config.settings, await self._db.read(proposals.folder_of, review))
        await self._db.write(proposals.fix, command, review)

    async def _hand_off(self, command: DeferredCommand) -> None:
        settings, session = self._config.settings, await self._db.read(sessions.get, command.target or 0)
        assert session.thread_id

        async def refuse(why: notice_types.HandoffObstacle) -> None:
            await self._db.write(deferred.close, command, notice_types.NotHandedOff(why))

        if not (project := settings.local_projects.get(session.project)):
            return await refuse("folder")
        try:
            folder = shlex.quote(str(await worktrees.enter(self._db, self._sandboxes, session, project)))
            if not await (connection := await self._runtime.attach()).has_history(session.thread_id):
                return await refuse("lost")
            if not await connection.unload_if_idle(session.thread_id, _always):
                return await refuse("busy")
        except Refused:
            return await refuse("attached")
        except (git.GitFailed, CannotConfine, OSError):
            return await refuse("folder")
        line = f"cd {folder} && {self._runtime.agent.resume_command(session.thread_id)}"
        return await self._db.write(handoff.finish, command, line)

    async def _restart(self, command: DeferredCommand) -> None:
        if command.target and not await self._runtime.is_over(command.target):
            force = command.kind is DeferredKind.FORCE_RESTART
            await cleanup.stop(self._db, command.target, by=deferred_commands.origin_of(command).sender, override=force)
        try:
            await self._runtime.attach()
        except CannotStart as error:
            await self._db.write(deferred.close, command, notice_types.Restarted("failed", detail=str(error)))
            return
        except Unproven:
            pass
        await self._db.write(deferred.finish_restart, command)


async def _always() -> bool:
    return True
