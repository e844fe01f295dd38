"""Containers' names, read through the service's sandbox from state that is written here."""

import json
from pathlib import Path

ID = "c0ffee" + "1" * 58


def test_a_container_has_its_name_and_a_user_cannot_take_it(service, launch):
    state = Path("/var/lib/docker/containers", ID)
    state.mkdir(mode=0o700, parents=True)
    (state / "config.v2.json").write_text(json.dumps({"Name": "/web"}))
    real, forged = launch("puppet"), launch("puppet")
    both = service.json("attach", real.pid, forged.pid)["session"]["name"]
    by_name = service.json("attach", "--container", "web")["session"]["name"]
    for puppet, path in (real, "docker"), (forged, "user.slice/user-65534.slice"):
        cgroup = Path("/sys/fs/cgroup", path, ID)
        cgroup.mkdir(parents=True)
        (cgroup / "cgroup.procs").write_text(str(puppet.pid))
        puppet.ask("first", 200)

    rows = service.rows(both, "--sym", "spin_first", "--sort", "container,pid")
    expected = {("web", real.pid), (f"{ID[:12]}@65534", forged.pid)}
    assert {(row["container"], row["pid"]) for row in rows} == expected
    assert service.samples_by(both, "pid", "--container", ID[:6]).keys() == {real.pid}
    assert service.samples_by(by_name, "pid").keys() == {real.pid}
