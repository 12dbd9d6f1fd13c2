"""Commands install packages from the hosts that their project lists, and need an approval for any other."""

import json
import shlex
import shutil
import sys
from unittest import mock

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import Collect, Say, Tool, escalated, run
from core.sandbox import local_hosts
from tests.journeys.package_index import PackageIndex
from tests.journeys.steps import DONE, REPORT
from tests.journeys.test_codex_features import add_to_config
from tests.journeys.test_run_in_project import run_in
from tests.journeys.test_sandbox import probe
from tests.waiting import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has more than one loopback address")

NETWORK = Tool("request_permissions", {"permissions": {"network": {"enabled": True}}, "reason": "To download."})
OWN_SERVER = """
import http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print("own server:", urllib.request.urlopen(f"http://localhost:{server.server_port}").status)
"""


@pytest.fixture
async def index():
    async with PackageIndex.serving("127.0.0.2") as index:
        yield index


@pytest.fixture
async def other():
    async with PackageIndex.serving("127.0.0.3") as other:
        yield other


@pytest.fixture
async def local():
    async with PackageIndex.serving("127.0.0.1") as local:
        yield local


def python(source):
    return shlex.join([sys.executable, "-c", source])


def fetch(url):
    return python(f"import urllib.request; print(urllib.request.urlopen({url!r}, timeout=20).read().decode())")


def pip_install(index):
    options = f"--disable-pip-version-check --retries 0 --index-url {index.url}/simple --trusted-host {index.host}"
    install = f"PIP_CONFIG_FILE=/dev/null {sys.executable} -m pip install {options} --target lib tiny"
    return f"{install} && {python('import lib.tiny')}"


async def finish(chat, command, **options):
    """Have the agent run a command that may be slow, and return the request's story and what the agent was shown."""
    request = await chat.ask("Install.", run(command, yield_time_ms=30_000, **options), Collect(), DONE)
    return await chat.reaches(request, "done"), chat.model_calls[-1].outputs[-1]


def cached(chat, tool):
    return [path for path in chat.world.folder.glob(f"data-shared/projects/*/caches/{tool}/**/*") if path.is_file()]


async def test_pip_installs_from_a_listed_host_with_no_approval(either, index):
    either.set(download_hosts=[index.host])
    before = cached(either, "pip")
    story, output = await finish(either, pip_install(index))
    assert "tiny for Python" in output and story["questions"] == []
    assert set(cached(either, "pip")) > set(before)
    assert f"only these hosts, through an HTTP proxy: {index.host}." in json.dumps(either.model_calls[-1].body)


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
async def test_npm_installs_from_the_mirror_in_the_hidden_npmrc(world, either, index):
    either.set(download_hosts=[index.host])
    (npmrc := world.folder / "user" / ".npmrc").write_text(
        f"registry={index.url}/\n//{index.url[7:]}/:_authToken=hush\n"
    )
    (either.path / "package.json").write_text("{}")
    try:
        install = "npm install --no-audit --no-update-notifier tiny && node -e 'require(\"tiny\")'"
        _, output = await finish(either, f"cat ~/.npmrc $npm_config_userconfig; {install}")
    finally:
        npmrc.unlink()
    assert "tiny for Node" in output and "Permission denied" in output and "hush" not in output
    assert cached(either, "npm") and not any("Authorization" in request.headers for request in index.requests)


async def test_commands_have_a_loopback_of_their_own_and_no_way_round_the_proxy(world, chat, index):
    chat.set(download_hosts=[index.host])
    direct = f"no_proxy='*' {fetch(index.url)}"
    output = await chat.output_of(f"{python(OWN_SERVER)}; {probe(world.lark.url)}; {direct}")
    assert "own server: 200" in output and "CONNECTED" not in output and index.requests == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("tool", ["pip", "urllib", "curl", "npm"])
async def test_plain_commands_reach_a_listed_mirror_on_this_machine(either, local, host, tool):
    if tool in ("curl", "npm") and not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    either.set(download_hosts=[host])
    url = local.url = local.url.replace(local.host, host)
    pip = f"PIP_CONFIG_FILE=/dev/null {sys.executable} -m pip install --index-url {url}/simple --target lib tiny"
    npm = f"echo {{}} > package.json && npm install --registry {url} tiny && node -e 'require(\"tiny\")'"
    command, expected = {
        "pip": (f"{pip} && {python('import lib.tiny')}", "tiny for Python"),
        "urllib": (fetch(url), f"answers for {host}"),
        "curl": (f"curl {url}/", f"answers for {host}"),
        "npm": (npm, "tiny for Node"),
    }[tool]
    story, output = await finish(either, command)
    assert expected in output and story["questions"] == []


@pytest.mark.parametrize("options", [{}, {"tty": True}, {"shell": "zsh"}], ids=str)
async def test_the_unlisted_name_and_raw_sockets_keep_the_commands_own_loopback(either, local, options):
    if "shell" in options and not shutil.which("zsh"):
        pytest.skip("zsh is not installed")
    either.set(download_hosts=[local.host])
    _, output = await finish(either, f"{python(OWN_SERVER)}; {probe(local.url)}; {fetch(local.url)}", **options)
    assert "own server: 200" in output and "CONNECTED" not in output and f"{local.host} answers" in output
    assert "reach that server only as localhost" in json.dumps(either.model_calls[-1].body)


async def test_a_listed_loopback_address_opens_no_other_host_and_closes_when_it_is_removed(chat, local, index):
    chat.set(download_hosts=[local.host])
    assert "Read-only" in await chat.output_of(f"touch {chat.world.folder}/data-shared/projects/*/shell/.zshenv; true")
    assert "was blocked" in await chat.output_of(fetch(index.url))
    chat.set(download_hosts=[index.host])
    assert "answers" not in await chat.output_of(fetch(local.url))
    assert local.requests == index.requests == []


async def test_a_listed_private_address_is_not_exempt_from_the_proxy(either):
    either.set(download_hosts=["10.0.0.5"])
    output = await either.output_of(f"env | grep -i 'no_*proxy='; {python(OWN_SERVER)}")
    assert "no_proxy=localhost,127.0.0.1,::1" in output and "10.0.0.0" not in output and "own server: 200" in output


@pytest.mark.parametrize("only_sh", [False, True])
async def test_carryons_own_command_reaches_a_mirror_on_this_machine_whatever_the_shell(world, local, only_sh):
    chat = world.chat(download_hosts=[local.host])
    with mock.patch.object(local_hosts, "shell_reads_no_file", return_value=only_sh):
        ran = await run_in(chat, fetch(local.url))
    assert b"127.0.0.1 answers" in ran.output


async def test_a_local_mirror_works_beside_the_machines_proxy_and_the_projects_start_up_file(own_world, local, index):
    world = own_world
    (start_up := world.folder / "start-up.sh").write_text("echo started up\n")
    world.service.env |= {"http_proxy": index.url, "HTTP_PROXY": index.url, "BASH_ENV": str(start_up)}
    chat = world.chat(download_hosts=[local.host, "mirror.test"], env=["BASH_ENV"])
    await world.service.start()
    output = await chat.output_of(f"{fetch(local.url)}; {fetch('http://mirror.test/')}")
    assert f"{local.host} answers" in output and f"{index.host} answers for mirror.test" in output
    assert "started up" in output


async def test_another_host_is_refused_until_it_is_allowed_and_again_in_the_next_turn(either, index, other):
    either.set(download_hosts=[index.host])
    request = await either.ask("Go.", run(fetch(other.url)), NETWORK, run(fetch(other.url)), DONE)
    card = await either.hears(request, "more access?")
    assert f"tried to reach {other.host}" in card.text and "any address" in card.text and other.requests == []
    assert list(card_buttons(card.content)) == ["Allow", "Decline"]
    await either.click(card, "Allow")
    story = await either.reaches(request, "done")
    assert [asked["kind"] for asked in story["questions"]] == ["permissions"]
    assert f"{other.host} answers" in either.model_calls[-1].outputs[-1]

    assert "was blocked" in await either.output_of(fetch(other.url))
    assert f"{index.host} answers" in await either.output_of(fetch(index.url))
    assert len(other.requests) == 1


async def test_neither_a_declined_card_nor_an_escalation_opens_another_host(chat, index, other):
    chat.set(download_hosts=[index.host])
    request = await chat.ask("Go.", NETWORK, escalated(fetch(other.url)), DONE)
    await chat.click(await chat.hears(request, "more access?"), "Decline")
    await chat.click(await chat.hears(request, "no extra network access"), "Allow")
    await chat.reaches(request, "done")
    assert "was blocked" in chat.model_calls[-1].outputs[-1] and other.requests == []


async def test_an_approval_survives_a_restart_and_ends_with_its_turn_for_a_background_command(own_world, index, other):
    chat = own_world.chat(download_hosts=[index.host])
    await own_world.service.start()
    later = run(f"until [ -e go ]; do sleep 0.1; done; {fetch(other.url)}", yield_time_ms=250)
    request = await chat.ask("Go.", later, NETWORK, run(fetch(other.url)), DONE)
    card = await chat.hears(request, "more access?")
    await until(lambda: own_world.rows("SELECT 1 FROM replies WHERE message_id = ? AND shown_at IS NOT NULL", card.id))
    await own_world.restart()
    await chat.hears(await chat.say("/approve session"), "Sent to the agent")
    assert [asked["choice"] for asked in (await chat.reaches(request, "done"))["questions"]] == ["allow"]
    (chat.path / "go").touch()
    await chat.hears(request, "was blocked")
    assert len(other.requests) == 1


async def test_a_failed_install_and_a_refused_host_that_changed_nothing_do_not_hold_the_rest(either, index, other):
    either.set(download_hosts=[index.host])
    missing = run(pip_install(index).replace("lib tiny", "lib missing"), yield_time_ms=30_000)
    request = await either.ask("Go.", missing, Collect(), run(fetch(other.url)), *REPORT)
    either.expect(Say("All done."))
    await either.hears(request, "All done.")
    assert index.requests


async def test_the_continuation_of_a_turn_that_was_given_the_network_has_only_the_list(chat, index, other):
    chat.set(download_hosts=[index.host])
    request = await chat.ask("Go.", NETWORK, run(fetch(other.url)), *REPORT)
    chat.expect(run(fetch(other.url)), Say("All done."))
    await chat.click(await chat.hears(request, "more access?"), "Allow")
    await chat.hears(request, "All done.")
    assert len(other.requests) == 1


async def test_a_plan_and_a_fork_keep_the_list(chat, index, other):
    chat.set(download_hosts=[index.host])
    request = await chat.ask("/plan Add it.", run(fetch(index.url)), run(fetch(other.url)), Say("The plan."))
    await chat.reaches(request, "done")
    await chat.settle_errand("/fork")
    await chat.output_of(f"{fetch(index.url)}; {fetch(other.url)}")
    assert (len(index.requests), other.requests) == (2, [])


@pytest.mark.parametrize("keys", [{"sandbox": "read-only"}, {"approvals": "never"}], ids=str)
async def test_the_list_holds_in_every_kind_of_project(world, index, other, keys):
    chat = world.chat(download_hosts=[index.host], **keys)
    assert f"{index.host} answers" in await chat.output_of(fetch(index.url))
    assert "was blocked" in await chat.output_of(fetch(other.url))


async def test_a_saved_list_applies_to_the_next_turn_and_to_that_project_alone(world, chat, index):
    assert "answers" not in await chat.output_of(fetch(index.url))
    chat.set(download_hosts=[index.host])
    assert "answers" in await chat.output_of(fetch(index.url))
    assert "answers" not in await world.chat().output_of(fetch(index.url))
    chat.set(download_hosts=[])
    assert "answers" not in await chat.output_of(fetch(index.url))
    assert len(chat.project.threads) == len(index.requests) == 1


async def test_carryons_own_command_in_a_project_has_the_same_list(world, index, other):
    chat = world.chat(download_hosts=[index.host])
    ran = await run_in(chat, f"{pip_install(index)}; {python(OWN_SERVER)}; {fetch(other.url)}")
    assert b"tiny for Python" in ran.output and b"own server: 200" in ran.output and b"403" in ran.output
    assert other.requests == []


async def test_a_projects_caches_are_hidden_from_other_projects(world, chat):
    output = await chat.output_of("mkdir -p $GOCACHE && echo canary > $GOCACHE/file && echo $GOCACHE/file")
    file = output.split()[-1]
    assert "canary" in await chat.output_of(f"cat {file}")
    assert "Permission denied" in await world.chat().output_of(f"cat {file}")


async def test_the_machines_proxy_serves_each_kind_of_network(own_world, index):
    world, url = own_world, "http://mirror.test/"
    world.service.env |= {"http_proxy": index.url, "HTTP_PROXY": index.url}
    add_to_config(world, features={"network_proxy": {"enabled": True, "allow_local_binding": False}})
    whole, listed, asking = world.chat(network=True), world.chat(download_hosts=["mirror.test"]), world.chat()
    await world.service.start()
    for chat in (whole, listed):
        assert "answers for mirror.test" in await chat.output_of(fetch(url))
    request = await asking.ask("Go.", NETWORK, run(fetch(url)), DONE)
    await asking.click(await asking.hears(request, "more access?"), "Allow")
    await until(lambda: "answers for mirror.test" in "".join(asking.model_calls[-1].outputs))
