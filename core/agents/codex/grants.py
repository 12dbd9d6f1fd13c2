"""What an approval needs beside its answer: facts that Codex's request leaves out, and the opening of the proxy.

Codex's proxy ignores a grant of the network, and cannot be given one more host while its thread is loaded. It does
follow a change of the thread's profile at once. So a grant changes over to a profile that allows every host.

If the machine has `proxy.REQUIREMENTS_FILE`, Codex itself asks about each connection to another host. A tool makes
many, and gives up on them sooner than a person answers. So all that a turn asks about one host is a single question.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from core.agents.base import AgentHost
from core.agents.codex import profiles, proxy
from core.agents.codex.rpc import Caller, Incoming
from core.agents.codex.threads import Threads
from core.agents.errors import AgentError
from core.agents.types import AgentQuestion
from storage.states import Choice, QuestionKind
from storage.values import Answer, Subject


class Grants:
    def __init__(self, rpc: Caller, threads: Threads) -> None:
        self._rpc, self._threads = rpc, threads
        self._refused_hosts: dict[str, str] = {}
        """This has the host that the proxy last refused in each thread's running turn."""
        self._asked_hosts: dict[str, str] = {}
        """This has the host that Codex last asked about in each thread's running turn."""
        self._patches: dict[str, dict[str, tuple[str, ...]]] = {}
        """This has the files of each patch in each thread's running turn."""

    def hear(self, thread_id: str, message: Incoming) -> None:
        match message.method, message.params.get("item"):
            case "item/completed", {"type": "commandExecution", "status": "failed", "aggregatedOutput": str(output)}:
                if host := proxy.refused_host(output):
                    self._refused_hosts[thread_id] = host
            case "item/started", {"type": "fileChange", "id": str(call_id), "changes": list(changes)}:
                named = (path for it in changes for path in (it.get("path"), it.get("kind", {}).get("move_path")))
                self._patches.setdefault(thread_id, {})[call_id] = tuple(filter(None, named))
            case "turn/completed" | "thread/closed", _:
                self._refused_hosts.pop(thread_id, None)
                self._asked_hosts.pop(thread_id, None)
                self._patches.pop(thread_id, None)

    async def ask(self, host: AgentHost, question: AgentQuestion) -> Sequence[Answer]:
        if not question.subjects or not (subject := question.subjects[0]).kind.approval:
            return await host.ask(question)
        thread_id, opened = question.thread_id, None
        if subject.host:
            self._asked_hosts[thread_id] = subject.host
        for_network = subject.kind is QuestionKind.PERMISSIONS and subject.network
        if (name := self._asked_hosts.get(thread_id)) and (subject.host or (for_network and not subject.paths)):
            only_host = Subject(QuestionKind.PERMISSIONS, host=name, once=True)
            return await host.ask(replace(question, request_id=f"host/{name}", subjects=(only_host,)))
        if for_network:
            await self._threads.watch(thread_id)
            if opened := profiles.opened(self._profile(thread_id)):
                subject = replace(subject, opens_proxy=True, host=self._refused_hosts.get(thread_id))
        files = self._patches.get(thread_id, {}).get(question.call_id, ())
        answers = await host.ask(replace(question, subjects=(subject,), files=files))
        match answers:
            case [Answer(choice=Choice.ALLOW)] if opened:
                await self._change_profile(thread_id, opened)
            case [Answer(choice=Choice.DECLINE, text=str(reason))]:
                # Codex's own answer has no place for a reason.
                said = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": reason}]}
                with contextlib.suppress(AgentError):
                    await self._rpc.call("thread/inject_items", threadId=thread_id, items=[said])
        return answers

    async def turn_ended(self, thread_id: str) -> None:
        """Close the proxy to the commands that are still running. If this fails, the next turn's start closes it."""
        if (profile := self._profile(thread_id)) == profiles.opened(profile):
            with contextlib.suppress(AgentError):
                await self._change_profile(thread_id, profiles.usual(profile))

    def _profile(self, thread_id: str) -> str:
        loaded = self._threads.subscribed.get(thread_id)
        return (loaded.profile if loaded else None) or ""

    async def _change_profile(self, thread_id: str, profile: str) -> None:
        await self._rpc.call("thread/settings/update", threadId=thread_id, permissions=profile)
        if loaded := self._threads.subscribed.get(thread_id):
            self._threads.subscribed[thread_id] = replace(loaded, profile=profile)
