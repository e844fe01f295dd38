"""The live view, on a real screen."""

import json
import re

from harness import wait_until
from terminal import HOSTILE_NAMES, Tmux, needs_tmux, run_as_hostile_names, width

QUICK = "--interval", "100ms"
RESTORED = "exit 0, terminal restored"


@needs_tmux
def test_keys_sort_filter_and_open_callers_and_callees(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("first", 300)
    puppet.ask("second", 100)
    with Tmux(daemon, "top", session, "--last", "1h", *QUICK) as screen:
        screen.wait_for(r"\[live\]", r"File\n.* spin_first .*\n.* spin_second ")
        screen.press("s")
        screen.wait_for("by children", r"(?s) main .* spin_first ")
        screen.press("/", "RUN_SECx", "BSpace", "Enter")
        screen.wait_for("1 function with 'RUN_SEC'", "run_second", without="spin_first")
        screen.press("Enter")
        screen.wait_for(r"from +serve .*\n.* run_second .*\n.*calls +spin_second")
        screen.press("Enter")
        screen.wait_for("callees of serve", "from +main", "calls +run_first", "calls +run_second")
        screen.press("BSpace", "BSpace", "BSpace")
        screen.wait_for("spin_first", without="with '|callees")
        screen.press("t")
        screen.wait_for(rf"100.0% .* {puppet.pid} +puppet")
        screen.press("Enter")
        screen.wait_for(rf"in thread {puppet.pid} \(puppet\)", "spin_first")
        screen.press("?")
        screen.wait_for("step back or forward")
        screen.press("x", "q")
        screen.wait_for(RESTORED)


@needs_tmux
def test_it_pauses_steps_back_and_outlives_the_daemon(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("first", 100)
    daemon.perfctl("mark", "between")
    puppet.ask("second", 100)
    puppet.ask("mangled", 100)
    with Tmux(daemon, "top", session, "--at", "between", "--for", "100ms", *QUICK) as screen:
        screen.wait_for(r"\[paused\]", without="spin_first")
        screen.press("Left", *["+"] * 20)
        screen.wait_for(r"\[paused\]", "spin_first", without="spin_second|shop::")
        screen.press("p")
        screen.wait_for(r"\[live\]", "spin_first", "shop::")

        daemon.kill()
        screen.wait_for(r"\[no daemon\]", "trying again", "spin_first")
        daemon.start()
        screen.wait_for(r"\[live\]", "daemon restart")
        with daemon.paused():
            screen.wait_for("Waiting for the answer")
            screen.press("q")
            screen.wait_for(RESTORED)


@needs_tmux
def test_any_name_stays_text_at_any_size(daemon, puppet, directory):
    session = daemon.attach(puppet)
    run_as_hostile_names(puppet, 50)
    daemon.perfctl("snapshot", session, "-o", directory / "file")
    with Tmux(daemon, "top", "-i", directory / "file", "--threads", NO_COLOR="1") as screen:
        shown = screen.wait_for(*(re.escape(f"  {name}") + "$" for name in HOSTILE_NAMES.values()))
        assert not re.search(r"\x1b\[[\d;]*3[0-7]m", screen.tmux("capture-pane", "-p", "-e"))
        screen.resize(1, 1)
        screen.press("End", "?", "x", "PPage", "/", "日本", "Enter")
        screen.resize(22, 3)
        (_, row) = screen.wait_for("Command\n.*日本", without="lines").strip("\n").split("\n")
        assert width(row) <= 22
        screen.resize(100, 30)
        screen.press("Escape")
        screen.wait_for(re.escape(shown))


@needs_tmux
def test_a_session_of_its_own_goes_with_it(daemon, puppet):
    puppet.send("first", 10**6)
    with Tmux(daemon, "top", "-p", puppet.pid, *QUICK) as screen:
        screen.wait_for("spin_first")
        screen.press("C-c")
        screen.wait_for(RESTORED)
    assert not daemon.call("List")["sessions"]
    with Tmux(daemon, "top", "-p", puppet.pid, *QUICK) as screen:
        screen.wait_for("spin_first")
    wait_until(lambda: not daemon.call("List")["sessions"], "a hangup removes the session")


def test_off_a_terminal_it_prints_plain_refreshes(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("first", 100)
    plain = daemon.perfctl("top", session, "--last", "1h", "--refreshes", 3, *QUICK).stdout
    assert plain.count("spin_first") == 3 and "\x1b" not in plain
    daemon.perfctl("stop", session)
    (line,) = daemon.perfctl("top", session, "--json").stdout.splitlines()
    expected = daemon.rows(session, "--children", "--sort", "dso,sym")
    assert json.loads(line)["events"][0]["rows"] == expected


def test_callers_and_callees_agree_with_the_folded_stacks(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("recursive", 200)
    daemon.perfctl("stop", session)
    stacks = [(stack[1:], samples) for stack, samples in daemon.stacks(session)]
    rows = daemon.rows(session, "--children", "--sort", "dso,sym")
    period = rows[0]["children"] // max(
        sum(samples for stack, samples in stacks if rows[0]["sym"] in stack), 1
    )
    for row in filter(lambda row: row["dso"].endswith("puppet"), rows):
        function = {"dso": row["dso"], "sym": row["sym"]}
        calls = daemon.call("Report", session=session, calls_of=function)["events"][0]["calls"]
        assert calls["function"] == row
        for side, order in ("callers", -1), ("callees", 1):
            expected = {}
            for stack, samples in stacks:
                frames = [frame.removesuffix("_[k]") for frame in stack][::order]
                for name in {b for a, b in zip(frames, frames[1:]) if a == row["sym"]}:
                    expected[name] = expected.get(name, 0) + samples * period
            assert {entry["sym"]: entry["children"] for entry in calls[side]} == expected
