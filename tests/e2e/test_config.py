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


def test_a_bad_reload_leaves_the_old_settings_running(directory, puppet, capfd):
    text = f"[daemon]\nmax-frequency = 100\n[session web]\ncomm = {NAME}\n"
    with Daemon(directory, config=text) as daemon:
        reload(daemon, "[daemon]\nnonsense = 1\n", lambda _: ":2:" in capfd.readouterr().err)
        assert daemon.session("web")["state"] == "recording"
        assert "max-frequency" in daemon.perfctl("attach", puppet.pid, "-F", 101, status=1).stderr


def test_the_total_size_takes_the_oldest_slices_and_never_the_last(directory, puppet):
    with Daemon(directory, config="") as daemon:
        session = daemon.attach(puppet)
        puppet.ask("first", 100)
        daemon.stop()
        daemon.config.write_text("[daemon]\nmax-size = 1\n")
        daemon.start()
        puppet.ask("second", 100)
        wait_until(lambda: "spin_first" not in daemon.samples_by(session, "sym"), "it is trimmed")
        assert "spin_second" in daemon.samples_by(session, "sym")
