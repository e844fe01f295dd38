"""A stack reaches its root, or is marked and counted as truncated."""

import platform

import pytest

from harness import WORKLOADS, assert_whole, samples_through, wait_until
from programs import SHELL, SOURCES, SPIN_MS, ask_shell, gcc, need

pytestmark = pytest.mark.source("bpf", "perf")

EDGES = WORKLOADS / "edges"


def record(daemon, shell, place):
    session = daemon.attach(shell)
    # The record queue keeps the depth of only 16 of the vast stacks at once.
    ask_shell(shell, EDGES, place, 20 if place == "vast" else SPIN_MS)
    daemon.perfctl("stop", session)
    return session


@pytest.mark.parametrize(
    "place, frames",
    [("noreturn", ["run_noreturn", "never_returns"]), ("realigned", ["run_realigned"])],
)
def test_unusual_frames_lead_to_the_root(daemon, launch, place, frames):
    session = record(daemon, launch(SHELL), place)
    assert_whole(daemon.stacks(session), "_start", "main", *frames, "spin_leaf")


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.source("perf")
def test_a_plt_stub_is_named_and_leads_to_the_root(daemon, launch, directory, linker):
    need(f"ld.{linker}")
    program = gcc(SOURCES / "edges.c", directory / "edges", f"-fuse-ld={linker}")
    shell, stub = launch(SHELL), "pthread_testcancel@plt"
    session = daemon.attach(shell)

    def sampled_in_stub():
        ask_shell(shell, program, "plt", SPIN_MS)
        return stub in daemon.samples_by(session, "sym")

    wait_until(sampled_in_stub, "a sample falls in the stub")
    assert_whole(daemon.stacks(session), "_start", "main", "run_plt", stub)


@pytest.mark.source("bpf")
@pytest.mark.parametrize(
    "place, frames",
    [
        ("untouched", ["start_thread", "below_untouched", "spin_leaf"]),
        ("vast", ["_start", "main", "run_vast", "spin_leaf"]),
        ("deep", ["_start", "main", "run_deep", *["descend"] * 50, "spin_leaf"]),
        pytest.param(
            "redzone",
            ["_start", "main", "run_redzone", "count_in_red_zone"],
            marks=pytest.mark.skipif(platform.machine() != "x86_64", reason="it has no red zone"),
        ),
    ],
)
def test_the_programs_copy_all_of_a_stack_that_is_in_use(daemon, launch, place, frames):
    assert_whole(daemon.stacks(record(daemon, launch(SHELL), place)), *frames)


@pytest.mark.source("perf")
def test_a_stack_that_the_kernel_cannot_copy_is_marked_and_counted(daemon, launch):
    session = record(daemon, launch(SHELL), "untouched")
    stacks = daemon.stacks(session)
    assert_whole(stacks, "[truncated]", "below_untouched", "spin_leaf")
    quality = daemon.json("report", session)["quality"]
    assert quality["truncated_stacks"] == samples_through(stacks, "[truncated]")


def test_a_stack_below_the_handlers_is_right_or_marked(daemon, launch):
    stacks = daemon.stacks(record(daemon, launch(SHELL), "altstack"))
    assert_whole(stacks, "on_signal", "spin_leaf")
    for stack, _ in stacks:
        assert stack.count("pthread_sigqueue") <= 1
        assert "on_signal" not in stack or "[truncated]" in stack or "signal_self" in stack


def test_frame_pointers_lead_beyond_the_copy(daemon, launch, directory):
    server = launch(gcc(SOURCES / "puppet.c", directory / "puppet", "-fno-omit-frame-pointer"))
    session = daemon.attach(server, "--stack-size", 8192)
    server.ask("deep", SPIN_MS)
    assert_whole(daemon.stacks(session), "main", "serve", "run_deep", "spin_leaf")
