"""Finding a request's story, with or without a running service."""

from contextlib import aclosing
from pathlib import Path

from config import reader
from config.settings import Store
from storage import story as stories
from storage.database import Database


class NotOnRecord(Exception):
    pass


async def story(config_file: Path, message_id: str) -> stories.Story:
    path = reader.read(config_file, Store).database_file
    if not path.exists():
        raise NotOnRecord(f"There are no records at {path}. Check data_dir in {config_file}.")
    async with aclosing(Database.open(path)) as db:
        if found := await db.read(stories.read, message_id):
            return found
        if await db.read(stories.was_received, message_id):
            raise NotOnRecord(f"{message_id} was received, but made no request: it was a command, or was not taken.")
    raise NotOnRecord(f"{message_id} is not on record in {path}.")
