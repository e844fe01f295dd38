"""Files that are cut short, damaged, or not perf.data at all."""

import os
import random
import re
import signal
import struct
import subprocess

import pytest

from harness import BUILD, PATIENCE_S, WORKLOADS, assert_whole, wait_until
from perf_tool import RECORD, Tools, needs_perf, sample_count, sample_records, warnings

pytestmark = needs_perf

OPTIONS = "-e", "cpu-clock", "-g", "--sample-identifier"
# With those, it follows a sample's header, identifier, address, task, time and period.
CHAIN_LENGTH_OFFSET = 48


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return Tools(tmp_path_factory.mktemp("perf"))


@pytest.fixture(scope="module", params=["file", "pipe"])
def whole(tools, request):
    pipe = request.param == "pipe"
    return tools.record(request.param, *OPTIONS, orders=["first 100"], pipe=pipe).read_bytes()


def save(tools, data):
    path = tools.home / "changed"
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("into_record_bytes", [3, 20])
def test_a_file_cut_short_gives_its_whole_records_and_a_warning(tools, whole, into_record_bytes):
    path = save(tools, whole[: sample_records(whole)[30].start + into_record_bytes])
    report = tools.report(path)
    assert sample_count(report) == 30
    assert report["events"][0]["name"] == "cpu-clock"
    assert "cut short" in warnings(report)
    assert "cut short" in tools.folded(path).stderr


def test_a_compressed_file_cut_short_gives_what_can_be_decoded(tools):
    options = "-e", "cpu-clock", "--call-graph", "dwarf", "-z"
    path = tools.record("compressed", *options, orders=["first 300"])
    data = path.read_bytes()
    start, size = struct.unpack_from("<QQ", data, 40)
    report = tools.report(save(tools, data[: start + size * 3 // 4]))
    assert 0 < sample_count(report) < sample_count(tools.report(path))
    assert "cut short" in warnings(report)


def test_the_file_of_a_killed_perf_gives_what_it_holds_and_a_warning(tools):
    path = tools.home / "killed"
    options = "-N", "-e", "cpu-clock", "--call-graph", "dwarf", "-o", path
    with subprocess.Popen(
        [*RECORD, *options, "--", WORKLOADS / "puppet"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=tools.environment,
        start_new_session=True,
    ) as perf:
        try:
            perf.stdin.write(b"first 1000000\n")
            perf.stdin.flush()
            wait_until(lambda: path.exists() and path.stat().st_size > 2 << 20, "perf has written")
        finally:
            os.killpg(perf.pid, signal.SIGKILL)
    report = tools.report(path)
    assert sample_count(report) == len(sample_records(path.read_bytes())) > 0
    assert "killed" in warnings(report)
    assert_whole(tools.stacks(path).items(), "main", "run_first", "spin_first")


def test_records_of_an_unknown_type_are_counted_and_skipped(tools, whole):
    data, samples = bytearray(whole), sample_records(whole)
    for record, kind in zip(samples[10:], [60, 200, 70000]):
        struct.pack_into("<I", data, record.start, kind)
    report = tools.report(save(tools, data))
    assert report["quality"]["unknown_records"] == 3
    assert sample_count(report) == len(samples) - 3


def test_call_chains_longer_than_their_records_are_counted_and_skipped(tools, whole):
    data, samples = bytearray(whole), sample_records(whole)
    for record, length in zip(samples[10:], [1000, 2**61, 2**64 - 1]):
        struct.pack_into("<Q", data, record.start + CHAIN_LENGTH_OFFSET, length)
    report = tools.report(save(tools, data), "--children")
    assert report["quality"]["invalid_chains"] == 3
    assert sample_count(report) >= len(samples) - 3


def test_a_record_of_no_length_ends_the_reading_with_a_warning(tools, whole):
    data = bytearray(whole)
    struct.pack_into("<H", data, sample_records(whole)[30].start + 6, 0)
    report = tools.report(save(tools, data))
    assert sample_count(report) == 30
    assert warnings(report)


def test_damage_anywhere_gives_an_answer_or_an_error(tools, whole):
    chance = random.Random(1)
    for attempt in range(40):
        data = bytearray(whole)
        # Every other time in the header and the attributes, where a byte matters most.
        for _ in range(4):
            data[chance.randrange(8, 400 if attempt % 2 else len(data))] = chance.randrange(256)
        # Reading the kernel's names takes far longer than the rest.
        naming = [] if attempt < 6 else ["--kallsyms", os.devnull]
        result = subprocess.run(
            [BUILD / "perfctl", "report", "--children", *naming, "-i", save(tools, data)],
            capture_output=True,
            env=tools.environment,
            timeout=PATIENCE_S,
        )
        assert result.returncode == 0 or (result.returncode in (1, 4) and result.stderr), attempt


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"", "empty|not a? ?perf.data"),
        (b"main;work 12\n" * 100, "not a? ?perf.data"),
        (b"\x7fELF" + bytes(200), "not a? ?perf.data"),
        (b"2ELIFREP" + struct.pack(">Q", 104) + bytes(200), "byte order"),
        (b"2ELIFREP" + struct.pack(">Q", 16) + bytes(200), "byte order"),
        (b"PERFILE2" + struct.pack("<Q", 104) + bytes(8), "cut short|header"),
    ],
    ids=["empty", "text", "program", "big-endian", "big-endian pipe", "half a header"],
)
def test_what_cannot_be_read_is_refused_with_the_cause(tools, data, cause):
    path = save(tools, data)
    message = tools.perfctl("report", "-i", path, status=1).stderr
    assert re.search(cause, message) and str(path) in message
    assert tools.perfctl("report", "-i", "-", input=data, status=1).stderr


def test_a_directory_that_holds_no_recording_is_refused(tools, directory):
    assert str(directory) in tools.perfctl("report", "-i", directory, status=1).stderr
