"""Recordings from other machines, kernels and versions of perf. They are not part of the project:
PERFD_PERF_DATA_DIR names a directory of them, whose expected.tsv has their numbers of samples."""

import csv
import os
from pathlib import Path

import pytest

from harness import ROOT
from perf_tool import Tools, count_rows, count_samples, needs_perf, sample_count, sum_periods

CORPUS = Path(os.environ.get("PERFD_PERF_DATA_DIR", ROOT.parent / "shared/perf-data"))
# perf 6.1 knows neither their larger event attribute nor the second kind of compressed record.
TOO_NEW_FOR_PERF = {"sleep.data", "sleep.compressed2.data", "sleep.compressed2.pipe.data"}

if not (CORPUS / "expected.tsv").exists():
    reason = f"there are no recordings in {CORPUS}; set PERFD_PERF_DATA_DIR"
    pytest.skip(reason, allow_module_level=True)

with open(CORPUS / "expected.tsv") as table:
    EXPECTED = {r["file"]: int(r["sample_records"]) for r in csv.DictReader(table, delimiter="\t")}


@pytest.fixture(scope="session")
def privileges():
    """Reading needs none."""


@pytest.fixture
def tools(directory):
    return Tools(directory)


@pytest.mark.parametrize("name", EXPECTED)
def test_every_sample_is_counted(tools, name):
    report = tools.report(CORPUS / name)
    assert sample_count(report) == EXPECTED[name]
    assert sum(count_rows(report, []).values()) == EXPECTED[name]
    assert not any(event["name"].startswith("dummy") for event in report["events"])


@pytest.mark.parametrize("name", [name for name in EXPECTED if "pipe" in name])
def test_the_pipe_form_reads_the_same_from_standard_input(tools, name):
    keys = ["comm", "tid", "dso"]
    piped = tools.counts("-", keys, input=(CORPUS / name).read_bytes())
    assert piped == tools.counts(CORPUS / name, keys)


@needs_perf
@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in TOO_NEW_FOR_PERF])
def test_events_threads_names_and_files_agree_with_perf_script(tools, name):
    # --no-itrace, or perf would make up more samples from a processor trace.
    samples = tools.script(CORPUS / name, "--hide-call-graph", "--no-itrace", "--symfs", tools.home)
    assert len(samples) == EXPECTED[name]
    keys = ["pid", "tid", "comm", "dso"]
    # Asked for by their own names, the events of a hybrid machine stay apart, as perf has them.
    events = [word for event in {sample.event for sample in samples} for word in ("--event", event)]
    report = tools.report(CORPUS / name, "--sort", ",".join(keys), *events)
    assert count_rows(report, keys) == count_samples(samples, keys)
    assert count_rows(report, ["tid"], "self") == sum_periods(samples, ["tid"])


@pytest.mark.parametrize("name", EXPECTED)
def test_this_machines_files_and_kernel_name_nothing_in_anothers_recording(tools, name):
    report = tools.report(CORPUS / name)
    assert report["quality"]["unnamed_samples"] == EXPECTED[name]
