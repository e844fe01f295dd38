"""Names from separate debug files, which must be of the right build and in the right hands."""

import contextlib
import http.server
import os
import shlex
import shutil
import threading

import pytest

from debug_files import (
    DEBUG_ROOT,
    Program,
    hottest,
    need,
    needs_debug_root,
    record,
    script,
    session_directory,
    warnings,
    with_debug_root,
)
from harness import BUILD, Daemon, run

UNNAMED = "server+0x"
OWNER, STRANGER = 61001, 61002
WITH_DEBUGINFOD = "[daemon]\ndebuginfod = yes\n"

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


@pytest.fixture
def program(directory):
    return Program(directory)


@pytest.mark.parametrize("place", ["server.debug", ".debug/server.debug"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_names_behind_a_debuglink_outlive_the_files(daemon, directory, place, build_id):
    program = Program(directory, f"-Wl,--build-id={build_id}")
    program.install(program.path.parent / place)
    session = record(daemon, program.path)
    shutil.rmtree(program.path.parent)
    assert hottest(daemon, session) == "churn"


@needs_debug_root
@pytest.mark.parametrize("by_id", [True, False])
def test_names_come_from_the_debug_tree(directory, program, by_id):
    tree = directory / "tree"
    by_path = tree / program.beside.relative_to("/")
    installed = program.install(program.in_tree(tree) if by_id else by_path)
    with Daemon(directory, wrapper=with_debug_root(tree)) as daemon:
        session = record(daemon, program.path)
        installed.unlink()
        assert hottest(daemon, session) == "churn"


def test_names_from_inside_a_container_outlive_it(daemon, directory):
    program, image, root = Program(directory, "-static"), directory / "image", directory / "root"
    link = program.in_tree(image / "usr/lib/debug")
    program.install(image / "symbols/server.debug")
    link.parent.mkdir(parents=True)
    link.symlink_to("/symbols/server.debug")  # which means nothing outside
    shutil.copy(program.path, image)
    root.mkdir()
    inside = f"mount -t tmpfs none {root}; cp -a {image}/. {root}; exec chroot {root} /server"
    session = record(daemon, script(directory / "start", f"exec unshare -m sh -ec '{inside}'"))
    assert hottest(daemon, session) == "churn"


@needs_debug_root
@pytest.mark.parametrize("by_id", [True, False])
def test_symbols_installed_afterwards_improve_the_report(directory, program, by_id):
    tree = directory / "tree"
    with Daemon(directory, wrapper=with_debug_root(tree)) as daemon:
        session = record(daemon, program.path)
        before = daemon.json("report", session, "--dso", "server")["quality"]
        assert before["unnamed_samples"] > before["samples"] / 2  # a PLT stub has a name
        program.path.unlink()
        program.install(program.in_tree(tree) if by_id else program.beside)
        assert hottest(daemon, session) == "churn"
        assert daemon.json("report", session, "--dso", "server")["quality"]["unnamed_files"] == []
        offline = BUILD / "perfctl", "report", "-i", session_directory(daemon)
        assert "churn" in run(*with_debug_root(tree), *offline).stdout


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_file_of_another_build_is_refused(daemon, directory, build_id):
    program = Program(directory, f"-Wl,--build-id={build_id}")
    other = Program(directory / "other", f"-Wl,--build-id={build_id}", "-Dchurn=never_ran")
    other.install(program.beside)
    session = record(daemon, program.path)
    assert hottest(daemon, session).startswith(UNNAMED)
    assert "another build" in warnings(daemon, session)


@pytest.mark.parametrize(
    "owner, mode, believed",
    [(0, 0o644, True), (OWNER, 0o600, True), (STRANGER, 0o644, False), (0, 0o664, False)],
)
@pytest.mark.parametrize("afterwards", [False, True])
def test_only_root_and_the_owner_name_a_file(daemon, program, owner, mode, believed, afterwards):
    os.chown(program.path, OWNER, OWNER)
    session = afterwards and record(daemon, program.path)
    os.chown(program.install(program.beside), owner, owner)
    program.beside.chmod(mode)
    session = session or record(daemon, program.path)
    assert (hottest(daemon, session) == "churn") == believed
    assert ("another user" in warnings(daemon, session)) != believed


@needs_debug_root
def test_a_copied_build_id_does_not_rename_the_code_of_others(daemon, directory, program):
    copy = Program(directory / "copy", f"-Wl,--build-id=0x{program.build_id}", "-Dchurn=never_ran")
    tree = directory / "tree"
    os.chown(copy.install(copy.in_tree(tree)), STRANGER, STRANGER)
    command = shlex.join([*with_debug_root(tree), str(program.path)])
    # The first to run the file is the one whose root is searched.
    first = record(daemon, script(directory / "start", f"exec {command}"))
    for session in first, record(daemon, program.path):
        assert hottest(daemon, session).startswith(UNNAMED)


@pytest.mark.parametrize("kept", [0, 40, 3000])
@pytest.mark.source(None)
def test_a_debug_file_that_is_cut_short_costs_only_its_own_names(daemon, program, kept):
    os.truncate(program.install(program.beside), kept)
    session = record(daemon, program.path)
    assert hottest(daemon, session).startswith(UNNAMED)
    assert "damaged" in warnings(daemon, session)
    assert daemon.json("report", session)["quality"]["truncated_stacks"] == 0


def test_a_fifo_in_the_place_of_a_debug_file_holds_nothing_up(daemon, program):
    os.mkfifo(program.beside)
    assert hottest(daemon, record(daemon, program.path)).startswith(UNNAMED)


@needs_debug_root
@pytest.mark.mostly_waits
def test_a_debug_tree_that_never_answers_costs_only_its_own_names(daemon, directory):
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("there is no FUSE")
    program = Program(directory, "-static", split=False)
    options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other"
    mount = f"mount -i -t fuse -o {options} none {DEBUG_ROOT}"
    inside = f"exec 3<>/dev/fuse; {mount}; exec {program.path}"
    session = record(daemon, script(directory / "start", f"exec unshare -m sh -ec '{inside}'"))
    assert hottest(daemon, session) == "churn"


@contextlib.contextmanager
def debuginfod(directory, program):
    """Yields the environment that names a server on loopback, and the list of its requests."""
    need("debuginfod-find")
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            known = self.path == f"/buildid/{program.build_id}/debuginfo"
            body = program.debug.read_bytes() if known else b""
            self.send_response(200 if known else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield {
                "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                "DEBUGINFOD_CACHE_PATH": str(directory / "cache"),
                "no_proxy": "*",
            }, requests
        finally:
            server.shutdown()


def test_debuginfod_is_asked_only_when_it_is_turned_on(directory, program):
    with debuginfod(directory, program) as (environment, requests):
        with Daemon(directory, environment) as daemon:
            session = record(daemon, program.path)
            for source in [session], ["-i", session_directory(daemon)]:
                assert hottest(daemon, *source, "--inline").startswith(UNNAMED)
            assert requests == []
            assert hottest(daemon, "-i", session_directory(daemon), "--debuginfod") == "churn"


def test_the_daemon_asks_debuginfod_for_queries_and_not_for_recording(directory, launch, program):
    with debuginfod(directory, program) as (environment, requests):
        with Daemon(directory, environment, config=WITH_DEBUGINFOD) as daemon:
            workload = launch(program.path)
            session = daemon.attach(workload)
            workload.ask(200)
            daemon.perfctl("stop", session)
            assert requests == []
            assert hottest(daemon, session) == "churn"
            assert hottest(daemon, session, "--inline") in ("stir", "blend")
            assert requests.count(f"/buildid/{program.build_id}/debuginfo") == 1


def test_debuginfod_without_a_server_says_so(directory, program):
    with Daemon(directory, config=WITH_DEBUGINFOD) as daemon:
        assert "DEBUGINFOD_URLS" in warnings(daemon, record(daemon, program.path))
        result = daemon.perfctl("report", "-i", session_directory(daemon), "--debuginfod", status=2)
        assert "DEBUGINFOD_URLS" in result.stderr
