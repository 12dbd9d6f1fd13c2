"""The interface's `Connection`, on one connection to Codex's app-server."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from core.agents import changes
from core.agents.base import AgentConfig, ReadWitness
from core.agents.codex import checks, features, history, login, profiles, proxy, rollout, translate, unlisted
from core.agents.codex.activity import Activities
from core.agents.codex.forks import CodexForks, mode
from core.agents.codex.grants import Grants
from core.agents.codex.home import Home
from core.agents.codex.profiles import Profile
from core.agents.codex.rpc import CALL_SECONDS, INTERRUPT_SECONDS, Incoming, RpcConnection, pages
from core.agents.codex.threads import Threads
from core.agents.errors import CannotStart
from core.agents.types import (
    Activity,
    Bookmark,
    Call,
    History,
    Sandbox,
    StartPoint,
    Thread,
    ThreadSpec,
    TurnRef,
    TurnView,
)
from core.digest import sha256
from storage.states import Purpose, TurnStatus
from storage.values import ModelChoice, Prompt

LOOK_SECONDS = 0.05
INSTRUCTIONS = """

An escalated command does not get the network; ask for that with `request_permissions`. The sandbox also hides \
Codex's home. Read a skill that is listed under that home's `skills` folder from the same place under `$SKILLS_COPY`. \
Each image that you generate is sent to the chat by itself. Commands cannot read it where it is saved."""

_UNLOADED = ("thread/closed", "thread/archived")


class CodexConnection:
    def __init__(self, runtime_id: int, rpc: RpcConnection, config: AgentConfig, hook: str) -> None:
        self.runtime_id, self._rpc, self._config, self._hook = runtime_id, rpc, config, hook
        self._threads, self._activities = Threads(rpc), Activities()
        self.forks = CodexForks(rpc, self._threads.loaded, self._profile_of)
        self.grants = Grants(rpc, self._threads)
        self._profiles: dict[str, Profile] = {}
        """Each thread's next turn names the profile with which that thread was last opened."""
        self._switches: dict[str, bool] | None = None
        self._key: str | None = None
        self._announced: dict[str, Any] = {}
        self._failed_servers: dict[str, list[str]] = {}
        self._changes = changes.Changes()
        rpc.listening.add_done_callback(self._changes.announce_all)

    @property
    def closed(self) -> asyncio.Future[None]:
        return self._rpc.listening

    async def close(self) -> None:
        await self._rpc.close()

    def hear(self, message: Incoming) -> None:
        if not (isinstance(message.params, dict) and (thread_id := message.params.get("threadId"))):
            return
        self._activities.note(thread_id, message)
        self.forks.hear(thread_id, message)
        self.grants.hear(thread_id, message)
        if message.method == "mcpServer/startupStatus/updated" and message.params["status"] == "failed":
            self._failed_servers.setdefault(thread_id, []).append(message.params["name"])
        if message.method in _UNLOADED:
            self._failed_servers.pop(thread_id, None)
            self._threads.subscribed.pop(thread_id, None)
        if message.method in ("turn/completed", *_UNLOADED) and self._changes.announce(thread_id):
            self._announced[thread_id] = message.params.get("turn")
        if message.method == "item/completed" and translate.is_news(message.params["item"]):
            self._changes.announce(thread_id)

    async def verify(self, secret: Path) -> None:
        await checks.sandbox_confines(self._rpc, secret)
        await checks.hooks_are_active(self._rpc, self._hook)
        await checks.features_are_allowed(self._rpc)

    async def models(self) -> dict[str, list[str]]:
        return {raw["model"]: _efforts(raw) async for raw in pages(self._rpc, "model/list")}

    async def default_model(self, folder: Path) -> ModelChoice:
        """Codex keeps a thread's last model, so the default is looked up as Codex would for a new thread."""
        config = await asyncio.to_thread(lambda: Home.read(self._config.settings).config | profiles.model_of(folder))
        model = config.get("model")
        if not model:
            model = next(iter([raw["model"] async for raw in pages(self._rpc, "model/list") if raw["isDefault"]]), None)
        return ModelChoice(model, config.get("model_reasoning_effort"))

    async def open_thread(self, thread_id: str | None, spec: ThreadSpec) -> Thread:
        profile, loaded_at = await self._profile_of(spec.sandbox), None
        home = await asyncio.to_thread(Home.read, self._config.settings)
        await self._follow_key(await asyncio.to_thread(lambda: home.key_in_file))
        # Codex takes these in place of the user's own. After a load, it uses them again whenever it compacts.
        own = home.config.get("developer_instructions")
        instructions = spec.instructions + INSTRUCTIONS + (f"\n\n{own}" if own else "")
        if thread_id is None:
            await self._prepare_to_load()
            tools = [
                {"type": "function", "name": tool.name, "description": tool.description, "inputSchema": tool.schema}
                for tool in spec.tools
            ]
            thread_id, created = await self._threads.create(profile, instructions, tools)
            await self._check_features(thread_id, profile)
            loaded_at = Bookmark(str(created), 0)
        elif path := await self._threads.load(thread_id, profile, instructions, self._prepare_to_load):
            await self._check_features(thread_id, profile)
            loaded_at = Bookmark(str(path), await asyncio.to_thread(rollout.size, path))
        self._profiles[thread_id], loaded = replace(profile, config={}), self._threads.subscribed[thread_id]
        return Thread(thread_id, loaded.model, loaded.effort, loaded_at)

    async def await_idle(self, thread_id: str, since: Bookmark) -> StartPoint:
        async def start_point() -> StartPoint | None:
            newest = await history.newest(self._rpc, thread_id)
            if newest and newest.status is TurnStatus.RUNNING:
                return None
            offset = await asyncio.to_thread(rollout.past_settled, Path(since.log), since.offset)
            return StartPoint(newest.native_id if newest else None, offset)

        return await changes.until_idle(self._changes, thread_id, start_point)

    async def loaded_threads(self) -> list[str]:
        return await self._threads.loaded()

    async def is_active(self, thread_id: str) -> bool:
        return await self._threads.is_active(thread_id)

    async def has_history(self, thread_id: str) -> bool:
        return await self._threads.has_history(thread_id)

    async def busy_with(self, thread_id: str) -> str | None:
        return await self._threads.busy_with(thread_id)

    async def unload(self, thread_id: str) -> None:
        await self._threads.unload(thread_id)

    async def unload_if_idle(self, thread_id: str, unwanted: Callable[[], Awaitable[bool]]) -> bool:
        return await self._threads.unload_if_idle(thread_id, unwanted)

    async def start_turn(self, turn: TurnRef, prompt: Prompt) -> str | None:
        profile = self._profiles[turn.thread_id]
        self._activities.forget(turn.thread_id)
        if turn.compact:
            return await self._compact(turn)
        context = {"carryon": prompt.context}
        if profile.download_hosts:
            context["carryon_network"] = proxy.note(turn.id, profile.download_hosts)
        reply = await self._rpc.call(
            "turn/start",
            threadId=turn.thread_id,
            clientUserMessageId=turn.id,
            input=[
                {"type": "text", "text": prompt.text},
                *({"type": "localImage", "path": image} for image in prompt.images),
            ],
            additionalContext={key: {"kind": "application", "value": value} for key, value in context.items()},
            model=turn.model,
            effort=turn.effort,
            collaborationMode=mode("plan" if prompt.purpose is Purpose.PLAN else "default", turn.model, turn.effort),
            **(profile.for_reading() if prompt.purpose.read_only else profile).turn_settings(),
        )
        return str(reply["turn"]["id"])

    async def steer(self, turn: TurnRef, steer_id: str, text: str) -> None:
        await self._rpc.call(
            "turn/steer",
            threadId=turn.thread_id,
            expectedTurnId=turn.native_id,
            clientUserMessageId=steer_id,
            input=[{"type": "text", "text": text}],
        )

    async def interrupt(self, thread_id: str, native_id: str) -> None:
        assert native_id, "an empty id would interrupt whatever is running"
        await self._rpc.call("turn/interrupt", timeout=INTERRUPT_SECONDS, threadId=thread_id, turnId=native_id)

    def next_change(self, thread_id: str) -> asyncio.Event:
        return self._changes.next(thread_id)

    def activity(self, thread_id: str) -> Activity:
        loaded = self._threads.subscribed.get(thread_id)
        return replace(self._activities.of(thread_id), provider=loaded.provider if loaded else None)

    async def awaits_model(self, thread_id: str, since: Bookmark) -> bool:
        if not await self.is_active(thread_id) or thread_id not in self._threads.subscribed:
            return False
        if self._activities.of(thread_id).retrying_since is not None:
            return True
        with contextlib.suppress(*rollout.UNREADABLE):
            return not await asyncio.to_thread(rollout.awaits_a_tool, Path(since.log), since.offset)
        return False

    async def turns_since(self, turn: TurnRef) -> list[TurnView]:
        await self._threads.watch(turn.thread_id)
        raw = await history.back_to(self._rpc, turn.thread_id, (turn.native_id, turn.after_native_id))
        views = await asyncio.to_thread(list, map(translate.turn, raw))
        return [_as_ours(view, turn) for view in views] if turn.compact else views

    def take_announced_end(self, thread_id: str) -> TurnView | None:
        raw = self._announced.pop(thread_id, None)
        return translate.turn(raw) if raw else None

    def take_failed_servers(self, thread_id: str) -> list[str]:
        return self._failed_servers.pop(thread_id, [])

    async def read_history(self, turn: TurnRef, since: Bookmark, witness: ReadWitness) -> History:
        running = tuple(sorted(await self.running_calls(turn.thread_id)))
        queued = tuple(await history.queued(self._rpc, turn.thread_id))
        newest_first = await history.back_to(self._rpc, turn.thread_id, (turn.native_id, turn.after_native_id))
        raw = [each for each in reversed(newest_first) if each["id"] != turn.after_native_id]
        log = await asyncio.to_thread(rollout.read, Path(since.log), since.offset)
        turns, digest = await asyncio.to_thread(lambda: (tuple(map(translate.turn, raw)), _digest(raw, log)))
        witnessed = await witness([view.native_id for view in turns])
        failed, not_run = unlisted.explain(witnessed, turns, running, log.refusals)
        parked = tuple(("script_parked", cell) for cell, _ in log.parked)
        exit_codes = tuple((call_id, code) for call_id, code in log.exit_codes if call_id in failed)
        return History(turns, running, queued, not_run, failed, exit_codes, parked, digest)

    async def running_calls(self, thread_id: str) -> list[str]:
        return [call_id for call_id, _ in await self._threads.terminals(thread_id)]

    async def end_calls(self, thread_id: str, call_ids: Collection[str]) -> None:
        for call_id, process_id in await self._threads.terminals(thread_id):
            if call_id in call_ids:
                await self._rpc.call("thread/backgroundTerminals/terminate", threadId=thread_id, processId=process_id)

    async def read_call(self, turn: TurnRef, call_id: str) -> Call | None:
        return await history.call(self._rpc, turn.thread_id, turn.native_id or "", call_id)

    async def suspended_turns(self, since: Bookmark) -> set[str] | None:
        try:
            return {owner for _, owner in (await asyncio.to_thread(rollout.read, Path(since.log), since.offset)).parked}
        except FileNotFoundError:
            return set()  # A parked script goes on only in the next turn, and a thread without its file takes none.
        except rollout.UNREADABLE:
            return None

    async def _profile_of(self, sandbox: Sandbox) -> Profile:
        # Each thread gets the features' switches too, since its runtime may be from a release that allowed more.
        self._switches = self._switches or await features.switches(self._rpc)
        try:
            return await asyncio.to_thread(profiles.of, sandbox, self._config.settings, self._switches)
        except OSError as error:
            raise CannotStart(f"{error.filename} cannot be used: {error.strerror}.") from None

    async def _follow_key(self, key: str | None) -> None:
        """A new key makes Codex fail its running turns, so it waits for those. Other logins take a new runtime."""
        if key and key != self._key:
            if any([await self.is_active(thread_id) for thread_id in await self.loaded_threads()]):
                return
            await login.give_key(self._rpc, key)
        self._key = key

    async def _prepare_to_load(self) -> None:
        """A thread keeps the hooks and the list of skills that it is loaded with."""
        await checks.hooks_are_active(self._rpc, self._hook)
        await asyncio.to_thread(profiles.copy_skills, self._config.settings)

    async def _check_features(self, thread_id: str, profile: Profile) -> None:
        try:
            await checks.features_are_allowed(self._rpc, thread_id, with_proxy=bool(profile.download_hosts))
        except BaseException:
            self._threads.distrust(thread_id)
            raise

    async def _compact(self, turn: TurnRef) -> str | None:
        """Codex names no turn in its reply, so the turn is looked for in the history."""
        await self._rpc.call("thread/compact/start", threadId=turn.thread_id)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CALL_SECONDS):
                while not (ours := [it for it in await self.turns_since(turn) if turn.id in it.input_ids]):
                    await asyncio.sleep(LOOK_SECONDS)
                return ours[0].native_id
        return None


def _as_ours(view: TurnView, compaction: TurnRef) -> TurnView:
    """A compaction has no input to bear our id, so a new turn without any input is taken to be it."""
    new = view.native_id != compaction.after_native_id and not view.input_ids
    return replace(view, input_ids=(compaction.id,)) if new else view


def _digest(turns: Sequence[translate.Json], log: rollout.Rollout) -> str:
    """Each item is encoded by itself, so that no single call holds the interpreter's lock for long."""
    return sha256([[turn | {"items": [*map(sha256, turn["items"])]} for turn in turns], log.sha256])


def _efforts(model: Any) -> list[str]:
    supported = (it["reasoningEffort"] for it in model["supportedReasoningEfforts"])
    return [*dict.fromkeys([model["defaultReasoningEffort"], *supported])]
