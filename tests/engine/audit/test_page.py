"""`carryon audit web`."""

import asyncio
import re
import shutil
import socket
from subprocess import PIPE

import aiohttp
import pytest
from playwright.async_api import async_playwright

from bot.audit.web import site as web_site
from tests.engine.audit.scenes import markup
from tests.journeys.audit.store import RAW, TOKEN, signed_in


async def test_nothing_is_served_without_the_token(made, store):
    async with store.site() as site, aiohttp.ClientSession(site.url) as http:
        for path in ("/", f"/show?id={made.held}", "/other", "/?token=", "/?token=口令", f"/?token={TOKEN[:-1]}"):
            async with http.get(path) as response:
                assert (response.status, "om_" in await response.text(), response.cookies) == (401, False, {})
                assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert (await http.post("/", data=b"token=\xff")).status == 401
        async with http.get("/", params={"state": "held", "token": TOKEN}, allow_redirects=False) as response:
            (cookie,) = response.cookies.values()
            assert (response.headers["Location"], cookie["httponly"], cookie["samesite"]) == (
                "/?state=held",
                True,
                "Lax",
            )
            assert (response.headers["Referrer-Policy"], response.headers["Cache-Control"]) == (
                "no-referrer",
                "no-store",
            )
        assert (await http.get("/", cookies={cookie.key: cookie.value[:-1]})).status == 401
        assert (await http.get("/", cookies={cookie.key: cookie.value})).status == 200


async def test_the_page_explains_bad_input_and_takes_no_writes(store):
    async with store.site() as site, signed_in(site) as http:
        for path, status, words in [
            ("/?since=soon", 400, "is not a time"),
            ("/?before=om_none", 400, "is not on record"),
            ("/show?id=om_none", 404, "is not on record"),
            ("/show?id=%00%ff", 404, "is not an id"),
            ("/?until=900d", 200, "No request matches"),
        ]:
            async with http.get(path) as response:
                assert (response.status, words in await response.text()) == (status, True)
        assert [(await http.request(method, "/")).status for method in ("POST", "PUT", "DELETE")] == [405] * 3


def test_the_page_refuses_the_webhooks_port_and_a_weak_token(store, tmp_path):
    def refusal(*options):
        result = store.run("audit", "web", *options)
        assert result.exit_code == 1
        return result.stderr

    (weak := tmp_path / "token").write_text("short\n")
    assert "is the webhook's port" in refusal("--listen", "127.0.0.1:18080")
    assert "not a host and a port" in refusal("--listen", "8765")
    assert "at least 16" in refusal("--token-file", str(weak))
    assert "cannot be read" in refusal("--token-file", str(tmp_path / "none"))


async def test_a_port_that_is_taken_is_explained(store):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(web_site.CannotServe, match="already in use"):
        async with web_site.Site(None, port=taken.getsockname()[1]):
            pass


@pytest.mark.slow
async def test_the_command_serves_under_a_given_token_and_never_prints_it(world, made, store):
    command = [*world.service.command("audit", "web", "--listen", "127.0.0.1:0")[:-1], store.config]
    env = world.service.env | {"CARRYON_AUDIT_TOKEN": TOKEN}
    process = await asyncio.create_subprocess_exec(*command, env=env, stdout=PIPE, stderr=PIPE)
    try:
        line = await process.stdout.readline()
        url = re.search(r"http://127\.0\.0\.1:\d+/(?=,)", line.decode())[0]
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
            assert made.held in await (await http.post(url, data={"token": TOKEN})).text()
    finally:
        process.terminate()
        rest = await process.communicate()
    assert TOKEN not in line.decode()
    assert (process.returncode, rest) == (0, (b"", b""))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
async def test_on_a_phone_the_page_shows_markup_as_text_and_loads_nothing_else(made, store_copy, monkeypatch):
    monkeypatch.setattr(web_site, "PAGE_SIZE", 4)
    store_copy.execute(
        "UPDATE sessions SET project = '<img src=x>&' || project, chat_id = '\"><img src=x>' || chat_id",
        "UPDATE requests SET owner = '<script>' || owner",
    )
    async with store_copy.site() as site, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 360, "height": 740}, is_mobile=True)
        loaded, complaints = set(), []
        page.on("request", lambda request: loaded.add((request.resource_type, request.url.startswith(str(site.url)))))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

        async def text():
            await page.wait_for_load_state()
            assert await page.locator("img, script, main i, .timeline b").count() == 0
            assert await page.evaluate("document.documentElement.scrollWidth") == 360
            shown = await page.locator("body").text_content()
            assert not RAW.search(shown)
            return shown

        await page.goto(str(site.url.with_query(since=made.since)))
        await page.get_by_label("Token").fill(TOKEN)
        await page.get_by_role("button", name="Sign in").click()
        await page.get_by_role("link", name="Older").click()
        assert "<img src=x>&project" in await text()
        assert await page.locator(".requests li").count() == 2
        await page.get_by_label("Hold reason", exact=False).and_(page.locator("select")).select_option("blocked")
        await page.get_by_role("button", name="Apply").click()
        await page.wait_for_url("**reason=blocked**")
        assert await page.locator(".legend li").all_inner_texts() == ["held 1", "blocked 1"]
        assert (await page.locator("rect.held").bounding_box())["height"] > 50
        await page.locator(".where a").first.click()
        await page.locator(".requests .ask").click()
        await page.wait_for_url("**/show?*")
        await page.evaluate("document.querySelectorAll('details').forEach((it) => it.open = true)")
        shown = await text()
        for field in ("request", "question", "because", "command", "steer", "remaining", "blocked", "reply"):
            assert markup(field).partition("\x1b")[0] in shown
        assert await page.get_by_text("seen only by the witness").count() == 1

        await page.get_by_role("searchbox").fill(made.garbled)
        await page.keyboard.press("Enter")
        await page.wait_for_url(f"**{made.garbled}")
        await text()
        assert [await page.locator(tag).all_inner_texts() for tag in ("del", "ins")] == [["ten"], ["<i>nine</i>"]]
        await page.goto(str(site.url.with_query(project='"><img src=x>')))
        assert "'\"><img src=x>' is not on record" in await text()
        assert loaded == {("document", True)}
        assert [line for line in complaints if not re.search("status of 40[01]", line)] == []
