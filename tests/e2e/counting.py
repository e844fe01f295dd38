"""Asking for counts, and checking them."""

import json
import os
import time

from harness import now_usec, stolen_ns, wait_until

# Another process's CPU clock advances at its scheduler ticks, which are at most this far apart.
TICK_NS = 10**7
ATTEMPTS = 20


def accounts(workload, *command):
    """What the threads of a `counted` workload say about themselves, by their ids."""
    return {account["tid"]: account for account in json.loads(workload.ask(*command))}


def values(row):
    """An event that has no count is left out."""
    return {event: count["value"] for event, count in row["counts"].items() if "value" in count}


def counts_by(daemon, session, by, key, *options):
    rows = daemon.json("stat", session, "--by", by, *options)["rows"]
    counts = {row[key]: values(row) for row in rows}
    assert len(counts) == len(rows), rows
    return counts


def total(daemon, session, *options):
    (row,) = daemon.json("stat", session, "--by", "total", *options)["rows"]
    return values(row)


def unattributed_ns(daemon, session):
    return daemon.json("stat", session)["quality"]["unattributed_ns"]


def assert_right_unless_reported(attempt):
    """Some kernels give no reading at the odd switch, and perfd then charges the slice to nobody.
    A wrong answer that says so earns another try; one that does not, fails. `attempt` returns a
    reply of `stat` and whether it is right."""
    for _ in range(ATTEMPTS):
        stat, is_right = attempt()
        if is_right:
            return
        assert stat["quality"]["unattributed_ns"] > 0, stat
    raise AssertionError(f"readings were lost in {ATTEMPTS} attempts out of {ATTEMPTS}: {stat}")


def count_of(stat, event, **keys):
    """The sum over the rows that have these keys."""
    return sum(values(row).get(event, 0) for row in stat["rows"] if keys.items() <= row.items())


def process_cpu_ns(pid):
    """The clock's id is the one that clock_getcpuclockid(3) gives."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def bind(workload, cpu):
    """Threads that it starts later are bound too."""
    os.sched_setaffinity(workload.pid, {cpu})


def assert_spinner_is_up_to_date(daemon, session, puppet):
    """Now and in each past second. The puppet has been idle since the session began."""
    idle_ns, stolen_before_ns = process_cpu_ns(puppet.pid), stolen_ns()
    readings = []

    def read_clock():
        before_usec, spent_ns = now_usec(), process_cpu_ns(puppet.pid) - idle_ns
        readings.append((before_usec, spent_ns, now_usec()))
        return spent_ns

    def assert_between(counted_ns, least_ns, most_ns):
        slack_ns = 3 * TICK_NS + stolen_ns() - stolen_before_ns
        least_ns -= unattributed_ns(daemon, session)
        assert 0.95 * least_ns - slack_ns <= counted_ns <= 1.05 * most_ns + slack_ns

    read_clock()
    puppet.send("first", 10**6)
    for goal_ns in 0.4e9, 0.8e9, 2.5e9:
        wait_until(lambda: read_clock() > goal_ns, "it has spun")
        least_ns = read_clock()
        assert_between(total(daemon, session)["task-clock"], least_ns, read_clock())

    def spent_by(usec):
        """The readings on either side of an instant."""
        earlier = [ns for _, ns, after_usec in readings if after_usec <= usec]
        later = [ns for before_usec, ns, _ in readings if before_usec >= usec]
        return max(earlier, default=0), min(later, default=None)

    daemon.perfctl("stop", session)
    read_clock()
    rows = daemon.json("stat", session, "--by", "total", "--interval", "1s")["rows"]
    assert len(rows) >= 3
    for row in rows:
        since, until = spent_by(row["since_usec"]), spent_by(row["until_usec"])
        assert_between(values(row).get("task-clock", 0), until[0] - since[1], until[1] - since[0])
