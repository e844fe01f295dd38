"""The BPF programs, maps and links of one process, by the kernel's ids for them."""

import contextlib
import ctypes
import errno
import platform
import re
import struct
from pathlib import Path

SYS_BPF = {"x86_64": 321, "aarch64": 280}
GET_NEXT_ID = {"prog": 11, "map": 12, "link": 31}


def held_objects(pid):
    """Pairs of a kind and an id."""
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            lines = re.findall(r"^(prog|map|link)_id:\s*(\d+)", path.read_text(), re.MULTILINE)
            found |= {(kind, int(number)) for kind, number in lines}
    return found


def object_exists(pair):
    """Asks for the first id from this one on, which opens nothing."""
    kind, number = pair
    attributes = ctypes.create_string_buffer(struct.pack("II", number - 1, 0), 8)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.syscall(SYS_BPF[platform.machine()], GET_NEXT_ID[kind], attributes, 8) < 0:
        assert ctypes.get_errno() == errno.ENOENT
    return struct.unpack("II", attributes.raw)[1] == number
