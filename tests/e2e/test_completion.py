"""Completion, by pressing Tab in real shells."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from harness import BUILD, PATIENCE_S, ROOT, run

BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
SHELLS = {
    "bash": (["bash", "--norc"], f". {BASH_COMPLETION}; . {ROOT}/client/completion/perfctl.bash"),
    "zsh": (
        ["zsh", "-f"],
        f"cp {ROOT}/client/completion/perfctl.zsh _perfctl; fpath=($PWD $fpath); bindkey -e; "
        "autoload compinit; compinit -u -D",
    ),
}
COMPLETIONS = {
    "snaps": "snapshot",
    "help doct": "help doctor",
    "report --chil": "report --children",
    "report -n 5 webs": "report -n 5 webshop",
    "--json stop webs": "--json stop webshop",
    "report --sort comm,cgr": "report --sort comm,cgroup",
    "report --sort=ds": "report --sort=dso",
    "stat --by thr": "stat --by thread",
    "export -f fol": "export -f folded",
    "attach --stacks dw": "attach --stacks dwarf",
    "attach --uid roo": "attach --uid root",
    "attach -e task-cl": "attach -e task-clock",
    "report -i incid": "report -i incident.perfd",
    "report --input=incid": "report --input=incident.perfd",
    "run -F 99 sha256su": "run -F 99 sha256sum",
    "stat -- cat incid": "stat -- cat incident.perfd",
    "trigger snaps": "trigger snapshots",
    "trigger webs": "trigger webshop",
    "trigger list webs": "trigger list webshop",
    "trigger remove webs": "trigger remove webshop-cpu",
    "watch --topic lo": "watch --topic loss",
    "list webs": "list webs",
}

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


@pytest.fixture(params=SHELLS)
def press_tab(request, daemon, directory):
    """A function from what is typed after "perfctl" to what the line then holds."""
    command, setup = SHELLS[request.param]
    if not shutil.which(command[0]) or not os.path.exists(BASH_COMPLETION):
        pytest.skip(f"{command[0]} or bash-completion is not installed")
    ours, theirs = pty.openpty()
    path = f"{BUILD}:{os.environ['PATH']}"
    environment = {**daemon.environment, "PATH": path, "HOME": str(directory), "TERM": "xterm"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shell = subprocess.Popen(["setsid", "-c", *command], cwd=directory, env=environment, **streams)

    def enter(keys):
        os.write(ours, f"{keys}\n".encode())
        screen = b""
        while not (said := re.search(rb"<<(.*)>>\r", screen)):
            assert select.select([ours], [], [], PATIENCE_S)[0], screen
            screen += os.read(ours, 4096)
        return said[1].decode()

    try:
        enter(f"{setup}; say() {{ echo '<'\"<$*>\"'>'; }}; say ready")
        yield lambda typed: enter(f"perfctl {typed}\t\x01say ").removeprefix("perfctl ")
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


def test_tab_completes_every_kind_of_word(press_tab, daemon, directory, puppet):
    daemon.attach(puppet, "--name", "webshop")
    daemon.call("Trigger", when="cpu > 150%")
    (directory / "incident.perfd").touch()
    assert {typed: press_tab(typed) for typed in COMPLETIONS} == COMPLETIONS


def test_it_offers_all_that_help_lists_and_needs_no_daemon(directory):
    def perfctl(*words):
        return run(BUILD / "perfctl", *words, env={"PERFD_SOCKET": directory / "none"}).stdout

    def offered(*words):
        return {line.split("\t")[0] for line in perfctl("__complete", *words).splitlines()[1:]}

    listed = perfctl("help").split("Commands:\n")[1].split("\n\n")[0]
    assert offered("") == {line.split()[0] for line in listed.splitlines()}
    for command in offered(""):
        options = re.findall(r"^  (?:-\w, |    )(--[\w-]+)", perfctl("help", command), re.MULTILINE)
        assert offered(command, "-") == set(options)
    assert offered("report", "") == set()
