"""Containers of a real engine, from an image that is made here."""

import re
import shutil
from pathlib import Path

import pytest

from harness import WORKLOADS, Workload, run

PODMAN = "/usr/bin/podman", "--cgroup-manager=cgroupfs", "--events-backend=none"
INSIDE = "/only-inside/puppet"


@pytest.fixture(scope="module", autouse=True)
def image(tmp_path_factory):
    run("tar", "-xf", "/payload/engine.tar", "--keep-directory-symlink", "-C", "/")
    run("modprobe", "overlay")
    scratch = tmp_path_factory.mktemp("image")
    libraries = re.findall(r"/\S+", run("ldd", WORKLOADS / "puppet").stdout)
    for source, path in [(WORKLOADS / "puppet", INSIDE), *zip(libraries, libraries)]:
        copy = Path(f"{scratch}/tree{path}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    run("tar", "-cf", scratch / "image.tar", "-C", scratch / "tree", ".")
    run(*PODMAN, "import", scratch / "image.tar", "localhost/puppet")


def start(name, *options):
    options = "-i", "--network=none", "--pull=never", f"--name={name}", *options
    return Workload(*PODMAN, "run", *options, "localhost/puppet", INSIDE)


def test_containers_are_found_by_name_and_id_and_give_lines(service):
    service.perfctl("attach", "--all", "--name", "everything", "-F", 29)
    service.perfctl("attach", "--container", "web", "--name", "one", "-F", 29)
    web, db = start("web"), start("db", "--rm")
    web.ask("first", 500)
    db.ask("second", 500)
    db.finish()

    assert service.samples_by("everything", "container", "--sym", "spin_first").keys() == {"web"}
    assert service.samples_by("everything", "container", "--sym", "spin_second").keys() == {"db"}
    assert service.samples_by("one", "container").keys() == {"web"}
    short_id = run(*PODMAN, "inspect", "--format={{.Id}}", "web").stdout[:12]
    taken = service.json("report", "everything", "--service", short_id)["services"][0]
    assert (taken["kind"], taken["matches"]) == ("container", ["web"])
    assert "the nearest: web" in service.perfctl("attach", "--container", "wep").stderr

    ask_lines = "everything", "--container", "web", "--sym", "spin_first", "--sort", "srcline"
    lines = service.rows(*ask_lines)
    assert lines and all(re.search(r"\.[ch]:\d+$", row["srcline"]) for row in lines)
    web.finish()
    assert service.rows(*ask_lines) == lines
    run(*PODMAN, "rmi", "--force", "localhost/puppet")
    assert "container that has ended" in str(service.json("report", *ask_lines)["quality"])
