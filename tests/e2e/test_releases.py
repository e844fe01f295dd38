"""What each release stored, answered and offered still holds. Nothing in releases/ is ever changed,
unless to correct a wrong answer."""

import shutil

import pytest

import promises
from harness import Daemon

pytestmark = pytest.mark.parametrize(
    "release", sorted(promises.RELEASES.iterdir()), ids=lambda path: path.name
)


@pytest.mark.parametrize("source", ["store", "state/sessions/shop", "shop.perfd"])
def test_stored_data_gives_the_same_answers(release, source, directory):
    shutil.copytree(release / "state", directory / "state")
    answers = promises.read_table(release / "answers.json")
    if source == "shop.perfd":
        answers |= promises.read_table(release / "file-answers.json")
    arguments = ["shop"] if source == "store" else ["-i", release / source]
    # A copy of a directory does not say whose it is.
    ignored = {"session"} if (release / source).is_dir() else set()
    # Which spans are worth naming is a judgement, and no part of what was stored.
    ignored |= {"peaks", "more_peaks"}
    with Daemon(directory) as daemon:
        for question, expected in answers.items():
            actual = promises.ask(daemon, question, *arguments)
            promises.assert_holds(expected, actual, question, ignored)


def test_sessions_triggers_and_kept_snapshots_are_all_there(release, directory):
    shutil.copytree(release / "state", directory / "state")
    # Sizes depend on the file system, and a last firing is never later than the clock.
    ignored = {"size_bytes", "reach_ns", "fired_usec"}
    with Daemon(directory) as daemon:
        for question, expected in promises.read_table(release / "daemon-answers.json").items():
            actual = promises.ask(daemon, question)
            promises.assert_holds(expected, actual, question, ignored)
        daemon.perfctl("trigger", "fetch", "-o", directory / "kept.perfd")
        assert daemon.json("report", "-i", directory / "kept.perfd")["quality"]["samples"] > 0


def test_the_interface_has_only_grown(release, shared_daemon):
    now = promises.interface(shared_daemon)
    for name, then in promises.read_table(release / "interface.json").items():
        promises.assert_extends(then, now[name], now, name)
        if name.endswith(" call"):
            added = now[name].keys() - then.keys()
            assert all(promises.is_optional(now[name][parameter]) for parameter in added), name


def test_every_command_still_has_its_options(release):
    for command, options in promises.read_table(release / "options.json").items():
        assert set(options) <= set(promises.options(command)), command
