"""Schedules in a test's world."""

import re
import time
import tomllib
from pathlib import Path

from bot.demo.model import Tool
from tests.support.triggers import introduce
from tests.waiting import until

PROMPT = "Sum up the day."
NIGHTLY = f"0 3 * * * Asia/Shanghai {PROMPT}"


def pasted_job():
    """Return the entry that the manual gives for a nightly job."""
    page = (Path(__file__).parents[2] / "docs" / "automation.md").read_text("utf-8")
    (entry,) = tomllib.loads(re.search(r"## A nightly job\n.*?```toml\n(.*?)```", page, re.DOTALL)[1])["triggers"]
    return entry


def propose(**arguments):
    return Tool("propose_schedule", {"cron": "0 3 * * *", "timezone": "Asia/Shanghai", "prompt": PROMPT} | arguments)


def once_at(at):
    """Return an expression for this minute in UTC, which comes again only a year later."""
    return time.strftime("%M %H %d %m *", time.gmtime(at))


class Job:
    """The schedule that has this name in this chat."""

    def __init__(self, chat, name, table=None):
        self.chat, self.world, self.name, self.table = chat, chat.world, name, table

    @classmethod
    def in_config(cls, chat, /, **keys):
        table = {"name": f"nightly-{chat.id}", "prompt": PROMPT, "cron": "0 3 * * *", "timezone": "UTC"} | keys
        table |= {"project": chat.project.name, "chat": chat.id, "owner": chat.user}
        chat.world.settings.setdefault("triggers", []).append(table)
        chat.world.service.save()
        introduce(chat)
        return cls(chat, table["name"], table)

    @classmethod
    async def saved_on(cls, chat, card):
        await chat.click(card, "Save")
        return cls(chat, (await until(lambda: re.search(r"The schedule (#\d+) is saved", card.text)))[1])

    @classmethod
    async def in_chat(cls, chat, words=NIGHTLY):
        return await cls.saved_on(chat, await chat.hears(await chat.say(f"/schedule add {words}"), "Save this"))

    def stored(self, column):
        which = "COALESCE(config_name, '#' || id) = ?"
        rows = self.world.rows(f"SELECT {column} FROM schedules WHERE {which} ORDER BY id DESC", self.name)
        return rows[0][0] if rows else None

    def told(self, words):
        return [it for it in self.world.lark.messages() if f"The schedule {self.name} {words}" in it.text]

    @property
    def cards(self):
        return self.told("has started a task")

    @property
    def run_count(self):
        return self.world.rows("SELECT count(*) FROM runs WHERE name = ?", self.name)[0][0]
