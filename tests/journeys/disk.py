"""Ways in which a running service's database cannot be written."""

import contextlib
import resource
import sqlite3
import sys

import psutil
import pytest


@contextlib.contextmanager
def locked(world):
    with contextlib.closing(sqlite3.connect(world.service.data_dir / "carryon.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextlib.contextmanager
def full(world):
    """No file of Carryon's can be written, its log included."""
    if sys.platform != "linux":
        pytest.skip("only Linux can limit another process's files")
    carryon = psutil.Process(world.service.process.pid)
    limits = carryon.rlimit(resource.RLIMIT_FSIZE)
    carryon.rlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        carryon.rlimit(resource.RLIMIT_FSIZE, limits)
