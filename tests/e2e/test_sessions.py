"""The life of a session."""

from harness import assert_whole, assert_within_sampling_error, stolen_ns, wait_until


def spinners(daemon, session):
    return {name for name in daemon.samples_by(session, "sym") if name.startswith("spin_")}


def test_attach_says_what_it_covers_and_what_to_type_next(daemon, puppet):
    result = daemon.perfctl("attach", puppet.pid)
    said = result.stdout + result.stderr
    assert str(puppet.pid) in said and "perfctl snapshot" in said

    (session,) = daemon.json("list")["sessions"]
    defaults = {"name": "puppet", "events": ["cpu-clock"], "frequency_hz": 99, "stacks": "dwarf"}
    assert {key: session[key] for key in defaults} == defaults


def test_sessions_on_different_targets_keep_apart_and_share_rings(daemon, launch):
    one, two = launch("puppet"), launch("puppet")
    first = daemon.attach(one)
    rings = daemon.call("Status")["rings"]
    second = daemon.attach(two)
    assert first != second
    assert daemon.call("Status")["rings"] == rings

    one.send("first", 150)
    two.ask("second", 150)
    one.receive()
    assert spinners(daemon, first) == {"spin_first"}
    assert spinners(daemon, second) == {"spin_second"}
    assert daemon.json("report")["session"] == second


def test_sessions_on_one_target_each_sample_at_their_own_rate(daemon, puppet):
    sessions = {hz: daemon.attach(puppet, frequency_hz=hz) for hz in (199, 499)}
    stolen_before_ns = stolen_ns()
    true_ns = int(puppet.ask("first", 600))
    slack_ns = stolen_ns() - stolen_before_ns
    for hz, session in sessions.items():
        sampled_ns = sum(daemon.samples_by(session, "pid").values()) * 1e9 / hz
        assert_within_sampling_error(sampled_ns, true_ns, hz, slack_ns, f"at {hz} Hz")


def test_stopping_one_session_leaves_the_other_recording(daemon, puppet):
    stopped, kept = daemon.attach(puppet), daemon.attach(puppet)
    puppet.ask("first", 100)
    daemon.perfctl("stop", stopped)
    puppet.ask("second", 100)
    daemon.perfctl("stop", stopped)
    assert spinners(daemon, stopped) == {"spin_first"}
    assert spinners(daemon, kept) == {"spin_first", "spin_second"}


def test_a_session_stops_with_its_last_task_and_its_data_outlives_the_daemon(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("first", 150)
    puppet.finish()
    daemon.wait_until_stopped(session)
    stacks = daemon.stacks(session)
    assert_whole(stacks, "main", "spin_first")

    daemon.stop()
    daemon.start()
    assert daemon.session(session)["state"] == "stopped"
    assert daemon.stacks(session) == stacks


def test_sigterm_writes_out_what_a_live_session_has_recorded(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("first", 150)
    daemon.stop()
    assert not daemon.socket.exists()
    daemon.start()
    assert_whole(daemon.stacks(session), "main", "spin_first")


def test_what_was_answered_is_still_there_after_a_crash(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("first", 150)
    answered = daemon.samples_by(session, "sym")["spin_first"]
    daemon.kill()
    daemon.start()
    assert daemon.samples_by(session, "sym")["spin_first"] == answered


def test_a_session_with_a_duration_stops_by_itself(daemon, puppet):
    daemon.wait_until_stopped(daemon.attach(puppet, "--for", "200ms"))


def test_nothing_is_sampled_once_no_session_records(daemon, puppet):
    session = daemon.attach(puppet)
    assert daemon.json("status")["rings"] > 0
    daemon.perfctl("stop", session)
    wait_until(lambda: daemon.json("status")["rings"] == 0, "the rings are closed")


def test_remove_deletes_a_session_for_good(daemon, puppet):
    session = daemon.attach(puppet, "--name", "doomed")
    puppet.ask("first", 50)
    daemon.perfctl("remove", session)
    daemon.perfctl("report", session, status=1)
    daemon.stop()
    assert not list(daemon.state_dir.rglob("*doomed*"))
    daemon.start()
    assert daemon.json("list")["sessions"] == []
