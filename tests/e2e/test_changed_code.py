"""Names are those of the code that ran, whatever becomes of its file."""

import os
import shutil

import pytest

from harness import WORKLOADS, assert_whole, run, samples_through, wait_until
from programs import SHELL, SOURCES, SPIN_MS, ask_shell, assert_mostly_in, gcc, need_to_run
from programs import unnamed_causes


@pytest.fixture(scope="module")
def impostor(tmp_path_factory):
    """The puppet, down to its build id, but for one name."""
    path = tmp_path_factory.mktemp("impostor") / "impostor"
    run("objcopy", "--redefine-sym", "spin_first=never_ran", WORKLOADS / "puppet", path)
    return path


def replace(program, impostor):
    os.rename(shutil.copy2(impostor, f"{program}.new"), program)


def delete(program, impostor):
    os.unlink(program)


def overwrite(program, impostor):
    """In place and with an old modification time, as `cp -p` does it."""
    shutil.copy2(impostor, program)


def recreate(program, impostor):
    """Once nothing runs the old file, this tends to reuse its inode."""
    os.unlink(program)
    shutil.copy2(impostor, program)


@pytest.mark.parametrize("change", [replace, delete, recreate])
@pytest.mark.parametrize("when", ["before attach", "before it is opened", "during", "after"])
def test_a_binary_that_changes_keeps_its_names(daemon, launch, directory, impostor, change, when):
    program = shutil.copy(WORKLOADS / "puppet", directory / "server")

    def reach(moment):
        if moment == when:
            change(program, impostor)

    server = launch(SHELL)
    if when == "before it is opened":
        session = daemon.attach(server)
        with daemon.paused():
            ask_shell(server, "exec", program)
            reach(when)
    else:
        ask_shell(server, "exec", program)
        reach("before attach")
        session = daemon.attach(server)
    server.ask("first", SPIN_MS // 2)
    reach("during")
    server.ask("first", SPIN_MS // 2)
    assert_whole(daemon.stacks(session), "_start", "main", "spin_first")
    server.finish()
    daemon.wait_until_stopped(session)
    reach("after")

    daemon.stop()
    daemon.start()
    stacks = daemon.stacks(session)
    assert_mostly_in(stacks, "_start", "main", "spin_first")
    assert samples_through(stacks, "never_ran") == 0


@pytest.mark.parametrize("change", [replace, overwrite])
def test_two_builds_at_one_path_each_keep_their_names(daemon, launch, directory, impostor, change):
    program = shutil.copy(WORKLOADS / "puppet", directory / "server")
    old = launch(program)
    session = daemon.attach(old)
    old.ask("first", SPIN_MS)
    assert_whole(daemon.stacks(session), "main", "spin_first")
    old.ask("exec", 0, WORKLOADS / "puppet")
    change(program, impostor)
    new = int(old.ask("fork"))
    old.ask("exec", 0, program)
    old.ask("first", SPIN_MS)

    assert daemon.samples_by(session, "pid", "--sym", "spin_first").keys() == {old.pid}
    assert daemon.samples_by(session, "pid", "--sym", "never_ran").keys() == {new}


def test_a_copied_build_id_does_not_name_another_users_process(daemon, launch, puppet, impostor):
    with open(impostor, "rb") as file:
        path, fds = f"/proc/self/fd/{file.fileno()}", [file.fileno()]
        forger = launch(path, pass_fds=fds, user="nobody", cwd="/")
    for workload, name in (forger, "never_ran"), (puppet, "spin_first"):
        session = daemon.attach(workload)
        workload.ask("first", SPIN_MS)
        assert_mostly_in(daemon.stacks(session), "_start", "main", name)


def test_a_library_overwritten_before_it_is_opened_gets_no_names(daemon, puppet, directory):
    library = shutil.copy(WORKLOADS / "plugin_one.so", directory / "plugin.so")
    session = daemon.attach(puppet)
    with daemon.paused():
        puppet.ask("plugin", SPIN_MS, library)
        shutil.copy2(WORKLOADS / "plugin_two.so", library)
    puppet.ask("first", SPIN_MS)

    assert not [name for name in daemon.samples_by(session, "sym") if "spin_in_plugin" in name]
    assert "changed" in unnamed_causes(daemon, session)[str(library)]
    assert_whole(daemon.stacks(session), "_start", "main", "spin_first")


def test_a_program_in_a_memfd_is_named(daemon, puppet):
    session = daemon.attach(puppet)
    with open(os.memfd_create("payload"), "wb", buffering=0) as memfd:
        memfd.write((WORKLOADS / "puppet").read_bytes())
        puppet.ask("exec", 0, f"/proc/{os.getpid()}/fd/{memfd.fileno()}")
    puppet.ask("first", SPIN_MS)

    assert_whole(daemon.stacks(session), "_start", "main", "spin_first")
    (dso,) = daemon.samples_by(session, "dso", "--sym", "spin_first")
    assert "memfd:payload" in dso


@pytest.fixture(scope="module")
def static_puppet(tmp_path_factory):
    return gcc(SOURCES / "puppet.c", tmp_path_factory.mktemp("static") / "puppet", "-static")


@pytest.fixture
def container(directory, static_puppet):
    """The command that runs the puppet in a new container, of directory / "image"."""
    unshare = "unshare", "--mount", "--pid", "--fork"
    need_to_run("namespaces and overlayfs", *unshare, "grep", "-q", "overlay", "/proc/filesystems")
    image, scratch = directory / "image", directory / "scratch"
    (image / "bin").mkdir(parents=True)
    scratch.mkdir()
    # The host has another program at this path.
    shutil.copy(static_puppet, image / "bin/sh")
    return *unshare, SOURCES / "container.sh", image, scratch, "/bin/sh"


def test_containers_of_one_image_share_a_table(daemon, launch, directory, container):
    shells = launch(SHELL), launch(SHELL)
    session = daemon.attach(shells[0], shells[1].pid)
    for shell, name in zip(shells, ["first", "second"]):
        ask_shell(shell, "exec", *container)
        shell.ask(name, SPIN_MS)
    daemon.perfctl("snapshot", session, "-o", directory / "saved")
    for source in session, f"--input={directory}/saved":
        for function in "spin_first", "spin_second":
            assert_whole(daemon.stacks(source), "_start", "main", function)
    for images in daemon.state_dir / "images", daemon.state_dir / "sessions" / session / "images":
        assert sum(b"spin_first" in table.read_bytes() for table in images.iterdir()) == 1


@pytest.mark.parametrize("before_attach", [True, False])
def test_names_outlive_a_container(daemon, launch, directory, container, before_attach):
    shell = launch(SHELL)
    session = None if before_attach else daemon.attach(shell)
    ask_shell(shell, "exec", *container)
    session = session or daemon.attach(shell)
    shell.ask("first", SPIN_MS)
    wait_until(lambda: "spin_first" in daemon.samples_by(session, "sym"), "the file is read")
    shell.ask("second", SPIN_MS)
    shell.finish()
    daemon.wait_until_stopped(session)
    shutil.rmtree(directory / "image")

    assert_whole(daemon.stacks(session), "_start", "main", "spin_second")
