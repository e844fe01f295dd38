"""A real server: nginx on loopback, under load, reloaded while it is recorded."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE_S, wait_until

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
WORKERS = 2
SAMPLES_PER_GENERATION = 500

CONFIGURATION = """
daemon off;
worker_processes {workers};
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; fastcgi_temp_path temp; proxy_temp_path temp;
    scgi_temp_path temp; uwsgi_temp_path temp;
    gzip on;
    gzip_types text/plain;
    server {{
        listen 127.0.0.1:{port} reuseport;
        return 200 "{body}";
    }}
}}
"""


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(PATIENCE_S)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_workers(master, other_than=frozenset()):
    def workers():
        children = Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text()
        pids = set(map(int, children.split()))
        return len(pids) == WORKERS and not pids & other_than and pids

    return wait_until(workers, "nginx has a new set of workers")


def load_until_sampled(daemon, session, port, workers):
    def sampled():
        samples = daemon.samples_by(session, "pid")
        counts = [samples.get(pid, 0) for pid in workers]
        return all(counts) and sum(counts) >= SAMPLES_PER_GENERATION

    url = f"http://127.0.0.1:{port}/"
    with running("wrk", "-t1", "-c32", f"-d{PATIENCE_S}s", "-H", "Accept-Encoding: gzip", url):
        wait_until(sampled, "every worker has been sampled")


@pytest.mark.skipif(not NGINX or not shutil.which("wrk"), reason="nginx or wrk is not installed")
def test_reloaded_nginx_shows_old_and_new_workers_with_whole_stacks(daemon, directory):
    port, configuration = free_port(), directory / "nginx.conf"
    body = " ".join(map(str, range(500)))
    configuration.write_text(CONFIGURATION.format(workers=WORKERS, port=port, body=body))

    with running(NGINX, "-p", directory, "-c", configuration, "-e", "stderr") as master:
        old = wait_for_workers(master)
        session = daemon.attach(master)
        load_until_sampled(daemon, session, port, old)
        master.send_signal(signal.SIGHUP)
        new = wait_for_workers(master, other_than=old)
        load_until_sampled(daemon, session, port, new)

        snapshot = daemon.json("snapshot", session)
        exited = {task["pid"]: task["exited"] for task in snapshot["processes"]}
        exited.pop(master.pid, None)
        assert exited == {pid: pid in old for pid in old | new}
        screen = daemon.perfctl("snapshot", session).stdout
        assert all(str(pid) in screen for pid in old | new)

    for workers in old, new:
        stacks = daemon.stacks(session, "--pid", ",".join(map(str, workers)))
        stacks = [pair for pair in stacks if "do_exit_[k]" not in pair[0]]  # its stack is gone
        whole = sum(n for stack, n in stacks if stack[1] == "_start" and "main" in stack)
        assert whole >= 0.99 * sum(n for _, n in stacks), [s for s in stacks if "main" not in s[0]]
