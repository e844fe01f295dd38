"""The habits that every command has."""

import os
import re
import subprocess

import pytest

from harness import BUILD, PATIENCE_S, Workload
from promises import commands
from terminal import HOSTILE_NAMES, STYLE, on_terminal, run_as_hostile_names, width

NAMING_THREADS = [
    "report",
    "report -g --sort comm",
    "top --threads --refreshes 1 --last 1h",
    "diff hostile hostile --sort comm",
]
ANSWERS = [
    *NAMING_THREADS,
    "snapshot --limit 0",
    "stat --by thread",
    "top --refreshes 1 --last 1h",
    "report --children --sort dso,sym",
    "timeline",
    "stat",
    "stat --interval 100ms --for 200ms",
    "marks",
    "threads",
    "list",
    "status",
    "events clock",
    "help",
    "help timeline",
]


@pytest.fixture(scope="module")
def daemon(shared_daemon):
    with Workload("puppet") as puppet:
        shared_daemon.attach(puppet, "--name", "hostile", "--count")
        puppet.ask("mangled", 50)
        run_as_hostile_names(puppet, 50)
        shared_daemon.perfctl("mark", "a mark with a long name " * 5)
        yield shared_daemon


@pytest.mark.parametrize("command", ANSWERS)
def test_answers_fit_the_width_and_have_colour_only_where_wanted(daemon, command):
    arguments = command.split()
    for columns in 60, 80:
        shown = STYLE.sub("", on_terminal(daemon, *arguments, columns=columns))
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", shown)
        # A command to copy stays on one line.
        lines = [line for line in shown.split("\n") if not line.startswith("  perfctl ")]
        assert max(map(width, lines)) <= columns, shown
    assert "\x1b" not in on_terminal(daemon, *arguments, NO_COLOR="1")
    assert "\x1b" not in on_terminal(daemon, *arguments, TERM="dumb")
    assert "\x1b" not in daemon.perfctl(*arguments).stdout


def test_a_terminal_gets_colour(daemon):
    assert STYLE.search(on_terminal(daemon, "report"))


@pytest.mark.parametrize("command", NAMING_THREADS)
def test_hostile_names_are_spelt_out(daemon, command):
    shown = daemon.perfctl(*command.split()).stdout
    assert all(name in shown for name in HOSTILE_NAMES.values()), shown


@pytest.mark.parametrize("command", [*ANSWERS, "top", "stat -I 100ms", "export", "list --json"])
def test_a_closed_pipe_is_a_quiet_exit(daemon, command):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = BUILD / "perfctl", *command.split()
    options = {"stderr": subprocess.PIPE, "env": daemon.environment, "timeout": PATIENCE_S}
    result = subprocess.run(arguments, stdout=writer, **options)
    os.close(writer)
    assert result.returncode == 0
    assert not [line for line in result.stderr.splitlines() if b"warning" not in line]


def test_every_help_has_examples_and_fits(daemon):
    assert "timeline" in commands()
    for command in commands():
        shown = on_terminal(daemon, command, "--help", NO_COLOR="1")
        assert f"Examples:\n  perfctl {command}" in shown
        assert max(map(width, shown.split("\n"))) <= 80, shown


@pytest.mark.parametrize(
    "command, meant",
    [
        ("timelien", "timeline"),
        ("help tpo", "top"),
        ("top --thraeds", "--threads"),
        ("top --sort chidlren", "children"),
        ("mark x hostlie", "hostile"),
        ("report hostlie --since deploy", "hostile"),
        *((f"{name} hostlie", "hostile") for name in ("top", "timeline", "marks", "stop", "stat")),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(daemon, command, meant):
    result = subprocess.run(
        [BUILD / "perfctl", *command.split()], capture_output=True, env=daemon.environment
    )
    assert result.returncode and f"did you mean '{meant}'?" in result.stderr.decode()
