"""Debian's packages that only one boot needs."""

import tempfile
from pathlib import Path

from system import run

PACKAGES = {
    "engine": ("podman", "crun", "netavark"),
    "soaked": ("nginx", "postgresql", "gunicorn"),
}


def pack(packages: tuple[str, ...], root_disk: Path, archive: Path) -> None:
    """Makes a tar file of the packages, and of those that they need and the machine lacks."""
    with tempfile.TemporaryDirectory(dir=root_disk.parent) as scratch:
        status, tree = Path(scratch, "status"), Path(scratch, "tree")
        status.write_text(run("debugfs", "-R", "cat /var/lib/dpkg/status", root_disk))
        options = f"-oDir::State::status={status}", "-oDir::Cache::pkgcache="
        plan = run("apt-get", "-s", *options, "--no-install-recommends", "install", *packages)
        names = [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]
        run("apt-get", "download", *names, cwd=Path(scratch))
        for package in Path(scratch).glob("*.deb"):
            run("dpkg-deb", "--extract", package, tree)
        run("tar", "-cf", archive, "--exclude=./usr/share/doc", "-C", tree, ".")
