"""Errors name their cause, and the exit status says what kind it is."""

import subprocess

import pytest

from harness import BUILD, Daemon, run

# PIDs stay below this on every kernel.
NO_SUCH_PID = 2**22

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


def test_without_a_daemon_the_error_names_the_socket(directory):
    absent = Daemon(directory)
    assert str(absent.socket) in absent.perfctl("list", status=3).stderr


@pytest.mark.parametrize(
    "command, status, cause",
    [
        (f"attach {NO_SUCH_PID}", 1, str(NO_SUCH_PID)),
        ("report nope", 1, "nope"),
        ("stop nope", 1, "nope"),
        ("snapshot", 1, "attach"),
        ("dance", 2, "dance"),
        ("attach", 2, "PID"),
        ("attach 12x", 2, "12x"),
        ("report --frobnicate", 2, "--frobnicate"),
        ("report --last soon", 2, "soon"),
        ("report --since 25:61", 2, "25:61"),
    ],
)
def test_a_wrong_command_names_its_cause(shared_daemon, command, status, cause):
    result = shared_daemon.perfctl(*command.split(), status=status)
    assert cause in result.stderr and not result.stdout


@pytest.mark.parametrize(
    "command, choice", [("report --sort teapot", "dso"), ("export --format teapot", "folded")]
)
def test_an_unknown_choice_is_wrong_usage_and_lists_the_known_ones(daemon, puppet, command, choice):
    daemon.attach(puppet)
    message = daemon.perfctl(*command.split(), status=2).stderr
    assert "teapot" in message and choice in message


def test_a_name_in_use_is_refused(daemon, puppet):
    daemon.attach(puppet, "--name", "web")
    assert "web" in daemon.perfctl("attach", puppet.pid, "--name", "web", status=1).stderr


def test_an_unknown_event_leaves_no_session_behind(daemon, puppet):
    command = [BUILD / "perfctl", "attach", str(puppet.pid), "-e", "teapots"]
    result = subprocess.run(command, env=daemon.environment, capture_output=True, text=True)
    assert result.returncode in (1, 2) and "teapots" in result.stderr
    assert daemon.call("List")["sessions"] == []


def test_a_daemon_without_privileges_names_the_missing_capability(directory, puppet):
    with open("/proc/sys/kernel/perf_event_paranoid") as paranoid:
        if int(paranoid.read()) <= 0:
            pytest.skip("this machine lets anyone sample a CPU")
    with Daemon(directory, wrapper=["setpriv", "--bounding-set=-perfmon,-sys_admin"]) as daemon:
        assert "CAP_PERFMON" in daemon.perfctl("attach", puppet.pid, status=1).stderr


@pytest.mark.parametrize("program", ["perfd", "perfctl"])
def test_help_is_an_answer_and_an_unknown_option_is_wrong_usage(program):
    assert "--socket" in run(BUILD / program, "--help").stdout
    assert "--frobnicate" in run(BUILD / program, "--frobnicate", status=2).stderr
