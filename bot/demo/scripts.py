"""What the demo's model does for each task.

Like a real model, a script looks at the project first. So a task can be given at any time, and nothing is done twice.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from bot.demo import words
from bot.demo.model import Call, Json, Poll, Say, Step, Then, Tool, ask, escalated, patch, question, report, run
from bot.demo.project import Project


@dataclass(frozen=True)
class Turn:
    call: Call
    project: Project
    language: str
    follows_up: bool
    """This is true for a continuation, and after Continue, Run, Fix or /resume."""

    def text(self, key: str) -> str:
        return str(words.of(self.language)["answer"][key])

    def say(self, key: str) -> Say:
        return Say(self.text(key))

    def stop_half_way(self, task: str) -> list[Step]:
        return [report(self.text(f"{task}_left")), self.say(f"{task}_half")]

    def file(self, name: str) -> str:
        return self.project.files().get(name, "")

    def has_heard(self, table: str, key: str) -> bool:
        """Say whether these words are in the conversation, in either language."""
        conversation = json.dumps(self.call.body, ensure_ascii=False)
        return any(words.of(language)[table][key] in conversation for language in words.LANGUAGES)


def greet(turn: Turn) -> list[Step]:
    if not turn.file("greet.sh"):
        return [run("""echo 'echo "Hello from Carryon"' >> greet.sh && sh greet.sh"""), *turn.stop_half_way("greet")]
    if "greet.sh" in turn.file("CHANGELOG.md"):
        return [turn.say("greet_already")]
    return [_note("Add greet.sh"), turn.say("greet_done")]


def migrate(turn: Turn) -> list[Step]:
    if "Migrate" in turn.file("CHANGELOG.md"):
        return [turn.say("migrate_already")]
    if not turn.follows_up:
        return [run("sh migrate.sh"), *turn.stop_half_way("migrate")]
    finish = run(r"printf 'row 1: new\nrow 2: new\n' > data.txt")
    return [finish, _note("Migrate the data"), turn.say("migrate_done")]


def fix(turn: Turn) -> list[Step]:
    if "+" in turn.file("add.sh"):
        return [run("sh test.sh"), turn.say("fix_already")]
    if not turn.follows_up:
        return [run("sh test.sh"), *turn.stop_half_way("fix")]
    return [run("echo 'echo $(($1 + $2))' > add.sh && sh test.sh"), turn.say("fix_done")]


def colleague(turn: Turn) -> list[Step]:
    return fix(turn) if turn.has_heard("people", "bug_report") else [turn.say("colleague_unseen")]


def clean(turn: Turn) -> list[Step]:
    def remove(call: Call) -> list[Step]:
        for choice, folder, done in (("keep", "build/out", "clean_kept"), ("remove", "build", "clean_removed")):
            if json.dumps(turn.text(f"clean_{choice}"), ensure_ascii=False) in call.outputs[-1]:
                return [escalated(f"rm -rf {folder}", turn.text("clean_why")), Poll(), outcome(done)]
        return [turn.say("clean_unclear")]

    def outcome(done: str) -> Step:
        return Then(lambda _: [turn.say("clean_declined" if turn.file("build/out/app") else done)])

    if not turn.file("build/out/app"):
        return [turn.say("clean_already")]
    options = [{"label": turn.text(key), "description": turn.text(f"{key}_means")} for key in _CLEAN_OPTIONS]
    return [ask(question(turn.text("clean_question"), options=options)), Then(remove)]


def build(turn: Turn) -> list[Step]:
    command = "sleep 15 && mkdir -p build/out && echo app > build/out/app && echo built > build/build.log"
    return [run(command, yield_time_ms=30_000), Poll(), turn.say("build_done")]


def serve(turn: Turn) -> list[Step]:
    return [run("sleep 90", yield_time_ms=500), turn.say("serve_done")]


def send(turn: Turn) -> list[Step]:
    return [Tool("send_file", {"path": "CHANGELOG.md"}), turn.say("send_done")]


def files(turn: Turn) -> list[Step]:
    return [run("ls -R"), _list(turn.text("files"), [f"`{name}`" for name in turn.project.files()])]


def recall(turn: Turn) -> list[Step]:
    requests = words.of(turn.language)["request"]
    asked = [requests[task] for task in TASKS if task != "recall" and turn.has_heard("request", task)]
    return [_list(turn.text("recall"), asked) if asked else turn.say("recall_nothing")]


def licence(turn: Turn) -> list[Step]:
    if not turn.follows_up:
        steps = "".join(f"1. {step}\n" for step in words.of(turn.language)["plan"]["steps"])
        return [run("ls"), Say(f"<proposed_plan>\n{steps}</proposed_plan>")]
    if turn.file("LICENSE"):
        return [turn.say("licence_already")]
    return [run("echo MIT > LICENSE"), _note("Add a licence"), turn.say("licence_done")]


def release(turn: Turn) -> list[Step]:
    if turn.file("notes.md"):
        return [run("cp notes.md RELEASE.md"), turn.say("release_done")]
    return [patch("*** Add File: notes.md\n+# Release notes (draft)"), *turn.stop_half_way("release")]


def review(turn: Turn) -> list[Step]:
    if not turn.file("greet.sh").startswith("echo"):
        return [run("git status --short"), turn.say("review_clean")]
    if not turn.follows_up:
        return [run("git status --short"), turn.say("review_problem")]
    return [run(r"""printf '#!/bin/sh\n%s\n' "$(cat greet.sh)" > greet.sh"""), turn.say("review_done")]


def typed_form(answer: str, language: str) -> Json:
    """Restate the answer to /plan or /review in the form that its card needs."""
    said = words.of(language)
    if "LICENSE" in answer:
        return dict(said["plan"])
    if "greet.sh" in answer:
        finding = {"severity": "low", "file": "greet.sh", "line": 1, "problem": said["answer"]["review_problem"]}
        return {"verdict": "request_changes", "findings": [finding]}
    return {"verdict": "approve", "findings": []} if "#!" in answer else {}


def _note(line: str) -> Step:
    return run(f"echo '- {line}' >> CHANGELOG.md")


def _list(lead: str, entries: list[str]) -> Say:
    return Say(f"{lead}\n\n" + "\n".join(f"- {entry}" for entry in entries))


_CLEAN_OPTIONS = ("clean_keep", "clean_remove")
TASKS: dict[str, Callable[[Turn], list[Step]]] = {
    script.__name__: script
    for script in (greet, migrate, fix, colleague, clean, build, serve, send, files, recall, licence, release)
}
"""Each script has the name under which the catalogues hold its request."""
