"""Cgroups below the benchmark's own, in the unified hierarchy or a controller's older one."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

UNIFIED = ""
LIMIT_FILES = {
    "cpu": ("cpu.max", "cpu.cfs_quota_us"),
    "memory": ("memory.max", "memory.limit_in_bytes"),
}


def own_directory(controller: str) -> Path:
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    paths = {name: path for _, names, path in lines for name in names.split(",")}
    hierarchy = controller if controller in paths else UNIFIED
    for mount in Path("/proc/self/mounts").read_text().splitlines():
        _, point, kind, options, *_ = mount.split()
        if kind == "cgroup" and hierarchy in options.split(","):
            return Path(point + paths[hierarchy])
        if kind == "cgroup2" and hierarchy == UNIFIED:
            return Path(point + paths[hierarchy])
    raise FileNotFoundError("no cgroup file system is mounted")


@contextlib.contextmanager
def made(name: str, controller: str) -> Iterator[Path]:
    """Named as a unit is, so that perfd takes what runs in it for one service."""
    directory = own_directory(controller) / f"bench{os.getpid()}-{name}.service"
    directory.mkdir(exist_ok=True)
    try:
        yield directory
    finally:
        deadline = time.monotonic() + 10
        while directory.exists():
            if not (directory / "cgroup.procs").read_text() or time.monotonic() > deadline:
                directory.rmdir()
            time.sleep(0.02)


def obstacle(controller: str) -> str:
    """Why this machine gives no cgroup with that controller, or nothing if it does."""
    try:
        with made("probe", controller) as directory:
            if controller and not any((directory / n).exists() for n in LIMIT_FILES[controller]):
                return f"{directory.parent} does not hand down the {controller} controller"
    except OSError as error:
        return f"no cgroup can be made: {error}"
    return ""


def keep_priority(directory: Path) -> None:
    """A cgroup with the CPU controller competes by its weight, whatever its tasks' nice values."""
    factor = 1.25 ** -os.nice(0)
    for name, usual in ("cpu.weight", 100), ("cpu.shares", 1024):
        if (directory / name).exists():
            (directory / name).write_text(str(round(usual * factor)))


def set_limit(directory: Path, controller: str, value: int | None) -> None:
    """Microseconds in each 100 ms for the CPU, and bytes for memory. None lifts the limit."""
    unified, older = (directory / name for name in LIMIT_FILES[controller])
    if unified.exists():
        unified.write_text(str(value or "max"))
    else:
        older.write_text(str(value or -1))
