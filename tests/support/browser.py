"""Headless Chromium for the tests of the pages.

`open_page` yields a Playwright page, so a test uses its `click`, `evaluate`, `wait_for` and `screenshot`.
"""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

import pytest
from playwright.async_api import Page, async_playwright

DESKTOP, PHONE = 1280, 360
"""These are the widths at which each page is tested."""

_SCREENSHOTS = os.environ.get("CARRYON_SCREENSHOTS")
"""This is read at once, since the engine's tests run with an empty environment."""

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")


@contextlib.asynccontextmanager
async def open_page(url: str, width: int = DESKTOP, height: int = 740, scale: int = 1) -> AsyncIterator[Page]:
    """Open a page, with a touch screen if it is as narrow as a phone. An uncaught script error fails the test."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        phone = width < 600
        page = await browser.new_page(
            viewport={"width": width, "height": height}, device_scale_factor=scale, is_mobile=phone, has_touch=phone
        )
        errors: list[Exception] = []
        page.on("pageerror", lambda error: errors.append(error))
        await page.goto(url)
        yield page
        assert errors == []


async def fits_its_width(page: Page) -> bool:
    """Say whether the page can be read without scrolling sideways."""
    return await page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


async def screenshot(page: Page, name: str) -> None:
    """Save a picture in the folder that CARRYON_SCREENSHOTS names. Without that variable, do nothing."""
    if _SCREENSHOTS:
        await page.screenshot(path=Path(_SCREENSHOTS, name), animations="disabled")
