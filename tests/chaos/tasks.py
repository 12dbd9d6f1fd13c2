"""What is asked in a campaign, what the model does about it, and what a person in the chat should see."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field

from bot.demo.model import Fail, Say, Wait, ask, escalated, question, report, run
from tests.journeys.steps import limit

# How often each kind is asked for, the words that end it when nothing goes wrong, and the effects it has by then.
KINDS = {
    "plain": (30, "Finished", ["first"]),
    "long": (3, "Finished", ["first"]),
    "halves": (25, "Finished", ["first", "rest"]),
    "endless": (8, "continued once automatically", ["first", "rest"]),
    "hidden": (8, "A command or an edit failed", ["first"]),
    "approval": (8, "Finished", ["first"]),
    "question": (5, "Finished", ["first"]),
    "terminal": (5, "exited with code 0", ["first"]),
    "paused": (4, "Finished", ["first", "rest"]),
    "stopped": (4, "Stopped:", ["first"]),
    "planned": (5, "Assumptions", []),
    "forked": (3, "Write in this topic", []),
    "refused": (4, "Finished", ["first"]),
    "cut": (4, "Finished", ["first", "rest"]),
    "refusedrest": (2, "Finished", ["first", "rest"]),
    "goal": (4, "The goal is done", ["first", "round 1", "round 2"]),
    "checked": (3, "check passed", ["first", "round 1"]),
    "endlessgoal": (2, "used all its rounds", ["first", "round 1", "round 2", "round 3"]),
    "unreadable": (1, "could not act on a message", []),
    "unstartable": (1, "could not start this", []),
    "unplannable": (1, "An error in Carryon stopped the check", ["first"]),
    "unfollowable": (1, "Stopped:", ["first"]),
}
DOOMED = ("unreadable", "unstartable", "unplannable", "unfollowable")
"""For each of these, a job always fails. `doom.py` sees to that."""
GOAL_ROUNDS = 3
GOALS = {"goal": 2, "checked": 1, "endlessgoal": GOAL_ROUNDS}
CHECK = "! grep yes unfinished"
CONTINUATIONS = dict.fromkeys(("halves", "endless", "paused", "planned", "cut", "refusedrest"), 1) | GOALS
"""The turns that may follow the first. A plan's is its conversion."""
# What a kill of Carryon alone may rightly lead to.
GIVEN_UP = {
    "planned": ["button: the connection"],
    "forked": ["ended meanwhile", "has not answered anything"],
}
ANSWERS = {"endless": "Most of", "unplannable": "Half of"}
"""These kinds end with the same words if a turn is lost with its runtime. Only the answer shows that it has run."""


@dataclass
class Task:
    name: str
    kind: str
    chat: object
    messages: list = field(default_factory=list)
    """The request, then the commands that were sent about it."""
    began: float = 0
    ended: float | None = None

    @property
    def text(self):
        task = f"Do {self.name} ({self.kind})."
        return (
            f"/goal {task}"
            if self.kind in GOALS
            else {"planned": f"/plan {task}", "forked": "/fork"}.get(self.kind, task)
        )

    @property
    def replies(self):
        return [reply for message in self.messages for reply in self.chat.replies(message)]

    def sees(self, words):
        """A card may have said them in an earlier version."""
        return any(words in str(reply.versions) for reply in self.replies)

    @property
    def as_planned(self):
        if any(map(self.sees, GIVEN_UP.get(self.kind, []))):
            return True
        return self.sees(KINDS[self.kind][1]) and (self.kind not in ANSWERS or self.sees(ANSWERS[self.kind]))

    @property
    def visibly_over(self):
        ends = (
            "Unfinished: needs you",
            "Will not be continued",
            "It was stopped",
            "your message again",
            "cannot tell how far it got",
            "was ended",
            "could not add a Run button",
            "The session was not copied",
        )
        return self.as_planned or any(map(self.sees, ends)) or (self.kind not in GOALS and self.sees("Finished"))


def named_in(call):
    """The task that a model call is for, its kind, and whether the turn is its first."""
    name, kind = re.findall(r"Do (\w+) \((\w+)\)", json.dumps(call.body) if call.converts else call.prompt)[-1]
    return name, kind, call.prompt.startswith("Do ")


class Director:
    """It gives each turn its script, and remembers the turns that it has refused, which count for nothing."""

    def __init__(self):
        self.refused, self._turns = set(), Counter()

    def __call__(self, call):
        name, kind, first = named_in(call)
        earlier = self._turns[name, first]
        self._turns[name, first] += 1
        if (kind, first) in (("refused", True), ("refusedrest", False)) and not earlier:
            self.refused.add(call.turn_id)
            return [limit() if first else Fail(503)]
        return _round(name, kind, 0 if first else earlier + 1) if kind in GOALS else _script(name, kind, first)


def _round(name, kind, number):
    # A goal that was lost with its runtime must not fail the check of the next one.
    effect = run(f"echo {name} {f'round {number}' if number else 'first'} >> effects; echo > unfinished")
    if kind == "checked" and not number:  # It claims to be done at once, and the check says otherwise.
        return [effect, run("echo yes > unfinished"), Say(f"Round 0 of {name}.")]
    last = kind != "endlessgoal" and number == GOALS[kind]
    return [effect, *([] if last else [report("The rest.")]), Say(f"Round {number} of {name}.")]


def _script(name, kind, first):
    effect, done = f"echo {name} {'first' if first else 'rest'} >> effects", Say(f"Finished {name}.")
    partly = [report("The rest."), Say(f"{'Half' if first else 'Most'} of {name} is done.")]
    if kind == "planned":
        return [
            Say(
                f"A plan for {name}." if first else json.dumps({"steps": [name], "assumptions": ["None."], "risks": []})
            )
        ]
    if not first:
        return [run(effect), *(partly if kind == "endless" else [done])]
    never = Wait()
    return {
        "plain": [run(effect), done],
        "long": [run(effect), Say("".join(f"Line {n} of the answer.\n" for n in range(1000)) + done.text)],
        "halves": [run(effect), *partly],
        "refused": [run(effect), done],
        "cut": [run(effect), limit()],
        "refusedrest": [run(effect), *partly],
        "endless": [run(effect), *partly],
        "unplannable": [run(effect), *partly],
        "unfollowable": [run(effect), Say(f"This is the answer to {name} ({kind}).")],
        "hidden": [run(f'{effect}; echo "Permission denied"; exit 1'), *partly],
        "approval": [escalated(effect), done],
        "question": [ask(question(f"Go on with {name}?", "Allow", "Wait")), run(effect), done],
        "terminal": [run(f"sleep 4; {effect}", yield_time_ms=250), Say(f"{name} runs in the background.")],
        "paused": [run(f"{effect}; sleep 600", yield_time_ms=250), never],
        "stopped": [run(f"{effect}; sleep 600", yield_time_ms=250), never],
    }[kind]
