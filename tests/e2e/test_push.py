"""perfctl push, against a stand-in for Pyroscope."""

import base64
import contextlib
import gzip
import json
import os
import shutil
import socket
import ssl
import subprocess
from collections import Counter

import pytest

from conftest import short_directory
from harness import BUILD, PATIENCE_S, Daemon, Workload, now_usec, run, wait_until
from pyroscope import Pyroscope
from readers import needs_pprof

pytestmark = [needs_pprof, pytest.mark.mostly_waits]


@pytest.fixture(scope="module")
def recorded(shared_daemon):
    """A daemon with the stopped session web."""
    with Workload("puppet") as puppet:
        shared_daemon.attach(puppet, "--name", "web")
        for order in "first", "recursive", "mangled":
            puppet.ask(order, 60)
        shared_daemon.perfctl("stop", "web")
    return shared_daemon


@pytest.fixture
def server(directory):
    with Pyroscope(directory) as started:
        yield started


def command(server, *options):
    state = "--state-dir", server.directory / "local/state"
    return [BUILD / "perfctl", "push", "--url", server.url, *state, *options]


def environment(daemon):
    return {**daemon.environment, "no_proxy": "*"}


def push(daemon, server, *options, status=0):
    return run(*command(server, *options), env=environment(daemon), status=status)


def assert_received_once(server, daemon, session):
    received = Counter()
    for profile in server.profiles():
        assert profile.types == ["samples/count", "cpu/nanoseconds"]
        assert not any(sample.labels for sample in profile.samples)
        received += profile.by(lambda sample: sample.stack[0])
    assert received == daemon.samples_by(session, "sym")


def test_every_sample_is_sent_once_with_its_labels_and_times(recorded, server):
    reply = json.loads(push(recorded, server, "--label", "env=prod", "--json").stdout)
    session = recorded.session("web")
    assert reply["samples"] == session["samples"] and reply["profiles"] == len(server.requests)
    labels = {"host": socket.gethostname(), "session": "web", "env": "prod"}
    for upload in server.requests:
        assert upload.series == ("web", labels)
        since, until = int(upload.query["from"]), int(upload.query["until"])
        assert session["since_usec"] // 10**6 <= since < until <= session["until_usec"] // 10**6 + 1
    assert "Sent 0 profiles" in push(recorded, server).stdout
    assert_received_once(server, recorded, "web")


def test_it_backs_off_and_then_sends_what_was_turned_away(recorded, server):
    server.answers = [503, 429]
    result = push(recorded, server)
    first, second, third = (upload.arrived_s for upload in server.requests[:3])
    assert second - first >= 0.5 and third - second >= 2
    assert "answered 503" in result.stderr and "answered 429" in result.stderr
    assert_received_once(server, recorded, "web")


def test_a_refusal_ends_it_and_loses_nothing(recorded, server):
    server.answers = [401]
    assert "credentials" in push(recorded, server, status=1).stderr
    assert len(server.requests) == 1
    push(recorded, server)
    assert_received_once(server, recorded, "web")


def refuse_the_largest(daemon, server, answer):
    push(daemon, server, "--tenant", "whole")
    server.max_bytes = max(len(gzip.decompress(upload.body)) for upload in server.requests) - 1
    server.too_large = answer
    server.requests.clear()


@pytest.mark.parametrize("answer", ["size", "stacks", "inflated", 413])
def test_a_profile_that_is_too_large_is_sent_in_parts(recorded, server, answer):
    refuse_the_largest(recorded, server, answer)
    assert "not sent" not in push(recorded, server).stderr
    assert len(server.accepted()) < len(server.requests)
    assert_received_once(server, recorded, "web")


def test_a_profile_that_is_over_the_rate_limits_burst_is_sent_in_parts(recorded, server):
    refuse_the_largest(recorded, server, "rate")
    samples = recorded.session("web")["samples"]
    with contextlib.ExitStack() as stack:
        follow = command(server, "--follow")
        pusher = stack.enter_context(subprocess.Popen(follow, env=environment(recorded)))
        stack.callback(pusher.kill)
        wait_until(lambda: sum(p.total() for p in server.profiles()) >= samples, "all has arrived")
    assert len(server.accepted()) < len(server.requests)
    assert_received_once(server, recorded, "web")


@pytest.mark.parametrize("answer", ["outage", "no ingesters", "future"])
def test_a_422_that_will_pass_is_waited_out(recorded, server, answer):
    server.answers = [answer]
    result = push(recorded, server)
    assert "trying again" in result.stderr and "not sent" not in result.stderr
    assert server.requests[0].body == server.requests[1].body
    assert_received_once(server, recorded, "web")


@pytest.fixture(scope="module")
def longer():
    """A daemon with the stopped session long, which is several profiles of a second."""
    with short_directory() as path, Daemon(path) as daemon, Workload("puppet") as puppet:
        daemon.attach(puppet, "--name", "long")
        puppet.ask("first", 100)
        end_usec = now_usec() + 1_100_000
        wait_until(lambda: now_usec() > end_usec, "the next second has begun")
        puppet.ask("second", 100)
        daemon.perfctl("stop", "long")
        yield daemon


@pytest.mark.parametrize("answer, words", [("old", "ingestion window"), ("malformed", "id is 0")])
def test_a_profile_that_will_never_be_taken_is_given_up_aloud(longer, server, answer, words):
    server.answers = [answer]
    result = push(longer, server, "long", "--interval", "1s", "--json")
    reply, received = json.loads(result.stdout), sum(p.total() for p in server.profiles())
    assert 0 < received == reply["samples"]
    assert 0 < reply["refused_samples"] == longer.session("long")["samples"] - received
    assert f"with {reply['refused_samples']} sample" in result.stderr and words in result.stderr
    assert "Sent 0 profiles" in push(longer, server, "long").stdout


def test_what_is_too_large_however_short_is_given_up_aloud(recorded, server):
    server.max_bytes = 0
    result = push(recorded, server)
    samples = recorded.session("web")["samples"]
    assert f"Left out {samples} samples" in result.stdout and result.stderr.count("not sent") == 1


def test_a_fault_of_all_profiles_ends_it_and_loses_nothing(longer, server):
    server.usual_answer = "label"
    assert "too long" in push(longer, server, "long", "--interval", "1s", status=1).stderr
    server.usual_answer = 200
    push(longer, server, "long")
    assert_received_once(server, longer, "long")


def test_what_is_too_old_is_given_up_aloud(recorded, server):
    end_usec = recorded.session("web")["until_usec"]
    wait_until(lambda: now_usec() > end_usec + 2 * 10**6, "the session is old")
    result = push(recorded, server, "--interval", "1s", "--max-age", "2s")
    assert "older than --max-age" in result.stderr and not server.requests


@pytest.mark.parametrize(
    "option, secret, header",
    [
        ("--basic-auth-file", "7:p:w\r\n", "Basic " + base64.b64encode(b"7:p:w").decode()),
        ("--bearer-token-file", "token\n", "Bearer token"),
    ],
)
def test_credentials_and_the_tenant_are_sent(recorded, server, directory, option, secret, header):
    (directory / "secret").write_text(secret)
    push(recorded, server, option, directory / "secret", "--tenant", "team")
    headers = server.requests[0].headers
    assert (headers["Authorization"], headers["X-Scope-OrgID"]) == (header, "team")


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"])
def test_tls_needs_a_trusted_certificate_for_that_host(recorded, directory, address):
    key, certificate = directory / "key", directory / "certificate"
    subject = "-subj", "/CN=stand-in", "-addext", f"subjectAltName=IP:{address}"
    kind = "-x509", "-nodes", "-newkey", "ed25519"
    run("openssl", "req", *kind, *subject, "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    is_its_own = address == "127.0.0.1"
    with Pyroscope(directory, tls) as server:
        assert "certificate" in push(recorded, server, status=1).stderr and not server.requests
        push(recorded, server, "--ca-file", certificate, status=0 if is_its_own else 1)
        assert bool(server.requests) == is_its_own


def test_following_fills_the_hole_after_an_outage_and_a_restart(daemon, server, puppet):
    session = daemon.attach(puppet)
    follow = command(server, "--follow", "--interval", "1s")
    with contextlib.ExitStack() as stack:
        pusher = stack.enter_context(subprocess.Popen(follow, env=environment(daemon)))
        stack.callback(pusher.kill)
        puppet.ask("first", 50)
        wait_until(server.accepted, "a profile arrives")
        assert "another push" in push(daemon, server, status=1).stderr

        server.usual_answer = "outage"
        puppet.ask("second", 50)
        wait_until(lambda: server.requests[-1].status == 422, "a profile is turned away")
        daemon.stop()
        daemon.start()
        puppet.ask("recursive", 50)
        daemon.perfctl("stop", session)
        server.usual_answer = 200
        samples = sum(daemon.samples_by(session, "sym").values())
        wait_until(lambda: sum(p.total() for p in server.profiles()) >= samples, "all has arrived")
        pusher.terminate()
        assert pusher.wait(PATIENCE_S) == 0
    assert_received_once(server, daemon, session)


@pytest.mark.parametrize("may_read", [False, True])
def test_another_user_sends_the_sessions_only_in_the_read_group(directory, puppet, may_read):
    for program in "perfctl", "perfctl-push":
        shutil.copy(BUILD / program, directory)
    directory.chmod(0o777)
    config = "[daemon]\nread-group = nogroup\n" * may_read
    with Daemon(directory, config=config) as daemon, Pyroscope(directory) as server:
        os.chmod(daemon.socket, 0o666)
        daemon.attach(puppet)
        puppet.ask("first", 30)
        nobody = {"user": 65534, "group": 65534, "extra_groups": [], "env": environment(daemon)}
        result = run(directory / "perfctl", *command(server)[1:], **nobody)
    assert bool(server.requests) == may_read and ("read-group" in result.stderr) != may_read


@pytest.mark.parametrize(
    "options, words",
    [
        (["--label", "a=b}"], "KEY=VALUE"),
        (["--tenant", "a\r\nb: c"], "one line"),
        (["--interval", "1ms"], "--interval"),
        (["--url", "file:///dev/null"], "--url"),
    ],
)
def test_wrong_options_are_refused_before_anything_is_sent(recorded, server, options, words):
    assert words in push(recorded, server, *options, status=2).stderr and not server.requests


def test_only_the_helper_loads_libcurl():
    assert "libcurl" in run("ldd", BUILD / "perfctl-push").stdout
    for program in "perfctl", "perfd":
        assert "libcurl" not in run("ldd", BUILD / program).stdout


def test_a_total_is_sent_once_though_it_spans_several_windows(daemon, server, puppet):
    session = daemon.attach(puppet, "--keep-samples", "1s")
    puppet.ask("first", 2200)
    daemon.perfctl("stop", session)
    slices = daemon.state_dir / "sessions" / session / "slices"
    wait_until(lambda: {p.suffix for p in slices.iterdir()} == {".minutes"}, "totals are left")
    push(daemon, server, "--interval", "1s")
    assert_received_once(server, daemon, session)


def test_a_position_that_is_ahead_of_the_clock_is_told(recorded, server):
    push(recorded, server)
    (state,) = (p for p in (server.directory / "local/state").glob("push-*") if not p.suffix)
    ahead = dict.fromkeys(json.loads(state.read_text()), now_usec() + 3600 * 10**6)
    state.write_text(json.dumps(ahead))
    assert "clock was set back" in push(recorded, server).stderr
