"""Queries of a stored day and of two weeks, and the room that history takes on the disk.

docs/performance.md has the method. The stores take minutes to make, and are kept in the build
directory.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rig
from cost import show

MAKERS = MAKER, STACK_MAKER = "tests/bench/make_history", "tests/bench/many_stacks"
CORPUS_SAMPLES, CORPUS_HZ = 250_000, 2999
STACKS, RUNS = 1_000_000, 3
DAY_S, GIB = 86_400, 1 << 30


def record_corpus(build_dir: Path, corpus: Path) -> None:
    busy = sys.executable, str(Path(__file__).with_name("busy.py")), "compile", str(build_dir)
    with rig.daemon(build_dir) as daemon, subprocess.Popen(busy, stdin=subprocess.PIPE) as make:
        daemon.perfctl("attach", str(make.pid), "--name", "corpus", "-F", str(CORPUS_HZ))
        while daemon.perfctl("list")["sessions"][0]["samples"] < CORPUS_SAMPLES:
            time.sleep(1)
        daemon.perfctl("stop")
        shutil.copytree(daemon.sessions_dir / "corpus", corpus)


def make(build_dir: Path, session: Path, corpus: Path, *arguments: str | Path) -> Path:
    """Makes the session unless it is there. Returns the file with what the maker printed."""
    printed = session.with_suffix(".json")
    if not printed.exists():
        shutil.rmtree(session, ignore_errors=True)
        shutil.copytree(corpus / "images", session / "images", copy_function=os.link)
        printed.write_bytes(subprocess.check_output([build_dir / MAKER, *arguments]))
    return printed


def stored_corpus(build_dir: Path) -> Path:
    corpus = build_dir.resolve() / "history/corpus"
    if not corpus.exists():
        corpus.parent.mkdir(exist_ok=True)
        record_corpus(build_dir, corpus)
    return corpus


def stored_day(build_dir: Path) -> Path:
    """Of 64 busy CPUs."""
    corpus = stored_corpus(build_dir)
    day = corpus.with_name("day")
    make(build_dir, day, corpus, "day", corpus, day, "64", str(STACKS))
    return day


def size_of(session: Path, pattern: str = "*") -> int:
    return sum(path.stat().st_size for path in (session / "slices").glob(pattern))


def timed(build_dir: Path, *arguments: str | Path) -> tuple[float, float]:
    """The best time in seconds, and the highest peak of resident memory in MB."""
    best_s, peak_mb = float("inf"), 0.0
    for _ in range(RUNS):
        start = time.monotonic()
        command = [build_dir / "perfctl", *arguments, "--jobs", "2"]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        if status:
            raise subprocess.SubprocessError(f"{command} failed")
        best_s = min(best_s, time.monotonic() - start)
        peak_mb = max(peak_mb, usage.ru_maxrss * 1024 / 1e6)
    return best_s, peak_mb


def report(build_dir: Path, session: Path, *options: str) -> dict[str, dict[str, int]]:
    command = [f"{build_dir}/perfctl", "report", "-i", str(session), "--json", "-n", "1", *options]
    reply: dict[str, dict[str, int]] = json.loads(subprocess.check_output(command))
    return reply


def measure_compile(build_dir: Path, corpus: Path) -> None:
    compacted = corpus.with_name("compacted")
    shutil.rmtree(compacted, ignore_errors=True)
    shutil.copytree(corpus, compacted, copy_function=os.link)
    subprocess.run([build_dir / MAKER, "compact", compacted], check=True)
    samples = report(build_dir, corpus)["quality"]["samples"]
    if report(build_dir, compacted)["quality"]["samples"] != samples:
        raise subprocess.SubprocessError("compaction has changed the number of samples")
    before, after = size_of(corpus) / samples, size_of(compacted, "*.samples") / samples
    show("a sample of a compile", f"{after:.1f} bytes, from {before:.1f}", "6", after <= 6)


def measure_year(build_dir: Path, corpus: Path) -> None:
    day, coarse = corpus.with_name("half-load"), corpus.with_name("half-load-minutes")
    make(build_dir, day, corpus, "day", corpus, day, "8", str(STACKS // 4))
    if not coarse.exists():
        shutil.copytree(day, coarse, copy_function=os.link)
        subprocess.run([build_dir / MAKER, "compact", coarse, "minutes"], check=True)
    sizes = size_of(day, "*.samples"), size_of(coarse, "*.minutes"), size_of(day, "*.hours")
    year_gib = (sizes[0] + 29 * sizes[1] + 400 * sizes[2]) / GIB
    megabytes = ", ".join(f"{size / 1e6:.0f}" for size in sizes)
    show("a day of 8 busy CPUs, at each level", f"{megabytes} MB")
    show("400 days of them", f"{year_gib:.1f} GiB", "10 GiB", year_gib <= 10)


def measure_day(build_dir: Path, corpus: Path) -> None:
    day, weeks = stored_day(build_dir), corpus.with_name("weeks")
    made = json.loads(day.with_suffix(".json").read_text())
    make(build_dir, weeks, corpus, "weeks", day, weeks)
    if report(build_dir, day)["quality"]["samples"] != made["samples"]:
        raise subprocess.SubprocessError("the day has lost samples")
    show("a day of 64 busy CPUs", f"{made['samples']:,} samples, {made['stacks']:,} stacks")
    show("compacting it", f"{made['compacting_ns'] / 1e9 / DAY_S * 100:.2f}% of one CPU")
    samples_s, _ = timed(build_dir, "report", "-i", day, "--last", "24h", "--sort", "tid,sym")
    show("top functions, from single samples", f"{samples_s:.2f} s")
    for unit in (), ("--unit", "service1"):
        for command in "report", "flame", "timeline":
            spent_s, peak_mb = timed(build_dir, command, "-i", day, "--last", "24h", *unit)
            figure = f"{spent_s:.2f} s, {peak_mb:.0f} MB"
            what = f"{command} of the last 24 h{', one unit' if unit else ''}"
            show(what, figure, "1 s, 300 MB", spent_s <= 1 and peak_mb <= 300)
    spent_s, peak_mb = timed(build_dir, "diff", "-i", weeks, "--last", "7d")
    figure = f"{spent_s:.2f} s, {peak_mb:.0f} MB"
    show("diff of this week against last", figure, "2 s", spent_s <= 2)
    spent_s, peak_mb = timed(build_dir, "explain", "-i", day)
    show("explain of the last 24 h", f"{spent_s:.2f} s, {peak_mb:.0f} MB", "3 s", spent_s <= 3)


def measure_call_graph(build_dir: Path) -> None:
    results = []
    for drawn_from in "18000", "200000":
        with tempfile.TemporaryDirectory() as name:
            maker = build_dir / STACK_MAKER
            session = subprocess.check_output([maker, name, drawn_from], text=True).strip()
            folded = subprocess.check_output([build_dir / "perfctl", "export", "-i", session])
            results.append((folded.count(b"\n"), *timed(build_dir, "report", "-g", "-i", session)))
    (few, few_s, _), (many, many_s, peak_mb) = results
    figure = f"{few_s:.2f} to {many_s:.2f} s, {peak_mb:.0f} MB"
    is_met = many_s <= 11 * few_s and peak_mb <= 300
    show(f"report -g, {few:,} to {many:,} stacks", figure, "11 times, 300 MB", is_met)


def run(build_dir: Path) -> None:
    corpus = stored_corpus(build_dir)
    measure_compile(build_dir, corpus)
    measure_year(build_dir, corpus)
    measure_day(build_dir, corpus)
    measure_call_graph(build_dir)
