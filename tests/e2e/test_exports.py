"""The export formats, as the tools that they are for read them."""

import gzip
import json
import os
import pty
import re
import shutil
import subprocess
import xml.etree.ElementTree as xml
from collections import Counter
from types import SimpleNamespace

import pytest

import otlp
from harness import BUILD, WORKLOADS, Workload, run
from perf_tool import Tools, needs_perf, parse_script
from readers import Pprof, import_script, json_lines, needs_pprof, pprof


FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"

NAMES = (
    b"a\"b'c\\d;e",
    b"</script>",
    b"=1+2",
    b"\x1b[31m\xc2\x9b\x7f",
    b"two\n\nlines",
    b"bad\xff\xc3",
    b"# worker 12 x",
    b"{",
)


@pytest.fixture(scope="module")
def recorded(shared_daemon, tmp_path_factory):
    """A stopped session of two processes, one of which goes by each of NAMES, and its snapshot."""
    with Workload("puppet") as plain, Workload("puppet") as renamed:
        shared_daemon.json("attach", f"{plain.pid},{renamed.pid}", "-F", 999, "--name", "both")
        plain.send("recursive", 150)
        for name in NAMES:
            renamed.ask("rename", 0, name.hex())
            renamed.ask("second", 30)
        plain.receive()
        plain.ask("mangled", 30)
        plain.ask("kernel", 30)
        shared_daemon.perfctl("stop", "both")
    directory = tmp_path_factory.mktemp("exports")
    summary = shared_daemon.json("snapshot", "both", "-o", directory / "both.perfd")

    def export(kind, *options):
        path = directory / f"export.{kind}"
        shared_daemon.perfctl("export", *options or ["both"], "--format", kind, "-o", path)
        return path

    return SimpleNamespace(
        daemon=shared_daemon,
        export=export,
        file=directory / "both.perfd",
        event=summary["events"][0],
        window=summary["window"],
        pid=plain.pid,
    )


def stacks_of_folded(path):
    """Samples by stack, the leaf first."""
    counts = Counter()
    for line in path.read_text().split("\n")[:-1]:
        stack, samples = line.replace("_[k]", "").rsplit(" ", 1)
        counts[tuple(stack.split(";")[:0:-1])] += int(samples)
    return counts


def stacks_of_lines(lines):
    return Counter(tuple(frame["sym"] for frame in line["stack"]) for line in lines)


@needs_pprof
@pytest.mark.parametrize("choice", ["everything", "a window", "a process", "a function"])
def test_every_format_has_the_same_stacks_and_the_total_of_the_report(recorded, choice):
    middle = (recorded.window["since_usec"] + recorded.window["until_usec"]) // 2
    options = "both", *{
        "everything": [],
        "a window": ["--until", f"@{middle / 1e6:.6f}"],
        "a process": ["--pid", recorded.pid],
        "a function": ["--sym", "spin_second"],
    }[choice]
    event = recorded.daemon.json("report", *options)["events"][0]
    assert 0 < event["samples"] < recorded.event["samples"] or choice == "everything"
    folded = stacks_of_folded(recorded.export("folded", *options))
    assert folded.total() == event["samples"]

    profile = Pprof(recorded.export("pprof", *options))
    assert profile.by(lambda sample: sample.stack) == folded
    assert profile.total("cpu/nanoseconds") == event["total"]
    (sent,) = otlp.read(recorded.export("otlp", *options).read_bytes())
    assert sent.by(lambda sample: sample.stack) == folded
    script = import_script(recorded.export("script", *options).read_text())
    assert Counter(sample.stack for sample in script) == folded
    lines = json_lines(recorded.export("jsonl", *options).read_text())
    assert stacks_of_lines(lines) == folded
    assert sum(line["period"] for line in lines) == event["total"]
    assert [sample.time_usec for sample in script] == sorted(line["time_usec"] for line in lines)


@pytest.mark.parametrize("kind", ["folded", "pprof", "otlp", "script", "jsonl"])
def test_a_snapshot_file_and_any_number_of_workers_give_the_same_bytes(recorded, kind):
    live = recorded.export(kind).read_bytes()
    assert recorded.export(kind, "-i", recorded.file, "--jobs", 1).read_bytes() == live


@needs_pprof
def test_pprof_has_mappings_build_ids_and_thread_labels(recorded):
    path = recorded.export("pprof")
    profile = Pprof(path)
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", WORKLOADS / "puppet").stdout)[1]
    assert profile.mappings[0] == [str(WORKLOADS / "puppet"), build_id, "[FN][FL][LN][IN]"]
    for key in "pid", "tid":
        counted = profile.by(lambda sample: int(sample.labels[key]))
        assert counted == recorded.daemon.samples_by("both", key)
    top = pprof(path, "-top", "-sample_index=samples", "-tagfocus=comm=puppet")
    assert f"of {recorded.event['samples']} total" in top
    assert "shop::Cart::total" in top and "spin_second" not in top

    by_cpu = Pprof(recorded.export("pprof", "both", "--labels", "CPU"))
    assert all(sample.labels.keys() == {"cpu"} for sample in by_cpu.samples)
    counted = by_cpu.by(lambda sample: int(sample.labels["cpu"].split()[0]))
    assert counted == recorded.daemon.samples_by("both", "cpu")


@pytest.mark.skipif(not os.path.exists(FLAMEGRAPH), reason="libdevel-nytprof-perl is missing")
def test_flamegraph_pl_draws_every_folded_sample(recorded):
    result = run("perl", FLAMEGRAPH, recorded.export("folded"))
    assert result.stderr == ""
    titles = [node.text for node in xml.fromstring(result.stdout).findall(".//{*}title")]
    assert any(title.startswith(f"all ({recorded.event['samples']:,} samples") for title in titles)
    assert any("/script" in title for title in titles), titles


@needs_pprof
def test_hostile_names_stay_harmless_text(recorded):
    texts = {kind: recorded.export(kind).read_text() for kind in ("folded", "script", "jsonl")}
    texts["pprof"] = pprof(recorded.export("pprof"), "-tags")
    for kind, text in texts.items():
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", text), kind

    by_name = recorded.daemon.samples_by("both", "comm")
    assert by_name.keys() >= {name.decode(errors="replace") for name in NAMES}
    assert Counter(line["comm"] for line in json_lines(texts["jsonl"])) == by_name
    assert "</script>" not in texts["jsonl"]
    folded = Counter()
    for stack, samples in recorded.daemon.stacks("both"):
        folded[stack[0]] += samples
    (sent,) = otlp.read(recorded.export("otlp").read_bytes())
    for counts in (
        folded,
        Counter(sample.comm for sample in import_script(texts["script"])),
        Pprof(recorded.export("pprof")).by(lambda sample: sample.labels["comm"]),
        sent.by(lambda sample: sample.attributes["thread.name"]),
    ):
        assert sorted(counts.values()) == sorted(by_name.values())


@pytest.mark.parametrize(
    "name, kind",
    [("a.pb.gz", "pprof"), ("A.PPROF", "pprof"), ("a.jsonl", "jsonl"), ("a.perf", "script")]
    + [("a.txt", "folded")],
)
def test_the_extension_chooses_the_format(recorded, directory, name, kind):
    recorded.daemon.perfctl("export", "both", "-o", directory / name)
    assert (directory / name).read_bytes() == recorded.export(kind).read_bytes()


def test_an_export_that_fails_leaves_the_old_file(recorded, directory):
    path = directory / "old.jsonl"
    path.write_text("old")
    limit = "prlimit", f"--fsize={recorded.export('jsonl').stat().st_size // 2}"
    result = run(*limit, BUILD / "perfctl", "export", "-i", recorded.file, "-o", path, status=1)
    assert "too large" in result.stderr
    assert path.read_text() == "old" and list(directory.iterdir()) == [path]


def test_a_missing_place_for_temporary_files_is_named(recorded, directory):
    export = BUILD / "perfctl", "export", "-i", recorded.file, "-f", "script"
    result = run(*export, env={"TMPDIR": directory / "none"}, status=1)
    assert str(directory / "none") in result.stderr


def test_pprof_goes_to_a_pipe_but_not_to_a_terminal(recorded):
    command = BUILD / "perfctl", "export", "-i", recorded.file, "--format", "pprof"
    assert b"spin_leaf" in gzip.decompress(subprocess.check_output(command))
    ours, theirs = pty.openpty()
    with open(ours), open(theirs):
        result = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, timeout=60)
    assert result.returncode == 2 and b"terminal" in result.stderr


@needs_perf
@pytest.mark.parametrize("form", ["file", "compressed", "pipe"])
def test_perf_data_is_listed_as_perf_script_lists_it(directory, form):
    tools = Tools(directory)
    options = "-e", "cpu-clock:u,task-clock:u", "-g", "--sample-cpu"
    options += ("-z",) * (form == "compressed")
    orders = ["child 50", "first 100"]
    path = tools.record("perf.data", *options, orders=orders, pipe=form == "pipe")
    expected = tools.script(path, fields=",cpu,time")

    def export(kind):
        source = "-" if form == "pipe" else path
        return tools.perfctl("export", "-i", source, "-f", kind, input=path.read_bytes()).stdout

    def essence(sample):
        return sample.time_ns // 1000, sample.cpu, sample.event, sample.tid, sample.period

    lines = json_lines(export("jsonl"))
    keys = "time_usec", "cpu", "event", "tid", "period"
    assert [line["time_usec"] for line in lines] == [s.time_ns // 1000 for s in expected]
    assert sorted(tuple(map(line.get, keys)) for line in lines) == sorted(map(essence, expected))
    ours = parse_script(export("script").replace(":\n", ": \n"))
    spinning = [s for s in expected if s.sym == "spin_first"]
    assert spinning and sorted(
        (s.time_ns, s.comm, s.dso) for s in ours if s.sym.startswith("spin_first+0x")
    ) == sorted((s.time_ns // 1000, s.comm, s.dso) for s in spinning)


@needs_perf
@needs_pprof
def test_pprof_has_two_values_for_each_event(directory):
    tools = Tools(directory)
    path = tools.record("perf.data", "-e", "cpu-clock,page-faults/period=1/", orders=["first 50"])
    reply = tools.perfctl("export", "-i", path, "-o", directory / "two.pprof", "--json")
    clock, faults = json.loads(reply.stdout)["events"]
    profile = Pprof(directory / "two.pprof")
    assert [profile.total(kind) for kind in profile.types] == [
        event[field] for event in (clock, faults) for field in ("samples", "total")
    ]
    assert faults["samples"] and "-" not in "".join(profile.types)


@needs_pprof
def test_pprof_has_a_large_uid_as_the_report_does(daemon, directory):
    uid = 3_000_000_000 + os.getpid()
    directory.chmod(0o755)
    with Workload(shutil.copy(WORKLOADS / "puppet", directory), user=uid) as puppet:
        session = daemon.attach(puppet)
        puppet.ask("first", 50)
        daemon.perfctl("export", session, "--labels", "uid", "-o", directory / "x.pprof")
    assert {one.labels["uid"] for one in Pprof(directory / "x.pprof").samples} == {str(uid)}
