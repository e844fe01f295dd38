"""A long run beside PostgreSQL under pgbench, for `./dev soak`."""

import contextlib
import os
import signal
import subprocess
import time

import stacks

MINUTES = int(os.environ.get("PERFD_SOAK_MINUTES", "20"))
LOOKS = 40
# A new connection for each transaction, so that the server forks without end.
LOAD = f"-C -c4 -R50 -T{MINUTES * 60 + 60}"


@contextlib.contextmanager
def running(command, stop_signal):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, stop_signal)


def test_memory_descriptors_and_disk_level_off(daemon, directory):
    directory.chmod(0o755)
    workload = stacks.postgresql(directory, directory)
    with running(workload.recorded, signal.SIGQUIT) as server:
        stacks.retry(*workload.client)
        session = daemon.attach(server, "--count", "--off-cpu", "--keep", "2m", frequency_hz=99)
        load = workload.client[-1].split("&&")[1].split("-c4")[0] + LOAD
        statuses = []
        with running(["sh", "-c", load], signal.SIGTERM) as pgbench:
            for _ in range(LOOKS):
                time.sleep(MINUTES * 60 / LOOKS)
                quality = daemon.json("snapshot", session, "--last", "1m")["quality"]
                assert quality["samples"] > 0 and pgbench.poll() is None
                statuses.append(daemon.call("Status"))

    print(f"\n{statuses[-1]['samples']} samples, {statuses[-1]['lost_samples']} lost")
    quarter = LOOKS // 4
    growth = []
    for key in "resident_bytes", "descriptors", "disk_bytes":
        peaks = [max(s[key] for s in statuses[at:at + quarter]) for at in range(0, LOOKS, quarter)]
        print(f"{key}, the most in each quarter of the run: {peaks}")
        growth.append(peaks[3] / max(peaks[:2]))
    assert max(growth) < 1.25
