"""`make bench`: each figure beside its baseline, in one run. The model answers at once, and commits are durable."""

import argparse
import asyncio

from tests.bench import acks, claude, growth, isolation, large_item, size, traces, turns

BENCHMARKS = {
    "latency": turns.latency,
    "throughput": turns.throughput,
    "claude-latency": claude.latency,
    "claude-memory": claude.memory,
    "traces": traces.measure,
    "ack-latency": acks.latency,
    "isolation": isolation.measure,
    "large-item": large_item.measure,
    "start": size.start,
    "idle": size.idle,
    "history": growth.history,
    "memory": growth.memory,
}

parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"all by default: {', '.join(BENCHMARKS)}")
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {', '.join(unknown)}")


async def main():
    for name in names:
        async for figure in BENCHMARKS[name]():
            print(figure, flush=True)


asyncio.run(main())
