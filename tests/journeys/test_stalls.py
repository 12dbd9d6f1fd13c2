"""Work that hangs does not delay a shutdown."""

from bot.demo.lark import Fault
from bot.demo.model import run
from tests.journeys.steps import DONE
from tests.journeys.world import until


async def test_sigterm_does_not_wait_for_a_download(own_world):
    world, chat = own_world, own_world.chat()
    await world.service.start()
    crawling = world.lark.inject(Fault("download", bytes_per_second=50_000))
    await chat.post("file", {"file_key": world.lark.upload("file", bytes(20_000_000)), "file_name": "slow.zip"})
    await until(lambda: crawling.hits)
    await world.service.stop()  # which gives up long before the 400 seconds that the download needs
    assert not list(world.folder.rglob("*slow.zip*"))


async def test_sigterm_ends_the_service_though_head_is_a_pipe(own_world):
    world, chat = own_world, own_world.chat()
    await world.service.start()
    await chat.reaches(await chat.ask("Spoil.", run("rm .git/HEAD; mkfifo .git/HEAD"), DONE), "done")
    world.deadlines(interrupt=600)
    await chat.say("/diff")
    await until(lambda: chat.running("git"))
    await world.service.stop()
    await until(lambda: not chat.running("git"))
