"""What `carryon doctor` says that a project's commands cannot do is what the real sandbox refuses them."""

import socket
import sys

import pytest

from tests.journeys.package_index import PackageIndex
from tests.journeys.test_doctor import doctor
from tests.journeys.test_downloads import fetch, python


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has more than one loopback address")
async def test_each_limit_is_named_where_it_holds_and_its_key_lifts_it(own_world):
    world = own_world
    (keys := world.folder / "user" / ".ssh").mkdir()
    (keys / "key").write_text("made up")
    (outside := world.folder / "outside").mkdir()
    async with PackageIndex.serving("127.0.0.2") as index:
        lifted = {"download_hosts": [index.host], "readable_roots": [str(keys)], "writable_roots": [str(outside)]}
        chats = [
            world.chat(),
            world.chat(git_write=False, **lifted),
            world.chat(network=True, sandbox="read-only", hidden_roots=[str(keys)]),
        ]
        connect = python(f"import socket; socket.socket(socket.AF_UNIX).connect({str(world.folder / 'daemon')!r})")
        tries = {
            "download and install": fetch(index.url),
            "Docker's socket": connect,
            "- commit.": "git commit --allow-empty -m Tried",
            str(keys): f"cat {keys}/key",
            "write any file": "touch file",
        }
        script = "; ".join(
            f"{command} >/dev/null 2>&1 || echo refused-{number}" for number, command in enumerate(tries.values())
        )
        await world.service.start()
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.bind(str(world.folder / "daemon"))
            daemon.listen()
            outputs = [await chat.output_of(f"{script}; touch {outside}/file || echo kept-in") for chat in chats]

    said = [check["found"] for check in (await doctor(world)).checks if check["check"] == "commands"]
    refused = [[words for number, words in enumerate(tries) if f"refused-{number}" in output] for output in outputs]
    assert refused == [[words for words in tries if words in text] for text in said]
    assert [len(each) for each in refused] == [3, 2, 3]
    assert [("kept-in" in output, str(outside) in text) for output, text in zip(outputs, said, strict=True)] == [
        (True, False),
        (False, True),
        (True, False),
    ]
    assert all(key in said[0] for key in (*lifted, "network = true", "approvals")) and "git_write = true" in said[1]


async def test_worktrees_that_could_not_start_are_a_fault(own_world):
    own_world.settings["codex"]["home"] += "-none"  # This spares the time of Codex's checks.
    own_world.chat(worktrees=True, setup="make")
    own_world.chat(worktrees=True, base_branch="stable")
    own_world.chat(setup="make")
    found = [check for check in (await doctor(own_world)).checks if check["check"] == "worktrees"]
    assert [check["status"] for check in found] == ["ok", "fault", "warning"]
    assert "does not find stable" in found[1]["found"] and "worktrees = true" in found[2]["fix"]
