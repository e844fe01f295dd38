"""The folders, against their table in CONTRIBUTING.md."""

import re

from harness import ROOT

TOPS = "common", "daemon", "client"


def included_folder(source, name):
    places = source.parent, *(ROOT / top for top in TOPS)
    header = next(place / name for place in places if (place / name).exists())
    return str(header.parent.relative_to(ROOT))


def test_every_folder_is_listed_and_uses_only_those_above_it():
    section = (ROOT / "CONTRIBUTING.md").read_text().split("## Folders")[1].split("\n## ")[0]
    order = re.findall(r"^\| `([a-z0-9/]+)` \|", section, re.MULTILINE)
    sources = [source for top in TOPS for source in (ROOT / top).rglob("*.[ch]")]
    assert sorted(order) == sorted({str(source.parent.relative_to(ROOT)) for source in sources})
    for source in sources:
        own = str(source.parent.relative_to(ROOT))
        above = order[: order.index(own) + 1]
        allowed = [folder for folder in above if folder.startswith(("common", own.split("/")[0]))]
        for name in re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE):
            if name.endswith(".skel.h"):  # which the build makes of the BPF programs
                continue
            assert included_folder(source, name) in allowed, f"{source} includes {name}"
