"""Installing, and the demonstration."""

import json
import os
import re
import shutil
import socket
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE_S, ROOT, Daemon, run

needs_systemd = pytest.mark.skipif(
    not shutil.which("systemd-analyze"), reason="systemd is not installed"
)


@pytest.fixture(scope="module")
def destdir(tmp_path_factory):
    path = tmp_path_factory.mktemp("destdir")
    # meson would leave a log that belongs to root in a build directory that may not.
    log = BUILD / "meson-logs/install-log.txt"
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", path)
    log.unlink()
    return path


@pytest.fixture(scope="module")
def prefix(destdir):
    options = json.loads(run("meson", "introspect", BUILD, "--buildoptions").stdout)
    return destdir / next(o["value"] for o in options if o["name"] == "prefix").lstrip("/")


def test_install_puts_programs_manuals_and_units_under_the_prefix(prefix):
    run(prefix / "bin/perfctl", "--version")
    for path in "share/man/man8/perfd.8", "share/man/man1/perfctl.1", "lib/sysusers.d/perfd.conf":
        assert (prefix / path).stat().st_size > 0


def test_the_unit_starts_the_installed_daemon(destdir, prefix):
    unit = (prefix / "lib/systemd/system/perfd.service").read_text()
    program = Path(re.search(r"^ExecStart=(\S+)", unit, re.MULTILINE)[1])
    assert "perfd" in run(destdir / program.relative_to("/"), "--version").stdout


def test_another_prefix_holds_everything(directory):
    prefix, build = directory / "opt", directory / "build"
    run("meson", "setup", build, ROOT, f"--prefix={prefix}", "-Dtests=false")
    installed = json.loads(run("meson", "introspect", build, "--installed").stdout).values()
    assert {f"{prefix}/sbin/perfd", f"{prefix}/share/zsh/site-functions/_perfctl"} < set(installed)
    assert all(Path(path).is_relative_to(prefix) for path in installed)
    assert f"ExecStart={prefix}/sbin/perfd\n" in (build / "systemd/perfd.service").read_text()


@needs_systemd
def test_systemd_understands_every_line_of_the_units(destdir, prefix, directory):
    for unit in (prefix / "lib/systemd/system").iterdir():
        text = re.sub(r"=(?=/\S*bin/perf(d|ctl)\b)", f"={destdir}", unit.read_text())
        (directory / unit.name).write_text(text)
    run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", *directory.iterdir())


@needs_systemd
def test_the_service_is_exposed_no_more_than_3_5(prefix):
    unit = prefix / "lib/systemd/system/perfd.service"
    run("systemd-analyze", "security", "--offline=yes", "--threshold=35", unit)


def system_calls(names):
    """With the members of systemd's groups in place of the groups."""
    calls = {name for name in names if name[0] != "@"}
    if groups := set(names) - calls:
        listing = run("systemd-analyze", "syscall-filter", *groups).stdout
        calls |= system_calls(re.findall(r"^ +(@?[\w-]+)$", listing, re.MULTILINE))
    return calls


@needs_systemd
def test_the_unit_allows_each_system_call_that_the_daemon_makes(prefix):
    """Those that it makes by number, or by the C library's function of the same name."""
    lines = (prefix / "lib/systemd/system/perfd.service").read_text().splitlines()
    settings = dict(line.split("=", 1) for line in lines if re.match(r"\w+=", line))
    sources = *ROOT.glob("common/**/*.c"), *ROOT.glob("daemon/**/*.c")
    made = set(re.findall(r"\b(?:SYS|__NR)_([a-z]\w+)", "".join(map(Path.read_text, sources))))
    imported = re.findall(r" U (\w+)", run("nm", "--dynamic", BUILD / "perfd").stdout)
    made |= set(imported) & system_calls(["@known"]) - {"getpagesize", "syscall"}
    assert {"perf_event_open", "socket"} < made
    assert made <= system_calls(settings["SystemCallFilter"].split())
    assert "openat2" not in made or "RestrictSUIDSGID" not in settings


def test_the_page_on_building_has_the_packages_that_dev_asks_for():
    page = " ".join((ROOT / "docs/building.md").read_text().replace("\\\n", "").split())
    for system in "debian", "ubuntu", "fedora":
        assert run(ROOT / "dev", "packages", system).stdout.strip() + " ```" in page


def test_the_daemon_tells_its_service_manager_when_it_is_ready(directory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(directory / "notify"))
        manager.settimeout(PATIENCE_S)
        with Daemon(directory, {"NOTIFY_SOCKET": manager.getsockname()}):
            while b"READY=1" not in manager.recv(4096):
                pass


def test_the_daemon_works_without_standard_streams_and_with_sigchld_ignored(directory, puppet):
    careless = "sh", "-c", 'exec env --ignore-signal=CHLD "$@" <&- >&- 2>&-', "sh"
    with Daemon(directory, wrapper=careless) as daemon:
        session = daemon.attach(puppet)
        puppet.ask("first", 100)
        assert "spin_first" in daemon.samples_by(session, "sym")
        assert (daemon.state_dir / "lock").read_text() == ""


def demo(directory, *arguments):
    environment = {"PERFD_BUILD_DIR": str(BUILD), "PERFD_DEMO_SECONDS": "2", "TMPDIR": directory}
    result = run(ROOT / "dev", "demo", *arguments, env={**os.environ, **environment}, timeout=900)
    assert not list(directory.iterdir())
    return result.stdout


def test_the_demo_shows_a_snapshot_of_its_sample_workload(directory):
    screen = demo(directory)
    assert "responder" in screen and "render_page" in screen


def test_the_demo_records_a_given_process_and_leaves_it_running(directory, puppet):
    puppet.send("first", 10**6)
    assert "spin_first" in demo(directory, puppet.pid)
    assert puppet.process.poll() is None
