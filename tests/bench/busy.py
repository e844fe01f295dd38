"""The programs that the perf-data benchmark records. Each runs until its input ends."""

import argparse
import hashlib
import itertools
import json
import operator
import os
import re
import select
import shlex
import subprocess
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def compiler(build_dir: Path) -> Callable[[int], None]:
    """A step compiles one of the project's files as its build does, and keeps nothing."""
    entries = json.loads((build_dir / "compile_commands.json").read_text())
    commands = [
        shlex.split(re.sub(r" -MD| -(MQ|MF|o) \S+", "", entry["command"]))
        for entry in entries
        if entry["file"].endswith(".c") and "/common/" in entry["file"]
    ]
    environment = {**os.environ, "CCACHE_DISABLE": "1"}

    def step(number: int) -> None:
        command = [*commands[number % len(commands)], "-o", os.devnull]
        subprocess.run(command, cwd=build_dir, env=environment, check=True)

    return step


def server(build_dir: Path) -> Callable[[int], None]:
    """A step builds, searches and packs a reply: partly in the interpreter, and partly in libraries
    that let other threads run."""

    def step(number: int) -> None:
        orders = [{"id": i, "price": (i * 7919 + number) % 10007} for i in range(2000)]
        text = json.dumps(sorted(orders, key=operator.itemgetter("price")))
        dearest = max(int(price) for price in re.findall(r'"price": (\d+)', text))
        reply = json.dumps([order for order in json.loads(text) if order["price"] < dearest])
        hashlib.sha256(zlib.compress(reply.encode(), 9)).digest()

    return step


PROGRAMS = {"compile": compiler, "python": server}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("build_dir", type=Path)
    options = parser.parse_args()
    step, numbers = PROGRAMS[options.program](options.build_dir), itertools.count()

    def work() -> None:
        while not select.select([sys.stdin], [], [], 0)[0]:
            step(next(numbers))

    threads = 2 * len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(threads) as pool:
        for future in [pool.submit(work) for _ in range(threads)]:
            future.result()


if __name__ == "__main__":
    main()
