"""The configuration file: its errors, its standing sessions, its limits and its reload."""

import os
import signal

import pytest

from harness import BUILD, Daemon, assert_whole, run, wait_until

NAME = f"stand{os.getpid()}"


def check(path, status):
    return run(BUILD / "perfd", "--check-config", "--config", path, status=status)


def reload(daemon, text, done):
    daemon.config.write_text(text)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: done({s["name"]: s for s in daemon.call("List")["sessions"]}), "it reloads")


@pytest.mark.parametrize(
    "text, line, cause",
    [
        ("keep = 1h\n", 1, "[daemon]"),
        ("[daemon]\n\nmax-sise = 1G\n", 3, "max-size"),
        ("[daemon]\nmax-size = lots\n", 2, "lots"),
        ("[daemon]\nadmin-group = no-such-group\n", 2, "no-such-group"),
        ("[daemon]\njust words\n", 2, "NAME = VALUE"),
        ("[sessions]\n", 1, "[session NAME]"),
        ("[session ../up]\nall = yes\n", 1, "../up"),
        ("# empty\n[session a]\n[session b]\ncomm = x\n", 2, "say what"),
        ("[session a]\ncomm = x\n[session A]\ncomm = y\n", 3, "twice"),
        ("[session a]\ncomm = x\nkeep = 10\n", 3, "10"),
        ("[session a]\nfrequency = 0\ncomm = x\n", 2, "from 1"),
        ("[session a]\ncomm = x\nstacks = lbr\n", 3, "dwarf"),
        ("[session a]\ncomm = x\nkeep = 1M\n", 3, "minutes or months"),
        ("[daemon]\nmax-size = 0\n", 2, "delete every session's history"),
        ("[session a]\ncomm = x\nmax-size = 0\n", 3, "data is deleted must be from 64"),
        ("[daemon]\nmax-size = 10\n", 2, "the least is 64"),
        ("[daemon]\nuser-max-size = 0\n", 2, "delete"),
        ("[daemon]\nsnapshots = 0\n", 2, "delete"),
        ("[daemon]\nsnapshots-max-size = 0\n", 2, "delete"),
        ("[daemon]\nmax-frequency = 0\n", 2, "refuse every session"),
        ("[session a]\ncount = cs\ncount = page-falts\ncomm = x\n", 3, "mean 'page-faults'"),
        ("[session a]\ncomm = x\nevent = cpu-clok\n", 3, "mean 'cpu-clock'"),
        ("[session a]\ncomm = \u201cx, y\n", 2, "stray quote"),
        ('[session a]\ncomm = "x" "y"\n', 2, "stray quote"),
        ('[session a]\ncomm = ["x", "y"]\n', 2, "brackets"),
        ("[session a]\ncomm = x; y\n", 2, "semicolons"),
        ("[session a] keep = 1h\ncomm = x\n", 1, "line of its own"),
        ("[trigger t]\nsession = a\nwhen = cpu > 9% for 200ms\n", 3, "the least is 'for 1s'"),
        ("[trigger t]\nsession = a\nwhen = page-falts > 9/s\n", 3, "mean 'page-faults'"),
        (
            "[trigger t]\nwhen = faults > 9/s\nsession = a\n[session a]\ncomm = x\ncount = cs\n",
            2,
            "count = faults",
        ),
    ],
)
def test_a_bad_file_names_its_line(directory, text, line, cause):
    path = directory / "perfd.conf"
    path.write_text(text)
    said = check(path, status=1).stderr
    assert f"{path}:{line}:" in said and cause in said


def test_other_spellings_mean_the_same(directory):
    text = f'\ufeff[ Session "web" ]  # ours\r\n  COMM = "{NAME}" , b{NAME}\r\n\tMax_Size=1 GB ; ok'
    with Daemon(directory, config=text) as daemon:
        session = daemon.session("web")
        assert (session["comms"], session["max_size_bytes"]) == ([NAME, f"b{NAME}"], 2**30)


@pytest.mark.parametrize(
    "line",
    [
        'comm = "{0}", "{0} #2"',
        "comm = \u201c{0}\u201d,\u00a0\u2018{0} #2\u2019,  # pasted",
        "\u00a0comm\u00a0=\u2003{0}\u200b\rcomm: '{0}\u00a0#2'",
        'comm = "{0}, {0} #2"',
    ],
)
def test_quotes_and_pasted_blanks_are_no_part_of_a_name(directory, puppet, line):
    puppet.ask("rename", 0, NAME.encode().hex())
    with Daemon(directory, config=f"[session web]\n{line.format(NAME)}\n") as daemon:
        session = daemon.session("web")
        assert (session["comms"], session["processes"]) == ([NAME, f"{NAME} #2"], 1)


def test_names_without_a_comma_between_them_get_a_warning(directory):
    path = directory / "perfd.conf"
    path.write_text('[session a]\ncomm = "w x"\ncomm = y\u00a0z\n')
    (warning,) = check(path, status=0).stderr.splitlines()
    assert ':3: "y z" is taken as one name' in warning


def test_a_trigger_on_an_undeclared_session_gets_a_warning(directory):
    path = directory / "perfd.conf"
    path.write_text("[session web]\ncomm = x\n[trigger t]\nsession = web.\nwhen = cpu > 1%\n")
    assert "not declared; did you mean 'web'?" in check(path, status=0).stderr


def test_a_session_faster_than_the_files_own_limit_is_refused(directory):
    path = directory / "perfd.conf"
    path.write_text("[session a]\ncomm = x\n[daemon]\nmax-frequency = 50\n")
    assert "[session a] samples at 99 Hz" in check(path, status=1).stderr


def test_a_standing_session_records_through_restarts_and_reloads(directory, puppet):
    web = f"[session web]\ncomm = {NAME}\nfrequency = 499\n"
    with Daemon(directory, config=web) as daemon:
        puppet.ask("rename", 0, NAME.encode().hex())
        puppet.ask("first", 150)
        assert_whole(daemon.stacks("web"), "main", "spin_first")
        own = daemon.attach(puppet)

        broken = f"[session broken]\ncomm = {NAME}\nevent = teapots\n"
        reload(daemon, web + broken, lambda sessions: "broken" in sessions)
        assert daemon.session("broken")["state"] == "failed"
        assert "teapots" in daemon.session("broken")["reason"]
        assert daemon.json("report", "web")["quality"]["gaps"] == []

        reload(daemon, web + "keep = 2h\n", lambda s: s["web"]["keep_ns"] == 7200 * 10**9)
        assert daemon.json("report", own)["quality"]["gaps"] == []
        daemon.stop()
        daemon.start()
        puppet.ask("second", 150)
        assert {"spin_first", "spin_second"} <= set(daemon.samples_by("web", "sym"))
        causes = [gap["cause"] for gap in daemon.json("report", "web")["quality"]["gaps"]]
        assert causes == ["new settings", "daemon restart"]

        reload(daemon, "", lambda sessions: sessions["web"]["state"] == "stopped")
        assert daemon.session(own)["state"] == "recording"


def test_a_bad_reload_leaves_the_old_settings_running(directory, puppet):
    log = directory / "log"  # capfd loses a line that is written while it is being read
    text = f"[daemon]\nmax-frequency = 100\n[session web]\ncomm = {NAME}\n"
    with Daemon(directory, config=text, wrapper=("sh", "-c", 'exec "$@" 2>"$0"', log)) as daemon:
        reload(daemon, "[daemon]\nnonsense = 1\n", lambda _: ":2:" in log.read_text())
        assert daemon.session("web")["state"] == "recording"
        assert "max-frequency" in daemon.perfctl("attach", puppet.pid, "-F", 101, status=1).stderr


@pytest.mark.parametrize(
    "setting, gaps",
    [("count = page-falts", []), ("event = msr/tsc/", ["new settings that failed"])],
    ids=["found beforehand", "found at the start"],
)
def test_settings_that_cannot_start_leave_the_session_recording(
    directory, puppet, capfd, setting, gaps
):
    if gaps and not os.path.exists("/sys/bus/event_source/devices/msr/events/tsc"):
        pytest.skip("this machine lacks msr/tsc/, which can be counted but not sampled")
    web = f"[session web]\ncomm = {NAME}\nfrequency = 499\n"
    puppet.ask("rename", 0, NAME.encode().hex())
    with Daemon(directory, config=web) as daemon:
        puppet.ask("first", 100)
        text = f"{web}keep = 1s\n{setting}\n[session later]\ncomm = {NAME}\n"
        reload(daemon, text, lambda sessions: "later" in sessions)
        session = daemon.session("web")
        assert (session["state"], session["keep_ns"]) == ("recording", 24 * 3600 * 10**9)
        assert "keeps its earlier settings" in capfd.readouterr().err
        puppet.ask("second", 100)
        assert {"spin_first", "spin_second"} <= set(daemon.samples_by("web", "sym"))
        assert [gap["cause"] for gap in daemon.json("report", "web")["quality"]["gaps"]] == gaps


def test_a_condition_that_cannot_fire_leaves_the_trigger_armed(directory):
    text = f"[session web]\ncomm = {NAME}\ncount = yes\n[trigger t]\nsession = web\nwhen = "
    with Daemon(directory, config=text + "faults > 9/s") as daemon:
        daemon.config.write_text(text + "page-falts > 9/s\n[trigger u]\nsession=x\nwhen=cpu>1%")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: len(daemon.call("Triggers")["triggers"]) == 2, "it reloads")
        trigger = daemon.call("Triggers")["triggers"][0]
        assert (trigger["when"], trigger["state"]) == ("faults > 9/s", "armed")


def test_an_events_own_rate_obeys_the_limit(directory, puppet):
    with Daemon(directory, config="[daemon]\nmax-frequency = 100\n") as daemon:
        for event in "cpu-clock/freq=101/", "task-clock/period=9999999/":
            said = daemon.perfctl("attach", puppet.pid, "-e", event, status=1).stderr
            assert "max-frequency" in said
        daemon.perfctl("attach", puppet.pid, "-e", "cpu-clock/period=10000000/,faults/period=1/")


@pytest.mark.mostly_waits
def test_the_total_size_takes_the_oldest_slices_and_never_the_last(directory, puppet):
    with Daemon(directory, config="") as daemon:
        session = daemon.attach(puppet)
        puppet.ask("first", 100)
        daemon.stop()
        daemon.config.write_text("[daemon]\nmax-size = 64k\n")
        for path in (daemon.state_dir / "sessions" / session / "slices").iterdir():
            path.write_bytes(path.read_bytes() + bytes(1 << 20))
        daemon.start()
        puppet.ask("second", 100)
        wait_until(lambda: "spin_first" not in daemon.samples_by(session, "sym"), "it is trimmed")
        assert "spin_second" in daemon.samples_by(session, "sym")
