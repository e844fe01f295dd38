"""A stored session whose files are cut, removed or of an older format says what it lacks."""

import json
import os
import shutil

import pytest

import promises
from harness import BUILD, Daemon, run

OLD_STATE = promises.RELEASES / "0.1.0/state"

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


def report(path):
    return json.loads(run(BUILD / "perfctl", "report", "-i", path, "--json").stdout)


def gaps_of(answer, words):
    return [gap for gap in answer["quality"]["gaps"] if words in gap["cause"]]


@pytest.fixture
def old_session(directory):
    return shutil.copytree(OLD_STATE / "sessions/shop", directory / "shop")


def test_a_cut_file_of_format_1_is_a_partial_gap_also_in_a_snapshot(old_session, directory):
    whole = report(old_session)
    path = max(old_session.glob("slices/*/cpu-*"), key=lambda path: path.stat().st_size)
    os.truncate(path, path.stat().st_size // 2)
    cut = report(old_session)
    (gap,) = gaps_of(cut, "cut short")
    assert gap["partial"] and gap["since_usec"] == int(path.parent.name.split("-")[1])
    assert cut["recorded_ns"] == whole["recorded_ns"]
    assert "A partial gap" in run(BUILD / "perfctl", "report", "-i", old_session).stdout
    run(BUILD / "perfctl", "snapshot", "-i", old_session, "-o", directory / "cut.perfd")
    assert report(directory / "cut.perfd")["quality"] == cut["quality"]


def test_samples_of_format_1_outlive_their_definitions(old_session):
    whole = report(old_session)
    min(old_session.glob("slices/*/tasks")).unlink()
    answer = report(old_session)
    assert answer["quality"]["samples"] == whole["quality"]["samples"]
    assert answer["quality"]["damaged_blocks"] == 1 and gaps_of(answer, "damaged")


def test_a_session_may_have_slices_of_both_formats(old_session, directory, puppet):
    before = report(old_session)["quality"]["samples"]
    with Daemon(directory) as daemon:
        daemon.perfctl("attach", puppet.pid, "--name", "new", "-F", 499)
        puppet.ask("first 100")
        daemon.perfctl("stop", "new")
        added = daemon.json("report", "new")["quality"]["samples"]
    (path,) = (daemon.state_dir / "sessions/new/slices").iterdir()
    # The old slices are from whenever the release was made, and may be later than this clock.
    shutil.copy(path, old_session / "slices" / ("0000000003" + path.name[10:]))
    assert added and report(old_session)["quality"]["samples"] == before + added


@pytest.mark.parametrize("damage", ["halved", "emptied", "removed"])
def test_a_lost_last_slice_is_a_gap(directory, puppet, damage):
    with Daemon(directory) as daemon:
        daemon.perfctl("attach", puppet.pid, "--name", "web", "-F", 499)
        puppet.ask("first 50")
        daemon.json("report", "web")
    with Daemon(directory) as daemon:
        puppet.ask("second 50")
        daemon.perfctl("stop", "web")
        whole = daemon.json("report", "web")
        path = max((daemon.state_dir / "sessions/web/slices").iterdir())
        if damage == "removed":
            path.unlink()
        else:
            os.truncate(path, path.stat().st_size // 2 if damage == "halved" else 0)
        for answer in daemon.json("report", "web"), report(path.parent.parent):
            assert answer["window"] == whole["window"]
            assert answer["quality"]["gaps"][-1]["until_usec"] == whole["window"]["until_usec"]
            assert answer["recorded_ns"] < whole["recorded_ns"]
