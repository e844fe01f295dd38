"""One window has the same figures in every view, each as a real reader of its format sees it."""

import json
import xml.etree.ElementTree as ElementTree
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import BUILD, Workload, run
from perf_tool import Tools, needs_perf, parse_script
from programs import C_FLAGS, SHELL, SOURCES, ask_shell
from readers import Pprof, import_script, json_lines, needs_pprof
from web_page import Page, browser

pytestmark = needs_pprof

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def driver():
    with browser("chromium") as started:
        yield started


@pytest.fixture(scope="module")
def compiled(shared_daemon, tmp_path_factory):
    """A stopped session of a compiler, with so many samples that some frames are under 0.1%."""
    output = tmp_path_factory.mktemp("views") / "puppet"
    command = "gcc", *C_FLAGS, SOURCES / "puppet.c", "-o", output
    with Workload(SHELL) as shell:
        session = shared_daemon.attach(shell, "--off-cpu", frequency_hz=3999)
        while shared_daemon.json("report", session)["quality"]["samples"] < 2500:
            assert ask_shell(shell, "sh", "-c", '"$@" && echo done', "-", *command) == "done"
        shared_daemon.perfctl("stop", session)
    return SimpleNamespace(daemon=shared_daemon, session=session)


def folded_by_leaf(path):
    weights = Counter()
    for line in path.read_text().splitlines():
        stack, weight = line.rsplit(" ", 1)
        weights[stack.rsplit(";", 1)[1].removesuffix("_[k]")] += int(weight)
    return weights


def check_views(perfctl, options, driver, directory):
    """Holds each view to the report. Returns its figures, and the folded weights by leaf."""
    event = json.loads(perfctl("report", *options, "--json").stdout)["events"][0]
    samples, total, is_wall = event["samples"], event["total"], "--wall" in options
    for ending in "folded", "pprof", "script", "jsonl":
        perfctl("export", *options, "-o", directory / f"x.{ending}")
    for ending in "html", "svg":
        wrote = perfctl("flame", *options, "-o", directory / f"x.{ending}").stderr
        assert f": {samples:,} samples in" in wrote

    lines = json_lines((directory / "x.jsonl").read_text())
    assert (len(lines), sum(line["period"] for line in lines)) == (samples, total)
    by_leaf = Counter()
    for line in lines:
        by_leaf[line["stack"][0]["sym"]] += line["period"]

    script = (directory / "x.script").read_text()
    assert len(import_script(script)) == samples
    assert sum(sample.period for sample in parse_script(script.replace(":\n", ": \n"))) == total

    profile = Pprof(directory / "x.pprof")
    assert [profile.total(kind) for kind in profile.types] == [samples, total]
    assert f"{profile.types[1]}[dflt]" in profile.text

    picture = ElementTree.parse(directory / "x.svg")
    assert any(f" in {samples:,} samples;" in text.text for text in picture.iter(f"{SVG}text"))

    page = Page(driver, directory / "x.html")
    assert is_wall or f" in {samples:,} samples" in page.text("#summary")
    assert "100.0%" in page.hover("all") and page.box("all")["amount"] == total
    page.press("i")
    drawn = Counter()
    for box in page.boxes():
        drawn[box["name"]] += box["amount"] * (box["depth"] == 1)
    for name, amount in by_leaf.most_common(3):
        assert drawn[name] == amount

    if not is_wall:
        summary = json.loads(perfctl("snapshot", *options, "--json").stdout)["events"][0]
        assert (summary["samples"], summary["total"]) == (samples, total)
        rows = json.loads(perfctl("report", *options, "--sort", "sym", "-n", 0, "--json").stdout)
        assert {row["sym"]: row["self"] for row in rows["events"][0]["rows"]} == by_leaf
    return SimpleNamespace(
        samples=samples,
        total=total,
        by_leaf=by_leaf,
        folded=folded_by_leaf(directory / "x.folded"),
    )


def test_every_view_of_a_compile_can_be_read_and_agrees(compiled, driver, directory):
    views = check_views(compiled.daemon.perfctl, [compiled.session], driver, directory)
    period = views.total // views.samples
    assert views.folded == {name: total // period for name, total in views.by_leaf.items()}
    perfctl = compiled.daemon.perfctl
    timeline = json.loads(perfctl("timeline", compiled.session, "--json").stdout)
    assert timeline["events"][0]["samples"] == views.samples


def test_a_picture_with_a_frame_of_under_a_thousandth_is_xml(compiled, directory):
    """A box is drawn from 0.021% on, and its share reads <0.1% up to 0.05%: so one sample's does
    in a window of 2,500."""
    daemon, session = compiled.daemon, compiled.session
    lines = json_lines(daemon.perfctl("export", session, "-f", "jsonl").stdout)
    until = f"@{lines[2499]['time_usec'] / 1e6:.6f}"
    daemon.perfctl("flame", session, "--until", until, "-o", directory / "x.svg")
    titles = [title.text for title in ElementTree.parse(directory / "x.svg").iter(f"{SVG}title")]
    assert any(title.endswith(", <0.1%)") for title in titles)


@pytest.mark.parametrize("part", ["all", "the second half"])
def test_every_view_of_wall_time_agrees(compiled, driver, directory, part):
    window = compiled.daemon.json("report", compiled.session)["window"]
    middle = (window["since_usec"] + window["until_usec"]) / 2e6
    options = [compiled.session, "--wall"] + ["--since", f"@{middle:.6f}"] * (part != "all")
    views = check_views(compiled.daemon.perfctl, options, driver, directory)
    assert views.folded.total() == pytest.approx(views.total / 1000, abs=views.samples / 2)


@needs_perf
def test_periods_that_vary_are_weighed_in_every_view(driver, directory):
    tools, output = Tools(directory), directory / "puppet"
    command = "gcc", *C_FLAGS, SOURCES / "puppet.c", "-o", output
    path = tools.record("perf.data", "-e", "page-faults", "-g", orders=[], command=command)
    periods = [sample.period for sample in tools.script(path)]
    views = check_views(tools.perfctl, ["-i", path], driver, directory)
    assert len(set(periods)) > 1 and views.total == sum(periods)
    assert views.folded == views.by_leaf


@needs_perf
def test_folded_stacks_count_the_samples_of_a_fixed_period(directory):
    tools = Tools(directory)
    path = tools.record("perf.data", "-e", "page-faults/period=3/", "-g", orders=["kernel 10"])
    tools.perfctl("export", "-i", path, "-o", directory / "x.folded")
    assert folded_by_leaf(directory / "x.folded").total() == len(tools.script(path)) > 0


def test_merged_recordings_of_two_rates_are_weighed(daemon, puppet, directory):
    paths = {frequency_hz: directory / f"{frequency_hz}.perfd" for frequency_hz in (199, 1999)}
    for order, (frequency_hz, path) in zip(("first", "second"), paths.items()):
        session = daemon.attach(puppet, frequency_hz=frequency_hz)
        puppet.ask(order, 100)
        daemon.perfctl("stop", session)
        daemon.perfctl("snapshot", session, "-o", path)
    inputs = "-i", paths[199], "-i", paths[1999]
    run(BUILD / "perfctl", "export", *inputs, "-o", directory / "x.folded")
    rows = daemon.json("report", *inputs, "--sort", "sym", "-n", 0)["events"][0]["rows"]
    assert folded_by_leaf(directory / "x.folded") == {row["sym"]: row["self"] for row in rows}
