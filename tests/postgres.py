"""A real PostgreSQL server, in a temporary folder and on loopback."""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

PASSWORD = "the-database-password"


def programs():
    """Debian keeps them off PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in reversed(found) if path), None)


class Server:
    def __init__(self, folder, durable):
        self.folder, self._durable, self._numbers = folder, durable, itertools.count(1)
        self._user = "nobody" if os.geteuid() == 0 else None  # it will not run as root
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    @classmethod
    @contextlib.contextmanager
    def running(cls, durable=False):
        with tempfile.TemporaryDirectory(prefix="carryon-postgres-") as name:
            server = cls(Path(name), durable)
            (server.folder / "password").write_text(PASSWORD)
            if server._user:
                shutil.chown(name, server._user)
            server._run("initdb", "--username=carryon", "--pwfile=password", "--auth=password", "--no-sync", "-EUTF8")
            server.start()
            try:
                yield server
            finally:
                server.crash()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if self._durable else 'off'}"
        self._run("pg_ctl", "start", "--log=log", "--options", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def replace(self, old, new):
        """Puts one database in the place of another, under all who are connected."""
        old, new = (url.rpartition("/")[2] for url in (old, new))
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {old} WITH (FORCE)")
            connection.execute(f"ALTER DATABASE {new} RENAME TO {old}")

    def _url(self, name):
        return f"postgresql://carryon:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *words):
        env = {"PGDATA": str(self.folder / "data"), "LC_ALL": "C"}
        command = [programs() / program, *words]
        subprocess.run(command, user=self._user, cwd=self.folder, env=env, check=True, stdout=subprocess.DEVNULL)
