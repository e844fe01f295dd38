"""An incident in a real process is found without being told when, and its evidence shows it."""

import json
import re
import shlex
import time

from harness import BUILD, now_usec, run
from perf_tool import Tools, needs_perf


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


def test_nothing_unusual_is_an_answer(daemon, puppet):
    session = daemon.attach(puppet)
    daemon.perfctl("stop", session)
    assert "Nothing was unusual." in daemon.perfctl("explain", session).stdout
    assert daemon.json("explain", session)["findings"] == []


@needs_perf
def test_perf_data_is_explained_from_a_file_or_a_pipe(directory):
    tools = Tools(directory)
    orders = ["first 900", "second 400", "first 700"]
    path = tools.record("data", "-e", "cpu-clock", orders=orders, pipe=True)
    arguments = BUILD / "perfctl", "explain", "--json", "-i"
    from_file = run(*arguments, path, env=tools.environment)
    from_pipe = run(*arguments, "-", input=path.read_bytes(), env=tools.environment)
    for result in from_file, from_pipe:
        assert "spin_second" in [one.get("sym") for one in json.loads(result.stdout)["findings"]]
