"""Prints the table of CPython's layouts, from the headers of each version. On x86-64:

    python3 tests/offsets/cpython.py build-dev/runtimes/python-3.*/include/python3.* \\
        >common/runtime/python/layouts.c

`./dev runtimes` installs those folders. Releases of one version may be mixed, and must agree.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

LAYOUT_HEADER = Path(__file__).resolve().parents[2] / "common/runtime/python/layout.h"
FIRST_TO_PUBLISH = 13

PROGRAM = """
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

static size_t form(unsigned kind, unsigned compact, unsigned ascii) {
    PyASCIIObject str = {.state = {.kind = kind, .compact = compact, .ascii = ascii}};
    return *(unsigned char *)&str.state;
}

int main(void) {
%s
}
"""

# What layout.h defines for all versions.
CONSTANTS = {
    "OBJECT_TYPE": "offsetof(PyObject, ob_type)",
    "OBJECT_SIZE": "offsetof(PyVarObject, ob_size)",
    "TYPE_NAME": "offsetof(PyTypeObject, tp_name)",
    "TYPE_BASIC_SIZE": "offsetof(PyTypeObject, tp_basicsize)",
    "BYTES_DATA": "offsetof(PyBytesObject, ob_sval)",
    "STR_LENGTH": "offsetof(PyASCIIObject, length)",
    "STR_HASH": "offsetof(PyASCIIObject, hash)",
    "STR_STATE": "offsetof(PyASCIIObject, state)",
    "STR_FORM_MASK": "form(7, 1, 1)",
    "STR_FORM_ASCII": "form(1, 1, 1)",
    "STR_FORM_UCS1": "form(1, 1, 0)",
    "STR_FORM_UCS2": "form(2, 1, 0)",
    "STR_FORM_UCS4": "form(4, 1, 0)",
}

# Members of _Py_DebugOffsets.
PUBLISHED = {
    "RUNTIME_INTERPRETERS": "runtime_state.interpreters_head",
    "INTERPRETER_NEXT": "interpreter_state.next",
    "INTERPRETER_ID": "interpreter_state.id",
    "INTERPRETER_THREADS": "interpreter_state.threads_head",
    "THREAD_NEXT": "thread_state.next",
    "THREAD_INTERPRETER": "thread_state.interp",
    "THREAD_ID": "thread_state.thread_id",
    "THREAD_FRAME": "thread_state.current_frame",
    "FRAME_PREVIOUS": "interpreter_frame.previous",
    "FRAME_CODE": "interpreter_frame.executable",
    "FRAME_INSTRUCTION": "interpreter_frame.instr_ptr",
    "FRAME_ENTRY": "interpreter_frame.owner",
    "CODE_NAME": "code_object.qualname",
    "CODE_FILE": "code_object.filename",
    "CODE_LINES": "code_object.linetable",
    "CODE_FIRST_LINE": "code_object.firstlineno",
    "STR_ASCII_DATA": "unicode_object.asciiobject_size",
}

# Each field has a C expression for the versions from the first number to the second.
LATEST = 99
FIELDS = [
    ("RUNTIME_INTERPRETERS", 9, 12, "offsetof(_PyRuntimeState, interpreters.head)"),
    ("INTERPRETER_NEXT", 9, 12, "offsetof(PyInterpreterState, next)"),
    ("INTERPRETER_ID", 12, 12, "offsetof(PyInterpreterState, id)"),
    ("INTERPRETER_THREADS", 9, 10, "offsetof(PyInterpreterState, tstate_head)"),
    ("INTERPRETER_THREADS", 11, 12, "offsetof(PyInterpreterState, threads.head)"),
    ("THREAD_NEXT", 9, 12, "offsetof(PyThreadState, next)"),
    ("THREAD_INTERPRETER", 9, 12, "offsetof(PyThreadState, interp)"),
    ("THREAD_ID", 9, 12, "offsetof(PyThreadState, thread_id)"),
    ("THREAD_FRAME", 9, 10, "offsetof(PyThreadState, frame)"),
    ("THREAD_CFRAME", 10, 12, "offsetof(PyThreadState, cframe)"),
    ("CFRAME_PREVIOUS", 10, 10, "offsetof(CFrame, previous)"),
    ("CFRAME_PREVIOUS", 11, 12, "offsetof(_PyCFrame, previous)"),
    ("CFRAME_FRAME", 11, 12, "offsetof(_PyCFrame, current_frame)"),
    ("FRAME_PREVIOUS", 9, 10, "offsetof(PyFrameObject, f_back)"),
    ("FRAME_PREVIOUS", 11, 12, "offsetof(_PyInterpreterFrame, previous)"),
    ("FRAME_CODE", 9, 10, "offsetof(PyFrameObject, f_code)"),
    ("FRAME_CODE", 11, 12, "offsetof(_PyInterpreterFrame, f_code)"),
    ("FRAME_INSTRUCTION", 9, 10, "offsetof(PyFrameObject, f_lasti)"),
    ("FRAME_INSTRUCTION", 11, 12, "offsetof(_PyInterpreterFrame, prev_instr)"),
    ("FRAME_GLOBALS", 9, 10, "offsetof(PyFrameObject, f_globals)"),
    ("FRAME_ENTRY", 11, 11, "offsetof(_PyInterpreterFrame, is_entry)"),
    ("FRAME_ENTRY", 12, 12, "offsetof(_PyInterpreterFrame, owner)"),
    ("FRAME_ENTRY_VALUE", 12, 13, "FRAME_OWNED_BY_CSTACK"),
    ("FRAME_ENTRY_VALUE", 14, LATEST, "FRAME_OWNED_BY_INTERPRETER"),
    ("CODE_NAME", 9, 10, "offsetof(PyCodeObject, co_name)"),
    ("CODE_NAME", 11, 12, "offsetof(PyCodeObject, co_qualname)"),
    ("CODE_FILE", 9, 12, "offsetof(PyCodeObject, co_filename)"),
    ("CODE_LINES", 9, 9, "offsetof(PyCodeObject, co_lnotab)"),
    ("CODE_LINES", 10, 12, "offsetof(PyCodeObject, co_linetable)"),
    ("CODE_FIRST_LINE", 9, 12, "offsetof(PyCodeObject, co_firstlineno)"),
    ("CODE_VERSION", 12, LATEST, "offsetof(PyCodeObject, co_version)"),
    ("CODE_HEADER_BYTES", 9, 10, "sizeof(PyCodeObject)"),
    ("CODE_HEADER_BYTES", 11, LATEST, "offsetof(PyCodeObject, co_code_adaptive)"),
    ("STR_ASCII_DATA", 9, 12, "sizeof(PyASCIIObject)"),
    ("STR_WIDE_DATA", 9, LATEST, "sizeof(PyCompactUnicodeObject)"),
    ("TYPE_FLAGS", 9, 10, "offsetof(PyTypeObject, tp_flags)"),
    ("TYPE_DICT", 9, 10, "offsetof(PyTypeObject, tp_dict)"),
    ("DICT_USED", 9, 10, "offsetof(PyDictObject, ma_used)"),
    ("DICT_KEYS", 9, 10, "offsetof(PyDictObject, ma_keys)"),
    ("FUNCTION_CODE", 9, 10, "offsetof(PyFunctionObject, func_code)"),
    ("FUNCTION_CLOSURE", 9, 10, "offsetof(PyFunctionObject, func_closure)"),
    ("FUNCTION_QUALIFIED_NAME", 9, 10, "offsetof(PyFunctionObject, func_qualname)"),
    ("TUPLE_ITEMS", 9, 10, "offsetof(PyTupleObject, ob_item)"),
]


def defined(header: Path, name: str) -> int:
    words = (line.split() for line in header.read_text().splitlines())
    return next(int(line[2], 0) for line in words if line[:2] == ["#define", name])


def evaluate(include: Path, expressions: dict[str, str]) -> dict[str, int]:
    body = "\n".join(f'printf("%zu\\n", (size_t)({text}));' for text in expressions.values())
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory) / "offsets"
        command = ["cc", f"-I{include}", f"-I{include}/internal", "-xc", "-", "-o", str(program)]
        subprocess.run(command, input=PROGRAM % body, text=True, check=True)
        return dict(zip(expressions, map(int, subprocess.check_output([program]).split())))


def row_of(include: Path, minor: int) -> str:
    fields = {f".at[{name}]": text for name, first, last, text in FIELDS if first <= minor <= last}
    if minor >= FIRST_TO_PUBLISH:
        for name, member in PUBLISHED.items():
            fields[f".published[{name}]"] = f"offsetof(_PyRuntimeState, debug_offsets.{member})"
    values = evaluate(include, CONSTANTS | fields)
    for name in CONSTANTS:
        if values[name] != defined(LAYOUT_HEADER, name):
            sys.exit(f"{name} is {values[name]} in {include}; make it a field of the layout")
    lines = [f".minor = {minor}", *(f"{field} = {values[field]}" for field in fields)]
    return "    {\n" + "".join(f"        {line},\n" for line in lines) + "    },\n"


def main() -> None:
    rows: dict[int, str] = {}
    for include in map(Path, sys.argv[1:] or sys.exit(__doc__)):
        minor = defined(include / "patchlevel.h", "PY_MINOR_VERSION")
        row = row_of(include, minor)
        if rows.setdefault(minor, row) != row:
            sys.exit(f"{include} differs from another release of 3.{minor}:\n{row}{rows[minor]}")
    print("/* Made by tests/offsets/cpython.py from the headers of each version. Do not edit. */")
    print('#include "runtime/python/layout.h"\n')
    print("const struct python_layout python_layouts[] = {")
    print("".join(row for _, row in sorted(rows.items())) + "    {},\n};")


if __name__ == "__main__":
    main()
