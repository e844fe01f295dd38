"""OTLP's profiles, exported and pushed to a stand-in. tests/interop has the real Collector."""

import json
import os
import re
import shutil
import socket
from collections import Counter

import pytest

import otlp
from harness import BUILD, WORKLOADS, Daemon, Workload, now_usec, run
from otlp import PROTOBUF, Receiver

ONE_WINDOW = "--interval", "10m", "--max-age", "1h"


@pytest.fixture(scope="module")
def daemon(shared_daemon):
    """With the stopped session web, which has wall time too."""
    with Workload("inlined") as workload:
        shared_daemon.attach(workload, "--name", "web", "--off-cpu")
        workload.ask(150)
        shared_daemon.perfctl("stop", "web")
    return shared_daemon


@pytest.fixture
def receiver():
    with Receiver() as started:
        yield started


def export(daemon, directory, *options):
    daemon.perfctl("export", *options, "-o", directory / "x.otlp")
    return otlp.read((directory / "x.otlp").read_bytes())


def push(daemon, directory, url, *options, status=0):
    command = BUILD / "perfctl", "push", "--otlp", url, "--state-dir", directory, *ONE_WINDOW
    return run(*command, *options, env={**daemon.environment, "no_proxy": "*"}, status=status)


def totals(profiles):
    sums = Counter()
    for profile in profiles:
        sums[profile.type] += sum(sample.value for sample in profile.samples)
    return sums


def expected_totals(daemon):
    cpu, wall = (daemon.json("report", "web", *flag)["events"][0] for flag in ((), ("--wall",)))
    # The windows of a push may divide a microsecond of wall time.
    wall_ns = pytest.approx(wall["total"], rel=1e-3)
    return {"samples/count": cpu["samples"], "wall/nanoseconds": wall_ns}


def test_an_export_has_the_samples_of_the_report_and_says_whose_they_are(daemon, directory):
    (profile,) = export(daemon, directory, "web", "--attribute", "service.name=shop,a.b=c=d")
    report = daemon.json("report", "web")
    assert (profile.type, profile.period_type) == ("samples/count", "cpu/nanoseconds")
    assert profile.period * report["events"][0]["samples"] == report["events"][0]["total"]
    since_usec, until_usec = report["window"]["since_usec"], report["window"]["until_usec"]
    assert profile.time_ns == since_usec * 1000
    assert profile.duration_ns == (until_usec - since_usec) * 1000
    given = {"service.name": "shop", "a.b": "c=d", "perfd.session": "web"}
    assert profile.resource.items() >= (given | {"host.name": socket.gethostname()}).items()
    assert profile.by(lambda sample: sample.stack[0]) == daemon.samples_by("web", "sym")
    tids = profile.by(lambda sample: sample.attributes["thread.id"])
    assert tids == daemon.samples_by("web", "tid")


def test_a_frame_has_its_build_id_and_its_inlined_calls(daemon, directory):
    (profile,) = export(daemon, directory, "web")
    frames = [sample.frames[0] for sample in profile.samples]
    frame = next(frame for frame in frames if frame.calls[0][0] == "stir")
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", WORKLOADS / "inlined").stdout)[1]
    assert frame.dso == str(WORKLOADS / "inlined")
    assert frame.attributes["process.executable.build_id.gnu"] == build_id
    assert frame.attributes["profile.frame.type"] == "native"
    assert [call[0] for call in frame.calls] == ["stir", "blend", "churn"]

    (plain,) = export(daemon, directory, "web", "--no-lines", "--labels", "cpu")
    assert all(len(frame.calls) == 1 for sample in plain.samples for frame in sample.frames)
    cpus = plain.by(lambda sample: sample.attributes["cpu.logical_number"])
    assert cpus == daemon.samples_by("web", "cpu")


def test_an_empty_export_is_still_valid(daemon, directory):
    assert export(daemon, directory, "web", "--sym", "no-such-function") == []


def test_a_push_sends_cpu_and_wall_time_once_though_one_of_them_fails(daemon, directory, receiver):
    (directory / "key").write_text("Api-Key: secret\n")
    options = "--name", "shop", "--label", "env=test", "--header-file", directory / "key"
    receiver.answers = [(200, PROTOBUF, b""), (401, PROTOBUF, b"\x08\x10\x12\x03who")]
    assert "401: who" in push(daemon, directory, receiver.url, *options, status=1).stderr
    push(daemon, directory, receiver.url + otlp.PATH, *options)
    assert "Sent 0 profiles" in push(daemon, directory, receiver.url).stdout
    assert totals(receiver.profiles()) == expected_totals(daemon)
    assert receiver.headers["Api-Key"] == "secret"
    for profile in receiver.profiles():
        assert profile.resource.items() >= {"service.name": "shop", "env": "test"}.items()
        assert not any(sample.attributes for sample in profile.samples)


@pytest.mark.parametrize("answer", [(413, "text/plain", b""), (400, "", b"request body too large")])
def test_what_is_too_large_is_sent_in_parts(daemon, directory, receiver, answer):
    receiver.answers = [answer]
    assert push(daemon, directory, receiver.url).stderr == ""
    assert totals(receiver.profiles()) == expected_totals(daemon)


def test_a_partial_success_is_told_and_not_repeated(daemon, directory, receiver):
    receiver.answers = [(200, PROTOBUF, b"\x0a\x09\x08\x02\x12\x05full\x1b")]
    result = push(daemon, directory, receiver.url, "--json")
    assert json.loads(result.stdout)["rejected_profiles"] == 2
    assert "2 profiles" in result.stderr and "full\\x1b" in result.stderr
    assert totals(receiver.profiles()) == expected_totals(daemon)


def test_a_web_page_does_not_pass_for_a_receiver(daemon, directory, receiver):
    receiver.answers = [(200, "text/html", b"<html>")] * 2
    assert "check --otlp" in push(daemon, directory, receiver.url, status=1).stderr
    receiver.taken.clear()
    push(daemon, directory, receiver.url)
    assert totals(receiver.profiles()) == expected_totals(daemon)


@pytest.mark.source("bpf")
def test_a_push_has_all_memory_that_is_held_and_not_only_the_newest(directory, launch, receiver):
    with Daemon(directory) as own:
        leaker = launch("leaker")
        session = own.attach(leaker, "--memory")
        for _ in range(2):
            leaker.ask("leak", 8)
            receiver.taken.clear()
            before_usec = now_usec()
            push(own, directory, receiver.url)
        rows = own.rows(session, "--memory", "--sort", "sym")
    held = [profile for profile in receiver.profiles() if profile.type == "resident/bytes"][-1]
    assert held.time_ns >= before_usec * 1000 and held.duration_ns == 0
    assert held.by(lambda sample: sample.stack[0])[rows[0]["sym"]] == rows[0]["self"] > 12 << 20


def test_a_users_session_does_not_pass_for_a_service(directory, receiver):
    uid = 3_000_000 + os.getpid()  # nobody else on the machine has it
    user = {"user": uid, "group": uid, "extra_groups": []}
    directory.chmod(0o755)
    for program in BUILD / "perfctl", WORKLOADS / "puppet":
        shutil.copy(program, directory)
    with Daemon(directory) as own, Workload(directory / "puppet", **user) as puppet:
        own.socket.chmod(0o666)
        attach = "attach", puppet.pid, "--name", "nginx"
        run(directory / "perfctl", *attach, env=own.environment, cwd="/", **user)
        puppet.ask("first", 200)
        push(own, directory, receiver.url)
        # A push takes this status for an empty window, as before a session turned on --off-cpu.
        own.perfctl("export", "nginx", "--wall", "-o", directory / "x.otlp", status=4)
    assert {one.resource["service.name"] for one in receiver.profiles()} == {f"nginx@{uid}"}


def test_wrong_options_are_refused(daemon, directory, receiver):
    for options in ("--label", "a b=c"), ("--url", receiver.url):
        assert options[0] in push(daemon, directory, receiver.url, *options, status=2).stderr
    for options in ("-f", "otlp", "--attribute", "=a"), ("-f", "pprof", "--attribute", "a=b"):
        assert "--attribute" in daemon.perfctl("export", "web", *options, status=2).stderr
    assert not receiver.taken
