"""What a release promises to scripts, in forms that can be kept and compared."""

import json
import math
import re
import shlex
from pathlib import Path

from harness import BUILD, run

RELEASES = Path(__file__).with_name("releases")
# Words for people, which a later release may improve.
PROSE = {"cause", "reason", "target", "warnings"}
OPTION = re.compile(r"^  (?:(-\w), |    )(--[a-z-]+)(\[=| (?=[A-Z]))?", re.MULTILINE)


def read_table(path):
    """A JSON object with one member on each line."""
    return json.loads(path.read_text())


def write_table(path, table):
    members = (json.dumps({key: value}, separators=",:")[1:-1] for key, value in table.items())
    path.write_text("{\n" + ",\n".join(members) + "\n}\n")


def commands():
    overview = run(BUILD / "perfctl", "help").stdout
    return re.findall(r"^  (\w+)", overview.split("Commands:")[1].split("\n\n")[0], re.MULTILINE)


def options(command):
    """Each as "-s --sort=", "--children" or "--count[=", by whether it takes a value."""
    found = OPTION.findall(run(BUILD / "perfctl", command, "--help").stdout)
    return [f"{short} {name}{value.replace(' ', '=')}".strip() for short, name, value in found]


def description(daemon, name):
    return daemon.call("org.varlink.service.GetInterfaceDescription", interface=name)["description"]


def interface(daemon, name="io.perfd"):
    """The daemon's definitions. A struct is a dict, a named or plain type a string, and any other
    a list that starts with "?", "[]", "[string]" or "enum"."""
    text = re.sub("#.*", "", description(daemon, name))
    words = re.findall(r"\[\w*\]|[\w.]+|[()?:]", text)[:1:-1]

    def parse():
        word = words.pop()
        if word != "(":
            return [word, parse()] if word[0] in "?[" else word
        fields, values = {}, []
        while (name := words.pop()) != ")":
            if words[-1] == ":":
                words.pop()
                fields[name] = parse()
            else:
                values.append(name)
        return ["enum", *values] if values else fields

    definitions = {}
    while words:
        kind, name = words.pop(), words.pop()
        if kind == "method":
            definitions[f"{name} call"], definitions[f"{name} reply"] = parse(), parse()
        else:
            definitions[name] = parse()
    return definitions


def is_optional(kind):
    return isinstance(kind, list) and kind[0] == "?"


def assert_extends(old, new, definitions, where):
    """A type may gain fields, values and a name, and lose or change none."""
    if isinstance(new, str) and not isinstance(old, str):
        new = definitions[new]
    if isinstance(old, dict):
        for name, kind in old.items():
            assert name in new, f"{where} has lost {name}"
            assert_extends(kind, new[name], definitions, f"{where}.{name}")
    elif isinstance(old, list) and old[0] == "enum":
        assert set(old) <= set(new), where
    elif isinstance(old, list):
        assert old[0] == new[0], where
        assert_extends(old[1], new[1], definitions, where)
    else:
        assert old == new, where


def assert_is_of(kind, value, definitions, where):
    """Fields that `kind` does not have are allowed."""
    if isinstance(kind, dict):
        for name, member in kind.items():
            assert_is_of(member, value.get(name), definitions, f"{where}.{name}")
    elif is_optional(kind):
        if value is not None:
            assert_is_of(kind[1], value, definitions, where)
    elif isinstance(kind, list) and kind[0] == "enum":
        assert isinstance(value, str), where
    elif isinstance(kind, list):
        assert isinstance(value, list if kind[0] == "[]" else dict), where
        for item in value if kind[0] == "[]" else value.values():
            assert_is_of(kind[1], item, definitions, where)
    elif kind in definitions:
        assert_is_of(definitions[kind], value, definitions, where)
    else:
        plain = {"int": [int], "float": [int, float], "string": [str], "bool": [bool]}
        assert type(value) in plain[kind], f"{where} is {value!r}, and no {kind}"


def assert_holds(expected, actual, where, ignored):
    """An answer may gain fields, and nothing else."""
    if isinstance(expected, dict):
        for name in expected.keys() - ignored:
            assert name in actual, f"{where} has lost {name}"
            if name not in PROSE:
                assert_holds(expected[name], actual[name], f"{where}.{name}", ignored)
    elif isinstance(expected, list):
        assert len(expected) == len(actual), where
        for index, pair in enumerate(zip(expected, actual)):
            assert_holds(*pair, f"{where}[{index}]", ignored)
    elif isinstance(expected, float):
        assert math.isclose(expected, actual), where
    else:
        assert expected == actual, where


def ask(daemon, question, *source):
    """The reply, or for --csv the lines."""
    command, *rest = shlex.split(question)
    if "--csv" in rest:
        return daemon.perfctl(command, *source, *rest).stdout.splitlines()
    return daemon.json(command, *source, *rest)
