"""The interfaces keep to what systemd's Varlink tools accept, which is less than Varlink allows."""

import re

import pytest

import promises
from harness import run
from programs import need

pytestmark = pytest.mark.parametrize("name", ["io.perfd", "org.varlink.service"])
PLAIN = {"bool", "int", "float", "string", "object"}


def check_fields(fields, where, is_anonymous=False):
    assert fields or not is_anonymous, f"{where} is empty"
    for name, kind in fields.items():
        assert re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name), where
        for modifiers in ["?"], ["[]", "[string]"]:
            if isinstance(kind, list) and kind[0] in modifiers:
                kind = kind[1]
        if isinstance(kind, dict):
            check_fields(kind, f"{where}.{name}", is_anonymous=True)
        elif isinstance(kind, list):
            assert kind[0] == "enum", f"{where}.{name}: only ? and then [] or [string] may lead"
        else:
            assert kind in PLAIN or not is_anonymous, f"{where} uses {kind}, so it needs a name"


def test_it_has_no_construct_that_systemd_refuses(shared_daemon, name):
    text = promises.description(shared_daemon, name)
    symbols = re.findall(r"^(?:type|method|error) (\w+)", text, re.MULTILINE)
    assert len(symbols) == len(set(symbols)), "types, methods and errors share one namespace"
    assert all(re.fullmatch(r"[A-Z][A-Za-z0-9]*", symbol) for symbol in symbols)
    assert not re.search(r"^type \w+ \(\s*\)", text, re.MULTILINE), "a type is empty"
    assert not re.search(r"^[^#\n]*[^#,(\s] *\n?  +#", text, re.MULTILINE), "a comment is misplaced"
    for where, fields in promises.interface(shared_daemon, name).items():
        if isinstance(fields, dict):
            check_fields(fields, where)


def test_varlinkctl_accepts_it(shared_daemon, name):
    need("varlinkctl")
    run("varlinkctl", "validate-idl", input=promises.description(shared_daemon, name).encode())
    run("varlinkctl", "introspect", shared_daemon.socket, name)
