"""Takes the pictures of the demo for the docs: python -m tests.journeys.demo_pictures [FOLDER]"""

import asyncio
import sys
from pathlib import Path

from playwright.async_api import expect

from tests.journeys.demo import Visitor, demo
from tests.journeys.world import World
from tests.support.browser import DESKTOP, open_page


async def take(page, path, language):
    await expect(Visitor(page, language).log.locator(".buttons button").first).to_be_enabled()
    await page.screenshot(path=path, animations="disabled")


async def main(folder):
    for language, name in (("en", "demo.png"), ("zh", "demo-zh.png")):
        async with World.create() as world, demo(world, "--language", language) as (url, _):
            async with open_page(url, DESKTOP, 800) as page:
                you = Visitor(page, language)
                await you.suggest("greet")
                await you.gets("greet_done")
                await you.suggest("migrate")
                await you.log.get_by_text("data.txt").wait_for()
                await page.mouse.move(0, 0)
                hidden = await page.locator("#scroller").evaluate("it => it.scrollHeight - it.clientHeight")
                await page.set_viewport_size({"width": DESKTOP, "height": 800 + hidden})
                await take(page, folder / name, language)
            if language == "en":
                async with open_page(url, 390, 800) as page:
                    await take(page, folder / "demo-phone.png", language)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1] if sys.argv[1:] else "docs")))
