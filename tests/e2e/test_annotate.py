"""perfctl annotate, against objdump, addr2line and perf script."""

import grp
import itertools
import json
import os
import re
import shutil
from collections import Counter

import pytest

from debug_files import SPIN_MS, Program, need, record
from harness import BUILD, ROOT, Daemon, Workload, run, wait_until

ALICE = 4_000_000 + os.getpid()
AS_ALICE = {"user": ALICE, "group": ALICE, "extra_groups": []}

PYTHON = """print("ready", flush=True)
def total(n):
    while True:
        7 ** n
total(20000)
"""

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


def objdump(program):
    """The address of each instruction of churn, with the name of what it calls."""
    text = run("objdump", "--disassemble=churn", "--no-show-raw-insn", program).stdout
    rows = re.findall(r"^ +(\w+):\t(?:call +\w+ <(.*)>)?", text, re.MULTILINE)
    return [(int(address, 16), callee or None) for address, callee in rows]


def listed(reply):
    rows = reply["instructions"]
    return [(row["address"], row.get("target_sym")) for row in rows if "text" in row]


def addr2line(program, addresses):
    """For each address, its line and the calls that are inlined there, outermost first."""
    text = run("addr2line", "-afi", "-e", program, *map(hex, addresses)).stdout
    blocks = [block.splitlines() for block in re.split(r"^0x\w+\n", text, flags=re.MULTILINE)[1:]]
    return [(int(re.search(r":(\d+)", rows[1])[1]), rows[:-2:2][::-1]) for rows in blocks]


def lines_of(reply):
    rows = reply["instructions"]
    return [(row.get("line"), [call["sym"] for call in row.get("inlined", [])]) for row in rows]


def warnings_of(reply):
    return "\n".join(reply["quality"]["warnings"])


def kept_code(daemon, session, program):
    return list(daemon.state_dir.glob(f"sessions/{session}/images/*-{program.st_ino:x}-*.code"))


def stored_offsets(data):
    """Of the functions in a file of code, by docs/format.md."""

    def varints(part):
        numbers = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", part)
        return [(sum((b & 127) << 7 * i for i, b in enumerate(n)), len(n)) for n in numbers]

    offsets = []
    while data:
        head = data[8:8 + int.from_bytes(data[:4], "little")]
        fixed = varints(head)[:4]
        extents = [number for number, _ in varints(head[sum(size for _, size in fixed) + 4:])]
        offsets += list(itertools.accumulate(extents))[::2]
        data = data[8 + len(head) + fixed[3][0]:]
    return offsets


def test_the_code_outlives_its_file_in_a_session_and_a_snapshot_file(daemon, directory):
    program = Program(directory, split=False)
    expected = objdump(program.path)
    lines = addr2line(program.path, [address for address, _ in expected])
    session = record(daemon, program.path)
    reply = daemon.json("annotate", "churn", session)
    assert listed(reply) == expected and lines_of(reply) == lines
    (row,) = daemon.rows(session, "--sym", "churn", "--sort", "sym")
    for part in "lines", "instructions":
        assert sum(entry["self"] for entry in reply[part]) == row["self"]
    assert "/ (value | 1);" in "".join(line["text"] for line in reply["lines"] if line["self"])
    targets = {entry.get("target") for entry in reply["instructions"]}
    assert all((e["address"] in targets) == ("is_target" in e) for e in reply["instructions"])
    assert listed(daemon.json("annotate", "stir", session)) == expected
    calls = daemon.json("annotate", "main", session)["instructions"]
    assert max(calls, key=lambda entry: entry["children"])["target_sym"] == "churn"

    saved, again, bare = (directory / f"{name}.perfd" for name in ("saved", "again", "bare"))
    daemon.perfctl("snapshot", session, "-o", saved)
    daemon.perfctl("snapshot", session, "-o", bare, "--no-code")
    assert listed(daemon.json("annotate", "churn", "-i", bare)) == expected
    shutil.copy(Program(directory / "next", "-O1", split=False).path, program.path)
    assert listed(daemon.json("annotate", "churn", session)) == expected
    daemon.perfctl("snapshot", "-i", saved, "-o", again)
    for inputs in ["-i", saved], ["-i", again], ["-i", bare, "-i", saved]:
        reply = daemon.json("annotate", "churn", *inputs)
        assert listed(reply) == expected and lines_of(reply) == lines
    reply = daemon.json("annotate", "churn", "-i", bare)
    assert not listed(reply) and "another build" in warnings_of(reply)
    assert sum(line["self"] for line in reply["lines"]) == row["self"]


def test_each_build_keeps_its_own_code_though_its_file_was_replaced(daemon, directory):
    old, new = Program(directory, split=False), Program(directory / "next", "-O1", split=False)
    expected = {program.build_id: objdump(program.path) for program in (old, new)}
    with Workload(old.path) as first:
        session = daemon.attach(first, "--comm", f"srv-{ALICE}")
        daemon.rows(session)  # waits for the file to be read
        new.path.rename(old.path)
        first.ask(SPIN_MS)
        daemon.rows(session)
    (link := directory / f"srv-{ALICE}").symlink_to(old.path)
    with Workload(link) as second:
        wait_until(lambda: daemon.json("threads", session)["threads"], "it has joined")
        second.ask(SPIN_MS)
        daemon.perfctl("stop", session)
    old.path.unlink()
    reply = json.loads(daemon.perfctl("annotate", "churn", session, "--json", status=1).stdout)
    assert {candidate["build"] for candidate in reply["candidates"]} == set(expected)
    for build, instructions in expected.items():
        candidate = max(
            (c for c in reply["candidates"] if c["build"] == build), key=lambda c: c["self"]
        )
        choice = {"build": build[:8], "dso": candidate["dso"]}
        assert listed(daemon.call("Annotate", function="churn", **choice)) == instructions


def test_a_function_is_stored_once_across_a_restart(daemon, directory):
    program = Program(directory, split=False)
    with Workload(program.path) as workload:
        session = daemon.attach(workload)
        workload.ask(SPIN_MS)
        start = daemon.json("annotate", "churn", session)["function"]["start"]
        daemon.stop()
        daemon.start()
        workload.ask(SPIN_MS)
        daemon.perfctl("stop", session)
    (path,) = kept_code(daemon, session, program.path.stat())
    assert stored_offsets(path.read_bytes()).count(start) == 1


@pytest.mark.parametrize("mode", [0o755, 0o750])
def test_a_user_gets_code_only_from_a_file_that_is_theirs_or_public(daemon, directory, mode):
    program = Program(directory, split=False)
    os.chown(program.path, 0, ALICE)
    program.path.chmod(mode)
    perfctl = shutil.copy(BUILD / "perfctl", directory)
    directory.chmod(0o777)
    daemon.socket.chmod(0o666)

    def ask(*arguments):
        options = {"env": daemon.environment, "cwd": directory, **AS_ALICE}
        return json.loads(run(perfctl, *arguments, "--json", **options).stdout)

    with Workload(program.path, **AS_ALICE) as workload:
        session = ask("attach", workload.pid, "-F", 499)["session"]["name"]
        workload.ask(SPIN_MS)
        ask("stop")
    reply, is_public = ask("annotate", "churn"), mode == 0o755
    assert bool(listed(reply)) == is_public != ("you may not read" in warnings_of(reply))
    assert bool(kept_code(daemon, session, program.path.stat())) == is_public
    assert listed(daemon.json("annotate", "churn", session))
    ask("snapshot", "-o", "saved")
    program.path.unlink()
    assert bool(listed(daemon.json("annotate", "churn", "-i", directory / "saved"))) == is_public


@pytest.mark.parametrize("mode", [0o755, 0o700])
def test_the_read_group_gets_no_code_from_a_closed_directory(directory, mode):
    program = Program(directory, split=False)
    program.path.parent.chmod(mode)
    perfctl = shutil.copy(BUILD / "perfctl", directory)
    directory.chmod(0o755)
    with Daemon(directory, config=f"[daemon]\nread-group = {grp.getgrgid(1).gr_name}\n") as daemon:
        daemon.socket.chmod(0o666)
        session = record(daemon, program.path)
        assert kept_code(daemon, session, program.path.stat())
        for function in "churn", "main":  # of which only the first was surely kept
            command = perfctl, "annotate", function, session, "--json"
            text = run(*command, env=daemon.environment, **AS_ALICE | {"group": 1}).stdout
            assert bool(listed(json.loads(text))) == (mode == 0o755)


def test_perf_data_has_perfs_samples_and_a_changed_source_is_noticed(directory):
    need("perf", "clang")
    moved = f"-fdebug-prefix-map={ROOT}=/build/shop"
    program = Program(directory, "-no-pie", "-gdwarf-5", moved, compiler="clang", split=False)
    data, saved = directory / "perf.data", directory / "saved.perfd"
    options = "--quiet -N --no-bpf-event -e cpu-clock:u -F 999".split()
    run("perf", "record", *options, "-o", data, program.path, input=f"{SPIN_MS}\n".encode())
    script = run("perf", "script", "-i", data, "-F", "ip,sym").stdout
    expected = Counter(int(ip, 16) for ip in re.findall(r"(\w+) churn$", script, re.MULTILINE))
    assert len(expected) > 1

    def annotate(*arguments):
        return json.loads(run(BUILD / "perfctl", "annotate", "churn", "--json", *arguments).stdout)

    run(BUILD / "perfctl", "snapshot", "-i", data, "-o", saved)
    instructions = objdump(program.path)
    for path in data, saved:
        reply = annotate("-i", path, "--source-map", f"/build/shop={ROOT}")
        assert listed(reply) == instructions and reply["files"][0]["state"] == "same"
        found = {row["address"]: row["samples"] for row in reply["instructions"] if row["samples"]}
        assert found == expected
        program.path.unlink(missing_ok=True)
    assert annotate("-i", saved)["files"][0]["state"] == "missing"
    (directory / "inlined.c").write_text("changed\n" * 100)
    assert annotate("-i", saved, "--source-dir", directory)["files"][0]["state"] == "differs"


@pytest.mark.source("bpf")
def test_an_interpreted_function_has_its_lines(daemon, directory):
    (script := directory / "shop.py").write_text(PYTHON)

    def has_samples():
        reply = daemon.call("Annotate", function="total")
        return reply.get("function", {}).get("samples", 0) >= 20

    with Workload("/usr/bin/python3", script) as workload:
        daemon.attach(workload)
        wait_until(has_samples, "the function has samples")
        daemon.perfctl("stop")
    reply = daemon.json("annotate", "total")
    assert reply["function"]["language"] == "python" and reply["instructions"] == []
    assert max(reply["lines"], key=lambda line: line["self"])["text"].strip() == "7 ** n"
