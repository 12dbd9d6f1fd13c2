"""The digest by which two readings of the same values are compared."""

import hashlib
import json


def sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
