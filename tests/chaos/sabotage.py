"""Each of these takes one guard out of the product, to show that the checker then fails."""

import uuid
from dataclasses import replace

from bot.lark.api import LarkApi
from core.give_up import GiveUp
from core.goals.budget import Budget
from core.runs import announcement, orders
from core.schedules import firing
from core.turns.runner import Runner
from storage.queries import inbox, requests, witness
from storage.tables import Request


def dedup():
    receive, create = inbox.receive, requests.create

    def create_anew(tx, origin, *args):
        if not tx.get(Request, origin.message_id):
            return create(tx, origin, *args)
        request = create(tx, replace(origin, message_id=uuid.uuid4().hex), *args)
        request.source_id = origin.message_id
        return request

    def receive_anew(tx, arrivals):
        for it in arrivals:
            receive(tx, [replace(it, key=uuid.uuid4().hex) if inbox.has(tx, it.kind, it.key) else it])

    inbox.receive = receive_anew
    requests.create = create_anew


def uuid_reuse():
    reply = LarkApi.reply
    LarkApi.reply = lambda api, target, message, _, **how: reply(api, target, message, uuid.uuid4().hex, **how)


def adoption():
    search = Runner._search

    async def never_found(runner, turn, connection):
        while (found := await search(runner, turn, connection)) and not found.ended:
            pass

    Runner._search = never_found


def the_witness():
    witness.calls = lambda *_: ()


def giving_up():
    GiveUp.apply = lambda *_: None


def budget():
    Budget.spent = property(lambda budget: budget.rounds_used > budget.rounds)


def run_keys():
    submit = orders.submit
    orders.submit = lambda tx, order, settings: submit(tx, replace(order, key=None), settings)


def run_announcements():
    announcement.sent = lambda *_: None


def due_times():
    """A schedule of the config is ordered twice, under two keys, and one from a chat not at all."""
    order = firing._order

    def twice_or_never(tx, schedule, due_at, settings):
        for key in (due_at, due_at + 1) if schedule.config_name else ():
            order(tx, schedule, key, settings)

    firing._order = twice_or_never


GUARDS = {
    "budget": budget,
    "giving_up": giving_up,
    "dedup": dedup,
    "run_keys": run_keys,
    "run_announcements": run_announcements,
    "due_times": due_times,
    "uuid_reuse": uuid_reuse,
    "adoption": adoption,
    "witness": the_witness,
}
