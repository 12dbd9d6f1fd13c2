"""A download goes straight to disk, and leaves its whole file or nothing."""

import asyncio
import tracemalloc

import pytest

from bot.demo.lark import Fault
from bot.lark import attachments
from storage.values import Attachment, RequestContent
from tests.waiting import until

MB = 1_000_000


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "files" / "om_1"


@pytest.fixture
def fetch(sim, api, db, folder):
    async def fetch(*files, limit=50 * MB):
        keys = [sim.upload("file", data) for data in files]
        message = await sim.post("file", {"file_key": " ".join(keys), "file_name": "a.zip"}, notify=False)
        ask = RequestContent("", "", tuple(Attachment("file", key, "a.zip") for key in keys))
        return await attachments.Fetch(db, api, folder, limit).all_of(message.id, ask)

    return fetch


async def test_a_file_is_never_held_in_memory(api, fetch, folder):
    data = bytes(range(250)) * (30 * MB // 250)
    await api.check_credentials()
    tracemalloc.start()
    try:
        await fetch(data, limit=len(data))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (folder / "1-a.zip").read_bytes() == data
    assert peak < 10 * MB


@pytest.mark.parametrize("unsized", [False, True])
async def test_a_download_stops_at_the_limit(sim, fetch, folder, unsized):
    sim.inject(Fault("download", unsized=unsized, bytes_per_second=10 * MB))
    assert (await fetch(bytes(60 * MB), limit=MB)).left_out == (("a.zip", "large"),)
    (call,) = (call for call in sim.calls if call.api == "download")
    assert call.sent_bytes < 30 * MB
    assert list(folder.iterdir()) == []


async def test_an_error_is_not_saved_as_the_file_even_with_status_200(sim, fetch, folder):
    sim.inject(Fault("download", code=234037, status=200))
    assert ((await fetch(b"x")).left_out, list(folder.iterdir())) == ((("a.zip", "large"),), [])

    sim.inject(Fault("download", code=99991663, status=200))  # The token has expired.
    assert ((await fetch(b"x")).left_out, (folder / "1-a.zip").read_bytes()) == ((), b"x")


async def test_a_file_that_only_looks_like_an_error_is_saved(sim, api, tmp_path):
    data = b'{"code": 234037, "msg": "Why do I get this?"}'
    message = await sim.post("file", {"file_key": (key := sim.upload("file", data, "error.json"))}, notify=False)
    await api.download(message.id, key, "file", tmp_path / "named", MB)
    sim.inject(Fault("download", answer={"code": 0}))  # JSON that comes without a name
    await api.download(message.id, key, "file", tmp_path / "nameless", MB)
    assert [(tmp_path / name).read_bytes() for name in ("named", "nameless")] == [data, b'{"code": 0}']


async def test_a_cancelled_download_ends_and_leaves_no_file(sim, fetch, folder):
    sim.inject(Fault("download", bytes_per_second=100_000))
    fetching = asyncio.create_task(fetch(bytes(40 * MB)))
    await until(lambda: any(path.stat().st_size for path in folder.glob("*")))
    fetching.cancel()
    await asyncio.wait([fetching])
    assert list(folder.iterdir()) == []


async def test_the_files_of_one_message_share_a_deadline(sim, api, fetch, folder, monkeypatch):
    await api.check_credentials()
    monkeypatch.setattr(attachments, "FETCH_SECONDS", 1)
    slow = sim.inject(Fault("download", bytes_per_second=1000, times=None))
    assert (await fetch(bytes(MB), bytes(MB))).left_out == (("a.zip", "slow"),) * 2
    assert (slow.hits, list(folder.iterdir())) == (1, [])


async def test_downloads_that_fail_count_towards_the_limit_on_files(sim, fetch):
    refused = sim.inject(Fault("download", code=234043, times=None))
    assert len((await fetch(*[b"x"] * 40)).left_out) == 40
    assert refused.hits == attachments.MAX_FILES


async def test_a_file_that_cannot_be_saved_is_named_and_not_fetched_again(sim, fetch, folder):
    waiting = sim.inject(Fault("download", gate=asyncio.Event(), times=None))
    fetching = asyncio.create_task(fetch(b"x"))
    await until(lambda: waiting.hits)
    folder.rmdir()
    waiting.gate.set()
    assert ((await fetching).left_out, waiting.hits) == ((("a.zip", "disk"),), 1)
