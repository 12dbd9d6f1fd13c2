"""A model's failure ends as a plain reply that says what to do."""

import socket

import pytest

from bot.demo.model import Fail, Say


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (Fail(401, {"message": "Bad key sk-12345"}), "carryon login"),
        (Fail(429), "Wait a minute"),
        (Fail(429, {"type": "usage_limit_reached", "plan_type": "plus"}), "usage limit"),
        (Fail(200, {"code": "rate_limit_exceeded", "message": "Slow down."}), "Wait a minute"),
        (Fail(200, {"code": "context_length_exceeded", "message": "Too long."}), "Send /compact or /new"),
        (Fail(400, {"code": "context_length_exceeded", "message": "Too long."}), "Send /compact or /new"),
        (Fail(500), "error of its own"),
        (Fail(400, {"message": "An odd complaint."}), "An odd complaint."),
    ],
)
async def test_a_failure_says_what_to_do_and_the_session_goes_on(regular, failure, advice):
    earlier = len(regular.prompts)
    request = await regular.ask("Go.", failure)
    story = await regular.reaches(request, "failed")
    reply = await regular.hears(request, advice)

    assert "sk-12345" not in reply.text and "127.0.0.1" not in reply.text
    assert (story["turns"][0]["status"], story["replies"], len(regular.prompts)) == ("failed", [], earlier + 1)
    await regular.reaches(await regular.ask("Again.", Say("Done.")), "done")


async def test_an_unreachable_provider_ends_the_turn(own_world):
    with socket.socket() as closed:  # bound, so that nobody else gets the port, but not listening
        closed.bind(("127.0.0.1", 0))
        config = own_world.home / "config.toml"
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        config.write_text(config.read_text().replace(own_world.model.url, address))
        await own_world.service.start()
        chat = own_world.chat()
        request = await chat.say("Go.")
        await chat.reaches(request, "failed")
        await chat.hears(request, "could not be reached")
