"""Opening the records for a command other than `serve`, which needs no secret and no running service."""

from pathlib import Path

from config import reader
from config.settings import Store
from storage.database import CannotOpen, Database


def open_for(config_file: Path) -> Database:
    path = reader.read(config_file, Store).database_file
    if not path.exists():
        raise CannotOpen(f"There are no records at {path}. Check data_dir in {config_file}.")
    return Database.open(path)
