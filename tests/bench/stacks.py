"""Whole stacks and right names on real programs, which the daemon and perf record at the same time.
docs/performance.md has the method."""

import functools
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import rig
from witness import Witness, output, plain

HERE = Path(__file__).resolve().parent
SECONDS, FREQUENCY_HZ, PATIENCE_S = 3, 499, 60

Command = list[str | Path]
Frame = tuple[str, int]  # a file, and an offset in it


class Workload(NamedTuple):
    recorded: Command
    # Not recorded. It fails at once while the server is not up, and otherwise lasts SECONDS.
    client: Command | None = None


class Result(NamedTuple):
    samples: int
    our_whole_percent: float
    perf_whole_percent: float
    names: int
    wrong_names: int


def call(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def repeated(*command: str | Path) -> Workload:
    return Workload(["sh", "-c", f"while {shlex.join(map(str, command))}; do :; done"])


def gcc(build_dir: Path, scratch: Path) -> Workload:
    return Workload([sys.executable, HERE / "busy.py", "compile", build_dir])


def python(build_dir: Path, scratch: Path) -> Workload:
    return Workload([sys.executable, HERE / "busy.py", "python", build_dir])


def nginx(build_dir: Path, scratch: Path) -> Workload:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    kinds = "client_body", "fastcgi", "proxy", "scgi", "uwsgi"
    shutil.copy(__file__, scratch / "page.html")
    (scratch / "nginx.conf").write_text(
        "daemon off; worker_processes 2; pid nginx.pid; events {} http { access_log off; gzip on;"
        + "".join(f"{kind}_temp_path temp;" for kind in kinds)
        + f"server {{ listen {address}; root {scratch}; }} }}"
    )
    return Workload(
        ["/usr/sbin/nginx", "-p", scratch, "-c", "nginx.conf", "-e", "stderr"],
        ["wrk", "-t1", f"-d{SECONDS}", "-HAccept-Encoding: gzip", f"http://{address}/page.html"],
    )


def postgresql(build_dir: Path, scratch: Path) -> Workload:
    programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), scratch / "cluster"
    data.mkdir()
    shutil.chown(data, "nobody")
    as_nobody: Command = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    as_nobody += ["env", "-C", data]
    call(*as_nobody, programs / "initdb", "--no-sync", "--auth=trust", "--no-locale", data)
    settings = "-clisten_addresses=", "-cfsync=off", "-clog_min_messages=panic"
    pgbench = shlex.join([f"{programs}/pgbench", f"-h{data}", "-p5432", "-Unobody", "postgres"])
    return Workload(
        [*as_nobody, programs / "postgres", "-D", data, "-k", data, "-p5432", *settings],
        ["sh", "-c", f"{pgbench} -i && {pgbench} -c4 -T{SECONDS}"],
    )


def node(build_dir: Path, scratch: Path) -> Workload:
    return Workload(["node", HERE / "orders.js"])


def clang_format(build_dir: Path, scratch: Path) -> Workload:
    return repeated("clang-format", *sorted(HERE.parents[1].glob("common/*/*.c")))


def rust(build_dir: Path, scratch: Path) -> Workload:
    call("rustc", "-O", "--edition=2021", HERE / "orders.rs", "-o", scratch / "orders")
    return Workload([scratch / "orders"])


def gofmt(build_dir: Path, scratch: Path) -> Workload:
    """Built here, as Debian's has no symbol table to compare with."""
    settings = f"GOCACHE={scratch}/cache", "GOPROXY=off"
    call("env", "-C", scratch, *settings, "go", "build", "-o", "gofmt", "cmd/gofmt")
    return repeated(scratch / "gofmt", f"{call('go', 'env', 'GOROOT').strip()}/src/net/http/")


# With each, the percentage of whole stacks that is its target.
WORKLOADS: dict[str, tuple[Callable[[Path, Path], Workload], int]] = {
    "gcc": (gcc, 98),
    "nginx": (nginx, 99),
    "PostgreSQL": (postgresql, 99),
    "Python": (python, 99),
    "node": (node, 99),
    "C++ (clang-format)": (clang_format, 99),
    "Rust": (rust, 99),
    "Go (gofmt)": (gofmt, 99),
}


def retry(*command: str | Path) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while (result := subprocess.run(command, capture_output=True)).returncode != 0:
        if time.monotonic() > deadline:
            sys.stderr.buffer.write(result.stderr)
            result.check_returncode()
        time.sleep(0.1)


def record(workload: Workload, daemon: rig.Daemon, perf_data: Path) -> None:
    """The workload is perf's child, and waits in a process group of its own for the daemon."""
    command: Command = ["perf", "record", "-qNB", "-ecpu-clock", f"-F{FREQUENCY_HZ}", "-m8M"]
    command += ["--call-graph=dwarf", "-o", perf_data, "setsid", "sh", "-c"]
    command += ['echo $$; read _ && exec "$@" >/dev/null', "sh", *workload.recorded]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as perf:
        assert perf.stdin and perf.stdout
        pid = int(perf.stdout.readline())
        try:
            daemon.perfctl("attach", str(pid), f"-F{FREQUENCY_HZ}")
            os.write(perf.stdin.fileno(), b"\n")
            if workload.client:
                retry(*workload.client)
            else:
                time.sleep(SECONDS)
        finally:
            os.killpg(pid, signal.SIGTERM)
    daemon.perfctl("stop")


def perf_stacks(perf_data: Path) -> list[list[Frame]]:
    """Each sample's frames, leaf first."""
    options = "--no-inline", "--max-stack=4096", "-Ftid,ip,dso"
    return [
        [(path, int(offset, 16)) for offset, path in re.findall(r"\t *(\w+) \((/.*)\)", sample)]
        for sample in output("perf", "script", "-i", perf_data, *options).split("\n\n")
        if sample.strip()
    ]


def perf_leaves(perf_data: Path) -> Iterator[Frame]:
    """From the raw addresses and mappings, since perf prints no frame where it cannot unwind."""
    script = output("perf", "script", "-i", perf_data, "-G", "--show-mmap-events", "-Fip,dso")
    mappings: dict[str, list[tuple[int, ...]]] = {}
    for line in script.splitlines():
        if mapped := re.search(r"\[(\w+)\((\w+)\) @ (\w+) .*\]: ..x. (/.*)", line):
            numbers = tuple(int(number, 16) for number in mapped.groups()[:3])
            mappings.setdefault(mapped[4], []).insert(0, numbers)
        elif sampled := re.fullmatch(r" *(\w+) \((/.*)\)", line):
            address = int(sampled[1], 16)
            for start, size, offset in mappings.get(sampled[2], []):
                if start <= address < start + size:
                    yield sampled[2], address - start + offset
                    break


def named_rows(report: Any) -> Iterator[tuple[str, str, int]]:
    """Not the kernel, JIT code, offsets or PLT stubs, which no symbol table has. A folded function
    gives each of its names."""
    for row in report["events"][0]["rows"]:
        if os.path.isfile(row["dso"]) and not re.search(r"\+0x[0-9a-f]+$|@plt$", row["sym"]):
            for name in re.sub(r" \| \[\d+ more\]$", "", row["sym"]).split(" | "):
                yield row["dso"], plain(name), row["samples"]


def measure(workload: Workload, build_dir: Path, scratch: Path) -> Result:
    perf_data, witness = scratch / "perf.data", functools.cache(Witness)
    query = "report", "--json", "--limit=0", "--sort=dso,sym"
    with rig.daemon(build_dir) as daemon:
        record(workload, daemon, perf_data)
        live = daemon.perfctl(*query, "--children")
    from_file = json.loads(call(build_dir / "perfctl", *query, "-i", perf_data))

    stacks = perf_stacks(perf_data)
    whole = sum(witness(stack[-1][0]).is_root(stack[-1][1]) for stack in stacks if stack)
    leaves = perf_leaves(perf_data)
    allowed = Counter(
        (path, name) for path, offset in leaves for name in witness(path).names_at(offset)
    )
    claimed: Counter[tuple[str, str]] = Counter()
    for path, name, samples in named_rows(from_file):
        claimed[path, name] += samples
    names = {(path, name) for path, name, _ in named_rows(live)} | set(claimed)
    wrong = {key for key in names if key[1] not in witness(key[0]).names} | set(claimed - allowed)
    for path, name in sorted(wrong):
        print(f"  {path} disagrees about {name}", file=sys.stderr)

    samples, truncated = (live["quality"][key] for key in ("samples", "truncated_stacks"))
    shares = 100 - 100 * truncated / samples, 100 * whole / len(stacks)
    return Result(samples, *shares, len(names), len(wrong))


def run(build_dir: Path) -> None:
    if os.geteuid() != 0:
        raise subprocess.SubprocessError("recording needs root")
    print(f"  {'':<20}{'samples':>8}{'perfd':>8}{'perf':>8}{'names':>7}{'wrong':>7}  target")
    all_wrong = 0
    for name, (prepare, target) in WORKLOADS.items():
        with tempfile.TemporaryDirectory(prefix="perfd-") as directory:
            scratch = Path(directory)
            scratch.chmod(0o755)
            workload = prepare(build_dir, scratch)
            samples, ours, theirs, names, wrong = measure(workload, build_dir, scratch)
        shares = f"{ours:>7.1f}%{theirs:>7.1f}%"
        verdict = f"{target}% {'met' if ours >= target else 'MISSED'}"
        print(f"  {name:<20}{samples:>8}{shares}{names:>7}{wrong:>7}  {verdict}", flush=True)
        all_wrong += wrong
    if all_wrong:
        raise subprocess.SubprocessError(f"{all_wrong} names disagree with the symbol tables")
