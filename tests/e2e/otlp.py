"""Reads OTLP's profiles, holds them to the rules that receivers leave unchecked, and has a
stand-in for a receiver. `./dev interop` checks that the Collector decodes them as this does."""

import gzip
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple

PATH = "/v1development/profiles"
PROTOBUF = "application/x-protobuf"

# Each message's fields in the order of their numbers, by their names in OTLP's JSON. A name that is
# followed by a type is a message or a string; with * it is repeated.
MESSAGES = {
    "Data": "resourceProfiles*ResourceProfiles dictionary:Dictionary",
    "ResourceProfiles": "resource:Resource scopeProfiles*ScopeProfiles",
    "Resource": "attributes*KeyValue",
    "KeyValue": "key:text value:Value",
    "Value": "stringValue:text boolValue intValue",
    "ScopeProfiles": "scope:Scope profiles*Profile",
    "Scope": "name:text version:text",
    "Profile": "sampleType:Type samples*Sample timeUnixNano durationNano periodType:Type period "
    "profileId:hex",
    "Type": "typeStrindex unitStrindex",
    "Sample": "stackIndex attributeIndices*number linkIndex values*number",
    "Dictionary": "mappingTable*Mapping locationTable*Location functionTable*Function "
    "linkTable*Link stringTable*text attributeTable*Attribute stackTable*Stack",
    "Mapping": "memoryStart memoryLimit fileOffset filenameStrindex attributeIndices*number",
    "Location": "mappingIndex address lines*Line attributeIndices*number",
    "Line": "functionIndex line",
    "Function": "nameStrindex systemNameStrindex filenameStrindex startLine",
    "Link": "traceId:hex spanId:hex",
    "Attribute": "keyStrindex value:Value",
    "Stack": "locationIndices*number",
}


def varint(stream):
    value = 0
    for shift in range(0, 70, 7):
        byte = next(stream)
        value |= (byte & 127) << shift
        if byte < 128:
            return value


def varints(data):
    ends = [i + 1 for i, byte in enumerate(data) if byte < 128]
    return [varint(iter(data[start:end])) for start, end in zip([0, *ends], ends)]


def decode(data, kind="Data"):
    if kind in ("text", "hex"):
        return data.decode() if kind == "text" else data.hex()
    message, stream = {}, iter(data)
    while stream.__length_hint__():
        number, wire = divmod(varint(stream), 8)
        field = MESSAGES[kind].split()[number - 1]
        name, _, inner = field.replace("*", ":").partition(":")
        assert wire == (2 if inner else name == "timeUnixNano"), field
        if wire == 0:
            message[name] = varint(stream)
            continue
        part = bytes([next(stream) for _ in range(8 if wire == 1 else varint(stream))])
        if wire == 1:
            message[name] = int.from_bytes(part, "little")
        elif inner == "number":
            message[name] = varints(part)
        elif "*" in field:
            message.setdefault(name, []).append(decode(part, inner))
        else:
            message[name] = decode(part, inner)
    return message


class Frame(NamedTuple):
    calls: tuple  # of name, file, line and first line; the innermost inlined call first
    dso: str
    address: int
    attributes: dict  # its own and its mapping's


class Sample(NamedTuple):
    value: int
    frames: tuple  # the leaf first
    attributes: dict

    @property
    def stack(self):
        return tuple(frame.calls[-1][0] for frame in self.frames)


class Profile(NamedTuple):
    resource: dict
    type: str
    period_type: str
    period: int
    time_ns: int
    duration_ns: int
    id: str
    samples: list

    def by(self, key):
        counts = Counter()
        for sample in self.samples:
            counts[key(sample)] += sample.value
        return counts


class Dictionary:
    """Follows indices, and notes which entries they have led to."""

    def __init__(self, tables):
        self.tables = tables
        self.used = {name: {0} for name in tables}

    def entry(self, table, index):
        assert index >= 0
        self.used[f"{table}Table"].add(index)
        return self.tables[f"{table}Table"][index]

    def text(self, message, name):
        return self.entry("string", message.get(f"{name}Strindex", 0))

    def pairs(self, pairs):
        """The Collector moves a resource's keys and values into the table of strings."""
        found = {}
        for pair in pairs:
            key, value = pair.get("key") or self.text(pair, "key"), pair["value"]
            assert key not in found
            found[key] = value.get("stringValue") or self.text(value, "stringValue")
            if "intValue" in value:
                found[key] = int(value["intValue"])
        return found

    def attributes(self, message):
        return self.pairs(self.entry("attribute", i) for i in message.get("attributeIndices", ()))

    def type(self, message):
        return f"{self.text(message, 'type')}/{self.text(message, 'unit')}"

    def call(self, line):
        function = self.entry("function", line["functionIndex"])
        lines = int(line.get("line", 0)), int(function.get("startLine", 0))
        return self.text(function, "name"), self.text(function, "filename"), *lines

    def frame(self, index):
        location = self.entry("location", index)
        mapping = self.entry("mapping", location["mappingIndex"])
        address = int(location.get("address", 0))
        assert address < int(mapping["memoryLimit"])
        attributes = self.attributes(mapping) | self.attributes(location)
        calls = tuple(map(self.call, location["lines"]))
        return Frame(calls, self.text(mapping, "filename"), address, attributes)

    def sample(self, message):
        (value,) = message["values"]
        frames = map(self.frame, self.entry("stack", message["stackIndex"])["locationIndices"])
        return Sample(int(value), tuple(frames), self.attributes(message))

    def profile(self, resource, message):
        types = self.type(message["sampleType"]), self.type(message["periodType"])
        numbers = (int(message.get(key, 0)) for key in ("period", "timeUnixNano", "durationNano"))
        samples = list(map(self.sample, message["samples"]))
        assert len({repr(sample[1:]) for sample in samples}) == len(samples)
        return Profile(resource, *types, *numbers, message["profileId"], samples)

    def check(self):
        """Each table begins with an empty entry, and has none twice and none that is not used."""
        assert self.tables.pop("linkTable") == [{"traceId": "00" * 16, "spanId": "00" * 8}]
        assert len(self.tables) == 6
        for name, table in self.tables.items():
            assert not table[0] and len(set(map(json.dumps, table))) == len(table), name
            assert self.used[name] == set(range(len(table))), name


def read(data):
    """The profiles of a request, from its bytes or from the Collector's JSON."""
    message = decode(data) if isinstance(data, bytes) else data
    dictionary = Dictionary(message["dictionary"])
    profiles = [
        dictionary.profile(dictionary.pairs(owner["resource"]["attributes"]), profile)
        for owner in message.get("resourceProfiles", ())
        for scope in owner["scopeProfiles"]
        for profile in scope["profiles"]
    ]
    if isinstance(data, bytes):
        dictionary.check()
    return profiles


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        assert self.headers["Content-Encoding"] == "gzip"
        status, kind, answer = server.answers.pop(0) if server.answers else (200, PROTOBUF, b"")
        status = status if self.path == PATH else 404
        server.headers = self.headers
        if status == 200:
            parse = {PROTOBUF: bytes, "application/json": json.loads}[self.headers["Content-Type"]]
            server.taken.append(parse(gzip.decompress(body)))
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


class Receiver(HTTPServer):
    """Gives each of `answers`, which are a status, a type and a body, and then takes everything."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.taken, self.headers = [], [], None
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def profiles(self):
        return [profile for request in self.taken for profile in read(request)]
