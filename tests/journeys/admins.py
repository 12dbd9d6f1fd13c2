"""What admins do in their direct chats, and in groups."""

import json

from bot.demo.lark.message import card_buttons
from tests.journeys.chat import Chat
from tests.journeys.world import ADMIN
from tests.waiting import until


def direct(world, user=ADMIN):
    """Return this person's direct chat with the bot. It comes with no project and no grant."""
    return Chat(world, world.projects[0], user, world.lark.direct_chat(user), group=False)


def cards_for(world, admin=ADMIN):
    return [it for it in world.lark.messages(world.lark.direct_chat(admin)) if it.msg_type == "interactive"]


async def card_about(world, person, admin=ADMIN):
    """Wait for the open card that asks this admin about this person."""
    return await until(
        lambda: next((it for it in cards_for(world, admin) if person in it.text and card_buttons(it.content)), None)
    )


async def command(group, name, person, rest=""):
    """Send an admin's command that mentions a person, with no space on either side."""
    mention = {"tag": "at", "user_id": person, "user_name": group.lark.names.get(person, "A colleague")}
    row = [{"tag": "text", "text": name}, mention, {"tag": "text", "text": rest}]
    return await group.post("post", {"content": [row]}, sender=ADMIN, group=True, mention_bot=True)


async def listed_grants(world):
    return json.loads((await world.cli("grants", "--json")).stdout)
