"""Split DWARF gives the calls and lines that the same program gives when it is built without."""

import os
import shutil

import pytest

from debug_files import need, record, warnings
from harness import assert_whole, run
from programs import SOURCES

INLINED = "main", "serve", "churn", "blend", "stir"


def build(directory, compiler, *flags):
    """Of two units, so that the second's tables start in the middle of their sections."""
    need(compiler)
    for name in "objects", "bin":
        (directory / name).mkdir(exist_ok=True)
    common = compiler, "-O2", "-g", "-D_GNU_SOURCE", "-Wl,--build-id=0x12345678", *flags
    objects = directory / "objects"
    run(*common, "-c", "-DNAME=unused", SOURCES / "member.c", SOURCES / "inlined.c", cwd=objects)
    run(*common, "member.o", "inlined.o", "-o", directory / "bin/server", cwd=objects)
    return directory / "bin/server"


def split_files(directory):
    return sorted(directory.glob("objects/*.dwo"))


@pytest.mark.parametrize(
    "compiler, flags, packer",
    [
        ("gcc", ["-gdwarf-5"], None),
        ("gcc", ["-gdwarf-4", "-ffunction-sections"], None),
        ("g++", ["-gdwarf-5", "-gz", "-fno-reorder-functions"], None),
        ("clang", ["-gdwarf-5", "-ffunction-sections"], None),
        ("gcc", ["-gdwarf-4"], "dwp"),
        ("clang", ["-gdwarf-4"], "llvm-dwp"),
        ("clang", ["-gdwarf-5"], "llvm-dwp"),
    ],
)
def test_calls_and_lines_are_as_without_it(shared_daemon, directory, compiler, flags, packer):
    program = build(directory, compiler, "-gsplit-dwarf", *flags)
    if packer:
        need(packer)
        run(packer, *split_files(directory), "-o", f"{program}.dwp")
        shutil.rmtree(directory / "objects")
    session = record(shared_daemon, program)

    def ask():
        assert str(program) not in warnings(shared_daemon, session, "--inline")
        rows = shared_daemon.rows(session, "--inline", "--children", "--sort", "sym,srcline")
        return rows, shared_daemon.stacks(session, "--inline")

    split = ask()
    assert_whole(split[1], *INLINED)
    build(directory, compiler, *flags)
    assert split == ask()


def test_dwo_files_are_found_beside_the_program(shared_daemon, directory):
    program = build(directory, "gcc", "-gsplit-dwarf")
    session = record(shared_daemon, program)
    for path in split_files(directory):
        path.rename(program.parent / path.name)
    assert_whole(shared_daemon.stacks(session, "--inline"), *INLINED)


@pytest.mark.parametrize(
    "fault, advice",
    [
        ("missing", "inlined.dwo, which is missing"),
        ("rebuilt", "of another build"),
        ("cut short", "inlined.dwo, which is missing"),
        ("another user's", "another user could have written it"),
    ],
)
def test_a_dwo_file_that_cannot_be_used_is_named(shared_daemon, directory, fault, advice):
    session = record(shared_daemon, build(directory, "gcc", "-gsplit-dwarf"))
    path = directory / "objects/inlined.dwo"
    if fault == "missing":
        path.unlink()
    elif fault == "rebuilt":
        options = "-O2", "-g", "-gsplit-dwarf", "-D_GNU_SOURCE", "-Dstir=never_ran"
        run("gcc", "-c", *options, SOURCES / "inlined.c", cwd=path.parent)
    elif fault == "cut short":
        os.truncate(path, 500)
    else:
        os.chown(path, 54321, 54321)
    functions = shared_daemon.samples_by(session, "sym", "--inline")
    assert "churn" in functions and not {"stir", "never_ran"} & functions.keys()
    assert advice in warnings(shared_daemon, session, "--inline")
