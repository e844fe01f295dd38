"""What binutils says of a file of code: the names at an offset, and where stacks may begin."""

import bisect
import re
import subprocess
from collections import defaultdict
from pathlib import Path

# An entry point makes its one call within this many bytes.
ENTRY_BYTES = 64
# perf often leaves out the very last frame, so the C library's function below it will do.
ROOTS = {"__libc_start_main", "start_thread"} | {
    f"runtime.{name}" for name in ("goexit", "mstart", "mcall", "morestack", "rt0_go")
}


def output(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True).stdout


def plain(name: str) -> str:
    """Without what tools print differently: a version, the compiler's suffixes and Go's ABI."""
    return re.sub(r"@.*| \[clone .*|\.(abi0|cold|part|isra|constprop|lto_priv|llvm)\b.*", "", name)


class Witness:
    def __init__(self, path: str):
        headers = output("readelf", "-hlnW", path)
        self.segments = [
            [int(field, 16) for field in fields]
            for fields in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", headers)
        ]
        entries = [int(entry, 16) for entry in re.findall(r"Entry point address: +(\w+)", headers)]
        self.roots = [range(entry, entry + ENTRY_BYTES) for entry in entries]
        if Path(path).name.startswith("libc.so"):
            for entry in output("readelf", "--debug-dump=frames", path).split("\n\n"):
                if (span := re.search(r"pc=(\w+)\.\.(\w+)", entry)) and "CFA_undefined" in entry:
                    self.roots.append(range(int(span[1], 16), int(span[2], 16)))

        debug_files = [
            f"/usr/lib/debug/.build-id/{head}/{tail}.debug"
            for head, tail in re.findall(r"Build ID: (\w\w)(\w+)", headers)
        ]
        listing = output("readelf", "-sW", path, *debug_files)
        symbols = re.findall(r": (\w+) +(\w+) (?:I?FUNC|NOTYPE) +\w+ +\w+ +\d+ (.+)", listing)
        names = output("c++filt", "-pi", text="\n".join(plain(name) for _, _, name in symbols))
        self.symbols: dict[int, list[tuple[int, str]]] = defaultdict(list)
        for (start, size, _), name in zip(symbols, names.splitlines()):
            self.symbols[int(start, 16)].append((int(size, 0), plain(name)))
        self.starts = sorted(self.symbols)
        self.names = {name for aliases in self.symbols.values() for _, name in aliases}

    def address_of(self, offset: int) -> int:
        for start, address, size in self.segments:
            if start <= offset < start + size:
                return offset - start + address
        return offset

    def names_at(self, offset: int) -> set[str]:
        """The nearest symbols that cover it. One without a size reaches the next."""
        address = self.address_of(offset)
        index = bisect.bisect_right(self.starts, address)
        return {
            name
            for start in self.starts[max(index - 8, 0):index]
            for size, name in self.symbols[start]
            if address < start + size or (size == 0 and start == self.starts[index - 1])
        }

    def is_root(self, offset: int) -> bool:
        address = self.address_of(offset)
        return any(address in root for root in self.roots) or bool(self.names_at(offset) & ROOTS)
