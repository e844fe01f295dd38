"""As tests/workloads/stopwatch.c."""

import statistics
import sys
from time import monotonic_ns


def lost_ppm() -> int:
    start = last = monotonic_ns()
    lost = 0
    while last - start < 101_000_000:
        now = monotonic_ns()
        if now - last > 2000:
            lost += now - last
        last = now
    return lost * 1_000_000 // (last - start)


def descend(depth: int) -> int:
    return descend(depth - 1) if depth else lost_ppm()


print("ready", flush=True)
for line in sys.stdin:
    print(statistics.median_low(descend(30) for _ in range(int(line))), flush=True)
