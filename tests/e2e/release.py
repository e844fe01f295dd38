"""Fills releases/VERSION with what this build stores, answers and offers. Run it once for a
release, as root: unshare --mount --uts /usr/bin/python3 -B tests/e2e/release.py"""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import promises
from harness import BUILD, ROOT, Daemon, Workload, run

SERVER = Path("/srv")
KERNEL_FUNCTIONS = re.compile(r"text$|schedule|nanosleep|sigtimedwait|do_syscall|entry_SYSCALL")
KEEP_ALL = [f"--keep{level}=3650d" for level in ("", "-samples", "-minutes")]
BRIEFLY = "--at deploy --for 150ms"
QUESTIONS = [
    "snapshot --limit 3",
    "report",
    "report --children --sort sym --limit 8",
    "report --call-graph=callers --min-percent 10 --limit 1",
    "report --sort pid,tid,cpu,cgroup --since start --until deploy",
    "report --wall --children --sort comm,sym --limit 8",
    "stat --by thread,cpu",
    "stat --interval 2s --event context-switches",
    "stat --by core,socket --csv",
    "report --wall --sort comm,waker",
    "report --memory --children --sort sym --limit 4",
    "timeline --interval 2s --limit 0",
    "timeline --memory --interval 2s --limit 0",
    "marks",
    "diff --around deploy --for 2s --limit 3",
    "export --format folded",
    "export --format folded --wall",
    f"export --format script {BRIEFLY}",
    f"export --format jsonl {BRIEFLY}",
]
DAEMON_QUESTIONS = ["list", "trigger list", "trigger snapshots"]
# A store has no lines without its binaries, and a snapshot file has.
FILE_QUESTIONS = ["report --inline --sort srcline --limit 5"]


def become_a_plain_host():
    """So that the recording is small, and says nothing of this machine."""
    for kind in "mnt", "uts":
        own, parents = (os.readlink(f"/proc/{pid}/ns/{kind}") for pid in ("self", os.getppid()))
        assert own != parents, __doc__
    socket.sethostname("example")
    run("mount", "-t", "tmpfs", "none", SERVER)
    kept, was_wanted = [], False
    for line in Path("/proc/kallsyms").read_text().splitlines():
        address, kind, name = line.split()[:3]
        is_wanted = KERNEL_FUNCTIONS.search(name) and not name.startswith("__pfx_")
        if kind in "tT" and (is_wanted or was_wanted):
            kept.append(f"{address} {kind} {name if is_wanted else 'other_kernel_code'}\n")
            was_wanted = is_wanted
    (SERVER / "kallsyms").write_text("".join(kept))
    run("mount", "--bind", SERVER / "kallsyms", "/proc/kallsyms")


def build(name):
    """Statically, or debug symbols on the machine that tests would change the answers."""
    flags = "-static -g -O2 -fno-optimize-sibling-calls -D_GNU_SOURCE".split()
    source = f"tests/workloads/{name}.c"
    run("gcc", *flags, f"-ffile-prefix-map={ROOT}=/src", source, "-o", SERVER / name, cwd=ROOT)
    return SERVER / name


def record(daemon):
    with subprocess.Popen(build("shop")) as shop, Workload(build("generator")) as generator:
        jit_map = Path(f"/tmp/perf-{generator.pid}.map")
        jit_map.write_text(f"{int(generator.ask('anonymous')):x} 40 generated\n")
        options = "--name=shop", "--count", "--off-cpu", "--memory", *KEEP_ALL
        daemon.perfctl("attach", shop.pid, generator.pid, *options)
        daemon.perfctl("mark", "start")
        daemon.perfctl("trigger", "--when", "cpu > 10%", "--before", "1s", "--after", "1s")
        generator.ask("run", 300)
        generator.finish()
        time.sleep(2)
        shop.send_signal(signal.SIGUSR1)
        time.sleep(1)
        daemon.perfctl("mark", "deploy")
        time.sleep(2)
        daemon.stop()  # for a gap, and a second slice
        daemon.start()
        time.sleep(2)
        shop.kill()
        daemon.wait_until_stopped("shop")
        jit_map.unlink()


def leave_out_code(daemon):
    """The sampled functions include the C library's, whose code is not the project's."""
    for path in daemon.state_dir.rglob("*.code"):
        path.unlink()
    for path in daemon.state_dir.glob("snapshots/*.perfd"):
        run(BUILD / "perfctl", "snapshot", "-i", path, "--no-code", "-o", SERVER / "bare.perfd")
        shutil.move(SERVER / "bare.perfd", path)


def main():
    release = promises.RELEASES / run(BUILD / "perfctl", "--version").stdout.split()[-1]
    release.mkdir(parents=True)
    become_a_plain_host()
    snapshot = release / "shop.perfd"
    with Daemon(SERVER) as daemon:
        record(daemon)
        daemon.perfctl("snapshot", "--no-code", "-o", snapshot)
        for name in "shop", "generator":
            (SERVER / name).unlink()
    leave_out_code(daemon)
    # The snapshot files have slices as they were recorded, and the store is to have the others.
    run(BUILD / "tests/bench/make_history", "compact", daemon.state_dir / "sessions/shop")
    with Daemon(SERVER) as daemon:
        tables = {
            "answers": {q: promises.ask(daemon, q, "shop") for q in QUESTIONS},
            "daemon-answers": {q: promises.ask(daemon, q) for q in DAEMON_QUESTIONS},
            "file-answers": {q: promises.ask(daemon, q, "-i", snapshot) for q in FILE_QUESTIONS},
            "interface": promises.interface(daemon),
            "options": {command: promises.options(command) for command in promises.commands()},
        }
    shutil.copytree(daemon.state_dir, release / "state", ignore=shutil.ignore_patterns("lock"))
    for name, table in tables.items():
        promises.write_table(release / f"{name}.json", table)


if __name__ == "__main__":
    main()
