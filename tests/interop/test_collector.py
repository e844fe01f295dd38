"""The OpenTelemetry Collector on loopback. It answers 200 to nearly anything, so it passes on what
it has decoded as JSON, and the tests compare that with perfd's own answers."""

import contextlib
import json
import socket
import subprocess
import urllib.request
from collections import Counter

import pytest

import otlp
from harness import BUILD, PATIENCE_S, run, wait_until
from tools import TOOLS


@contextlib.contextmanager
def collector(directory, **limits):
    """Yields its address, and the receiver that it passes everything on to."""
    with otlp.Receiver() as sink:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = free.getsockname()
        http = {"endpoint": "%s:%d" % address, **limits}
        exporter = {"endpoint": sink.url, "encoding": "json", "sending_queue": {"enabled": False}}
        pipeline = {"receivers": ["otlp"], "exporters": ["otlp_http"]}
        config = {
            "receivers": {"otlp": {"protocols": {"http": http}}},
            "exporters": {"otlp_http": exporter},
            "service": {
                "pipelines": {"profiles": pipeline},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        (directory / "config.json").write_text(json.dumps(config))
        options = "--feature-gates=service.profilesSupport", f"--config={directory}/config.json"

        def listens():
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(address) == 0

        with subprocess.Popen([TOOLS / "collector", *options], env={}) as process:
            try:
                wait_until(listens, "the Collector listens")
                yield f"http://{http['endpoint']}", sink
            finally:
                process.terminate()


def push(daemon, directory, url, *options):
    command = BUILD / "perfctl", "push", "--otlp", url, "--state-dir", directory, *options
    return run(*command, env={**daemon.environment, "no_proxy": "*"})


def by_leaf(profiles, kind):
    chosen = (profile for profile in profiles if profile.type == kind)
    return sum((profile.by(lambda sample: sample.stack[0]) for profile in chosen), Counter())


@pytest.mark.parametrize("options", [[], ["--wall"], ["--labels", "cpu,uid,cgroup"]], ids=str)
def test_it_decodes_every_field_of_an_export_as_the_tests_do(recorded, directory, options):
    recorded.perfctl("export", "web", *options, "-o", directory / "x.otlp")
    body = (directory / "x.otlp").read_bytes()
    with collector(directory) as (url, sink):
        request = urllib.request.Request(url + otlp.PATH, body, {"Content-Type": otlp.PROTOBUF})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(request, timeout=PATIENCE_S).close()
    assert sink.profiles() == otlp.read(body) != []


def test_it_gets_every_sample_and_all_wall_time_of_a_push(recorded, directory):
    with collector(directory) as (url, sink):
        assert push(recorded, directory, url, "web", "--lines", "--label", "a=b").stderr == ""
    profiles = sink.profiles()
    assert by_leaf(profiles, "samples/count") == recorded.samples_by("web", "sym")
    wall_ns = recorded.json("report", "web", "--wall")["events"][0]["total"]
    assert by_leaf(profiles, "wall/nanoseconds").total() == pytest.approx(wall_ns, rel=1e-3)
    expected = {"host.name": socket.gethostname(), "perfd.session": "web", "a": "b"}
    assert all(profile.resource.items() >= expected.items() for profile in profiles)
    frames = [frame for one in profiles for sample in one.samples for frame in sample.frames]
    inlined = next(frame for frame in frames if frame.calls[0][0] == "stir")
    assert len(inlined.calls) == 3 and inlined.attributes["process.executable.build_id.gnu"]


def test_what_is_above_its_limit_arrives_in_parts(daemon, directory, puppet):
    daemon.attach(puppet, "--name", "web")
    for order in "first", "second", "recursive", "mangled", "kernel":
        puppet.ask(order, 60)
    daemon.perfctl("stop", "web")
    daemon.perfctl("export", "web", "--no-lines", "--labels", "uid", "-o", directory / "x.otlp")
    limit = (directory / "x.otlp").stat().st_size * 3 // 4
    with collector(directory, max_request_body_size=limit) as (url, sink):
        assert push(daemon, directory, url, "--interval", "10m").stderr == ""
    assert len(sink.taken) > 1
    assert by_leaf(sink.profiles(), "samples/count") == daemon.samples_by("web", "sym")
