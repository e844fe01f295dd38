"""The server that tests/e2e/languages.py describes, and more commands for CPython's own cases.
It runs on 3.9 and later."""

import asyncio
import ctypes
import functools
import json
import os
import sys
import threading
import time

TURN_NS = 1_000_000
spent_ns = {}


def spin(duration_ns):
    end_ns = time.thread_time_ns() + duration_ns
    while time.thread_time_ns() < end_ns:
        sum(range(400))


def parse():
    spin(TURN_NS)


class Cart:
    def total(self):
        spin(2 * TURN_NS)


def render():
    spin(TURN_NS // 2)


def timed(name, function):
    start_ns = time.thread_time_ns()
    function()
    spent_ns[name] = spent_ns.get(name, 0) + time.thread_time_ns() - start_ns
    time.sleep(0.0002)


def read_request():
    timed("parse", parse)


def check_out():
    timed("Cart.total", Cart().total)


def respond():
    timed("render", render)


def make_and_discard(number):
    """Each has the same shape, so that it gets the addresses of the last. Its number is in its
    names and its file's, and decides its line and the name of its callee."""
    source = "\n" * (number % 5) + (
        f"class Made{number:06}:\n"
        f"    def run(self): return made{number:06}()\n"
        f"def made{number:06}(): return sum(range(15000))\n"
    )
    names = {}
    exec(compile(source, f"<made{number:06}>", "exec"), names)
    names[f"Made{number:06}"]().run()
    del names[f"Made{number:06}"].run
    names.clear()


def serve(rounds, churns=False):
    spent_ns.clear()
    for number in range(rounds):
        read_request()
        check_out()
        respond()
        if churns:
            make_and_discard(number)
    return spent_ns


def churn(rounds):
    return serve(rounds, True)


# Calls of every kind, with nothing between them, so that samples fall while frames come and go.


def leaf(number):
    return number


def wide_leaf(number):
    a = b = c = d = e = f = number
    return a + b + c + d + e + f


def narrow(number):
    return leaf(number)


def wide(number):
    a = b = c = number
    return wide_leaf(a + b + c)


def produce():
    yield leaf(1)
    yield leaf(2)


def consume():
    for number in produce():
        wide_leaf(number)


def through_c():
    return sum(map(narrow, range(3))) + sum(produce())


class Point:
    def __init__(self):
        self.x = leaf(1)


def calls(milliseconds):
    end_ns = time.thread_time_ns() + milliseconds * 1_000_000
    while time.thread_time_ns() < end_ns:
        for number in range(100):
            narrow(number)
            wide(number)
            consume()
            through_c()
            Point()


def generate():
    spin(20 * TURN_NS)  # in generate
    yield


def delegate():
    yield from generate()  # in delegate


async def fetch():
    await asyncio.sleep(0)
    spin(20 * TURN_NS)  # in fetch


async def handle():
    await fetch()  # in handle


def compare(first, second):
    spin(20 * TURN_NS)  # in compare
    return 0


def sort_in_c():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)  # in sort_in_c


def logged(function):
    def wrapper(*arguments):
        return function(*arguments)

    return functools.update_wrapper(wrapper, function)


class Shelf:
    @staticmethod
    def count():
        spin(20 * TURN_NS)  # in Shelf.count

    @logged
    def restock(self):
        spin(20 * TURN_NS)  # in Shelf.restock


class TallShelf(Shelf):
    pass


def kinds(_):
    list(delegate())
    asyncio.run(handle())
    sort_in_c()
    TallShelf.count()
    TallShelf().restock()


def lengthy(_):
    """Its table of lines is longer than a probe copies."""
    names = {"spin": spin}
    body = "    x = 1\n" * 3000 + "\n" * 500 + f"    spin({20 * TURN_NS})\n"
    exec(compile("def lengthy():\n" + body, "lengthy.py", "exec"), globals(), names)
    spent_ns["kept"] = names["lengthy"]
    names["lengthy"]()


def odd_names(_):
    for name in json.loads(os.environ["ODD_NAMES"]):
        changes = {"co_name": name, "co_filename": name + ".py"}
        if sys.version_info >= (3, 11):
            changes["co_qualname"] = name
        function = type(parse)(parse.__code__.replace(**changes), globals())
        for _ in range(10):
            function()


def descend(depth):
    return descend(depth - 1) if depth else spin(20 * TURN_NS)


def recurse(depth):
    sys.setrecursionlimit(depth + 100)
    descend(depth)


def rest(started):
    started.release()
    time.sleep(3600)  # in rest


def sleepers(count):
    started = threading.Semaphore(0)
    for _ in range(count):
        threading.Thread(target=rest, args=[started], daemon=True).start()
        started.acquire()


def hash_without_gil():
    import hashlib

    hashlib.pbkdf2_hmac("sha256", b"", b"", 100_000)


def count_with_gil():
    spin(50 * TURN_NS)


def threads(_):
    both = [threading.Thread(target=work) for work in (hash_without_gil, count_with_gil)]
    for thread in both:
        thread.start()
    for thread in both:
        thread.join()
    return [thread.native_id for thread in both]


def subinterpreter(_):
    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    interpreter = module.create()
    module.run_string(interpreter, "def inside():\n    sum(range(3_000_000))\ninside()")
    module.destroy(interpreter)


def in_worker():
    spin(50 * TURN_NS)


def fork(_):
    pid = os.fork()
    if not pid:
        in_worker()
        os._exit(0)
    os.waitpid(pid, 0)
    return pid


def main():
    print("ready", flush=True)
    for line in sys.stdin:
        command, number = line.split()
        print(json.dumps(globals()[command](int(number))), flush=True)


main()
