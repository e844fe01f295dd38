"""Go programs with C in them, as each linker and stripper leaves them."""

import os
import platform
import struct

import pytest

from harness import BUILD, assert_whole, run, samples_through, wait_until
from programs import SHELL, SOURCES, SPIN_MS, ask_shell, need

OUTERMOST = "runtime.main", "main.main"
VISIT_MS = 600


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    need("go")
    directory = tmp_path_factory.mktemp("cgo")
    environment = {**os.environ, "GOPROXY": "off", "CGO_ENABLED": "1", "CC": "gcc"}
    environment.setdefault("GOCACHE", str(BUILD / "go-cache"))  # PIE has the runtime compiled anew

    def build_one(linker, mode, flags):
        need(f"ld.{linker}")
        program = directory / f"{linker}-{mode}{flags}"
        flags = f"-ldflags={flags} -linkmode=external -extldflags=-fuse-ld={linker}"
        source = SOURCES / "cgo/main.go"
        run("go", "build", f"-buildmode={mode}", flags, "-o", program, source, env=environment)
        return program

    return build_one


def forget_text_start(image):
    """From Go 1.26 on, the function table's header no longer says where the code begins. Before,
    the runtime checks it, so it can be cleared only where a relocation sets it again."""
    for magic in b"\xf0\xff\xff\xff\0\0", b"\xf1\xff\xff\xff\0\0":
        at = -1
        while (at := image.find(magic, at + 1)) >= 0:
            if at % 8 == 0 and image[at + 7] == 8:
                struct.pack_into("<Q", image, at + 24, 0)
                return
    raise AssertionError("there is no function table")


def remove_section_headers(image):
    struct.pack_into("<Q", image, 0x28, 0)
    struct.pack_into("<HH", image, 0x3C, 0, 0)


@pytest.mark.parametrize("mode", ["exe", "pie"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_a_stripped_program_has_names_and_whole_stacks(
    daemon, launch, directory, build, linker, mode
):
    image = bytearray(build(linker, mode, "-s").read_bytes())
    if mode == "pie":
        forget_text_start(image)
    shell = launch(SHELL)
    for name in "sections", "segments":
        if name == "segments":
            remove_section_headers(image)
        (directory / name).write_bytes(image)
        (directory / name).chmod(0o755)
        session = daemon.attach(shell)
        ask_shell(shell, directory / name, "go", SPIN_MS // 2)
        daemon.perfctl("stop", session)
        stacks = [row for row in daemon.stacks(session) if row[0][-1] == "main.leaf"]
        assert_whole(stacks, "runtime.goexit", *OUTERMOST, "main.inGo", "main.leaf")


@pytest.fixture
def crossing(build):
    if platform.machine() != "x86_64":
        pytest.skip("Go is followed to another stack only on x86-64")
    return build("bfd", "exe", "")


@pytest.mark.parametrize(
    "place, frames",
    [
        ("c", ["main.inC", "c_without_frame_pointer", "c_leaf"]),
        ("back", ["main.calledBack", "c_calling_back", "goBack", "main.leaf"]),
    ],
)
def test_a_stack_goes_on_between_go_and_c(daemon, launch, crossing, place, frames):
    shell = launch(SHELL)
    session = daemon.attach(shell)

    def crossed():
        ask_shell(shell, crossing, place, VISIT_MS)
        stacks = [row for row in daemon.stacks(session) if row[0][-1] == frames[-1]]
        return samples_through(stacks, *OUTERMOST, *frames) and stacks

    whole = [row for row in wait_until(crossed, "a stack is whole") if "[truncated]" not in row[0]]
    assert_whole(whole, *OUTERMOST, frames[0], frames[-1])


def test_go_that_is_called_back_only_briefly_keeps_its_go_callers(daemon, launch, crossing):
    shell = launch(SHELL)
    session = daemon.attach(shell)
    ask_shell(shell, crossing, "back", SPIN_MS // 2)
    stacks = [row for row in daemon.stacks(session) if row[0][-1] == "main.leaf"]
    assert_whole(stacks, *OUTERMOST, "main.calledBack", "crosscall2", "main.leaf")
