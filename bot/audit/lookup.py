"""Finding a request's story, with or without a running service."""

from contextlib import aclosing
from pathlib import Path

from bot import records
from storage import story as stories


class NotOnRecord(Exception):
    pass


async def story(config_file: Path, message_id: str) -> stories.Story:
    async with aclosing(records.open_for(config_file)) as db:
        if found := await db.read(stories.read, message_id):
            return found
        if await db.read(stories.was_received, message_id):
            raise NotOnRecord(f"{message_id} was received, but made no request: it was a command, or was not taken.")
    raise NotOnRecord(f"{message_id} is not on record. Check the id, and data_dir in {config_file}.")
