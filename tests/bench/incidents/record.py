"""Records incidents, and the same servers without any, as copies of their sessions."""

import contextlib
import functools
import itertools
import math
import random
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rig

from .catalog import Incident
from .plants import Stage
from .server import Server, under_load
from .servers import SERVERS
from .truth import Truth

RECORDING_S = 30
# The servers that are recorded together draw one slot each, so that their incidents take turns.
SLOTS_S, JITTER_S = (9, 15, 21), 2
DETAILED, SPARSE = ("-F99", "--off-cpu"), ("-F19",)
# The quiet load is steady for a third of the time, and then follows a sine.
SWING, SWING_PERIOD_S = 0.3, 600


def now_usec() -> int:
    return time.time_ns() // 1000


@contextlib.contextmanager
def sessions(
    daemon: rig.Daemon, arguments: dict[str, list[str]], copies: dict[str, Path]
) -> Iterator[None]:
    """All are stopped before any is saved, since saving takes a CPU from the servers."""
    for name in arguments:
        daemon.perfctl("attach", "--name", name, *arguments[name])
    yield
    for name in arguments:
        daemon.perfctl("stop", name)
    for name in arguments:
        shutil.rmtree(copies[name], ignore_errors=True)
        shutil.copytree(daemon.sessions_dir / name, copies[name])


@contextlib.contextmanager
def started(build_dir: Path, kinds: list[type[Server]], seed: str) -> Iterator[
    tuple[rig.Daemon, list[Server]]
]:
    """The daemon has met the servers' files, so that their first stacks are whole."""
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(rig.daemon(build_dir))
        servers = []
        for kind in kinds:
            servers.append(stack.enter_context(under_load(kind, seed)))
            daemon.perfctl("attach", str(servers[-1].supervisor_pid), f"--name=first-{kind.name}")
        time.sleep(5)
        for kind in kinds:
            daemon.perfctl("stop", f"first-{kind.name}")
        yield daemon, servers


def act_after(delay_s: float, act: Callable[[], None]) -> tuple[int, int]:
    time.sleep(delay_s)
    since_usec = now_usec()
    act()
    return since_usec, now_usec()


def record_together(
    daemon: rig.Daemon, turn: list[tuple[Server, Incident]], copies: dict[str, Path], seed: str
) -> None:
    times = random.Random(f"{seed} {[incident.name for _, incident in turn]}")
    delays_s = [slot + times.uniform(0, JITTER_S) for slot in times.sample(SLOTS_S, len(turn))]
    with contextlib.ExitStack() as stack:
        stages, actions = [], []
        for server, incident in turn:
            mark = functools.partial(mark_session, daemon, incident.name)
            stages.append(Stage(server, [server.supervisor_pid], mark))
            actions.append(stack.enter_context(incident.plant(stages[-1])))
        time.sleep(1)
        arguments = {
            incident.name: [*map(str, stage.pids), *(SPARSE if incident.is_sparse else DETAILED)]
            for stage, (_, incident) in zip(stages, turn)
        }
        with sessions(daemon, arguments, copies), ThreadPoolExecutor(len(turn)) as pool:
            intervals = pool.map(act_after, delays_s, actions)
            time.sleep(RECORDING_S)
    for (_, incident), (since_usec, until_usec) in zip(turn, intervals):
        if incident.kind == "regression":
            until_usec = now_usec()
        truth = Truth(tuple(incident.kinds.split()), incident.cause, since_usec, until_usec)
        truth.save(copies[incident.name].with_suffix(".json"))


def mark_session(daemon: rig.Daemon, session_name: str, mark: str) -> None:
    daemon.perfctl("mark", mark, session_name)


def record_incidents(
    build_dir: Path, incidents: list[Incident], copies: dict[str, Path], seed: str
) -> None:
    """Each truth is saved beside its recording, once that is complete."""
    kinds = [kind for kind in SERVERS if any(i.server is kind for i in incidents)]
    for first in range(0, len(kinds), len(SLOTS_S)):
        with started(build_dir, kinds[first:][: len(SLOTS_S)], seed) as (daemon, servers):
            queues = [[(s, i) for i in incidents if i.server is type(s)] for s in servers]
            for turn in itertools.zip_longest(*queues):
                record_together(daemon, list(filter(None, turn)), copies, seed)


def record_quiet(build_dir: Path, duration_s: int, copies: dict[str, Path], seed: str) -> None:
    with started(build_dir, list(SERVERS), seed) as (daemon, servers):
        usual_rates_hz = [server.load.rate_hz for server in servers]
        arguments = {server.name: [str(server.supervisor_pid), *DETAILED] for server in servers}
        with sessions(daemon, arguments, copies):
            began = time.monotonic()
            while (elapsed_s := time.monotonic() - began) < duration_s:
                angle = 2 * math.pi * max(0, elapsed_s - duration_s / 3) / SWING_PERIOD_S
                for i, (server, rate_hz) in enumerate(zip(servers, usual_rates_hz)):
                    server.load.rate_hz = rate_hz * (1 + (-1) ** i * SWING * math.sin(angle))
                time.sleep(1)
