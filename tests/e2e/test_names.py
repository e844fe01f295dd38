"""A sample gets the names and mappings of its own instant, and a stack that reaches the root."""

import os
import shutil

import pytest

from harness import WORKLOADS, assert_whole, samples_through, wait_until

SPIN_MS = 150


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


def functions_by(daemon, session, key):
    """Pairs of `key` and the function, for the functions that spin."""
    rows = daemon.rows(session, "--sort", f"{key},sym")
    return {(row[key], row["sym"]) for row in rows if row["sym"].startswith("spin_")}


def test_samples_before_and_after_exec_belong_to_their_own_program(daemon, puppet, directory):
    successor = shutil.copy(WORKLOADS / "puppet", directory / "successor")
    session = daemon.attach(puppet)
    puppet.ask("first", SPIN_MS)
    assert puppet.ask("exec", 0, successor) == "ready"
    puppet.ask("second", SPIN_MS)

    assert functions_by(daemon, session, "comm") == {
        ("puppet", "spin_first"),
        ("successor", "spin_second"),
    }
    assert functions_by(daemon, session, "dso") == {
        (str(WORKLOADS / "puppet"), "spin_first"),
        (str(successor), "spin_second"),
    }
    assert_whole(daemon.stacks(session), "_start", "main", "spin_second")


def test_samples_keep_the_name_that_the_thread_had(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("first", SPIN_MS)
    puppet.ask("rename", 0, b"later".hex())
    puppet.ask("second", SPIN_MS)
    expected = {("puppet", "spin_first"), ("later", "spin_second")}
    assert functions_by(daemon, session, "comm") == expected


@pytest.mark.parametrize("name", [b'a";<b\\ 7', b"x\ny\x1b[2J\r", b"\xff\xc3(\xe2\x82", b") R 1 ("])
@pytest.mark.parametrize("before_attach", [True, False])
def test_a_hostile_thread_name_leaves_every_output_valid(daemon, puppet, name, before_attach):
    if before_attach:
        puppet.ask("rename", 0, name.hex())
    session = daemon.attach(puppet)
    if not before_attach:
        puppet.ask("rename", 0, name.hex())
    puppet.ask("first", 60)

    for command in ["snapshot", session], ["report", session], ["threads", session], ["list"]:
        daemon.json(*command)
        text = daemon.perfctl(*command).stdout
        assert "\x1b" not in text and "\r" not in text and "x\ny" not in text
    assert {stack[1] for stack, _ in daemon.stacks(session, "--sym", "spin_first")} == {"_start"}
    if name.isascii():
        assert functions_by(daemon, session, "comm") == {(name.decode(), "spin_first")}


def test_two_libraries_at_one_address_each_keep_their_names(daemon, puppet):
    one, two = WORKLOADS / "plugin_one.so", WORKLOADS / "plugin_two.so"
    session = daemon.attach(puppet)
    assert puppet.ask("plugin", SPIN_MS, one) == puppet.ask("plugin", SPIN_MS, two)

    assert functions_by(daemon, session, "dso") == {
        (str(one), "spin_in_plugin_one"),
        (str(two), "spin_in_plugin_two"),
    }
    assert_whole(daemon.stacks(session), "main", "plugin_run", "spin_in_plugin_two")


def test_a_binary_replaced_before_attach_keeps_its_names(daemon, launch, directory):
    program = shutil.copy(WORKLOADS / "puppet", directory / "server")
    server = launch(program)
    os.rename(shutil.copy(WORKLOADS / "storm", directory / "upgrade"), program)
    session = daemon.attach(server)
    server.ask("first", SPIN_MS)
    assert_whole(daemon.stacks(session), "main", "spin_first")


def test_a_forked_child_is_named_after_its_parent_has_gone(daemon, puppet):
    session = daemon.attach(puppet)
    child = int(puppet.ask("fork"))
    puppet.ask("first", SPIN_MS)
    assert functions_by(daemon, session, "pid") == {(child, "spin_first")}
    assert_whole(daemon.stacks(session), "_start", "main", "spin_first")


@pytest.mark.parametrize("before_attach", [True, False])
def test_a_process_is_named_after_its_main_thread_has_gone(daemon, puppet, before_attach):
    def leave():
        tid = int(puppet.ask("leave"))
        wait_until(lambda: not open(f"/proc/{puppet.pid}/maps").read(), "the main thread exits")
        return tid

    if before_attach:
        tid, session = leave(), daemon.attach(puppet)
    else:
        session, tid = daemon.attach(puppet), leave()
    puppet.ask("first", SPIN_MS)

    assert functions_by(daemon, session, "tid") == {(tid, "spin_first")}
    stacks = daemon.stacks(session, "--sym", "spin_first")
    assert_whole(stacks, "take_over", "spin_first")
    assert samples_through(stacks, "[truncated]") == 0
    assert daemon.session(session)["state"] == "recording"


def test_cxx_and_rust_names_are_demangled(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("mangled", SPIN_MS)
    assert {"shop::Cart::total", "shop::cart::total"} <= daemon.samples_by(session, "sym").keys()


def test_kernel_frames_are_named_and_follow_the_user_stack(daemon, puppet):
    with open("/proc/kallsyms") as kallsyms:
        addresses = {line.split()[2]: int(line.split()[0], 16) for line in kallsyms}
    if not addresses.get("vfs_read"):
        pytest.skip("this kernel hides its addresses")
    session = daemon.attach(puppet)
    puppet.ask("kernel", SPIN_MS)

    stacks = daemon.stacks(session)
    assert samples_through(stacks, "main", "run_in_kernel", "vfs_read_[k]") > 0
    snapshot = daemon.json("snapshot", session)
    assert snapshot["kernel"] > snapshot["events"][0]["total"] / 2


@pytest.mark.parametrize(
    "command, frames",
    [
        ("deep", ["run_deep", "spin_leaf"]),
        ("handler", ["run_in_handler", "on_signal", "spin_leaf"]),
        ("vdso", ["run_in_vdso"]),
    ],
)
def test_hard_stacks_reach_the_root(daemon, puppet, command, frames):
    session = daemon.attach(puppet)
    puppet.ask(command, SPIN_MS)
    stacks = daemon.stacks(session)
    assert_whole(stacks, "_start", "main", *frames)
    assert samples_through(stacks, *frames) >= 0.9 * sum(samples for _, samples in stacks)


def test_more_stack_than_was_copied_is_marked_and_counted(daemon, puppet):
    session = daemon.attach(puppet, "--stack-size", 8192)
    puppet.ask("deep", SPIN_MS)
    daemon.perfctl("stop", session)
    stacks = daemon.stacks(session)
    assert_whole(stacks, "[truncated]", "run_deep", "spin_leaf")
    quality = daemon.json("report", session)["quality"]
    assert quality["truncated_stacks"] == samples_through(stacks, "[truncated]")
