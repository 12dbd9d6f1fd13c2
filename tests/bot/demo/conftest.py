import threading

import pytest

from bot.demo import cast, suggestions
from bot.demo.chats import Chat, Person
from bot.demo.page import ChatPage


@pytest.fixture
async def page(sim):
    """The chat page on a simulated Lark. No service runs, so a test plays the bot itself."""

    def files():
        return [{"name": "thread.txt", "state": "new", "lines": [["+", threading.current_thread().name]]}]

    def banner(language):
        return f"Lark is simulated ({language})."

    cast.open_group(sim)
    chats = {
        "direct": Chat(cast.DIRECT, suggestions.DIRECT, files=files),
        "group": Chat(cast.GROUP, suggestions.GROUP, group=True),
    }
    async with ChatPage(Person(sim, cast.YOU), chats, banner, "en", lambda it: cast.speak(sim, it)) as chat_page:
        yield chat_page


@pytest.fixture
def bot_answers(bot):
    """Return a function that posts a message of the page's user, and the bot's reply to it. It returns the reply."""

    async def answer(msg_type, content):
        question = await bot.sim.say("a question", sender=cast.YOU, chat=cast.DIRECT)
        assert (await bot.reply(question.id, content, msg_type))["code"] == 0
        return bot.sim.replies_to(question.id)[0]

    return answer
