"""Freeze a release: `python -m tests.compat.freeze COMMIT VERSION` writes `tests/compat/releases/VERSION`.

The commit is exported to a scratch folder. There its own service plays the scenes on the real Codex, and is killed.
Run this once for each release, and never edit what it wrote.
"""

import asyncio
import contextlib
import dataclasses
import io
import json
import logging
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from bot.demo.lark import Fault
from core.runtime.process import Domain
from tests.compat import scenes, surface
from tests.compat.release import RELEASES
from tests.journeys.audit.store import Store
from tests.journeys.proxy import CodexProxy
from tests.journeys.world import World

NEUTRAL_BOOT = "00000000-0000-0000-0000-000000000000"


def export_and_play(commit, version):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit], check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        shutil.copytree(Path(__file__).parent, Path(folder, "tests", "compat"), dirs_exist_ok=True)
        command = [sys.executable, "-m", "tests.compat.freeze", "--into", RELEASES / version]
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": folder, "TZ": "UTC"}, check=True)


async def freeze(into):
    logging.getLogger("asyncio").disabled = True  # it would report each call that a scene leaves waiting
    with tempfile.TemporaryDirectory() as name:
        kept, spoilt = Path(name, "kept"), Path(name, "spoilt")
        async with World.create() as world:
            played = await _play(world)
            store = _keep(world, kept)
            facts = _facts(world, played) | {"printed": surface.printed(store.config)}
            store.config.unlink()
        spoilt.mkdir()
        names = surface.declared() | await surface.served() | surface.reported(Store(spoilt, store.file))
        names["python"] = surface.python()
        (kept / "facts.json").write_text(json.dumps(facts))
        into.mkdir(parents=True, exist_ok=True)
        _pack(kept, into / "store.tar.xz")
        (into / "names.json").write_text(json.dumps(names, indent=1) + "\n")


async def _play(world):
    world.settings["metrics"] = {"listen": "127.0.0.1:0"}
    world.settings["codex"]["max_turns"] = len(scenes.SCENES)
    world.lark.inject(Fault("bot_info", status=500, times=None))
    chats = {scene: world.chat(group=scene is scenes.unread) for scene in scenes.SCENES}
    async with CodexProxy.in_front_of(world):
        played = {scene.__name__: (chat, await scene(chat)) for scene, chat in chats.items()}
        await world.service.stop(signal.SIGKILL)
        world.last_gate.set()
        await world.newest_turn_completes(*chats[scenes.answered_meanwhile].project.threads)
        await world.kill_runtime()
    return played


def _keep(world, kept):
    """Copies what is needed to go on."""
    (kept / "data").mkdir(parents=True)
    for folder in ("data/witness", "codex/sessions"):
        shutil.copytree(world.folder / folder, kept / folder)
    for file in (*world.home.glob("state_*.sqlite"), *world.home.glob("thread_history_*.sqlite")):
        with contextlib.closing(sqlite3.connect(file)) as db:
            db.execute("VACUUM INTO ?", (str(kept / "codex" / file.name),))
    for project in world.projects:
        shutil.copytree(project.path, kept / project.name, ignore=shutil.ignore_patterns("*.sample"))
    store = Store(kept / "data", world.service.data_dir / "carryon.db")
    with contextlib.closing(sqlite3.connect(store.file, isolation_level=None)) as db:
        db.execute("UPDATE runtimes SET domain = json_set(domain, '$.host', 'frozen')")
        for column in ("birth", "domain", "descendants"):
            db.execute(f"UPDATE runtimes SET {column} = replace({column}, ?, ?)", (Domain.here().boot, NEUTRAL_BOOT))
        db.execute("VACUUM")
    return store


def _facts(world, played):
    return {
        "at": time.time(),
        "folder": str(world.folder),
        "settings": world.settings,
        "bot": world.lark.bot_open_id,
        "messages": [dataclasses.asdict(message) for message in world.lark.messages()],
        "scenes": {
            name: {"message": message.id, "chat": chat.id, "group": chat.group, "threads": sorted(chat.project.threads)}
            for name, (chat, message) in played.items()
        },
    }


def _pack(kept, archive):
    """Refuses a file that names this machine."""
    machine = Path("/etc/machine-id").read_text().strip() if Path("/etc/machine-id").exists() else Domain.here().boot
    telling = (machine, Domain.here().boot, f'"{socket.gethostname()}', sys.prefix, f"{Path.home()}/", str(Path.cwd()))
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(kept.rglob("*")):
            entry, data = tarfile.TarInfo(str(path.relative_to(kept))), b"" if path.is_dir() else path.read_bytes()
            assert not [text for text in telling if text.encode() in data], f"{entry.name} names this machine"
            entry.type, entry.size = tarfile.DIRTYPE if path.is_dir() else tarfile.REGTYPE, len(data)
            tar.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--into", folder]:
            asyncio.run(freeze(Path(folder)))
        case [commit, version]:
            export_and_play(commit, version)
        case _:
            sys.exit(__doc__)
