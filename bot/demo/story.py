"""What the demo's model does, and the three scenes that are played with it. Each scene checks what it shows."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bot.demo.lark import Message
from bot.demo.model import Call, Say, ScriptedModel, Step, Tool, Wait, ask, patch, question, report, run
from bot.demo.service import Service, until

YOU, CHAT = "ou_you", "oc_demo"

GREET = "Add a greeting script, then note it in the changelog."
QUESTION = "By the way, which files are in this project?"
MIGRATE = "Run the data migration, then note it in the changelog."
RENAME = "Draft the release notes, then publish them."
SLOW = "Run the slow build."
CLEAN = "Clear out the build folder."
SEND = "Send me the changelog."
SERVE = "Start the dev server."
LICENCE = "Add a licence."
SUGGESTIONS = (GREET, QUESTION, MIGRATE, SLOW, CLEAN, SEND, SERVE, f"/plan {LICENCE}", "/status", "/stop", "/help")

_FIRST: dict[str, Sequence[Step]] = {
    GREET: [
        run("""echo 'echo "Hello from Carryon"' >> greet.sh && sh greet.sh"""),
        report("Add a line about greet.sh to CHANGELOG.md."),
        Say("I added `greet.sh`, and it runs. **The changelog is still to do.**"),
    ],
    MIGRATE: [
        # It fails after writing, in words that make Codex leave the command out of its history.
        run('echo "half migrated" >> data.txt; echo "Permission denied"; exit 1'),
        report("Note the migration in CHANGELOG.md."),
        Say("I ran the migration. The changelog is still to do."),
    ],
    RENAME: [
        patch("*** Add File: notes.md\n+# Release notes (draft)"),
        report("Publish notes.md as RELEASE.md."),
        Say("The draft is in `notes.md`. Publishing it is still to do."),
    ],
    SLOW: [run("sleep 25; echo built >> build.log", yield_time_ms=30_000), Say("The build has finished.")],
    CLEAN: [
        ask(question("Should I keep the build log?", "Keep it", "Remove it")),
        run("rm -rf build"),  # Codex wants this approved
        Say("That is all. Being a script, I did not read your answers; a model gets them."),
    ],
    SEND: [Tool("send_file", {"path": "CHANGELOG.md"}), Say("Here is the changelog.")],
    SERVE: [run("sleep 90; echo 'The server has stopped.'", yield_time_ms=500), Say("It runs in the background.")],
    LICENCE: [run("ls"), Say("<proposed_plan>\n1. Write `LICENSE`.\n2. Note it in the changelog.\n</proposed_plan>")],
}
_PLAN = {
    "steps": ["Write LICENSE.", "Note it in the changelog."],
    "assumptions": ["You want the MIT licence."],
    "risks": ["A licence is hard to take back once it is published."],
}
_REST: dict[str, Sequence[Step]] = {
    GREET: [run("echo '- Add greet.sh' >> CHANGELOG.md"), Say("The changelog now mentions `greet.sh`. All done.")],
    MIGRATE: [run("echo '- Migrate the data' >> CHANGELOG.md"), Say("The changelog now notes the migration.")],
    SLOW: [run("echo built >> build.log"), Say("I picked the build up again, and it has finished.")],
    RENAME: [run("cp notes.md RELEASE.md"), Say("The notes are published as `RELEASE.md`.")],
    f"/plan {LICENCE}": [run("echo MIT > LICENSE; echo '- Add a licence' >> CHANGELOG.md"), Say("The plan is done.")],
}
_OTHERWISE = Say(
    "I am a script, not a model, so I know only the suggested messages. "
    "For a real agent, run:\n\n```\ncarryon demo --project PATH\n```"
)


class CheckFailed(Exception):
    pass


@dataclass
class Story:
    workspace: Path
    narrate: Callable[[str], None]
    confirm: Callable[[str], None]
    holding: dict[str, Wait] = field(default_factory=dict)
    """Turns that a scene keeps running, by their prompt, so that no scene depends on timing."""

    def direct(self, call: Call) -> Sequence[Step]:
        pause = [self.holding.pop(call.prompt)] if call.prompt in self.holding else []
        if "format" in call.body.get("text", {}):  # a conversion
            answers = [item for item in call.body["input"] if item.get("role") == "assistant"]
            planned = "<proposed_plan>" in json.dumps(answers[-1:])
            return [Say(json.dumps(_PLAN if planned else {}))]
        if call.prompt == QUESTION:
            names = "\n".join(f"- `{name}`" for name in self.files())
            return [*pause, run("ls"), Say(f"The project has:\n\n{names}")]
        rest = next((steps for request, steps in _REST.items() if f'"request": "{request}"' in call.prompt), None)
        return [*pause, *(rest or _FIRST.get(call.prompt) or [_OTHERWISE])]

    def files(self) -> dict[str, str]:
        paths = sorted(path for path in self.workspace.iterdir() if path.is_file())
        return {path.name: path.read_text("utf-8") for path in paths}

    async def one_continuation(self, service: Service, model: ScriptedModel) -> Message:
        self.narrate("A partial answer, an unrelated question, then exactly one continuation")
        first, second = self.holding[GREET], self.holding[QUESTION] = Wait(), Wait()
        request = await _say(service, GREET)
        aside = await _say(service, QUESTION)
        first.gate.set()
        await _decided(service, request, "session_busy")
        second.gate.set()
        story, other = await _reaches(service, request, "done"), await _reaches(service, aside, "done")
        turns = story["turns"]
        self._check(
            "the continuation waited for the question, and ran on the same Codex thread",
            [turn["id"] for turn in turns] == [request.id, f"{request.id}/work-1"]
            and len({turn["native_thread_id"] for turn in (*turns, *other["turns"])}) == 1
            and len({call.turn_id for call in model.calls}) == 3,
        )
        self._check(
            "each effect happened exactly once",
            self.files()["greet.sh"].count("Hello") == 1 and self.files()["CHANGELOG.md"].count("greet.sh") == 1,
        )
        self._check(
            "both answers were read back from Lark, and match",
            [reply["verdict"] for reply in story["replies"]] == ["exact", "exact"],
        )
        return request

    async def hidden_failure(self, service: Service, model: ScriptedModel) -> Message:
        self.narrate("A command fails half-way, Codex leaves it out of its history, and the agent says all is well")
        request = await _say(service, MIGRATE)
        await _decided(service, request, "effect_failed")
        await _card(service, request, "half migrated")
        self._check(
            "Carryon's witness saw the command, and the work is held: effect_failed",
            "data.txt" in self.files() and _continuations(model, MIGRATE) == 0,
        )
        return request

    async def edited_request(self, service: Service, model: ScriptedModel) -> Message:
        self.narrate("The request is edited while the agent works on it")
        working = self.holding[RENAME] = Wait()
        request = await _say(service, RENAME)
        await asyncio.wait_for(working.reached.wait(), 60)
        service.lark.edit(request.id, "Draft the release notes, but do not publish them.")
        working.gate.set()
        await _decided(service, request, "source_changed")
        await _card(service, request, "edited")
        self._check(
            "the old wording is not acted on: source_changed",
            "RELEASE.md" not in self.files() and _continuations(model, RENAME) == 0,
        )
        return request

    def _check(self, claim: str, holds: bool) -> None:
        if not holds:
            raise CheckFailed(claim)
        self.confirm(claim)


def _continuations(model: ScriptedModel, request: str) -> int:
    return sum(request in call.prompt and call.prompt != request for call in model.calls)


async def _say(service: Service, text: str) -> Message:
    return await service.lark.say(text, sender=YOU, chat=CHAT)


async def _audit(service: Service, request: Message, wanted: Callable[[dict[str, Any]], bool]) -> dict[str, Any]:
    async def look() -> dict[str, Any] | None:
        story = await service.audit(request.id)
        return story if story and wanted(story) else None

    return await until(look)


async def _reaches(service: Service, request: Message, state: str) -> dict[str, Any]:
    return await _audit(service, request, lambda story: story["state"] == state)


async def _decided(service: Service, request: Message, reason: str) -> None:
    await _audit(service, request, lambda story: any(made["reason"] == reason for made in story["decisions"]))


async def _card(service: Service, request: Message, words: str) -> None:
    await _audit(service, request, lambda story: any(words in str(told["read_back"]) for told in story["notices"]))
