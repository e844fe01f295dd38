"""The examples in the manuals, and the sample configuration, taken as they are printed."""

import json
import re
import shutil
import sys

import pytest

from harness import BUILD, ROOT, run, wait_until

SAMPLE = (ROOT / "systemd/perfd.conf").read_text()


def examples(page):
    text = (ROOT / "man" / f"{page}.scd").read_text()
    return re.findall(r"^```\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def check_config(directory, text):
    (directory / "perfd.conf").write_text(text)
    return run(BUILD / "perfd", "--check-config", "--config", directory / "perfd.conf").stdout


@pytest.mark.skipif(not all(map(shutil.which, ["socat", "jq"])), reason="needs socat and jq")
def test_the_examples_of_the_protocol_work(daemon, puppet):
    introspection, shell, python = examples("perfd-varlink.7")
    environment = {**daemon.environment, "PID": str(puppet.pid)}
    assert "interface io.perfd" in run("sh", "-ec", introspection, env=environment).stdout

    def record():
        replies = run("sh", "-ec", shell, env=environment).stdout.splitlines()
        _, report, stop = (json.loads(reply)["parameters"] for reply in replies)
        assert stop["session"]["state"] == "stopped"
        # On a crowded machine, the example's one second may pass without a named sample.
        if any(row["sym"] == "spin_first" for row in report["events"][0]["rows"]):
            return True
        daemon.call("Remove", session="web")

    puppet.send("first", 10**6)
    wait_until(record, "the example's report names the function")
    folded = run(sys.executable, "-c", python, env=environment).stdout
    assert folded == daemon.perfctl("export", "web").stdout and ";spin_first" in folded


def test_the_example_of_the_configuration_is_valid(directory):
    for example in examples("perfd.conf.5"):
        check_config(directory, example)


def test_the_sample_configuration_declares_one_session_until_it_is_edited(directory):
    assert "declares 1 sessions" in check_config(directory, SAMPLE)
    turned_off = SAMPLE.replace("\nenabled = yes", "\nenabled = no")
    assert "declares 0 sessions" in check_config(directory, turned_off)
    uncommented = re.sub(r"^#(?=\S)", "", SAMPLE, flags=re.MULTILINE)
    sessions = SAMPLE.count("#[session ") + 1
    assert f"declares {sessions} sessions" in check_config(directory, uncommented)


def test_the_sample_configuration_shows_the_manuals_defaults():
    manual = (ROOT / "man/perfd.conf.5.scd").read_text().split("# [daemon]")[1].split("\n# ")[0]
    limits = SAMPLE.split("[session")[0]
    for name, value in re.findall(r"^#(\S+) = (\d\S*)$", limits, re.MULTILINE):
        entry = manual[manual.index(f"*{name}*"):].split("\n\n")[0]
        assert re.search(rf"\({value}[,)]", entry), name
