"""What depends most on the kernel's version, on the one that Debian ships."""

from harness import BUILD, assert_whole, run
from machine import checks, sysctl


def test_mapped_files_are_found_in_every_case():
    result = run(BUILD / "tests/unit/test_locate")
    assert "SKIPPED" not in result.stdout, result.stdout


def test_hardware_events_are_not_shown_as_zero_without_a_pmu(service, puppet):
    session = service.attach(puppet, "--count=task-clock,cycles", frequency_hz=99)
    puppet.ask("first", 50)
    (row,) = service.json("stat", session, "--by", "total")["rows"]
    assert row["counts"]["cycles"] == {"missing": "not_supported"}
    assert "not supported" in service.perfctl("stat", session).stdout


def test_with_kernel_addresses_hidden_user_code_is_named_and_the_rest_explained(daemon, puppet):
    with sysctl("kernel.kptr_restrict", 2):
        session = daemon.attach(puppet, frequency_hz=99)
        puppet.ask("recursive", 300)
        puppet.ask("kernel", 300)
        assert_whole(daemon.stacks(session), "_start", "main", "recurse", "spin_leaf")
        report = daemon.json("report", session, "--limit", 0)
        doctor = checks(daemon.json("doctor"))["kallsyms"]
    in_kernel = [row for row in report["events"][0]["rows"] if row["dso"].startswith("[kernel")]
    assert report["quality"]["unnamed_samples"] >= sum(row["samples"] for row in in_kernel) > 0
    assert any("kptr_restrict" in file["cause"] for file in report["quality"]["unnamed_files"])
    assert doctor["verdict"] == "limited" and "kptr_restrict" in doctor["cure"]
