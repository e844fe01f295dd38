"""Cgroups as a target, as a sort key and as the source of a trigger's pressure."""

import os
from pathlib import Path

import pytest

from harness import Daemon, VarlinkError, run, wait_until

ROOT = Path("/sys/fs/cgroup")
# The last begins with the letters of the first, and is not inside it.
GROUPS = "shop", "shop/cart", "shopping"


@pytest.fixture(scope="module", autouse=True)
def groups():
    for group in GROUPS:
        (ROOT / group).mkdir()


def move(workload, group):
    (ROOT / group / "cgroup.procs").write_text(str(workload.pid))


def attach(service, *target):
    return service.json("attach", *target)["session"]["name"]


def test_a_cgroup_covers_its_subtree_and_nothing_else(service, launch):
    puppets = {group: launch("puppet") for group in GROUPS}
    for group, puppet in puppets.items():
        move(puppet, group)
    session = attach(service, "--cgroup", "/sys/fs/cgroup/shop/")
    for puppet in puppets.values():
        puppet.ask("first", 200)
    child = int(puppets["shop/cart"].ask("child", 200))

    expected = {puppets["shop"].pid, puppets["shop/cart"].pid, child}
    assert service.samples_by(session, "pid").keys() == expected


def test_a_task_is_recorded_only_while_it_is_in_the_cgroup(service, puppet):
    session = attach(service, "--cgroup", "/shop")
    puppet.ask("first", 200)
    move(puppet, "shop/cart")
    puppet.ask("recursive", 300)
    move(puppet, "shopping")
    puppet.ask("second", 200)

    service.assert_whole(session, "_start", "main", "run_recursive", "spin_leaf")
    assert not service.samples_by(session, "sym").keys() & {"spin_first", "spin_second"}
    wait_until(lambda: not service.json("threads", session)["threads"], "it has left the map")
    assert service.session(session)["state"] == "recording"


def test_samples_carry_the_cgroup_that_their_task_was_in(service, puppet):
    move(puppet, "shop")
    session = attach(service, puppet.pid)
    puppet.ask("first", 200)
    (ROOT / "shop/made later").mkdir()
    move(puppet, "shop/made later")
    puppet.ask("second", 200)
    move(puppet, "")
    (ROOT / "shop/made later").rmdir()

    rows = service.rows(session, "--sort", "cgroup,sym", "--sym", "spin_*")
    assert {(row["cgroup"], row["sym"]) for row in rows if row["sym"].startswith("spin_")} == {
        ("/shop", "spin_first"),
        ("/shop/made later", "spin_second"),
    }


def contained(directory, *options):
    """A daemon in a cgroup namespace whose root is /shop, as a container engine would start it."""
    mount = "umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && shift && exec"
    enter = f"echo $$ >{ROOT}/shop/cgroup.procs && exec unshare --cgroup --mount"
    inside = "sh", "-c", f'{mount} /usr/sbin/perfd "$@"', "sh"
    return Daemon(directory, wrapper=("sh", "-c", f'{enter} "$@"', "sh", *options, *inside))


def test_a_cgroup_namespace_that_hides_the_machines_cgroups_is_refused_with_the_cure(tmp_path):
    with contained(tmp_path) as daemon:
        for target in {"cgroups": ["/shopping"]}, {"units": ["dbus"]}:
            with pytest.raises(VarlinkError, match="--cgroupns=host"):
                daemon.call("Start", **target)


def test_a_containers_own_cgroups_go_by_their_paths_in_it(tmp_path):
    daemon = contained(tmp_path, "--pid", "--kill-child", "--mount-proc")
    daemon.start()
    try:
        daemon.call("Start", cgroups=["/later"], name="later", stacks="none")
        (ROOT / "shop/later").mkdir()
        first = Path(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children").read_text()
        # From within a namespace, the kernel moves only a task that is below its root already.
        enter = f'echo $$ >{ROOT}/shop/cgroup.procs && exec nsenter --all --target "$@"'
        spin = "ulimit -t 1 && { sh -c 'while :; do :; done'; exit 124; }"
        move_in = f"echo $$ >{ROOT}/later/cgroup.procs && {spin}"
        run("sh", "-c", enter, "sh", first.strip(), "sh", "-c", move_in, status=124)
        assert daemon.samples_by("later", "cgroup").keys() == {"/later"}
    finally:
        daemon.kill()


def test_a_trigger_reads_the_pressure_of_its_own_sessions_cgroup(service, launch):
    def snapshots():
        return service.call("KeptSnapshots")["snapshots"]

    for group in "shop", "shopping":
        session = attach(service, "--cgroup", f"/{group}", "--stacks", "none", "-F", 1)
        service.perfctl("trigger", session, "--when", "psi.cpu > 20%", "--name", group)
    for rival in launch("puppet"), launch("puppet"):
        move(rival, "shop/cart")
        os.sched_setaffinity(rival.pid, {0})
        rival.send("first", 10**6)

    (firing,) = wait_until(snapshots, "one fires")
    assert firing["trigger"] == "shop" and "pressure of the cgroup" in firing["cause"]
    service.call("Stop", session=firing["session"])
    wait_until(lambda: snapshots()[0]["state"] == "kept", "its snapshot is kept")
    assert [trigger["firings"] for trigger in service.call("Triggers")["triggers"]] == [1, 0]
