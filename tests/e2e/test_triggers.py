"""Triggers, their snapshots, and the stream of events."""

import json
import os
import resource
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    BUILD,
    PATIENCE_S,
    WORKLOADS,
    Daemon,
    VarlinkError,
    Workload,
    need_connector,
    now_usec,
    run,
    wait_until,
)

# Nobody else on the machine has these.
ALICE, BOB = (3_000_000 + 3 * os.getpid() + n for n in range(2))


def credentials(uid):
    return {"user": uid, "group": uid, "extra_groups": []}


class Watcher:
    """`perfctl watch --json`, from the moment that it is listening."""

    def __init__(self, daemon, *arguments, program=BUILD / "perfctl", **options):
        command = [program, "watch", "--json", *arguments]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, bufsize=0, env=daemon.environment, **options
        )
        self.seen, self.pending = [], b""
        assert self.next()["kind"] == "watching"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()

    def next(self):
        while b"\n" not in self.pending:
            assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], self.seen[-5:]
            chunk = self.process.stdout.read(4096)
            assert chunk, "watch has exited"
            self.pending += chunk
        line, self.pending = self.pending.split(b"\n", 1)
        self.seen.append(json.loads(line))
        return self.seen[-1]

    def until(self, kind, **fields):
        while not {"kind": kind, **fields}.items() <= self.next().items():
            pass
        return self.seen[-1]


def add(daemon, session, when, *options):
    return daemon.json("trigger", session, "--when", when, "--after", "0s", *options)["trigger"]


def snapshots(daemon):
    return daemon.json("trigger", "snapshots")["snapshots"]


def triggers(daemon):
    return {trigger["name"]: trigger for trigger in daemon.json("trigger", "list")["triggers"]}


def kept(daemon, count=1):
    def listed():
        done = [snapshot for snapshot in snapshots(daemon) if snapshot["state"] != "pending"]
        assert all(snapshot["state"] == "kept" for snapshot in done), done
        return len(done) >= count and done

    return wait_until(listed, f"{count} snapshots are kept")


def functions_in(daemon, number):
    path = daemon.socket.parent / "fetched.perfd"
    daemon.perfctl("trigger", "fetch", number, "-o", path)
    report = daemon.json("report", "-i", path, "--sort", "sym", "--limit", 0)
    return {row["sym"] for row in report["events"][0]["rows"]}


def test_cpu_use_fires_and_its_snapshot_has_the_lead_up_and_outlives_the_session(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("first", 100)
    add(daemon, session, "cpu > 150%", "--name", "never")
    with Watcher(daemon, "--topic", "trigger") as watcher:
        name = add(daemon, session, " CPU>2 % for 1s")["name"]
        puppet.send("second", 10**6)
        firing = watcher.until("firing")["snapshot"]
        snapshot = watcher.until("snapshot")["snapshot"]
    assert (firing["trigger"], firing["when"]) == (name, "cpu > 2% for 1s")
    assert snapshots(daemon) == [snapshot] and snapshot["state"] == "kept"
    listed = triggers(daemon)
    assert (listed[name]["state"], listed["never"]["state"]) == ("cooling", "armed")
    assert "cpu > 2% for 1s" in daemon.perfctl("trigger").stdout

    daemon.perfctl("remove", session)
    assert triggers(daemon) == {}
    assert {"spin_first", "spin_second"} <= functions_in(daemon, snapshot["id"])
    assert name in daemon.perfctl("marks", "-i", daemon.socket.parent / "fetched.perfd").stdout
    assert "CPU use was" in daemon.perfctl("trigger", "snapshots").stdout
    daemon.perfctl("trigger", "delete", snapshot["id"])
    assert not list((daemon.state_dir / "snapshots").iterdir())


def test_a_counters_rate_fires(daemon, counted):
    session = daemon.attach(counted, "--count")
    add(daemon, session, "page-faults > 100/s")
    add(daemon, session, "page-faults > 100m/s")
    wait_until(lambda: counted.ask("faults", 500) and snapshots(daemon), "it fires")
    assert [snapshot["when"] for snapshot in kept(daemon)] == ["page-faults > 100/s"]


@pytest.mark.skipif(not Path("/proc/pressure/cpu").exists(), reason="the kernel has no PSI")
def test_pressure_fires(daemon, launch):
    rivals = launch("puppet"), launch("puppet")
    add(daemon, daemon.attach(rivals[0]), "psi.cpu > 0.1%")
    for rival in rivals:
        os.sched_setaffinity(rival.pid, {max(os.sched_getaffinity(0))})
        rival.send("first", 10**6)
    assert "cpu pressure of the host" in kept(daemon)[0]["cause"]


def test_the_crash_that_ends_a_session_is_kept_at_once(daemon, puppet):
    session = daemon.attach(puppet)
    need_connector()
    add(daemon, session, "signal TERM")
    daemon.perfctl("trigger", session, "--when", "signal KILL", "--after", "1h")
    puppet.ask("first", 100)
    puppet.process.kill()
    (snapshot,) = kept(daemon)
    assert snapshot["cause"] == f"process {puppet.pid} (puppet) was killed by signal KILL"
    assert "the session ended" in snapshot["reason"]
    assert "spin_first" in functions_in(daemon, snapshot["id"])


def test_a_crash_that_ends_the_session_is_a_finding_that_fires_at_its_own_time(daemon, launch):
    puppet = launch("puppet", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)))
    session = daemon.attach(puppet)
    need_connector()
    add(daemon, session, "regression", "--name", "never")
    add(daemon, session, "exit", "--name", "died")
    puppet.ask("first", 100)
    before = now_usec()
    puppet.process.send_signal(signal.SIGSEGV)
    (snapshot,) = kept(daemon)
    assert snapshot["trigger"] == "died" and "SIGSEGV" in snapshot["cause"]
    assert snapshot["fired_usec"] >= before
    assert "spin_first" in functions_in(daemon, snapshot["id"])


def test_the_cool_down_and_the_cap_hold_across_a_restart_and_a_crash(directory, puppet, launch):
    victims = [launch("puppet") for _ in range(3)]
    with Daemon(directory, config="[daemon]\nsnapshots = 2\n") as daemon:
        daemon.perfctl("attach", puppet.pid, *(victim.pid for victim in victims), "--name", "s")
        need_connector()
        add(daemon, "s", "signal TERM", "--name", "calm")
        victims[0].process.terminate()
        kept(daemon)
        daemon.kill()
        daemon.start()
        assert triggers(daemon)["calm"]["state"] == "cooling"
        victims[1].process.terminate()
        wait_until(lambda: triggers(daemon)["calm"]["skipped"] == 1, "the signal is skipped")
        assert triggers(daemon)["calm"]["firings"] == 1

        for name in "a", "b":
            daemon.perfctl("trigger", "s", "--when", "sigkill", "--name", name, "--after", "1h")
        victims[2].process.kill()
        wait_until(lambda: len(snapshots(daemon)) == 3, "both have fired")
        assert "still being recorded" in daemon.perfctl("trigger", "delete", 2, status=1).stderr
        daemon.stop()
        daemon.start()
        assert [(s["id"], s["trigger"]) for s in kept(daemon, 2)] == [(2, "a"), (3, "b")]
        daemon.perfctl("trigger", "remove", "A")
        assert set(triggers(daemon)) == {"calm", "b"}


def test_a_declared_trigger_fires_follows_reloads_and_logs(directory, launch, capfd):
    comm = f"trig{os.getpid()}"
    session = f"[session web]\ncomm = {comm}\n"
    trigger = "[Trigger idle]\r\nsession = web\r\nwhen = CPU < 5%\r\nafter = 0s\r\n"
    with Daemon(directory, config=session + trigger) as daemon:
        launch("puppet").ask("rename", 0, comm)
        assert kept(daemon)[0]["trigger"] == "idle" and triggers(daemon)["idle"]["declared"]
        daemon.config.write_text(session)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: not triggers(daemon), "the trigger has gone")
        assert len(snapshots(daemon)) == 1
    log = capfd.readouterr().err
    assert "the trigger idle (cpu < 5%) fired" in log and "kept snapshot 1" in log

    daemon.config.write_text(session + trigger.replace("5%", "5"))
    result = run(BUILD / "perfd", "--check-config", "--config", daemon.config, status=1)
    assert "perfd.conf:5: the number needs a unit" in result.stderr


def test_mistakes_are_refused_with_their_cure(daemon, puppet):
    daemon.attach(puppet, "--name", "web")
    for arguments, status, words in [
        (["web"], 2, "--when"),
        (["lst"], 2, "list"),
        (["web", "--when", "cpu"], 2, "quotes"),
        (["web", "--when", "page-faults > 5/s"], 1, "--count=page-faults"),
        (["web", "--when", "page-falts > 5/s"], 2, "page-faults"),
        (["web", "--when", "cpu > 1%", "--after", "2h"], 2, "--after"),
        (["wob", "--when", "cpu > 1%"], 1, "web"),
        (["remove", "nope"], 1, "no trigger nope"),
        (["fetch", "7", "-o", daemon.socket.parent / "none"], 1, "no snapshot 7"),
    ]:
        assert words in daemon.perfctl("trigger", *arguments, status=status).stderr
    assert "web" in daemon.perfctl("watch", "wob", status=1).stderr
    with pytest.raises(VarlinkError, match="more"):
        daemon.call("Watch")
    assert triggers(daemon) == {}


def test_watch_tells_of_sessions_and_processes(daemon, puppet):
    with Watcher(daemon) as watcher:
        session = daemon.attach(puppet)
        need_connector()
        watcher.until("session", session=session, state="recording")
        child = int(puppet.ask("child", 1))
        watcher.until("start", pid=child, parent_pid=puppet.pid, comm="puppet")
        watcher.until("exit", pid=child, exit_status=0)
        puppet.process.terminate()
        watcher.until("exit", pid=puppet.pid, signal="TERM")
        watcher.until("session", state="stopped")
        daemon.perfctl("remove", session)
        watcher.until("session", state="removed")
        assert len(watcher.seen) == 7
        daemon.stop()
        assert watcher.process.wait(PATIENCE_S) == 3


def test_watch_tells_of_every_lost_sample(daemon, puppet):
    session = daemon.attach(puppet, frequency_hz=5000)
    with Watcher(daemon, "--topic", "loss,session") as watcher:
        with daemon.paused():
            puppet.ask("deep", 700)  # which fills the ring
        watcher.until("loss")
        daemon.perfctl("stop", session)
        watcher.until("session", state="stopped")
    losses = [event["loss"] for event in watcher.seen if event["kind"] == "loss"]
    told = sum(loss["count"] for loss in losses if loss["what"] == "samples")
    assert told == daemon.json("report", session)["quality"]["lost_samples"] > 0


def test_a_slow_watcher_is_told_how_much_it_missed(daemon, puppet):
    for _ in range(8):  # each session has its own event for a process
        daemon.attach(puppet, "--stacks", "none", frequency_hz=1)
    with Watcher(daemon, "--topic", "process") as slow:
        slow.process.send_signal(signal.SIGSTOP)
        puppet.ask("churn", 1200)
        slow.process.send_signal(signal.SIGCONT)
        accounted = 0
        while accounted < 8 * 2 * 1200:
            accounted += slow.next().get("count", 1)
    assert accounted == 8 * 2 * 1200
    assert any(event["kind"] == "missed" for event in slow.seen)


def test_a_user_sees_only_their_own_triggers_snapshots_and_events(directory, puppet):
    directory.chmod(0o755)
    for program in BUILD / "perfctl", WORKLOADS / "puppet":
        shutil.copy(program, directory)

    def perfctl(uid, *arguments, status=0):
        options = {"env": daemon.environment, "cwd": "/", **credentials(uid)}
        result = run(directory / "perfctl", *arguments, "--json", status=status, **options)
        return result.stderr if status else json.loads(result.stdout)

    with Daemon(directory, config="[daemon]\nuser-triggers = 1\n") as daemon:
        daemon.socket.chmod(0o666)
        with (
            Workload(directory / "puppet", **credentials(ALICE)) as alices,
            Watcher(daemon, program=directory / "perfctl", **credentials(BOB)) as bobs,
        ):
            add(daemon, daemon.attach(puppet), "cpu < 50%", "--name", "roots")
            perfctl(ALICE, "attach", alices.pid, "--name", "hers")
            adding = "trigger", "hers", "--when", "cpu < 50%", "--after", "0s"
            perfctl(ALICE, *adding)
            assert "user-triggers" in perfctl(ALICE, *adding, status=1)
            alices.ask("child", 1)
            numbers = {snapshot["trigger"]: snapshot["id"] for snapshot in kept(daemon, 2)}

            assert [t["name"] for t in perfctl(ALICE, "trigger")["triggers"]] == ["hers-cpu"]
            fetched = perfctl(ALICE, "trigger", "fetch", "-o", "/dev/null")["snapshot"]
            assert perfctl(ALICE, "trigger", "snapshots")["snapshots"] == [fetched]
            assert fetched["id"] == numbers["hers-cpu"]
            assert perfctl(BOB, "trigger", "snapshots")["snapshots"] == []
            for arguments in adding, ("watch", "hers"), ("trigger", "remove", "hers-cpu"):
                assert "there is no" in perfctl(BOB, *arguments, status=1)
            for number in numbers.values():
                for action in ("fetch", "-o", "/dev/null"), ("delete",):
                    assert "no snapshot" in perfctl(BOB, "trigger", *action, number, status=1)

            perfctl(BOB, "attach", "--uid", BOB, "--name", "his")
            assert bobs.next()["session"] == "his"

            daemon.config.write_text("[trigger hers-cpu]\nsession = his\nwhen = cpu > 9 cores\n")
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda: triggers(daemon)["hers-cpu"]["declared"], "perfd.conf has the name")


def test_nothing_wakes_for_a_trigger_or_a_watcher_while_no_session_records(daemon, puppet):
    session = daemon.attach(puppet)
    add(daemon, session, "cpu > 150%")

    def switches():
        statuses = Path(f"/proc/{daemon.process.pid}/task").glob("*/status")
        return [line for path in statuses for line in path.open() if "ctxt_switches" in line]

    def sleeps_through_two_polls():
        before = switches()
        time.sleep(1.1)  # the span that is observed, not a wait for something
        return switches() == before

    with Watcher(daemon):
        daemon.perfctl("stop", session)
        assert triggers(daemon)[f"{session}-cpu"]["state"] == "waiting"
        wait_until(sleeps_through_two_polls, "the daemon sleeps")
