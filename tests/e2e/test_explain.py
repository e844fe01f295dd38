"""An incident in a real process is found without being told when, and its evidence shows it."""

import json
import re
import resource
import shlex
import signal
import time

from harness import BUILD, need_connector, now_usec, run, wait_until
from perf_writer import Event, Recording


def test_a_burst_is_one_finding_and_its_evidence_shows_the_function(daemon, puppet, directory):
    def work_lightly():
        for _ in range(30):
            puppet.ask("first", 1)
            time.sleep(0.04)

    session = daemon.attach(puppet, frequency_hz=999)
    work_lightly()
    began_usec = now_usec()
    puppet.ask("second", 400)
    ended_usec = now_usec()
    work_lightly()
    daemon.perfctl("stop", session)
    path = directory / "it's a file"
    daemon.perfctl("snapshot", session, "-o", path)

    for source in [session], ["-i", path]:
        answer = daemon.json("explain", *source)
        finding = answer["findings"][0]
        assert finding["sym"] in ("run_second", "spin_second") and finding["pid"] == puppet.pid
        assert began_usec < (finding["since_usec"] + finding["until_usec"]) / 2 < ended_usec
        rows = daemon.json(*finding["evidence"], "--sort", "sym")["events"][0]["rows"]
        assert max(rows, key=lambda row: row["self"])["sym"] == "spin_second"

        text = daemon.perfctl("explain", *source).stdout
        assert finding["summary"] in text
        command = shlex.split(re.search(r"^ +perfctl (.*)", text, re.MULTILINE)[1])
        assert "spin_second" in daemon.perfctl(*command).stdout

    before = daemon.perfctl("explain", session, "--until", f"@{began_usec / 1e6 - 0.5:.3f}")
    assert "_second" not in before.stdout


def test_a_kill_is_in_the_first_answer_that_has_a_later_crash(daemon, launch):
    killed, survivor = launch("puppet"), launch("puppet")
    crashed = launch("leaker", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)))
    session = daemon.attach(killed, crashed.pid, survivor.pid, frequency_hz=999)
    need_connector()
    killed.ask("first", 50)
    for workload, number in (killed, signal.SIGKILL), (crashed, signal.SIGSEGV):
        workload.process.send_signal(number)
        workload.process.wait()

    def deaths():
        findings = daemon.json("explain", session)["findings"]
        pids = {finding["pid"] for finding in findings if finding["kind"] == "exit"}
        return crashed.pid in pids and pids

    assert wait_until(deaths, "the crash is found") == {killed.pid, crashed.pid}


def test_nothing_unusual_is_an_answer(daemon, puppet):
    session = daemon.attach(puppet)
    daemon.perfctl("stop", session)
    assert "Nothing was unusual." in daemon.perfctl("explain", session).stdout
    assert daemon.json("explain", session)["findings"] == []


def test_perf_data_is_explained_from_a_file_or_a_pipe(directory):
    recording = Recording(Event("cpu-clock", 1, 0))
    recording.comm(7, "app")
    recording.map(7, 0x400000, 0x1000, "/absent/app")
    for ip, count in (0x400100, 2000), (0x400200, 400), (0x400100, 2000):
        for _ in range(count):
            recording.sample(7, ip, period=10**6)
    arguments = BUILD / "perfctl", "explain", "--json", "-i"
    (directory / "data").write_bytes(recording.as_file())
    from_file = run(*arguments, directory / "data")
    from_pipe = run(*arguments, "-", input=recording.as_pipe())
    for result in from_file, from_pipe:
        (finding,) = json.loads(result.stdout)["findings"]
        assert (finding["kind"], finding["sym"]) == ("shift", "app+0x200")
        assert abs(finding["until_usec"] - finding["since_usec"] - 400_000) <= 20_000
