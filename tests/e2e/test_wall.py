"""Wall time, against what the workload measures itself."""

import json

import pytest

from harness import now_usec, stolen_ns, wait_until

pytestmark = pytest.mark.source("bpf", "perf")

STATES = "running", "runnable", "blocked"


@pytest.fixture
def waiter(launch):
    return launch("waiter")


def wall_by(daemon, session, key, *options):
    return {row[key]: row for row in daemon.rows(session, "--wall", "--sort", key, *options)}


def is_asleep(workload, tid):
    with open(f"/proc/{workload.pid}/task/{tid}/stat") as stat:
        return stat.read().rsplit(") ", 1)[1][0] == "S"


def hang(waiter):
    tid = int(waiter.ask("hang"))
    wait_until(lambda: is_asleep(waiter, tid), "the thread sleeps")
    return tid


@pytest.mark.parametrize("rounds, unit_usec", [(2, 110_000), (60, 3000)])
def test_planted_waits_show_under_their_callers(daemon, waiter, rounds, unit_usec):
    session = daemon.attach(waiter, "--off-cpu", frequency_hz=99)
    truth_ns = json.loads(waiter.ask("rounds", rounds, unit_usec))
    reply = daemon.json("report", session, "--wall", "--children", "--sort", "sym", "--limit", 0)
    rows = {row["sym"]: row for row in reply["events"][0]["rows"]}
    # Without BPF, other tasks' switches may use up the budget for stacks, as the answer then says.
    unsure_ns = reply["quality"]["borrowed_ns"] + rows.get("[unknown]", {}).get("self", 0)
    # Some kernels hide the odd switch, which costs one wait its stack.
    unsure_ns += min(rows.get("[no stack]", {}).get("children", 0), 3000 * unit_usec)
    for caller, true_ns in truth_ns.items():
        row = rows.get(caller, dict.fromkeys(("children", *STATES), 0))
        assert abs(row["children"] - true_ns) <= 0.05 * true_ns + 15e6 + unsure_ns, caller
        # On a busy machine, each wait for a CPU can be longer than the one that was planted.
        assert row["blocked"] > 0.5 * min(true_ns, rounds * unit_usec * 1000) - unsure_ns
        assert sum(row[state] for state in STATES) == row["children"]


@pytest.mark.source("bpf")
def test_a_bystanders_switches_do_not_take_the_stacks_of_a_target(daemon, waiter, launch):
    session = daemon.attach(waiter, "--off-cpu", frequency_hz=99)
    launch("waiter").send("turns", 10**9, 1000)

    def is_mostly_exact():
        since_usec = now_usec()
        truth_ns = json.loads(waiter.ask("rounds", 50, 3000))
        reply = daemon.call(
            "Report", session=session, wall=True, children=True, since_usec=since_usec
        )
        rows, quality = {row["sym"]: row for row in reply["events"][0]["rows"]}, reply["quality"]
        shown_ns = {caller: rows.get(caller, {}).get("children", 0) for caller in truth_ns}
        return shown_ns == pytest.approx(truth_ns, rel=0.05) and quality["borrowed_ns"] < 10**8

    wait_until(is_mostly_exact, "the waits have their own stacks")


def test_a_threads_states_sum_to_the_window(daemon, waiter):
    session = daemon.attach(waiter, "--off-cpu", frequency_hz=99)
    since_usec = now_usec()
    waiter.ask("rounds", 2000, 20)
    until_usec = now_usec()
    whole = daemon.json("report", session, "--wall", "--tid", waiter.pid)
    assert whole["events"][0]["total"] == pytest.approx(whole["recorded_ns"], rel=0.002)

    def total_ns(since, until):
        window = {"since_usec": since, "until_usec": until, "tids": [waiter.pid]}
        return daemon.call("Report", session=session, wall=True, **window)["events"][0]["total"]

    middle_usec = (since_usec + until_usec) // 2
    halves_ns = total_ns(since_usec, middle_usec), total_ns(middle_usec, until_usec)
    assert halves_ns[0] == pytest.approx((middle_usec - since_usec) * 1000, rel=0.002)
    assert sum(halves_ns) == total_ns(since_usec, until_usec)


def test_a_preempted_thread_is_runnable_and_not_blocked(daemon, waiter):
    session = daemon.attach(waiter, "--off-cpu", frequency_hz=99)
    slack_ns = -stolen_ns()
    truth = json.loads(waiter.ask("compete", 500))
    slack_ns += stolen_ns() + 0.05 * truth["wall_ns"]
    row = wall_by(daemon, session, "tid")[truth["tid"]]
    assert row["running"] == pytest.approx(truth["cpu_ns"], abs=slack_ns)
    assert row["runnable"] > 0.5 * truth["cpu_ns"] > row["blocked"]
    assert wall_by(daemon, session, "sym", "--children")["compete"]["runnable"] > 0


@pytest.mark.parametrize("asleep_at_attach", [False, True])
def test_a_hung_thread_counts_up_to_now_under_its_stack(daemon, waiter, asleep_at_attach):
    tid = hang(waiter) if asleep_at_attach else None
    session = daemon.attach(waiter, "--off-cpu")
    tid = tid or hang(waiter)
    since_usec = now_usec()
    waiter.ask("rounds", 1, 200_000)
    reply = daemon.call(
        "Report", session=session, wall=True, children=True, tids=[tid], since_usec=since_usec
    )
    (row,) = (row for row in reply["events"][0]["rows"] if row["sym"] == "hang_for_good")
    assert row["blocked"] == pytest.approx((reply["window"]["until_usec"] - since_usec) * 1000)
    assert reply["quality"]["truncated_stacks"] == 0


@pytest.mark.source(None)
def test_exports_and_snapshot_files_have_the_same_wall_time(daemon, waiter, directory):
    session = daemon.attach(waiter, "--off-cpu")
    waiter.ask("rounds", 1, 150_000)
    daemon.perfctl("stop", session)
    report = daemon.json("report", session, "--wall", "--limit", 0)
    total_ns = report["events"][0]["total"]

    stacks = daemon.stacks(session, "--wall")
    assert sum(usec for _, usec in stacks) == pytest.approx(total_ns / 1000, abs=len(stacks))
    assert any("take_a_nap" in stack and stack[-1] == "[blocked]" for stack, _ in stacks)
    lines = daemon.perfctl("export", session, "--wall", "--format", "jsonl").stdout.splitlines()
    assert sum(json.loads(line)["period"] for line in lines) == total_ns
    assert "[blocked]" in daemon.perfctl("flame", session, "--wall", "-f", "svg", "-o", "-").stdout

    daemon.perfctl("snapshot", session, "-o", directory / "saved")
    saved = daemon.json("report", "-i", directory / "saved", "--wall", "--limit", 0)
    assert saved["events"] == report["events"]


def test_waits_do_not_show_in_cpu_time_and_need_asking_for(daemon, waiter):
    assert "context switch" in daemon.perfctl("attach", waiter.pid, "--off-cpu").stdout
    plain = daemon.attach(waiter)
    waiter.ask("rounds", 5, 20_000)
    assert daemon.json("report", "waiter")["events"][0]["total"] < 10**8
    assert "--off-cpu" in daemon.perfctl("report", plain, "--wall", status=1).stderr
