"""The parts of the adapter that need no running Claude Code."""

import asyncio
import base64
import contextlib
import os
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from config.settings import Settings
from core.agents.claude import journal, program, tools, wire
from core.agents.claude.agent import ClaudeAgent
from core.agents.claude.journal import End, Entry, Journal, Message
from core.agents.claude.relay import failures, prompts
from core.agents.claude.sandbox import proxy
from core.agents.errors import CheckFailed
from core.agents.types import Access, Call, CallKind, CallStatus, Sandbox, Sighting, TornSighting, TurnRef
from core.sandbox.subprocesses import DidNotFinish
from storage.states import Failure, TurnStatus
from storage.values import Prompt, Usage
from tests.journeys.images import png
from tests.journeys.test_downloads import fetch
from tests.journeys.world import processes_in
from tests.support.in_process import bare_environment


@pytest.fixture
def agent(tmp_path):
    with bare_environment(tmp_path):
        app = {"app_id": "cli_a", "app_secret": "secret", "transport": "websocket"}
        yield ClaudeAgent(SimpleNamespace(settings=Settings(data_dir=tmp_path / "data", lark=app)))


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(Access(tmp_path, (tmp_path,), (), ()), False, {}, "never", ("*.packages.invalid",))


def test_the_extra_pins_the_version_that_the_adapter_needs():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["claude"] == [f"{program.PACKAGE}=={program.VERSION}"]


@pytest.mark.parametrize(("name", "value"), [("folder", lambda: None), ("VERSION", "0.1")], ids=["missing", "other"])
async def test_without_the_pinned_version_the_command_that_installs_it_is_named(agent, monkeypatch, name, value):
    monkeypatch.setattr(program, name, value)
    with pytest.raises(CheckFailed, match="pip install claude-agent-sdk=="):
        agent.setup("true")
    assert "pip install" in (await agent.diagnose("true", Path("secret")))["claude"].fix


def test_the_relay_gets_no_variable_that_it_was_not_meant_to(agent):
    given = {"ANTHROPIC_API_KEY": "a", "CLAUDE_CODE_OAUTH_TOKEN": "b", "CLAUDE_CONFIG_DIR": "c", "GITHUB_TOKEN": "d"}
    before = agent.setup("true")
    os.environ |= given
    after = agent.setup("true")
    assert (after.env.keys() & given.keys(), after.digest != before.digest) == ({"ANTHROPIC_API_KEY"}, True)


def test_a_torn_line_of_the_journal_marks_its_turn_and_spoils_no_later_one(tmp_path):
    written = Journal(path := tmp_path / "journal")
    written.commit(Entry("a", sent=Message("a", "om_1")), Entry("a", usage=Usage(3, 2, 1)))
    written.add(Entry("a", call=Call("c", CallKind.COMMAND, CallStatus.RUNNING)))
    with path.open("ab") as file:
        file.write(b'\n{"turn": "a", "ca')
    written.commit(Entry("b", sent=Message("b", "om_2"), end=End(TurnStatus.COMPLETED, "Done.")))
    first, second = (turn.view(live=False) for turn in Journal.read(path).turns.values())
    assert (first.complete, first.ended, first.calls[0].status) == (False, False, CallStatus.TERMINATED)
    assert (second.complete, second.answer, second.input_ids) == (True, "Done.", ("om_2",))
    assert [journal.usage(path, turn) for turn in "ab"] == [Usage(3, 2, 1), None]


def test_images_beyond_a_messages_limit_are_named_and_none_is_cut(tmp_path, sandbox, monkeypatch):
    sizes = {"first.png": 40, "second.png": 40, "small.png": 1}
    written = [(tmp_path / name).write_bytes(png(size)) for name, size in sizes.items()]
    monkeypatch.setattr(prompts, "MAX_IMAGE_BYTES", written[0] + written[2])
    prompt = Prompt("Look.", "", tuple(str(tmp_path / name) for name in sizes))
    _, first, second, small, _ = prompts.message("id", TurnRef("om_1", "T"), prompt, sandbox)["message"]["content"]
    assert [base64.b64decode(it["source"]["data"]) for it in (first, small)] == [png(40), png(1)]
    assert f"{tmp_path}/second.png does not fit" in second["text"]


def test_a_sighting_that_was_cut_short_still_says_whose_it_is():
    record = wire.encode(seen := Sighting("thread", "turn", "call", "Bash", "true", before=True))
    assert [tools.parse_sighting(it) for it in (record, record[:-9])] == [seen, TornSighting("thread", "turn")]


@pytest.mark.parametrize(
    ("name", "text", "failure"),
    [
        ("server_error", "API Error: Connection refused (ECONNREFUSED)", Failure.UNREACHABLE),
        ("authentication_failed", "Not logged in", Failure.LOGIN),
        (None, "Something new.", Failure.OTHER),
    ],
)
def test_an_error_without_an_answer_from_the_provider_is_named(name, text, failure):
    assert failures.of(name, None, text) is failure


@pytest.mark.parametrize(
    ("host", "listed"),
    [("a.example", True), ("x.b.example", True), ("b.example", False), ("xb.example", False), ("x.a.example", False)],
)
def test_a_host_is_listed_by_its_name_or_by_a_pattern(host, listed):
    assert proxy.is_listed(host, ("a.example", "*.b.example")) is listed


@pytest.mark.slow
async def test_a_listed_host_is_reached_through_a_tunnel_of_the_machines_proxy(agent, sandbox):
    heads = []

    async def machines_proxy(reader, writer):
        with contextlib.closing(writer):
            for response in (b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ntiny"):
                heads.append((await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[0])
                writer.write(response)

    async with await asyncio.start_server(machines_proxy, "127.0.0.1", 0) as server:
        os.environ["http_proxy"] = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        urls = ("http://a.packages.invalid/tiny?v=1", "http://other.invalid/", "http://*.packages.invalid/")
        ran = [(await agent.run_command(sandbox, fetch(url), 60, 60)).output for url in urls]
    assert heads == [b"CONNECT a.packages.invalid:80 HTTP/1.1", b"GET /tiny?v=1 HTTP/1.1"]
    assert (ran[0], b"403" in ran[1], b"400" in ran[2]) == (b"tiny\n", True, True)


@pytest.mark.slow
async def test_a_check_that_times_out_is_ended_at_whichever_stage_it_is(agent, sandbox):
    for moment in range(30):
        with pytest.raises(DidNotFinish):
            await agent.run_command(sandbox, "yes", moment**2 / 4000, 60)
    assert processes_in(sandbox.access.folder) == []


@pytest.mark.slow
async def test_a_check_that_times_out_gives_what_it_had_printed(agent, sandbox):
    with pytest.raises(DidNotFinish) as late:
        await agent.run_command(sandbox, "echo begun; sleep 600", 3, 60)
    assert late.value.output == b"begun\n"


LOW_DESCRIPTORS = """
import asyncio, os, sys
from pathlib import Path
from core.agents.claude.sandbox import bubblewrap, command
from core.agents.types import Access, Sandbox

async def main():
    sandbox = Sandbox(Access(Path("/"), (), (), ()), False, {}, "never", ("packages.invalid",))
    for _ in range(6):
        print(await command.run(bubblewrap.find(os.environ["PATH"]), sandbox, {}, "true", None))
        os.open(os.devnull, os.O_RDONLY)

asyncio.run(main())
"""


@pytest.mark.slow
def test_a_command_gets_its_proxy_whichever_descriptors_are_free():
    """The relay has few files open, most of all while Carryon is down. So this needs a new process."""
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[3])}
    ran = subprocess.run([sys.executable, "-c", LOW_DESCRIPTORS], env=env, capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["0"] * 6
