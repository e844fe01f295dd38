"""A planted spike is found and named, in every kind of recording."""

import json
import re
import shlex
import time

from harness import BUILD, now_usec, run
from perf_tool import Tools, needs_perf


def test_a_spike_is_named_and_the_printed_commands_zoom_in(daemon, puppet, directory):
    def work_lightly():
        for _ in range(20):
            puppet.ask("first", 1)
            time.sleep(0.04)

    session = daemon.attach(puppet, frequency_hz=999)
    work_lightly()
    daemon.perfctl("mark", "deploy")
    began_usec = now_usec()
    puppet.ask("second", 300)
    ended_usec = now_usec()
    work_lightly()
    daemon.perfctl("stop", session)
    path = directory / "it's a file"
    daemon.perfctl("snapshot", session, "-o", path)

    answer = daemon.json("timeline", session, "--limit", 1)
    from_file = daemon.json("timeline", "-i", path, "--limit", 1, "--jobs", 1)
    assert answer["findings"][0].pop("evidence")[1] == session
    assert from_file["findings"][0].pop("evidence")[1:3] == ["-i", str(path)]
    assert all(answer[key] == from_file[key] for key in ("columns", "peaks", "marks", "quality"))
    assert answer["findings"][0] == from_file["findings"][0]
    (peak,) = answer["peaks"]
    assert peak["functions"][0]["sym"] == "spin_second"
    assert began_usec < (peak["since_usec"] + peak["until_usec"]) / 2 < ended_usec
    assert [mark["name"] for mark in answer["marks"]] == ["deploy"]

    for source in [session], ["-i", path, "--comm", "pup*"]:
        chart = daemon.perfctl("timeline", *source).stdout
        assert "^a" in chart and re.search(r"a +[-\d: ]+ deploy", chart)
        commands = [shlex.split(line) for line in re.findall(r"^  perfctl (.*)", chart, re.M)]
        assert daemon.json(*commands[0])["events"][0]["rows"][0]["sym"] == "spin_second"
        for command in commands:
            assert ("pup*" in command) == ("pup*" in source)
            assert "spin_second" in daemon.perfctl(*command).stdout


def test_a_gap_is_drawn_and_is_no_idleness(daemon, puppet):
    session = daemon.attach(puppet)
    daemon.stop()
    time.sleep(0.05)
    daemon.start()
    assert re.search("└.*x", daemon.perfctl("timeline", session).stdout)
    answer = daemon.json("timeline", session, "--interval", "10ms")
    (gap,) = answer["quality"]["gaps"]
    inside = [
        column["recorded_ns"]
        for column in answer["columns"]
        if gap["since_usec"] <= column["since_usec"] and column["until_usec"] <= gap["until_usec"]
    ]
    assert inside and not any(inside)


@needs_perf
def test_perf_data_has_the_columns_of_perf_script_from_a_file_or_a_pipe(directory):
    tools = Tools(directory)
    path = tools.record("data", "-e", "cpu-clock", orders=["first 300", "second 200"], pipe=True)
    expected = {}
    for sample in tools.script(path, fields=",time"):
        expected[sample.time_ns // 10**8] = expected.get(sample.time_ns // 10**8, 0) + sample.period

    arguments = BUILD / "perfctl", "timeline", "--json", "--interval", "100ms", "-n", "0", "-i"
    from_file = json.loads(run(*arguments, path, env=tools.environment).stdout)
    from_pipe = run(*arguments, "-", input=path.read_bytes(), env=tools.environment)
    assert json.loads(from_pipe.stdout) == from_file
    columns = filter(lambda column: column["samples"], from_file["columns"])
    assert {column["since_usec"] // 10**5: column["total"] for column in columns} == expected
