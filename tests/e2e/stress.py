"""Many things at once. `./dev stress` runs these under each sanitizer, and then as released."""

import contextlib
import json
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import (
    PATIENCE_S,
    Daemon,
    VarlinkError,
    assert_within_sampling_error,
    now_usec,
    stolen_ns,
    wait_until,
)

pytestmark = pytest.mark.source("bpf", "perf")

DURATION_S = 20
CLIENTS = 50
SLICES = 20


@contextlib.contextmanager
def meanwhile(*steps):
    """Repeats each step on a thread of its own. Yields how often each has run."""
    done, counts = threading.Event(), [0] * len(steps)

    def repeat(index):
        while not done.is_set():
            steps[index]()
            counts[index] += 1

    with ThreadPoolExecutor(len(steps)) as pool:
        futures = [pool.submit(repeat, index) for index in range(len(steps))]
        try:
            yield counts
            wait_until(lambda: all(counts) or any(f.done() for f in futures), "all have run")
        finally:
            done.set()
        for future in futures:
            future.result()


def ask_anything(daemon, session, choices=random.Random(1)):
    method, parameters = choices.choice(
        [
            ("Report", {"children": True}),
            ("Report", {"wall": True, "sort": ["tid"]}),
            ("Snapshot", {}),
            ("Stat", {"by": ["thread"], "limit": 5}),
            ("Timeline", {}),
            ("Explain", {}),
            ("Export", {"format": "folded"}),
        ]
    )
    quality = daemon.call(method, session=session, **parameters)["quality"]
    assert quality["damaged_blocks"] == 0


def test_sessions_come_and_go_during_storms(daemon, launch):
    storm, forker, waiter = launch("storm"), launch("puppet"), launch("waiter")
    pids = [storm.pid, forker.pid, waiter.pid]
    standing = daemon.call("Start", pids=pids, count=[], off_cpu=True)["session"]["name"]

    def attach_and_stop(**settings):
        name = daemon.call("Start", **settings)["session"]["name"]
        daemon.call("Threads", session=name)
        daemon.call("Mark", session=name, name="here")
        daemon.call("Stop", session=name)
        daemon.call("Remove", session=name)

    def blow(workload, *command):
        """Under ThreadSanitizer the reader is slower than a storm, and no session would come or go
        while it catches up. Status waits for it."""
        workload.ask(*command)
        if "TSAN_OPTIONS" in os.environ:
            daemon.call("Status")

    forker.ask("rename", 0, f"only-{forker.pid}")
    with meanwhile(
        lambda: blow(storm, "step"),
        lambda: blow(forker, "churn", 500),
        lambda: (blow(waiter, "rounds", 50, 300), blow(waiter, "turns", 20_000, 0)),
        lambda: attach_and_stop(pids=pids, frequency_hz=997, off_cpu=True),
        lambda: attach_and_stop(comms=[f"only-{forker.pid}"], count=[]),
        lambda: ask_anything(daemon, standing),
        lambda: (daemon.call("Status"), daemon.call("List"), time.sleep(0.05)),
        lambda: (daemon.process.send_signal(signal.SIGHUP), time.sleep(0.5)),
    ) as counts:
        time.sleep(DURATION_S)
    print(f"\n{counts[0]} storm steps, {500 * counts[1]} forks, {sum(counts[3:5])} sessions")
    alive = int(storm.ask("step")) + 2
    wait_until(lambda: daemon.session(standing)["threads"] == alive, "the thread map is right")


def test_many_clients_ask_while_retention_deletes(directory, puppet):
    with Daemon(directory) as daemon:
        session = daemon.attach(puppet, "--count", "--off-cpu")
        puppet.send("recursive", 10 * PATIENCE_S * 1000)
        slices = daemon.state_dir / "sessions" / session / "slices"
        for _ in range(SLICES):  # each restart begins a slice
            daemon.rows(session)
            daemon.stop()
            with max(slices.iterdir()).open("ab") as file:
                file.write(bytes(4 << 20))
            daemon.start()

        with meanwhile(*[lambda: ask_anything(daemon, session)] * CLIENTS) as counts:
            for left in range(SLICES - 5, 0, -5):
                daemon.config.write_text(f"[daemon]\nmax-size = {4 * left}M\n")
                daemon.process.send_signal(signal.SIGHUP)
                wait_until(lambda: len(list(slices.iterdir())) <= left + 1, "slices are deleted")
        print(f"\n{sum(counts)} answers to {CLIENTS} clients")


def test_stored_and_lost_samples_account_for_the_cpu_time_across_pauses(daemon, launch):
    frequency_hz, workload = 997, launch("accounted")
    session = daemon.attach(workload, frequency_hz=frequency_hz)

    def pause():
        with daemon.paused():
            time.sleep(4)  # for a ring to fill with small stacks
        time.sleep(0.5)

    def cpu_of_all_ns():
        with open("/proc/stat") as stat:
            user, nice, system, _, _, *interrupts = map(int, stat.readline().split()[1:8])
        return (user + nice + system + sum(interrupts)) * 10**7

    slack_ns, others_ns = -stolen_ns(), -cpu_of_all_ns()
    with meanwhile(pause):
        true_ns = sum(json.loads(workload.ask(2000)).values())
    daemon.wait_until_stopped(session)
    slack_ns += stolen_ns()
    others_ns += cpu_of_all_ns() - true_ns

    quality = daemon.json("report", session)["quality"]
    stored_ns, lost_ns = (quality[key] * 1e9 / frequency_hz for key in ("samples", "lost_samples"))
    print(f"used {true_ns / 1e9:.2f} s, stored {stored_ns / 1e9:.2f} s, lost {lost_ns / 1e9:.2f} s")
    assert lost_ns > 0
    # A full ring does not say whose samples it lost, so other tasks' are in that count.
    middle_ns, half_ns = true_ns + others_ns / 2, others_ns / 2 + slack_ns
    assert_within_sampling_error(stored_ns + lost_ns, middle_ns, frequency_hz, half_ns, "in all")


@pytest.mark.parametrize(
    "request_bytes",
    [b"[" * (1 << 19), b'{"method":"' + b"x" * (1 << 26), b'{"a":' * 10**5],
    ids=["deep", "long", "nested"],
)
def test_a_request_past_a_limit_is_refused_without_taking_memory(daemon, request_bytes):
    before = daemon.call("Status")["resident_bytes"]
    with daemon.connect() as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(request_bytes + b"\0")
        assert b'"error"' in connection.recv(4096)
    assert daemon.call("Status")["resident_bytes"] - before < 32 << 20


def test_the_session_after_the_last_is_refused(daemon, puppet):
    since_usec = now_usec()
    for _ in range(64):
        daemon.call("Start", pids=[puppet.pid])
    with pytest.raises(VarlinkError, match="LimitExceeded"):
        daemon.call("Start", pids=[puppet.pid])
    puppet.ask("first", 200)
    assert daemon.call("Report", since_usec=since_usec)["events"][0]["samples"] > 0
