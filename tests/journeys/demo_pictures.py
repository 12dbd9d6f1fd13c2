"""Takes the pictures of the demo for the docs: python -m tests.journeys.demo_pictures [FOLDER]"""

import asyncio
import sys
from pathlib import Path

from playwright.async_api import expect

from tests.journeys.demo import Visitor, demo
from tests.journeys.world import World
from tests.support.browser import open_page


async def continued_once(url, language, path):
    async with open_page(url, 1180, 452, scale=2) as page:
        you = Visitor(page, language)
        await page.locator("#first").click()
        await you.gets("greet_done")
        await page.locator('.card[data-colour="green"]').wait_for()
        await expect(page.locator("#files ins")).to_have_count(2)
        await page.mouse.move(0, 0)
        await page.screenshot(path=path, animations="disabled")


async def held_on_a_phone(url, path):
    async with open_page(url, 390, 844, scale=2) as page:
        you = Visitor(page)
        await you.gets("greet_done")
        await you.suggest("migrate")
        await you.button(you.bot("button.dismiss")).wait_for()
        await expect(you.button(you.bot("button.dismiss"))).to_be_enabled()
        await page.screenshot(path=path, animations="disabled")


async def main(folder):
    async with World.create() as world, demo(world) as (url, _):
        await continued_once(url, "en", folder / "demo.png")
        await held_on_a_phone(url, folder / "demo-phone.png")
    async with World.create() as world, demo(world, "--language", "zh") as (url, _):
        await continued_once(url, "zh", folder / "demo-zh.png")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1] if sys.argv[1:] else "docs")))
