"""Compares a session's thread map with /proc during a storm of forks and exits.

As a program, it does so with a daemon of its own and prints that daemon's status, which lets a test
put both in a PID namespace.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

from harness import Daemon, Workload, wait_until

STEPS = 6


def threads_in_proc(workload):
    """The live threads of the workload's session, which orphans stay in."""
    threads = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if os.getsid(pid) != workload.pid:
                continue
            for task in Path(f"/proc/{pid}/task").iterdir():
                if (task / "stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX":
                    threads.append((pid, int(task.name)))
    return sorted(threads)


def threads_in_map(daemon, session):
    threads = daemon.call("Threads", session=session)["threads"]
    return sorted((thread["pid"], thread["tid"]) for thread in threads)


def assert_map_equals_proc(daemon, session, workload, count):
    def settled():
        threads = threads_in_proc(workload)
        return len(threads) == count and threads

    truth = wait_until(settled, f"/proc shows {count} threads")
    # The comparison after a wait that fails shows the difference.
    with contextlib.suppress(AssertionError):
        wait_until(lambda: threads_in_map(daemon, session) == truth, "the map equals /proc")
    assert threads_in_map(daemon, session) == truth


def follow_storm(daemon, during_step=contextlib.nullcontext):
    """Returns the daemon's status after each step."""
    statuses = []
    with Workload("storm") as storm:
        session = daemon.attach(storm, frequency_hz=99)
        for _ in range(STEPS):
            with during_step():
                count = int(storm.ask("step"))
            assert_map_equals_proc(daemon, session, storm, count)
            statuses.append(daemon.call("Status"))
    return statuses


if __name__ == "__main__":
    with Daemon(Path(sys.argv[1])) as own_daemon:
        print(json.dumps(follow_storm(own_daemon)))
