"""What the model does in many journeys."""

from bot.demo.model import Say, ask, question, report, run

DONE = Say("Done.")
REPORT = (report("Do the second half."), Say("Half done."))
SERVER = run("sleep 600", yield_time_ms=250)
WHICH = ask(question("Which database?", "SQLite", "PostgreSQL"))
