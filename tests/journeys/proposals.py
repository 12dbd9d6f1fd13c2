"""What the model says in a plan or a review, and in their conversions."""

import json

from bot.demo.model import Say

PLANNED = Say("Here it is.\n<proposed_plan>\n1. Add the file.\n2. Test it.\n</proposed_plan>")
PLAN = {"steps": ["Add the file.", "Test it."], "assumptions": ["It is new."], "risks": ["A clash of names."]}
REVIEWED = Say("One fault: `app.py` divides by zero.")
FINDING = {"severity": "high", "file": "app.py", "line": 1, "problem": "It divides by zero."}
REVIEW = {"verdict": "request_changes", "findings": [FINDING]}


def typed(result):
    return Say(json.dumps(result))


async def plan(chat, *conversion):
    chat.expect(PLANNED)
    chat.expect(*conversion or [typed(PLAN)])
    return await chat.say("/plan Add a file.")
