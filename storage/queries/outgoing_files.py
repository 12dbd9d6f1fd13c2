"""These rows carry a file from the host that has it to the instance that uploads it."""

import sqlalchemy as sa
from sqlmodel import col

from storage.db.database import Tx
from storage.tables import OutgoingFile


def send(tx: Tx, card: str, data: bytes) -> None:
    tx.insert(OutgoingFile(card=card, data=data))


def fetch(tx: Tx, card: str | None) -> bytes | None:
    file = tx.get(OutgoingFile, card) if card else None
    return file.data if file else None


def drop(tx: Tx, card: str | None) -> None:
    tx.connection().execute(sa.delete(OutgoingFile).where(col(OutgoingFile.card) == card))
