"""Makes the virtual machine's kernel and root disk, of some release of Debian.

By default that is the host's own, so that programs built on the host run in it. The result is kept
as a disk image and not as a tree, whose owners, devices and set-id programs would not be safe in a
user's build directory.
"""

import hashlib
import os
import platform
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

PACKAGES = "systemd", "systemd-sysv", "kmod", "mount", "python3-pytest", "libcmocka0"
# What the package depends on beyond those, since the machine has no network.
LIBRARIES = (
    "libcurl4", "libdw1", "libjson-c5", "libncursesw6", "libuv1", "libxxhash0",
    "libzydis4.0", "libbpf1", "libcapstone4", "libmicrohttpd12",
)
# Those that have another name in a later release.
RENAMED = {"trixie": {"libzydis4.0": "libzydis4.1", "libcapstone4": "libcapstone5"}}
KERNEL_PACKAGE = "linux-image-cloud-amd64"
# The cloud kernel has the NVMe driver and ext4 built in, so it needs no initrd. Later kernels
# number the disks in the order of their answers, so the root is a partition, which has a fixed id.
DISK_ID = 0x70657266
ROOT_DEVICE = f"PARTUUID={DISK_ID:08x}-01"
PARTITION_START = 1 << 20
COMMAND_TIMEOUT_S = 900
TESTS_UNIT = """\
[Unit]
After=multi-user.target
FailureAction=poweroff-force

[Service]
ExecStartPre=mount --mkdir LABEL=payload /payload
ExecStart=/payload/tests/guest/boot.sh
StandardOutput=file:/dev/ttyS0
"""
# Starting any program is slow under emulation, so the machine boots with little but these.
BOOT_UNITS = (
    "sys-kernel-tracing.mount", "systemd-journald.service", "systemd-journald.socket",
    "systemd-sysctl.service", "systemd-tmpfiles-setup.service",
)


class Failure(Exception):
    pass


class System(NamedTuple):
    kernel: Path
    root_disk: Path


def run(*command: str | Path, cwd: Path | None = None) -> str:
    result = subprocess.run(
        command,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT_S,
    )
    if result.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def make_disk(tree: Path, disk: Path) -> None:
    """The file is sparse, so its size costs nothing."""
    options = "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-L", tree.name
    run("mke2fs", *options, "-d", tree, disk, "2G")


def copy_as_partition(image: Path, disk: Path) -> None:
    """Puts a master boot record before it, whose one partition is of the type Linux."""
    sectors = PARTITION_START // 512, image.stat().st_size // 512
    disk.write_bytes(struct.pack("<440xI2x4xB3xII48xH", DISK_ID, 0x83, *sectors, 0xAA55))
    options = "bs=64K", "conv=sparse,notrunc", f"seek={PARTITION_START >> 16}"
    run("dd", f"if={image}", f"of={disk}", *options)
    os.truncate(disk, PARTITION_START + image.stat().st_size)


def host_release() -> str:
    return platform.freedesktop_os_release().get("VERSION_CODENAME", "")


def apt_options_for(release: str, state: Path) -> list[str]:
    """Fetches that release's lists into `state`, and leaves the host's as they are."""
    (state / "partial").mkdir(parents=True)
    sources = state.with_suffix(".list")
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    sources.write_text(f"deb [signed-by={keyring}] {find_mirror()} {release} main\n")
    options = [f"-oDir::Etc::SourceList={sources}", "-oDir::Etc::SourceParts=-"]
    options += f"-oDir::State::Lists={state}", "-oDir::State::status=/dev/null"
    options += "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="
    run("apt-get", *options, "update")
    return options


def find_mirror() -> str:
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise Failure("apt has no source for Debian; add one and run apt-get update")
    return mirrors[0]


def add_kernel(release: str, tree: Path, scratch: Path) -> Path:
    """Unpacks the package, since installing it would want an initrd and a boot loader."""
    apt = [] if release == host_release() else apt_options_for(release, scratch / "apt")
    dependencies = run("apt-cache", *apt, "depends", KERNEL_PACKAGE)
    package = re.search(r"Depends: (linux-image-(\S+))", dependencies)
    if not package:
        raise Failure(f"apt does not say which kernel {KERNEL_PACKAGE} stands for")
    run("apt-get", *apt, "download", package[1], cwd=scratch)
    unpacked = scratch / "kernel"
    run("dpkg-deb", "--extract", next(scratch.glob("*.deb")), unpacked)
    shutil.move(next(unpacked.glob("**/lib/modules")), tree / "usr/lib")
    run("chroot", tree, "depmod", package[2])
    return unpacked / f"boot/vmlinuz-{package[2]}"


def shorten_boot(tree: Path) -> None:
    shutil.rmtree(tree / "usr/lib/systemd/system-generators")
    for units in "etc/systemd/system", "usr/lib/systemd/system":
        for link in (tree / units).glob("*.target.wants/*"):
            if link.name not in BOOT_UNITS:
                link.unlink()


def build(release: str, system: System, scratch: Path) -> None:
    # Old lists can name a kernel that the mirror has dropped. Some other source may well fail.
    subprocess.run(["apt-get", "update", "-qq"], capture_output=True, timeout=COMMAND_TIMEOUT_S)
    tree = scratch / "tree"
    names = [RENAMED.get(release, {}).get(name, name) for name in PACKAGES + LIBRARIES]
    options = ["--mode=root", "--variant=essential", f"--include={','.join(names)}"]
    options += "--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/locale/*"
    # It takes a third of debootstrap's CPU time. In a namespace, its mounts cannot outlive it.
    run("unshare", "--mount", "mmdebstrap", *options, release, tree, find_mirror())
    shorten_boot(tree)
    (tree / "etc/systemd/system/tests.service").write_text(TESTS_UNIT)
    run("chroot", tree, "systemctl", "add-wants", "multi-user.target", "tests.service")
    run("chroot", tree, "systemd-machine-id-setup")
    (tree / "etc/hostname").write_text("guest\n")
    add_kernel(release, tree, scratch).rename(system.kernel)
    make_disk(tree, scratch / "disk")
    (scratch / "disk").rename(system.root_disk)


def obtain(cache: Path, release: str) -> System:
    """Builds the system, unless `cache` has one that this very recipe made."""
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    system = System(cache / "vmlinuz", cache / f"{release}-{recipe}.ext4")
    if not system.root_disk.exists():
        print(f"building a Debian {release} system in {cache}", flush=True)
        cache.mkdir(parents=True, exist_ok=True)
        for stale in cache.glob("*.ext4"):
            stale.unlink()
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            build(release, system, Path(scratch))
    return system
