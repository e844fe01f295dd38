"""Takes a snapshot file apart as docs/format.md describes it, without any of perfd's code."""

import ctypes
import itertools
import struct

ZSTD = ctypes.CDLL("libzstd.so.1")
BLOCK = struct.Struct("<4sIHHIIqq")
HEADER_BYTES, TRAILER_BYTES, PART_BYTES = 24, 16, 1 << 20
RECORDS, SAMPLES, COUNTS, SPANS, DIRECTORY = 2, 3, 4, 5, 7
HAS_SEGMENTS = 0x100


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def varint(self):
        value = 0
        for shift in itertools.count(0, 7):
            self.at += 1
            value |= (self.data[self.at - 1] & 0x7F) << shift
            if self.data[self.at - 1] < 0x80:
                return value

    def zigzag(self):
        value = self.varint()
        return value >> 1 ^ -(value & 1)

    def take(self, size):
        self.at += size
        return self.data[self.at - size:self.at]

    def string(self):
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode()

    def column(self):
        column = Cursor(self.take(self.varint()))
        return [column.zigzag() for _ in itertools.takewhile(bool, itertools.repeat(column))]


def blocks(file):
    """Of a closed block file: each block's offset, kind, first and last instant, and plain payload.
    A block with segments comes once for each."""
    at = HEADER_BYTES
    while at < len(file) - TRAILER_BYTES:
        magic, _, kind, is_compressed, stored, plain, first, last = BLOCK.unpack_from(file, at)
        assert magic == b"PFBK"
        cursor = Cursor(file[at + BLOCK.size:at + BLOCK.size + stored])
        table = Cursor(cursor.take(cursor.varint() if kind & HAS_SEGMENTS else 0))
        payload = cursor.take(stored)
        if is_compressed:
            room = ctypes.create_string_buffer(plain)
            sizes = ctypes.c_size_t(plain), ctypes.c_size_t(len(payload))
            assert ZSTD.ZSTD_decompress(room, sizes[0], payload, sizes[1]) == plain
            payload = room.raw
        if not table:
            yield at, kind, first, last, payload
        segments = Cursor(payload)
        while table:
            table.zigzag()
            yield at, kind - HAS_SEGMENTS, first, last, segments.take(table.varint())
        at += BLOCK.size + stored


class Snapshot:
    """`text` is every byte in the file, with all compression undone. The lists hold instants."""

    def __init__(self, path):
        parts = {at: (kind, payload) for at, kind, _, _, payload in blocks(path.read_bytes())}
        self.text = b"".join(payload for _, payload in parts.values())
        self.samples, self.spans, self.intervals = [], [], []
        (directory,) = (Cursor(payload) for kind, payload in parts.values() if kind == DIRECTORY)
        self.since_usec, self.until_usec = directory.zigzag(), directory.zigzag()
        for _ in range(5):
            directory.string()
        while directory:
            name, size = directory.string(), directory.varint()
            data = b"".join(parts[directory.varint()][1] for _ in range(0, size, PART_BYTES))
            if data.startswith(b"PERFDSEG"):
                assert name == "marks" or name.startswith("slices/")
                for _, *block in blocks(data):
                    self._read_block(*block)

    def _read_block(self, kind, first, last, payload):
        self.text += payload
        cursor = Cursor(payload)
        if kind == COUNTS:
            self.intervals.append((first, last))
        if kind in (SAMPLES, SPANS):
            cursor.varint()
            sums = list(itertools.accumulate(cursor.column()))
        if kind == SAMPLES:
            self.samples += [first + offset for offset in itertools.accumulate(sums)]
        if kind == SPANS:
            lengths = itertools.accumulate(cursor.column())
            self.spans += [(first + at, first + at + length) for at, length in zip(sums, lengths)]
