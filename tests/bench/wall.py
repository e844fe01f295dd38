"""What --off-cpu costs a target and a bystander that switch 100,000 times a second."""

import contextlib
import statistics
from pathlib import Path

import rig

SWITCHES_HZ = 100_000
TURNS, ROUNDS = 30_000, 15


def calibrate(waiter: rig.Workload) -> int:
    """How much work between two switches gives the wanted rate."""
    bare_ns, loaded_ns = (
        min(int(waiter.ask(f"turns {TURNS} {loops}")) for _ in range(3)) / TURNS
        for loops in (0, 10_000)
    )
    return max(round((1e9 / SWITCHES_HZ - bare_ns) / (loaded_ns - bare_ns) * 10_000), 0)


def run(build_dir: Path) -> None:
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(rig.daemon(build_dir))
        waiter = stack.enter_context(rig.workload(build_dir, "waiter"))
        idle = stack.enter_context(rig.workload(build_dir, "puppet"))
        job = f"turns {TURNS} {calibrate(waiter)}"
        times_ns: dict[str, list[int]] = {}
        for _ in range(ROUNDS):
            settings: dict[str, contextlib.AbstractContextManager[None]] = {
                "alone": contextlib.nullcontext(),
                "a target": daemon.session(waiter.pid, "--off-cpu"),
                "a bystander": daemon.session(idle.pid, "--off-cpu"),
            }
            for name, setting in settings.items():
                with setting:
                    waiter.ask(job)  # while the daemon reads the files
                    times_ns.setdefault(name, []).append(int(waiter.ask(job)))
    alone_ns = times_ns["alone"]
    print(f"  alone: {TURNS * 1e9 / statistics.median(alone_ns):,.0f} switches a second")
    for name, aim in ("a target", 10), ("a bystander", 3):
        slowdown = statistics.median(a / b for a, b in zip(times_ns[name], alone_ns)) * 100 - 100
        print(f"  {name}: {slowdown:.1f}% slower; {aim}% {'met' if slowdown <= aim else 'MISSED'}")
