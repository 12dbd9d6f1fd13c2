"""`make chaos`: one long campaign, and its figures."""

import argparse
import asyncio
import sys
import time

from tests.chaos.campaign import Plan, run
from tests.journeys.world import AGENTS

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--requests", type=int, default=1000)
parser.add_argument("--runs", type=int, help="requests that triggers start; by default a tenth as many")
parser.add_argument("--schedules", type=int, help="schedules that come due; by default one for 25 requests")
parser.add_argument("--kills", type=int, default=160, help="beside one at each commit boundary")
parser.add_argument("--hosts", type=int, default=1, help="more than one share a PostgreSQL database")
parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS, help="the chats are shared among them")
options = parser.parse_args()
options.runs = options.requests // 10 if options.runs is None else options.runs
options.schedules = options.requests // 25 if options.schedules is None else options.schedules
plan, began = Plan(**vars(options)), time.monotonic()
result = asyncio.run(run(plan))

print(f"Seed {plan.seed}: {plan.requests} requests in {time.monotonic() - began:.0f} s")
for name, count in sorted(result.dealt.items()):
    print(f"{count:6} {name}")
print(f"{len(result.boundaries):6} commit boundaries: {', '.join(result.boundaries)}\n")
for name, cases in result.faults.items():
    print(f"{len(cases):6} {name}", *cases[:10], sep="\n         ")
sys.exit(any(result.faults.values()))
