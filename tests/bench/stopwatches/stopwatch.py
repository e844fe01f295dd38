"""As tests/workloads/stopwatch.c."""

import statistics
import sys
from time import monotonic_ns


def lost_ppm(longest_ns: int) -> int:
    start = last = monotonic_ns()
    lost = 0
    while last - start < 101_000_000:
        now = monotonic_ns()
        if longest_ns and now - last > longest_ns:
            start += now - last
        elif now - last > 2000:
            lost += now - last
        last = now
    return lost * 1_000_000 // (last - start)


def descend(depth: int, longest_ns: int) -> int:
    return descend(depth - 1, longest_ns) if depth else lost_ppm(longest_ns)


print("ready", flush=True)
for line in sys.stdin:
    rounds, longest_usec, *_ = *map(int, line.split()), 0
    losses = [descend(30, longest_usec * 1000) for _ in range(rounds)]
    print(statistics.median_low(losses), flush=True)
