"""A frozen release: its names, and a store that it wrote, with all that is needed to go on from there."""

import contextlib
import json
import shutil
import socket
import sqlite3
import sys
import tarfile
import time
from pathlib import Path

from bot.demo.lark import Message
from bot.demo.lark.message import Mention

RELEASES = Path(__file__).resolve().parent / "releases"


class Release:
    def __init__(self, folder):
        self.version, self._archive = folder.name, folder / "store.tar.xz"
        self.names = json.loads((folder / "names.json").read_text())

    @classmethod
    def all(cls):
        return [cls(folder) for folder in sorted(RELEASES.iterdir())]

    def __str__(self):
        return self.version

    def unpack(self, folder):
        """Returns what `freeze.py` noted beside the files."""
        with tarfile.open(self._archive) as tar:
            for entry in tar:
                path = folder / entry.name
                (path if entry.isdir() else path.parent).mkdir(mode=0o700, parents=True, exist_ok=True)
                if entry.isfile():
                    path.write_bytes(tar.extractfile(entry).read())
        return json.loads((folder / "facts.json").read_text())

    def restore_into(self, world):
        """As if the release had run in this world until a moment ago, and the machine had been rebooted since.

        Returns each scene's chat and message. No record is touched, and no column that `verify` checks.
        """
        facts = self.unpack(unpacked := world.folder / "unpacked")
        chats = {name: world.chat(group=scene["group"]) for name, scene in facts["scenes"].items()}
        shutil.rmtree(unpacked)
        for name, chat in chats.items():
            assert chat.id == facts["scenes"][name]["chat"]
            chat.project.threads.update(facts["scenes"][name]["threads"])
            shutil.rmtree(chat.path)
        self.unpack(world.folder)
        old, new, later = facts["folder"], str(world.folder), time.time() - facts["at"]
        with contextlib.closing(sqlite3.connect(world.service.data_dir / "carryon.db")) as db, db:
            _move(db, old, new, "runtimes", "socket")
            _move(db, old, new, "sessions", "rollout")
            _move(db, old, new, "turns", "folder")
            _move(db, old, new, "proposals", "folder")
            _postpone(db, later)
            db.execute("UPDATE runtimes SET domain = json_patch(domain, ?)", (json.dumps(_this_machine()),))
        with contextlib.closing(sqlite3.connect(*world.home.glob("state_*.sqlite"))) as db, db:
            _move(db, old, new, "threads", "rollout_path", "cwd")
        _restore_settings(world, json.loads(json.dumps(facts["settings"]).replace(old, new)))
        _restore_lark(world, facts, later)
        return {name: (chats[name], world.lark.by_id[scene["message"]]) for name, scene in facts["scenes"].items()}


def _move(db, old, new, table, *columns):
    for column in columns:
        db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def _postpone(db, seconds):
    """So that the tests do not depend on today's date. Every column of floats holds times, and 0 means at once."""
    floats = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.type = 'FLOAT'"
    for table, column in db.execute(f"{floats} AND t.name <> 'records'").fetchall():
        db.execute(f"UPDATE {table} SET {column} = {column} + ? WHERE {column} > 0", (seconds,))


def _this_machine():
    """As the first release named it."""
    if sys.platform != "linux":
        return {"host": socket.gethostname(), "namespace": "none"}
    machine = Path("/etc/machine-id")
    return {"host": f"{socket.gethostname()}/{machine.read_text().strip() if machine.exists() else ''}"}


def _restore_settings(world, settings):
    settings["lark"]["domain"] = world.lark.url
    # The time in an unread message is under its digest, and cannot be moved.
    settings["chat"]["offer_after_seconds"] = 1e10
    world.settings.update(settings)


def _restore_lark(world, facts, later):
    lark = world.lark
    for key in ("app_id", "app_secret", "encrypt_key", "verification_token"):
        setattr(lark, key, facts["settings"]["lark"][key])
    lark.bot_open_id = facts["bot"]
    lark.is_group |= {scene["chat"]: scene["group"] for scene in facts["scenes"].values()}
    for fields in facts["messages"]:
        mentions = [Mention(**mention) for mention in fields["mentions"]]
        message = Message(**fields | {"mentions": mentions, "created": fields["created"] + later})
        lark.by_id[message.id] = message
        lark._answers.setdefault(message.reply_to, []).append(message)
