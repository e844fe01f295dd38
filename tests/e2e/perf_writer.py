"""Writes perf.data as other machines and other versions of perf would, from the format's
description and with none of the reader's code."""

import struct
from dataclasses import dataclass

HARDWARE, SOFTWARE, TRACEPOINT, RAW = 0, 1, 2, 4
KERNEL_MODE, USER_MODE = 1, 2
KERNEL, USER, DEFERRED = (2**64 - n for n in (128, 512, 640))
# Of sample_type. Every event has an identifier, an address, a task, a time and a period.
ALWAYS, READ, CALLCHAIN, BRANCH_STACK = 1 << 16 | 0x107, 1 << 4, 1 << 5, 1 << 11
# Of branch_sample_type.
USER_CALL_STACK, HW_INDEX, COUNTERS = 1 | 1 << 11, 1 << 17, 1 << 19
# Of the attribute's flags.
SAMPLE_ID_ALL, NO_KERNEL_CHAIN, NO_USER_CHAIN, DEFER = 1 << 18, 1 << 21, 1 << 22, 3 << 38
TRACING_DATA, EVENT_DESC, PMU_MAPPINGS, GROUP_DESC, CPU_PMU_CAPS, PMU_CAPS = 1, 12, 16, 17, 28, 31
ATTR_BYTES = 136


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def ints(*values):
    return struct.pack(f"<{len(values)}I", *values)


def padded(text):
    return text.encode().ljust(len(text) // 8 * 8 + 8, b"\0")


def string(text):
    return ints(len(padded(text))) + padded(text)


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def pmu_mappings(**types):
    return ints(len(types)) + b"".join(ints(type) + string(name) for name, type in types.items())


def capabilities(branches):
    return ints(2) + b"".join(map(string, ["max_precise", "3", "branches", str(branches)]))


def groups(*spans):
    """Each span is a leader's position and the number of members."""
    return ints(len(spans)) + b"".join(string("{anon_group}") + ints(*span) for span in spans)


def tracing_data(system, **ids):
    formats = [f"name: {name}\nID: {id}\nformat:\n".encode() for name, id in ids.items()]
    data = b"\x17\x08Dtracing0.6\0\0\x08" + ints(4096)
    data += b"header_page\0" + words(3) + b"abc" + b"header_event\0" + words(0) + ints(0, 1)
    data += system.encode() + b"\0" + ints(len(formats))
    data += b"".join(words(len(text)) + text for text in formats)
    return data + bytes(-len(data) % 8)


@dataclass
class Event:
    name: str | None = "cycles"
    type: int = HARDWARE
    config: int = 0
    fields: int = CALLCHAIN
    flags: int = 0
    branches: int = 0
    max_stack: int = 0

    def attr(self):
        read_format = 0xC  # a group's values, with their ids
        head = words(self.config, 1, ALWAYS | self.fields, read_format, self.flags | SAMPLE_ID_ALL)
        attr = (ints(self.type, ATTR_BYTES) + head).ljust(72, b"\0") + words(self.branches)
        return (attr.ljust(108, b"\0") + ints(self.max_stack)).ljust(ATTR_BYTES, b"\0")


class Recording:
    """An event's id is its position plus one. Each record is a millisecond after the last."""

    def __init__(self, *events):
        self.events = events
        self.records = []
        self.features = {}
        self.event_types = b""
        self.time_ns = 10**9
        if all(event.name for event in events):
            self.features[EVENT_DESC] = ints(len(events), ATTR_BYTES) + b"".join(
                event.attr() + ints(1) + string(event.name) + words(id)
                for id, event in enumerate(events, 1)
            )

    def origin(self, pid):
        self.time_ns += 10**6
        return ints(pid, pid) + words(self.time_ns)

    def add(self, kind, body, pid, misc=0):
        self.records.append(record(kind, body + self.origin(pid) + words(1), misc))

    def comm(self, pid, name, is_exec=False):
        self.add(3, ints(pid, pid) + padded(name), pid, misc=is_exec << 13)

    def map(self, pid, start, length, path, mode=USER_MODE):
        self.add(1, ints(pid, pid) + words(start, length, 0) + padded(str(path)), pid, mode)

    def deferred(self, pid, cookie, chain):
        self.add(22, words(cookie, len(chain), *chain), pid, USER_MODE)

    def round(self):
        self.records.append(record(68, b""))

    def sample(self, pid, ip, chain=(), calls=(), event=0, period=1, readings=()):
        """`calls` are the LBR's (from, to), the latest first."""
        layout = self.events[event]
        body = words(event + 1, ip) + self.origin(pid) + words(period)
        if layout.fields & READ:
            body += words(len(readings))
            body += b"".join(words(value, event + id) for id, value in enumerate(readings, 1))
        if layout.fields & CALLCHAIN:
            body += words(len(chain), *chain)
        if layout.fields & BRANCH_STACK:
            body += words(len(calls)) + (words(5) if layout.branches & HW_INDEX else b"")
            body += b"".join(words(*call, 0) for call in calls)
            body += words(*[7] * len(calls)) if layout.branches & COUNTERS else b""
        self.records.append(record(9, body, KERNEL_MODE if ip >> 63 else USER_MODE))

    def as_pipe(self, features_first=False):
        attrs = [record(64, event.attr() + words(id)) for id, event in enumerate(self.events, 1)]
        features = [
            record(66, ints(len(body), 0)) + body if number == TRACING_DATA
            else record(80, words(number) + body)
            for number, body in sorted(self.features.items())
        ]
        header = features + attrs if features_first else attrs + features
        header += [record(65, self.event_types)] if self.event_types else []
        return b"".join([b"PERFILE2", words(16), *header, *self.records])

    def as_file(self):
        count, data = len(self.events), b"".join(self.records)
        attrs = b"".join(e.attr() + words(104 + 8 * i, 8) for i, e in enumerate(self.events))
        attrs_at = 104 + 8 * count
        types_at = attrs_at + len(attrs)
        data_at = types_at + len(self.event_types)
        sections, bodies = b"", b""
        for _, body in sorted(self.features.items()):
            at = data_at + len(data) + 16 * len(self.features) + len(bodies)
            sections, bodies = sections + words(at, len(body)), bodies + body
        header = words(104, ATTR_BYTES + 16, attrs_at, len(attrs), data_at, len(data))
        present = sum(1 << number for number in self.features)
        header += words(types_at, len(self.event_types), present, 0, 0, 0)
        ids = words(*range(1, count + 1))
        return b"".join([b"PERFILE2", header, ids, attrs, self.event_types, data, sections, bodies])

    def write(self, path):
        path.write_bytes(self.as_file())
        return path
