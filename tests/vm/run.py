"""Installs the Debian package in a virtual machine, and runs the tests of tests/vm/guest there.

The machine is emulated, has no network, and boots three times from one copy of the cached root
disk. A second disk takes the package and the tests in, and brings pytest's results out.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path
from xml.etree import ElementTree

import extras
import package
from system import ROOT_DEVICE, Failure, copy_as_partition, host_release, make_disk, obtain, run

TESTS = Path(__file__).resolve().parents[1]
# Each is a folder of tests. boot.sh ends the first with a reboot, the rest with power cuts.
# The numbers are CPUs. Several cost more than one, so only the tests that need them have them.
BOOTS = {"installed": 1, "rebooted": 1, "repowered": 3, "engine": 1, "soaked": 1, "upgraded": 1}
# The others take minutes, so they run only if --boot or --upgrade-from asks for them.
USUAL_BOOTS = list(BOOTS)[:3]
# With a host thread for each CPU, the kernel has hung on enabling a tracepoint.
ACCELERATOR = "-accel", "tcg,thread=single"
# While the CPU is not idle, its clock advances 2 ** 2 ns with each instruction. A busy host then
# makes it slower without its knowing. QEMU 7.2 cannot start a second CPU with such a clock.
COUNTED_CLOCK = "-icount", "shift=2"
# A counted clock may run ahead of the host's, so each boot's begins well after the last one's.
BOOT_INTERVAL = timedelta(minutes=10)
BOOT_TIMEOUT_S, SOAK_TIMEOUT_S = 900, 4 * 3600
# What the tests run from the build directory. perfd and perfctl come from the package.
PROGRAMS = (
    *(f"tests/workloads/{name}" for name in "puppet counted crowd shop sleepers waiter".split()),
    *("tests/workloads/leaker", "tests/workloads/leaky"),
    "tests/unit/test_locate",
)
KERNEL_OPTIONS = (
    *(f"root={ROOT_DEVICE}", "rootwait", "rw", "console=ttyS0", "quiet", "panic=-1"),
    # An emulated machine stalls whenever the host is busy, and must not distrust its clocks for it.
    *("no_timer_check", "tsc=reliable", "nosoftlockup"),
    # These only save time.
    *("mitigations=off", "cryptomgr.notests", "norandmaps", "init_on_alloc=0"),
)


def find_obstacle() -> str | None:
    if platform.machine() != "x86_64":
        return "the virtual machine needs an x86-64 host"
    if platform.freedesktop_os_release()["ID"] != "debian":
        return "the virtual machine needs a Debian host"
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        return "building the virtual machine needs the right to mount"
    return None


def add_case(results: ElementTree.Element, name: str) -> ElementTree.Element:
    return ElementTree.SubElement(results, "testcase", classname="vm", name=name)


def copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def fill_payload(payload: Path, build: Path, deb: Path, pytest_arguments: list[str]) -> None:
    copy(deb, payload / "perfd.deb")
    for program in PROGRAMS:
        copy(build / program, payload / "build" / program)
    copy(TESTS / "workloads/languages/hoarder.py", payload / "build/tests/workloads/hoarder.py")
    (payload / "build/perfd").symlink_to("/usr/sbin/perfd")
    (payload / "build/perfctl").symlink_to("/usr/bin/perfctl")
    shutil.copytree(TESTS / "vm/guest", payload / "tests/guest")
    for shared in "conftest.py", "harness.py", "counting.py", "kernel_objects.py", "pytest.ini":
        copy(TESTS / "e2e" / shared, payload / "tests" / shared)
    (payload / "arguments").write_text("".join(f"{word}\n" for word in pytest_arguments))


def add_earlier_release(payload: Path, cache: Path, commit: str) -> None:
    """Its package is built once. It comes with inih, which only release 0.1.0 needed."""
    directory = cache / f"package-{commit}"
    deb = next(directory.glob("perfd_*.deb"), None) or package.build(directory, commit)
    copy(deb, payload / "earlier/perfd.deb")
    run("apt-get", "download", "libinih1", cwd=payload / "earlier")


def boot(name: str, kernel: Path, disks: list[Path]) -> None:
    """Returns when the machine powers off, reboots or panics."""
    print(f"boot: {name}", flush=True)
    clock = datetime.now(timezone.utc) + list(BOOTS).index(name) * BOOT_INTERVAL
    command = [
        *("qemu-system-x86_64", "-nodefaults", "-no-reboot", *ACCELERATOR),
        *(COUNTED_CLOCK if BOOTS[name] == 1 else ()),
        *("-rtc", f"base={clock:%Y-%m-%dT%H:%M:%S},clock=vm"),
        *("-smp", str(BOOTS[name]), "-m", "768M", "-nic", "none"),
        *("-display", "none", "-serial", "stdio"),
        *("-kernel", str(kernel), "-device", "nvme,serial=disks"),
        *("-append", " ".join([*KERNEL_OPTIONS, f"systemd.setenv=BOOT={name}"])),
    ]
    for number, disk in enumerate(disks, 1):
        file = str(disk).replace(",", ",,")
        command += ["-drive", f"id=d{number},if=none,format=raw,cache=unsafe,file={file}"]
        command += ["-device", f"nvme-ns,drive=d{number},nsid={number}"]
    timeout_s = SOAK_TIMEOUT_S if name == "soaked" else BOOT_TIMEOUT_S
    try:
        subprocess.run(command, stdin=subprocess.DEVNULL, timeout=timeout_s, check=True)
    except subprocess.SubprocessError as error:
        raise Failure(f"the virtual machine did not finish: {error}") from None


def fetch_results(name: str, disk: Path) -> ElementTree.Element:
    text = run("debugfs", "-R", f"cat {name}.xml", disk)
    if not text:
        raise Failure("the virtual machine stopped before its tests had ended")
    return ElementTree.fromstring(text)


def add_lintian(results: ElementTree.Element, lintian: Future[None]) -> None:
    case = add_case(results, "test_lintian_accepts_the_package")
    if failure := lintian.exception():
        print(failure)
        ElementTree.SubElement(case, "failure", message=str(failure))


def run_tests(options: argparse.Namespace, rest: list[str], results: ElementTree.Element) -> None:
    cache = options.cache_dir.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch, ThreadPoolExecutor() as aside:
        packaging = aside.submit(lambda: options.package or package.build(cache / "package"))
        system = obtain(cache, options.release)
        # This host's lintian knows only its own release's rules.
        lint = package.lint if options.release == host_release() else lambda _: None
        lintian = aside.submit(lint, packaging.result())
        payload, root_disk, disk = (Path(scratch, name) for name in ("payload", "root", "disk"))
        fill_payload(payload, options.build_dir, packaging.result(), rest)
        for name in extras.PACKAGES.keys() & (options.boot or ()):
            extras.pack(extras.PACKAGES[name], system.root_disk, payload / f"{name}.tar")
        if options.upgrade_from:
            add_earlier_release(payload, cache, options.upgrade_from)
        make_disk(payload, disk)
        copy_as_partition(system.root_disk, root_disk)
        for name in ["upgraded"] if options.upgrade_from else options.boot or USUAL_BOOTS:
            boot(name, system.kernel, [root_disk, disk])
            results.extend(fetch_results(name, disk))
        if lint is package.lint:
            add_lintian(results, lintian)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("--build-dir", type=Path, default="build")
    parser.add_argument("--cache-dir", type=Path, default="build-dev/vm")
    parser.add_argument("--junitxml", type=Path, default=os.devnull)
    parser.add_argument("--boot", choices=list(BOOTS)[:-1], action="append", help="only these")
    parser.add_argument("--release", default=host_release(), help="of Debian, such as trixie")
    parser.add_argument("--package", type=Path, help="install this, and build none")
    parser.add_argument("--upgrade-from", metavar="COMMIT", help="test only an upgrade from it")
    parser.add_argument("--list-programs", action="store_true", help="that --build-dir must have")
    options, pytest_arguments = parser.parse_known_args()
    if options.list_programs:
        print(*PROGRAMS)
        return 0
    if options.release != host_release() and not options.package:
        parser.error("another release needs a --package and a --build-dir that were built on it")
    results = ElementTree.Element("testsuites")
    try:
        if obstacle := find_obstacle():
            print(f"skipped: {obstacle}")
            ElementTree.SubElement(add_case(results, "all"), "skipped", message=obstacle)
        else:
            run_tests(options, pytest_arguments, results)
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    finally:
        ElementTree.ElementTree(results).write(options.junitxml)
    return 1 if results.findall(".//failure") or results.findall(".//error") else 0


if __name__ == "__main__":
    sys.exit(main())
