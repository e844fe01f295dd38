"""Generated code is named from the process's own map, as that stood at the time."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from debug_files import need
from harness import WORKLOADS, Workload, now_usec, open_files, run, samples_through, wait_until

SPIN_MS = 120
UNNAMED = "[anonymous code]"


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


@pytest.fixture
def generator(launch):
    workload = launch("generator", env={"LIBRARY": WORKLOADS / "plugin_one.so"})
    workload.map = Path(f"/tmp/perf-{workload.pid}.map")
    workload.map.unlink(missing_ok=True)
    yield workload
    workload.map.unlink(missing_ok=True)


def announce(path, address, name, mode="a"):
    with open(path, mode) as file:
        file.write(f"{int(address):x} 40 {name}\n")


def generated(daemon, session, *options):
    """The names of the generated code that was sampled."""
    rows = daemon.rows(session, "--sort", "dso,sym", *options)
    return {row["sym"] for row in rows if row["dso"].startswith("/tmp/perf-")}


@pytest.mark.parametrize("memory", ["anonymous", "memfd"])
@pytest.mark.parametrize("before_attach", [True, False])
def test_generated_code_is_named_and_unwound_through(daemon, generator, memory, before_attach):
    session = None if before_attach else daemon.attach(generator)
    announce(generator.map, generator.ask(memory), "JS:*hot /srv/a b.js:1")
    session = session or daemon.attach(generator)
    generator.ask("run", SPIN_MS)

    assert generated(daemon, session) == {"JS:*hot /srv/a b.js:1"}
    assert str(generator.map) in daemon.samples_by(session, "dso")
    stacks = daemon.stacks(session)
    whole = samples_through(stacks, "_start", "main", "run_generated", "JS:*hot /srv/a b.js:1")
    assert whole >= 0.9 * samples_through(stacks, "JS:*hot /srv/a b.js:1") > 0


def test_a_reused_address_has_the_name_of_its_time(daemon, generator):
    session = daemon.attach(generator)
    address = generator.ask("anonymous")
    ends_usec = []
    for name in "first", "second", "third":
        announce(generator.map, address, name)
        generator.ask("run", SPIN_MS)
        ends_usec.append(time.time_ns() // 1000)
        daemon.rows(session)  # has the map read, so that no two lines are seen together

    spans = zip([10**6, *ends_usec], ends_usec)
    for name, (since_usec, until_usec) in zip(("first", "second", "third"), spans):
        window = "--since", f"@{since_usec / 1e6}", "--until", f"@{until_usec / 1e6}"
        assert generated(daemon, session, *window) - {UNNAMED} == {name}


@pytest.mark.parametrize("flush_lines", [1, 4, 0], ids=["each line", "batches", "stdio"])
def test_functions_that_take_turns_never_get_each_others_name(
    daemon, generator, directory, flush_lines
):
    session = daemon.attach(generator)
    generator.ask("anonymous")
    generator.ask("alternate", flush_lines)
    daemon.perfctl("snapshot", session, "-o", directory / "saved")
    for source in session, f"--input={directory}/saved":
        stacks = daemon.stacks(source)
        assert samples_through(stacks, "call_odd") > 0
        assert samples_through(stacks, "call_odd", "even") == 0
        assert samples_through(stacks, "call_even", "odd") == 0
        assert flush_lines != 1 or samples_through(stacks, "call_even", "even") > 0


def test_a_late_map_with_two_names_for_an_address_gives_neither(daemon, generator):
    session = daemon.attach(generator)
    reused = int(generator.ask("anonymous"))
    generator.ask("run", SPIN_MS)
    kept = int(generator.ask("anonymous"))
    generator.ask("run", SPIN_MS)
    daemon.rows(session)
    generator.map.write_text(f"{reused:x} 40 one\n{reused:x} 40 other\n{kept:x} 40 kept\n")
    assert generated(daemon, session) == {UNNAMED, "kept"}


def test_a_buffered_line_casts_doubt_back_to_the_previous_write(daemon, generator):
    session = daemon.attach(generator)
    address = int(generator.ask("anonymous"))
    generator.map.write_text(f"{address:x} 40 flushed\n1000 40 cut in the mi")
    daemon.rows(session)
    generator.ask("run", SPIN_MS)
    daemon.rows(session)
    with open(generator.map, "a") as file:
        file.write(f"ddle\n{address:x} 40 buffered\n")
    assert generated(daemon, session) == {UNNAMED}


def test_a_java_map_names_neither_an_evicted_method_nor_its_successor(daemon, launch, directory):
    jvm = shutil.copy(WORKLOADS / "plugin_one.so", directory / "libjvm.so")
    java = launch("generator", env={"LD_PRELOAD": jvm})
    path = Path(f"/tmp/perf-{java.pid}.map")
    session = daemon.attach(java)
    address = java.ask("anonymous")

    def spin():
        """Gives the window, and leaves the code's bytes read."""
        since_usec = now_usec()
        java.ask("run", SPIN_MS)
        daemon.rows(session), daemon.rows(session)
        return "--since", f"@{since_usec / 1e6}", "--until", f"@{now_usec() / 1e6}"

    def evict():
        (log,) = daemon.state_dir.glob(f"images/jit-{java.pid}-*")
        size = log.stat().st_size
        java.ask("evict")
        wait_until(lambda: daemon.rows(session) and log.stat().st_size > size, "perfd sees that")

    try:
        java.ask("evict")
        before = spin()
        evict()
        during = spin()
        announce(path, address, "listed", "w")
        daemon.rows(session)
        evict()
        after = spin()
    finally:
        path.unlink(missing_ok=True)
    names = [generated(daemon, session, *window) for window in (before, during, after)]
    assert names == [{UNNAMED}, {"listed"}, {UNNAMED}]


def test_code_where_a_library_was_does_not_get_its_names(daemon, generator):
    session = daemon.attach(generator)
    announce(generator.map, generator.ask("replace"), "successor")
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {"successor"}
    assert "plugin_run" not in daemon.samples_by(session, "sym")


def test_code_beside_a_second_mapping_of_the_program_is_generated(daemon, generator):
    announce(generator.map, generator.ask("beside"), "neighbour")
    session = daemon.attach(generator)
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {"neighbour"}


@pytest.mark.parametrize("mode, links", [(0o644, 1), (0o600, 1), (0o644, 2)])
def test_a_map_of_roots_names_another_users_code(daemon, generator, mode, links):
    announce(generator.map, generator.ask("anonymous"), "from_root")
    generator.map.chmod(mode)
    assert generator.ask("become", 54321) == "0"
    other_name = generator.map.with_suffix(".link")
    if links > 1:
        os.link(generator.map, other_name)
    try:
        session = daemon.attach(generator)
        generator.ask("run", SPIN_MS)
        assert generated(daemon, session) == {"from_root" if links == 1 else UNNAMED}
    finally:
        other_name.unlink(missing_ok=True)


@pytest.mark.parametrize("mode, name", [(0o644, "from_root"), (0o600, UNNAMED)])
def test_a_user_namespace_gets_no_names_from_roots_private_file(daemon, directory, mode, name):
    directory.chmod(0o755)
    program = shutil.copy(WORKLOADS / "generator", directory)
    user = {"user": 54321, "group": 54321, "extra_groups": []}
    if subprocess.run(["unshare", "-r", "true"], **user).returncode != 0:
        pytest.skip("ordinary users cannot make user namespaces here")
    with Workload("/usr/bin/env", "unshare", "-r", program, **user) as workload:
        path = Path(f"/tmp/perf-{workload.pid}.map")
        try:
            announce(path, workload.ask("anonymous"), "from_root", "w")
            path.chmod(mode)
            session = daemon.attach(workload)
            workload.ask("run", SPIN_MS)
            assert generated(daemon, session) == {name}
        finally:
            path.unlink()


@pytest.mark.parametrize(
    "program, library, advice",
    [
        ("node", "other.so", "--perf-basic-prof"),
        ("server", "libjvm.so", "Compiler.perfmap"),
        ("node_exporter", "other.so", "JIT compiler can write"),
    ],
)
def test_each_runtime_gets_its_own_advice(daemon, directory, program, library, advice):
    need("perf")
    program = shutil.copy(WORKLOADS / "generator", directory / program)
    preload = f"LD_PRELOAD={shutil.copy(WORKLOADS / 'plugin_one.so', directory / library)}"
    data = directory / "perf.data"
    record = "perf", "record", "-N", "-e", "cpu-clock", "-o", data
    run(*record, "env", preload, program, input=f"anonymous\nchild {SPIN_MS}\n".encode())
    with Workload("/usr/bin/env", preload, program) as workload:
        session = daemon.attach(workload)
        workload.ask("anonymous")
        workload.ask("run", SPIN_MS)
        for source in session, f"--input={data}":
            report = " ".join(daemon.perfctl("report", source).stdout.split())
            known = "--perf-basic-prof", "Compiler.perfmap", "JIT compiler can write"
            assert [text for text in known if text in report] == [advice]


def test_a_map_written_after_the_fact_names_what_ran_before(daemon, generator):
    session = daemon.attach(generator)
    address = generator.ask("anonymous")
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {UNNAMED}
    assert "there is no map" in daemon.perfctl("report", session).stdout

    announce(generator.map, address, "late")
    assert generated(daemon, session) == {"late"}
    announce(generator.map, generator.ask("anonymous"), "another", "w")
    announce(generator.map, address, "late")
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {"late", "another"}


def test_a_line_counts_once_it_is_whole_and_never_for_a_neighbour(daemon, generator):
    session = daemon.attach(generator)
    address = int(generator.ask("anonymous"))
    text = f"{address - 64:x} 40 below\n{address + 64:x} 40 above\n{'f' * 2**20}\n"
    generator.map.write_text(f"{text}{address:#x} 0x40 half")
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {UNNAMED}
    with open(generator.map, "ab") as file:
        file.write(b" and half\r\n")
    assert generated(daemon, session) == {"half and half"}


def make_link(path, directory):
    path.symlink_to(shutil.move(path, directory / "elsewhere"))


def make_fifo(path, directory):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda path, _: os.chown(path, 54321, 54321), "not owned by the process's user"),
        (lambda path, _: os.utime(path, (time.time() - 60,) * 2), "older than the process"),
        (lambda path, _: os.truncate(path, 2**30), "over 512 MiB"),
        (make_link, "not a regular file"),
        (make_fifo, "not a regular file"),
    ],
)
def test_a_map_that_cannot_be_trusted_names_nothing(daemon, generator, directory, spoil, cause):
    announce(generator.map, generator.ask("anonymous"), "wrong")
    spoil(generator.map, directory)
    session = daemon.attach(generator)
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {UNNAMED}
    assert cause in " ".join(daemon.perfctl("report", session).stdout.split())


def test_lines_left_by_an_earlier_process_stay_unused_when_more_follow(daemon, generator):
    announce(generator.map, generator.ask("anonymous"), "stale")
    os.utime(generator.map, (time.time() - 60,) * 2)
    session = daemon.attach(generator)
    generator.ask("run", SPIN_MS)
    daemon.rows(session)
    announce(generator.map, generator.ask("anonymous"), "fresh")
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {UNNAMED, "fresh"}


def test_a_child_inherits_names_and_an_exec_starts_afresh(daemon, generator, directory):
    session = daemon.attach(generator)
    announce(generator.map, generator.ask("anonymous"), "inherited")
    child = generator.ask("child", SPIN_MS)
    assert generated(daemon, session, "--pid", child) == {"inherited"}

    assert generator.ask("exec") == "ready"
    announce(generator.map, generator.ask("anonymous"), "successor", "w")
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {"inherited", "successor"}

    daemon.perfctl("snapshot", session, "-o", directory / "saved")
    assert generated(daemon, f"--input={directory}/saved", "--pid", child) == {"inherited"}


def test_code_that_is_never_sampled_leaves_no_log(daemon, generator):
    session = daemon.attach(generator)
    announce(generator.map, generator.ask("anonymous"), "unused")
    logs = f"images/jit-{generator.pid}-*"
    wait_until(lambda: any(daemon.state_dir.glob(logs)), "its map is read")
    daemon.perfctl("stop", session)
    assert not any((daemon.state_dir / "sessions" / session).glob(logs))


def test_names_outlive_the_process_its_map_and_other_sessions(daemon, generator):
    first = daemon.attach(generator, "--name", "first")
    address = generator.ask("anonymous")
    generator.ask("run", SPIN_MS)
    second = daemon.attach(generator, "--name", "second")
    generator.ask("run", SPIN_MS)
    daemon.perfctl("stop", first)
    daemon.perfctl("remove", first)
    announce(generator.map, address, "at_exit")
    generator.finish()
    daemon.wait_until_stopped(second)
    paths = {"/tmp", str(generator.map)}
    wait_until(lambda: not paths & open_files(daemon.process.pid), "the map is closed")
    generator.map.unlink()
    daemon.stop()
    daemon.start()
    assert generated(daemon, second) == {"at_exit"}


def test_a_perf_data_file_is_named_from_the_local_map(daemon, directory):
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    data = directory / "perf.data"
    command = "perf", "record", "-N", "-e", "cpu-clock", "-o", data, WORKLOADS / "generator"
    address = run(*command, input=f"anonymous\nrun {SPIN_MS}\n".encode()).stdout.split()[1]
    source = f"--input={data}"
    assert generated(daemon, source) == {UNNAMED}

    (path,) = (Path(dso) for dso in daemon.samples_by(source, "dso") if dso.endswith(".map"))
    try:
        announce(path, address, "from_the_map", "w")
        assert "from_the_map" in run("perf", "script", "-i", data).stdout
        assert generated(daemon, source) == {"from_the_map"}
        os.chown(path, 54321, 54321)
        assert generated(daemon, source) == {UNNAMED}
        (directory / "tmp").mkdir()
        announce(directory / path.relative_to("/"), address, "from_the_tree")
        assert generated(daemon, source, "--symfs", directory) == {"from_the_tree"}
    finally:
        path.unlink()


def test_perf_data_tells_a_librarys_successor_and_a_childs_code_apart(daemon, directory):
    need("perf")
    data = directory / "perf.data"
    command = "perf", "record", "-N", "-e", "cpu-clock", "-o", data, WORKLOADS / "generator"
    environment = {**os.environ, "LIBRARY": WORKLOADS / "plugin_one.so"}
    script = f"replace\nrun {SPIN_MS}\nchild {SPIN_MS}\n".encode()
    _, address, _, child = run(*command, input=script, env=environment).stdout.split()
    source = f"--input={data}"
    (parent,) = {str(pid) for pid in daemon.samples_by(source, "pid")} - {child}
    (directory / "tmp").mkdir()
    announce(directory / f"tmp/perf-{parent}.map", address, "parents")
    assert generated(daemon, source, "--symfs", directory, "--pid", child) == {"parents"}
    announce(directory / f"tmp/perf-{child}.map", address, "childs")
    assert generated(daemon, source, "--symfs", directory, "--pid", child) == {UNNAMED}
    assert generated(daemon, source, "--symfs", directory, "--tid", parent) == {"parents"}


def filters(daemon, session):
    names = daemon.samples_by(session, "sym")
    return {name.split("_", 3)[3] for name in names if re.match(r"bpf_prog_\w{16}_filter", name)}


def test_bpf_programs_are_named_as_they_come_and_go(daemon, generator):
    if int(generator.ask("load", 1)) < 0:
        pytest.skip("this kernel does not load BPF programs")
    if "_filter_1\t" not in Path("/proc/kallsyms").read_text():
        pytest.skip("this kernel does not compile BPF programs, or does not list them")
    session = daemon.attach(generator, "--name", "first")
    generator.ask("filter", SPIN_MS)
    assert filters(daemon, session) == {"filter_1"}
    hottest = daemon.rows(session, "--sort", "sym")[0]["sym"]
    assert hottest.endswith("_filter_1"), "all of it is named, and not just its first page"
    for number in 2, 3:
        generator.ask("load", number)
        generator.ask("filter", SPIN_MS)
    assert filters(daemon, session) == {"filter_1", "filter_2", "filter_3"}

    later = daemon.attach(generator, "--name", "later")
    generator.ask("filter", SPIN_MS)
    assert filters(daemon, later) == {"filter_3"}
