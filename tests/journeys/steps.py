"""What the model does in many journeys."""

from bot.demo.model import Fail, Say, Tool, ask, question, report, run

DONE = Say("Done.")
REPORT = (report("Do the second half."), Say("Half done."))
BLOCKED = (report("Deploy.", blocked_on="A password."), Say("I need more."))
SERVER = run("sleep 600", yield_time_ms=250)
WHICH = ask(question("Which database?", "SQLite", "PostgreSQL"))


def limit(resets_at=None):
    return Fail(429, {"type": "usage_limit_reached"} | ({"resets_at": int(resets_at)} if resets_at else {}))


def plan(**statuses):
    return Tool("update_plan", {"plan": [{"step": step, "status": status} for step, status in statuses.items()]})
