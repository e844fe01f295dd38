"""PHP's frames, on the command line and in a pool of FastCGI workers."""

import collections
import contextlib
import functools
import itertools
import json
import math
import shutil
import socket
import struct
import subprocess
import time
import types
from pathlib import Path

import pytest

import languages
from harness import PATIENCE_S, Workload, run, wait_until
from languages import PROGRAMS, own_functions, samples_of

pytestmark = pytest.mark.source("bpf")
every_php = pytest.mark.parametrize("php", languages.versions("php", "php"))

FEATURES = PROGRAMS / "features.php"
SERVER_CALLERS = {
    "Cart::total": ("{main}", "serve", "checkout"),
    "parse": ("{main}", "serve", "receive"),
    "render": ("{main}", "serve", "respond", "page"),
}
SERVER_CALLS = {
    "{main}": {"serve"},
    "serve": {"cpu_ns", "checkout", "receive", "respond", "make_code"},
    "checkout": {"Cart::total"},
    "receive": {"parse"},
    "respond": {"page"},
    "page": {"render"},
}


@functools.cache
def evaluate(php, expression, *options):
    return run(php, "-n", *options, "-r", f"echo {expression};").stdout


def loading(php, extension, option):
    """The options that load an extension, unless it is built in."""
    is_loaded = f"(int)extension_loaded('{extension}')"
    for options in (), ("-d", option):
        if evaluate(php, is_loaded, *options) == "1":
            return options
    pytest.skip(f"this PHP has no {extension}")


def with_opcache(php, jit="disable"):
    settings = "enable_cli=1", "file_update_protection=0", "jit_buffer_size=16M", f"jit={jit}"
    own = (word for setting in settings for word in ("-d", f"opcache.{setting}"))
    return (*loading(php, "Zend OPcache", "zend_extension=opcache"), *own)


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().split("\n"), 1) if text in line)


def php_frames(sample):
    return [frame for frame in sample["stack"] if frame.get("language") == "php"]


def php_names(sample):
    return tuple(frame["sym"].removeprefix("Shop\\") for frame in php_frames(sample))


def has_php_frames(daemon, session):
    return any(map(php_frames, samples_of(daemon, session)))


def record(daemon, php, *features, options=()):
    with Workload(php, "-n", *options, FEATURES) as workload:
        session = daemon.attach(workload, frequency_hz=languages.FREQUENCY_HZ)
        wait_until(
            lambda: workload.ask("warm_up") and has_php_frames(daemon, session),
            "the runtime is found",
        )
        for feature in features:
            assert workload.ask(feature) == "done"
        daemon.perfctl("stop", session)
    return session


def assert_mostly_whole(samples):
    assert sum(bool(sample.get("truncated")) for sample in samples) <= 0.01 * len(samples) + 2


@every_php
@pytest.mark.parametrize("command", ["serve", "churn"])
def test_a_server_has_its_true_shares_callers_and_lines(daemon, php, command):
    path = PROGRAMS / "server.php"
    with Workload(php, "-n", path) as server:
        session = languages.assert_server_is_right(
            daemon, server, command, path.name, SERVER_CALLERS, SERVER_CALLS
        )
    lines, made = collections.defaultdict(collections.Counter), 0
    for frame in itertools.chain.from_iterable(map(php_frames, samples_of(daemon, session))):
        lines[frame["sym"]][frame.get("line")] += 1
        if "eval()'d code" in frame["dso"] and "{closure" in frame["sym"]:
            line = frame["first_line"]
            assert frame["sym"].startswith(f"made{line}\\") or frame["sym"].endswith(f":{line}}}")
            made += 1
    assert bool(made) == (command == "churn")
    for function, text in ("Cart::total", "// total"), ("checkout", "// checkout"):
        assert lines[function][line_of(path, text)] >= 0.95 * lines[function].total()


@every_php
@pytest.mark.parametrize("jit", ["tracing", "function"])
def test_compiled_code_has_its_true_shares_and_callers(daemon, php, jit):
    with Workload(php, "-n", *with_opcache(php, jit), PROGRAMS / "server.php") as server:
        server.ask("serve", 50)
        session = daemon.attach(server, frequency_hz=languages.FREQUENCY_HZ)
        truth_ns = json.loads(server.ask("serve", 150))
        daemon.perfctl("stop", session)
    found, rooted = collections.Counter(), 0
    for sample in samples_of(daemon, session):
        names = own_functions(sample, "server.php")
        if names and names[-1] in truth_ns:
            assert (*SERVER_CALLERS[names[-1]], names[-1])[-len(names):] == names
            found[names[-1]] += 1
            rooted += names[0] == "{main}"
    assert rooted >= 0.99 * found.total() - 2
    for function, true_ns in truth_ns.items():
        share = true_ns / sum(truth_ns.values())
        assert abs(found[function] / found.total() - share) < 2.5 / math.sqrt(found.total())


@every_php
def test_each_kind_of_frame_is_named_under_its_callers(daemon, php):
    closure = "Basket::{closure}"
    if int(evaluate(php, "PHP_VERSION_ID")) >= 80400:
        closure = f"{{closure:Shop\\Basket::each():{line_of(FEATURES, '(function () {')}}}"
    expected = {
        "closure": ("Basket::each", closure),
        "magic": ("Basket::__call",),
        "destructor": ("Basket::__destruct",),
        "anonymous": ("class@anonymous::run",),
        "generator": ("iterator_to_array", "outer", "middle", "inner"),
        "fiber": ("Fiber::resume", "task"),
        "included": ("{main}",),
        "handler": ("on_error",),
    }
    session = record(daemon, php, *expected, "internal")
    samples = samples_of(daemon, session)
    assert_mostly_whole(samples)
    stacks = set(map(php_names, samples))
    assert {names for names in stacks if names[-1:] == ("spin",)} == {
        ("{main}", feature, *between, "spin") for feature, between in expected.items()
    }
    assert ("{main}", "internal", "hash_pbkdf2") in stacks
    assert not any(map(php_frames, samples_of(daemon, session, "--frames", "native")))


@every_php
def test_a_library_that_calls_back_is_between_its_caller_and_the_callback(daemon, php):
    session = record(daemon, php, "callback", options=loading(php, "xml", "extension=xml"))
    samples = [s for s in samples_of(daemon, session) if "spin" in php_names(s)]
    assert samples
    for sample in samples:
        names = [frame["sym"] for frame in sample["stack"]]
        between = sample["stack"][names.index("xml_parse"):names.index("Shop\\on_element")]
        assert any("libxml2" in frame["dso"] for frame in between), names


@every_php
def test_the_running_line_is_told_apart_without_a_call(daemon, php):
    frames = (php_frames(s)[-1:] for s in samples_of(daemon, record(daemon, php, "lines")))
    lines = collections.Counter(f[0].get("line") for f in frames if f and "lines" in f[0]["sym"])
    most, rest = (lines[line_of(FEATURES, f"// {t}")] for t in ("three quarters", "one quarter"))
    assert most + rest >= 0.9 * lines.total()
    assert abs(most / (most + rest) - 0.75) < 2.5 / math.sqrt(most + rest)


@every_php
@pytest.mark.parametrize("jit", [None, "tracing"])
def test_frames_that_come_and_go_make_no_impossible_call(daemon, php, jit):
    calls = {
        "{main}": {"flicker", "next_request", "trim", "warm_up"},
        "next_request": {"fgets"},
        "flicker": {"pull", "pull_deeper", "pair", "leaf", "array_map", "numbers", "relay"}
        | {"Fiber::__construct", "Fiber::start", "Fiber::resume", "pause"},
        "pull_deeper": {"pull"},
        "pull": {"Generator::next"},
        "Generator::next": {"numbers", "relay"},
        "relay": {"numbers"},
        "numbers": {"leaf"},
        "array_map": {"leaf"},
        "Fiber::start": {"pause"},
        "Fiber::resume": {"pause"},
        "pause": {"leaf", "Fiber::suspend"},
    }
    session = record(daemon, php, "flicker", options=with_opcache(php, jit) if jit else ())
    samples = samples_of(daemon, session)
    assert any("numbers" in php_names(sample) for sample in samples)
    for sample in samples:
        names = php_names(sample)
        assert names[:1] in ((), ("{main}",)) or sample.get("truncated"), names
        for caller, callee in zip(names, names[1:]):
            assert callee in calls.get(caller, ()), names


@every_php
def test_odd_names_stay_text_and_a_deep_stack_is_truncated(daemon, php):
    session = record(daemon, php, "names", "deep")
    samples = samples_of(daemon, session)
    named = [php_frames(s) for s in samples if "größe_計算" in php_names(s)]
    assert named and all("<b>" in frames[3]["dso"] for frames in named)
    assert "\x1b" not in daemon.perfctl("report", session, "--children").stdout
    deep = [s for s in samples if php_names(s)[-2:] == ("descend", "spin")]
    assert deep and all(s["truncated"] and len(php_names(s)) > 500 for s in deep)


@every_php
def test_waits_and_a_process_that_was_asleep_have_their_frames(daemon, php):
    with Workload(php, "-n", FEATURES) as workload:
        stat = Path(f"/proc/{workload.pid}/stat")
        wait_until(lambda: stat.read_text().rsplit(") ")[-1][0] == "S", "PHP waits for input")
        session = daemon.attach(workload, "--off-cpu")

        def has_waited_in(*names):
            return names in map(php_names, samples_of(daemon, session, "--wall"))

        wait_until(lambda: has_waited_in("{main}", "next_request", "fgets"), "its wait is seen")
        workload.ask("nap")
        daemon.perfctl("stop", session)
    assert has_waited_in("{main}", "nap", "usleep")


@every_php
def test_a_short_script_has_names(daemon, php):
    daemon.perfctl("run", "--name", "short", "-F", 999, "--", php, "-n", FEATURES, "brief")
    assert ("{main}", "brief", "spin") in map(php_names, samples_of(daemon, "short"))


# FastCGI


def request(path, script, **variables):
    """Returns the body of the answer."""

    def record_of(kind, content=b""):
        return struct.pack(">BBHHxx", 1, kind, 1, len(content)) + content

    begin, parameters, stdin, stdout = 1, 4, 5, 6
    variables.update(SCRIPT_FILENAME=script, REQUEST_METHOD="GET")
    pairs = [(name.encode(), str(value).encode()) for name, value in variables.items()]
    encoded = b"".join(bytes([len(name), len(value)]) + name + value for name, value in pairs)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE_S)
        connection.connect(str(path))
        connection.sendall(
            record_of(begin, struct.pack(">H6x", 1))
            + record_of(parameters, encoded)
            + record_of(parameters)
            + record_of(stdin)
        )
        answer, text = connection.makefile("rb"), b""
        while header := answer.read(8):
            kind, size, padding = struct.unpack(">xBxxHBx", header)
            content = answer.read(size + padding)[:size]
            text += content if kind == stdout else b""
    return text.split(b"\r\n\r\n", 1)[1].decode()


def accepts(path):
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(str(path)) == 0


@contextlib.contextmanager
def pool(php, directory, *options, max_requests=0):
    """Two workers that run as nobody, each replaced after `max_requests`. Without php-fpm they are
    those of php-cgi, which keep their user."""
    directory.chmod(0o755)
    path, config = directory / "php.sock", directory / "fpm.conf"
    config.write_text(
        f"[global]\nerror_log = {directory}/fpm.log\n[www]\nlisten = {path}\nuser = nobody\n"
        f"group = nogroup\npm = static\npm.max_children = 2\npm.max_requests = {max_requests}\n"
    )
    fpm = sorted(Path(php).parents[1].glob("sbin/php-fpm*"))
    cgi = Path(php).with_name("php-cgi")
    if not fpm and not cgi.exists():
        pytest.skip("this PHP has neither php-fpm nor php-cgi")
    command = (fpm[-1], "-F", "-y", config) if fpm else (cgi, "-b", path)
    variables = {"PHP_FCGI_CHILDREN": "2", "PHP_FCGI_MAX_REQUESTS": str(max_requests)}
    master = subprocess.Popen([*command, *options], env=variables, start_new_session=True)
    try:
        wait_until(lambda: accepts(path), "the pool listens")
        yield types.SimpleNamespace(pid=master.pid, request=functools.partial(request, path))
    finally:
        master.terminate()
        master.wait(PATIENCE_S)


@every_php
@pytest.mark.parametrize("opcache", [False, True], ids=["compiled", "opcache"])
def test_no_request_gets_the_names_of_another(daemon, directory, php, opcache):
    """The pages are laid out alike, and PHP's hashes of their names are equal. A method's name lies
    between long texts and is looked up in another case, so that a worker which finds the method in
    opcache never touches that page of memory. Its name is read later, so those workers stay."""
    pages = {"Ez": 1200000, "FY": 400000}
    for name, turns in pages.items():
        texts = f"show{name.lower()}", f"{name}<" * 50000, f"{name}>" * 50000
        key, before, after = (f"if (getenv('NONE')) echo '{text}';" for text in texts)
        (directory / f"{name}.php").write_text(
            f"<?php class Page{name} {{ function unused() {{ {key} {before} }}"
            f"static function show{name}() {{ {after} for ($i = 0; $i < {turns}; $i++); }} }}"
            f"Page{name}::SHOW{name}(); echo 'shown';"
        )
    options = with_opcache(php) if opcache else ("-d", "opcache.enable=0")
    with pool(php, directory, "-n", *options, max_requests=0 if opcache else 20) as server:
        server.request(directory / "Ez.php")
        session = daemon.attach(server, frequency_hz=languages.FREQUENCY_HZ)
        wait_until(
            lambda: server.request(directory / "Ez.php") and has_php_frames(daemon, session),
            "the runtime is found",
        )
        since = f"@{time.time():.6f}"
        for name in list(pages) * 3:
            for _ in range(15):
                assert server.request(directory / f"{name}.php") == "shown"
        daemon.perfctl("stop", session)

    samples = [s for s in samples_of(daemon, session, "--since", since) if php_frames(s)]
    assert_mostly_whole(samples)
    assert len({sample["pid"] for sample in samples}) > 2 or opcache
    found = collections.Counter()
    for sample in samples:
        frames = [frame for frame in php_frames(sample) if frame["dso"].endswith(".php")]
        if len(frames) == 2:
            name = Path(frames[0]["dso"]).stem
            assert frames[1]["sym"] == f"Page{name}::show{name}"
            assert frames[1]["dso"] == frames[0]["dso"]
            found[name] += 1
    assert found.total() >= 0.9 * len(samples)
    assert abs(found["Ez"] / found.total() - 0.75) < 2.5 / math.sqrt(found.total())


def test_a_twig_page_agrees_with_its_clock_and_with_excimer(daemon, directory):
    """Excimer takes its sample late, at a call or a loop, which moves time between functions. The
    page's own clock is the closer check. Excimer has threads too, and they run no PHP code."""
    php = shutil.which("php")
    needs = "echo extension_loaded('excimer') && stream_resolve_include_path('Twig/autoload.php');"
    if not php or run(php, "-r", needs).stdout != "1":
        pytest.skip("this needs php-excimer and php-twig")
    script = shutil.copy(PROGRAMS / "shop.php", directory)
    theirs, ours, clock_ns = (collections.Counter() for _ in range(3))
    with pool(php, directory, "-d", "opcache.file_update_protection=0") as server:
        assert "&lt;ITEM 7&gt;" in server.request(script)
        session = daemon.attach(server, frequency_hz=languages.FREQUENCY_HZ)
        while theirs["show_page"] < 500:
            stacks, spent_ns = json.loads(server.request(script, PROFILE=1))
            clock_ns.update(spent_ns)
            for names, count in stacks:
                theirs.update(dict.fromkeys(names, count))
        daemon.perfctl("stop", session)
    samples = [s for s in samples_of(daemon, session) if "show_page" in php_names(s)]
    for sample in samples:
        assert sample["tid"] == sample["pid"]
        ours.update(set(php_names(sample)))
    for name, spent_ns in clock_ns.items():
        shares = ours[name] / sum(map(ours.get, clock_ns)), spent_ns / clock_ns.total()
        print(f"{shares[0]:6.1%} {shares[1]:6.1%} by the page's clock: {name}")
        assert abs(shares[0] - shares[1]) < 2.5 / math.sqrt(len(samples)) + 0.02, name

    # Since Twig 3.9 a block is a generator, which Excimer leaves out while it yields from another.
    top = [name for name, _ in theirs.most_common(25) if name]
    top = [name for name in top if "{closure" not in name and "::block_" not in name]
    for name in top:
        shares = [counts[name] / counts["show_page"] for counts in (ours, theirs)]
        print(f"{shares[0]:6.1%} {shares[1]:6.1%} {name}")
        assert abs(shares[0] - shares[1]) < 0.15, name
    whole = sum(not sample.get("truncated") for sample in samples)
    print(f"{whole} of {len(samples)} stacks are whole, {ours['[unknown]']} have an unknown frame")
    assert whole >= 0.97 * len(samples) and ours["[unknown]"] <= 0.005 * len(samples)
    assert all(php_names(sample)[:2] == ("{main}", "show_page") for sample in samples)
