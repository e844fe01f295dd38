"""Builds the Debian package as a stranger would: in a clone, away from the checkout."""

import os
import shutil
from pathlib import Path

from system import run

ROOT = Path(__file__).resolve().parents[2]


def clone(directory: Path) -> Path:
    """Of the files as they are now, committed or not. The checkout's own history is not used."""
    origin, source = directory / "origin.git", directory / "perfd"
    run("git", "init", "--bare", origin)
    git = "git", f"--git-dir={origin}", f"--work-tree={ROOT}"
    run(*git, "add", "--all", cwd=ROOT)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
    run(*git, *identity, "commit", "--no-verify", "--no-gpg-sign", "-m", "The tree under test")
    run("git", "clone", origin.as_uri(), source)
    return source


def check_out(directory: Path, commit: str) -> Path:
    source = directory / "perfd"
    source.mkdir(parents=True)
    git = "git", "-c", f"safe.directory={ROOT}"
    run(*git, "archive", f"--output={source}/source.tar", commit, cwd=ROOT)
    run("tar", "-xf", "source.tar", cwd=source)
    return source


def build(directory: Path, commit: str | None = None) -> Path:
    """Of the working tree, or of an earlier commit. Leaves only packages in `directory`, so that
    nothing can depend on the source."""
    shutil.rmtree(directory, ignore_errors=True)
    source = check_out(directory, commit) if commit else clone(directory)
    jobs = len(os.sched_getaffinity(0))
    options = (
        f"DEB_BUILD_OPTIONS=noautodbgsym parallel={jobs}",
        # Without any optimization, emulation would lose more time than the compiler saves.
        "DEB_CFLAGS_APPEND=-Og -g0",
        "DPKG_DEB_COMPRESSOR_TYPE=gzip",
    )
    run("env", *options, "dpkg-buildpackage", "--build=binary", "--no-sign", cwd=source)
    shutil.rmtree(source)
    shutil.rmtree(directory / "origin.git", ignore_errors=True)
    (package,) = directory.glob("perfd_*.deb")
    return package


def lint(package: Path) -> None:
    run("lintian", "--allow-root", "--fail-on", "error,warning", package)
