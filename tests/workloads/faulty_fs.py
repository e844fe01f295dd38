"""faulty_fs.py FAULT FILE DIRECTORY PROGRAM: becomes PROGRAM, with a FUSE file system on DIRECTORY
in which every name is FILE. It serves PROGRAM well. For any other process it is "silent", and never
answers, or "shrinking": the file loses all but its first page as that is read.

It is for a mount namespace of its own, where nothing else can stumble on it.
"""

import ctypes
import errno
import os
import stat
import struct
import sys
from pathlib import Path

# From linux/fuse.h.
LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS, INIT, INTERRUPT, BATCH_FORGET = (
    1, 2, 3, 14, 15, 17, 26, 36, 42
)
REQUEST = struct.Struct("=IIQQIII4x")
REPLY = struct.Struct("=IiQ")
ROOT_NODE, FILE_NODE = 1, 2
PAGE_BYTES = 4096


def attributes(node, size):
    mode = (stat.S_IFDIR if node == ROOT_NODE else stat.S_IFREG) | 0o755
    return struct.pack("=QQ44xII20x", node, size, mode, 1)


def answer(opcode, node, body, contents):
    """None for what is not implemented. Nothing may be cached, so that every use is a request."""
    if opcode == INIT:
        return struct.pack("=II12xI", 7, 22, PAGE_BYTES)
    if opcode == LOOKUP:
        return struct.pack("=Q32x", FILE_NODE) + attributes(FILE_NODE, len(contents))
    if opcode == GETATTR:
        return bytes(16) + attributes(node, len(contents))
    if opcode == READ:
        offset, size = struct.unpack_from("=8xQI", body)
        return contents[offset:][:size]
    return {OPEN: bytes(16), STATFS: bytes(80)}.get(opcode)


def serve(device, fault, contents, friend):
    while True:
        request = os.read(device, 1 << 16)
        _, opcode, unique, node, _, _, pid = REQUEST.unpack_from(request)
        stranger = pid not in (0, friend)
        if opcode in (FORGET, BATCH_FORGET, INTERRUPT) or (stranger and fault == "silent"):
            continue
        if stranger and opcode == READ:
            contents = contents[:PAGE_BYTES]
        body = answer(opcode, node, request[REQUEST.size:], contents)
        error, body = (-errno.ENOSYS, b"") if body is None else (0, body)
        os.write(device, REPLY.pack(REPLY.size + len(body), error, unique) + body)


def main(fault, file, directory, program):
    device, friend = os.open("/dev/fuse", os.O_RDWR), os.getpid()
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    if ctypes.CDLL(None).mount(b"faulty", directory.encode(), b"fuse", ctypes.c_ulong(0), options):
        sys.exit("cannot mount a FUSE file system")
    if os.fork() == 0:
        serve(device, fault, Path(file).read_bytes(), friend)
    os.execl(program, program)


if __name__ == "__main__":
    main(*sys.argv[1:])
