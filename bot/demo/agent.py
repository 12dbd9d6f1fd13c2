"""These scripts say what the demo's model does with each message that it knows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bot.demo.model import Call, Say, Step, Tool, Wait, ask, patch, question, report, run

GREET = "Add a greeting script, then note it in the changelog."
QUESTION = "By the way, which files are in this project?"
FIX = "Make the failing test pass."
MIGRATE = "Run the data migration, then note it in the changelog."
RENAME = "Draft the release notes, then publish them."
SLOW = "Run the slow build."
CLEAN = "Clear out the build folder."
SEND = "Send me the changelog."
SERVE = "Start the dev server."
LICENCE = "Add a licence."
SUGGESTIONS = (GREET, QUESTION, MIGRATE, SLOW, CLEAN, SEND, SERVE, f"/plan {LICENCE}", "/status", "/stop", "/help")

FILES = {
    "CHANGELOG.md": "# Changelog\n",
    "add.sh": "echo $(($1 - $2))\n",
    "test.sh": '[ "$(sh add.sh 2 3)" = 5 ] || { echo "FAILED: 2 + 3 is not 5"; exit 1; }\necho PASSED\n',
    # It fails after writing, with output that makes Codex leave the command out of its history.
    "migrate.sh": 'echo "half migrated" >> data.txt\necho "Permission denied"; exit 1\n',
}
"""The project begins with these files."""

_FIRST: dict[str, Sequence[Step]] = {
    GREET: [
        run("""echo 'echo "Hello from Carryon"' >> greet.sh && sh greet.sh"""),
        report("Add a line about greet.sh to CHANGELOG.md."),
        Say("I added `greet.sh`, and it runs. **The changelog is still to do.**"),
    ],
    FIX: [
        run("sh test.sh"),
        report("Make add.sh add, and run test.sh again."),
        Say("`test.sh` fails, because `add.sh` subtracts. **The fix is still to do.**"),
    ],
    MIGRATE: [
        run(". ./migrate.sh"),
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
        run("rm -rf build"),  # Codex asks for approval of this command.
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
    FIX: [run("echo 'echo $(($1 + $2))' > add.sh && sh test.sh"), Say("I fixed `add.sh`, and the test passes.")],
    MIGRATE: [run("echo '- Migrate the data' >> CHANGELOG.md"), Say("The changelog now notes the migration.")],
    SLOW: [run("echo built >> build.log"), Say("I picked the build up again, and it has finished.")],
    RENAME: [run("cp notes.md RELEASE.md"), Say("The notes are published as `RELEASE.md`.")],
    f"/plan {LICENCE}": [run("echo MIT > LICENSE; echo '- Add a licence' >> CHANGELOG.md"), Say("The plan is done.")],
}
_OTHERWISE = Say(
    "I am a script, not a model, so I know only the suggested messages. "
    "For a real agent, run:\n\n```\ncarryon demo --project PATH\n```"
)


@dataclass
class Agent:
    workspace: Path
    holding: dict[str, Wait] = field(default_factory=dict)
    """A scene keeps these turns running, so that no scene depends on timing. The key is the turn's prompt."""

    def direct(self, call: Call) -> Sequence[Step]:
        pause = [self.holding.pop(call.prompt)] if call.prompt in self.holding else []
        if call.converts:
            return [Say(json.dumps(_PLAN if "Write `LICENSE`." in call.last_answer else {}))]
        if call.prompt == QUESTION:
            names = "\n".join(f"- `{name}`" for name in self.files())
            return [*pause, run("ls"), Say(f"The project has:\n\n{names}")]
        rest = next((steps for request, steps in _REST.items() if f'"request": "{request}"' in call.prompt), None)
        return [*pause, *(rest or _FIRST.get(call.prompt) or [_OTHERWISE])]

    def files(self) -> dict[str, str]:
        paths = sorted(path for path in self.workspace.iterdir() if path.is_file())
        return {path.name: path.read_text("utf-8") for path in paths}
