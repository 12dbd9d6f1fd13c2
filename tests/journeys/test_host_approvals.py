"""With one line in Codex's system-wide requirements, each host that a project does not list gets a card of its own."""

import asyncio
import subprocess
from subprocess import DEVNULL, PIPE

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import Poll, run
from tests.journeys.package_index import PackageIndex
from tests.journeys.steps import DONE
from tests.journeys.test_downloads import NETWORK, fetch, index, other, pip_install, python  # noqa: F401
from tests.journeys.world import World

# ruff: noqa: F811


def with_requirements(world):
    """Return the start of a command line that sees the file in /etc. The machine's own /etc is not changed."""
    (folder := world.folder / "etc" / "codex").mkdir(parents=True, exist_ok=True)
    (folder / "requirements.toml").write_text("[experimental_network]\n")
    overlay = 'mount -t overlay overlay -o "lowerdir=$0:/etc" /etc && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "/bin/sh", "-c", overlay, str(folder.parent)]


@pytest.fixture(scope="module")
async def shared_world():
    async with World.create() as world:
        service, prefix = world.service, with_requirements(world)
        if subprocess.run(["/bin/sh", "-c", '"$@"', "sh", *prefix, "true"], capture_output=True).returncode:
            pytest.skip("this machine cannot mount in a namespace")

        async def spawn():
            with service.log.open("ab") as log:
                command = [*prefix, *service.command("serve")]
                return await asyncio.create_subprocess_exec(
                    *command, stdin=DEVNULL, stdout=PIPE, stderr=log, env=service.env
                )

        service.spawn = spawn
        await service.start()
        yield world
        await world.check_records()


async def test_one_card_opens_one_host_for_one_turn(either, index, other):
    either.set(download_hosts=[index.host])
    async with PackageIndex.serving("127.0.0.4") as third:
        steps = (fetch(index.url), pip_install(other), fetch(third.url))
        request = await either.ask("Go.", *(it for command in steps for it in (run(command), Poll())), DONE)
        card = await either.hears(request, f"reach {other.host}")
        assert list(card_buttons(card.content)) == ["Allow", "Decline"] and other.requests == []
        await either.click(card, "Allow")
        await either.click(await either.hears(request, f"reach {third.host}"), "Decline")
        story = await either.reaches(request, "done")
        assert [asked["choice"] for asked in story["questions"]] == ["allow", "decline"]
        assert "tiny for Python" in "".join(either.model_calls[-1].outputs) and third.requests == []

    other.requests.clear()
    again = await either.ask("Again.", run(fetch(other.url)), Poll(), DONE)
    await either.click(await either.hears(again, f"reach {other.host}"), "Decline")
    await either.reaches(again, "done")
    assert other.requests == []


async def test_the_card_outlasts_a_tool_that_gives_up_and_the_agent_waits_on_it(chat, index, other):
    chat.set(download_hosts=[index.host])
    impatient = run(python(f"import urllib.request; urllib.request.urlopen({other.url!r}, timeout=1)"))
    async with PackageIndex.serving("127.0.0.4") as third:
        request, gate = await chat.begin(
            "Go.", impatient, Poll(), then=[NETWORK, run(fetch(other.url)), run(fetch(third.url)), Poll(), DONE]
        )
        gate.set()
        await chat.click(await chat.hears(request, f"reach {other.host}"), "Allow")
        await chat.click(await chat.hears(request, f"reach {third.host}"), "Decline")
        assert len((await chat.reaches(request, "done"))["questions"]) == 2
        assert (len(other.requests), third.requests) == (1, [])


async def test_other_kinds_of_project_are_as_before(world, index, other):
    assert "answers" in await world.chat(network=True).output_of(f"no_proxy='*' {fetch(other.url)}")
    assert "not permitted" in await world.chat().output_of(fetch(other.url))
    never = world.chat(download_hosts=[index.host], approvals="never")
    assert "answers" not in await never.output_of(fetch(other.url))
    assert len(other.requests) == 1


async def test_doctor_names_the_line_until_it_is_there(world, index):
    world.chat(download_hosts=[index.host])

    async def doctor(*prefix):
        command = [*prefix, *world.service.command("doctor", "--json")]
        child = await asyncio.create_subprocess_exec(*command, stdout=PIPE, env=world.service.env)
        return (await child.communicate())[0].decode()

    assert "add the line [experimental_network] to /etc/codex/requirements.toml" in await doctor()
    assert "gets an approval card of its own" in await doctor(*with_requirements(world))
