"""The baseline for acknowledgements: an aiohttp handler that verifies, decrypts and commits each event to SQLite."""

import base64
import hashlib
import hmac
import json
import socket
import sqlite3
import sys

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

key, db = sys.argv[1].encode(), sqlite3.connect(sys.argv[2])
db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events (id PRIMARY KEY, body)")


async def handle(request):
    body, headers = await request.read(), request.headers
    stamp = headers["X-Lark-Request-Timestamp"] + headers["X-Lark-Request-Nonce"]
    if not hmac.compare_digest(headers["X-Lark-Signature"], hashlib.sha256(stamp.encode() + key + body).hexdigest()):
        raise web.HTTPBadRequest
    data = base64.b64decode(json.loads(body)["encrypt"])
    plain = Cipher(algorithms.AES(hashlib.sha256(key).digest()), modes.CBC(data[:16])).decryptor().update(data[16:])
    text = plain[: -plain[-1]].decode()
    with db:
        db.execute("INSERT INTO events VALUES (?, ?)", (json.loads(text)["event"]["message"]["message_id"], text))
    return web.json_response({})


app, listener = web.Application(), socket.create_server(("127.0.0.1", 0))
app.router.add_post("/", handle)
print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
web.run_app(app, sock=listener, access_log=None, print=None)
