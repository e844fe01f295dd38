"""What docs/kernels.md says, with the kernel's later features taken away."""

import re

import pytest

from debug_files import Program, hottest, record
from harness import ROOT, WORKLOADS, Daemon
from programs import need_to_run

OPTIONAL = {"PERF_SAMPLE_CGROUP": 507, "STATX_MNT_ID": 508, "PERF_FORMAT_LOST": 600}


def pretending(version):
    preload = f"LD_PRELOAD={WORKLOADS / 'old_kernel.so'}"
    return "env", preload, f"PRETEND_LINUX={version}", "ASAN_OPTIONS=verify_asan_link_order=0"


def kernel_check(daemon):
    return next(check for check in daemon.call("Doctor")["checks"] if check["name"] == "kernel")


def test_the_oldest_kernel_gives_names_and_counts(directory, puppet):
    program = Program(directory)
    program.install(program.path.parent / "server.debug")
    with Daemon(directory, wrapper=pretending(503)) as daemon:
        assert hottest(daemon, record(daemon, program.path)) == "churn"
        session = daemon.attach(puppet, "--count=task-clock", "--off-cpu")
        puppet.ask("first", 100)
        assert "spin_first" in daemon.samples_by(session, "sym", "--wall")
        assert daemon.json("stat", session)["rows"][0]["counts"]["task-clock"]["value"] > 0


@pytest.mark.parametrize("version", [503, 507, 508])
def test_doctor_names_each_feature_that_the_manual_says_is_lost(directory, version):
    with Daemon(directory, wrapper=pretending(version)) as daemon:
        check = kernel_check(daemon)
    lost = {name for name, since in OPTIONAL.items() if since > version}
    assert check["verdict"] == "limited"
    assert lost <= set(re.findall(r"without (\w+)", check["finding"]))
    manual = (ROOT / "docs/kernels.md").read_text()
    assert all(f"| {OPTIONAL[n] // 100}.{OPTIONAL[n] % 100} | `{n}` |" in manual for n in lost)


@pytest.mark.parametrize(
    "wrapper, cause",
    [
        (pretending(419), "PERF_RECORD_KSYMBOL; use Linux 5.3"),
        (pretending(502), "pidfd_open; use Linux 5.3"),
        (("unshare", "--time", "--monotonic=100", "env"), "time namespace"),
    ],
)
def test_where_nothing_can_be_recorded_attach_and_doctor_say_why(directory, puppet, wrapper, cause):
    if wrapper[0] == "unshare":
        need_to_run("time namespaces", *wrapper, "grep", "-q", "100", "/proc/self/timens_offsets")
    with Daemon(directory, wrapper=wrapper) as daemon:
        assert cause in daemon.perfctl("attach", puppet.pid, status=1).stderr
        check = kernel_check(daemon)
    assert check["verdict"] == "failed" and cause in check["cure"]
