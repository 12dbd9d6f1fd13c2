"""`carryon audit web`."""

import asyncio
import re
import socket
from subprocess import PIPE

import aiohttp
import pytest

from bot.audit.web import site as web_site
from tests.journeys.audit.store import TOKEN, signed_in


async def test_nothing_is_served_without_the_token(made, store):
    async with store.site() as site, aiohttp.ClientSession(site.url) as http:
        for path in (
            "/",
            f"/show?id={made.held}",
            "/needs",
            "/refused",
            "/?q=a",
            "/other",
            "/?token=",
            "/?token=口令",
            f"/?token={TOKEN[:-1]}",
        ):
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
            ("/?status=x", 400, "is not a status"),
            ("/?q=a%00", 400, "has a control character"),
            (f"/?q={'a' * 201}", 400, "Use at most 200"),
            ("/?until=9999-12-31", 400, "is not a time"),
            ("/needs?start=-1", 400, "is not a whole number"),
            (f"/refused?before={'9' * 30}", 400, "is not a whole number"),
            ("/needs?start=900", 200, "Nothing more waits"),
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


async def test_signing_out_ends_that_cookie_and_no_other(store):
    async with store.site() as site, signed_in(site) as http, signed_in(site) as other:
        cookies = {cookie.key: cookie.value for cookie in http.cookie_jar}
        assert ((await http.post("/sign-out")).status, len(http.cookie_jar)) == (401, 0)
        assert [(await http.get("/", cookies=cookies)).status, (await other.get("/")).status] == [401, 200]
