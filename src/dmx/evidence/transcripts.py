"""Reading results from what `go test` and `cargo test` print, since neither writes a report."""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import IO

from dmx.evidence.layout import Layout, peek, relative
from dmx.evidence.reports import Result

ANSI = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)?"
_STATUS = {"pass": "passed", "ok": "passed", "fail": "failed", "failed": "failed"}


def blocks(output: IO[bytes], *needles: bytes) -> Iterator[str]:
    """The output in pieces of whole lines, less the pieces that hold none of `needles`."""
    output.seek(0)
    while block := output.read(1 << 18) + output.readline(1 << 16):
        if any(needle in block for needle in needles):
            yield re.sub(ANSI, "", block.decode(errors="replace")).replace("\r\n", "\n")


def _lines(output: IO[bytes], *needles: bytes) -> Iterator[str]:
    return (line for block in blocks(output, *needles) for line in block.split("\n"))


def read_go(output: IO[bytes], layout: Layout) -> Iterator[Result]:
    modules = {
        found[1]: folder
        for folder in layout.holding("go.mod")
        if (found := re.search(r'(?m)^module\s+"?([^\s"]+)', peek(folder / "go.mod")))
    }
    files = cache(lambda package: _go_files(package, modules, layout.root))
    for package, name, status in _go_results(output) if modules else ():
        yield f"{files(package).get(name.partition('/')[0], package)}::{name}", status


def _go_results(output: IO[bytes]) -> Iterator[tuple[str, str, str]]:
    """A package's name comes after its tests, except with -json."""
    pending: dict[str, str] = {}
    pattern = re.compile(r"=== RUN +(\S+)$|--- (PASS|FAIL|SKIP): (\S+) \(|^(ok  |FAIL)\t(\S+)")
    for line in _lines(output, b"=== RUN", b"--- ", b"ok  \t", b"FAIL\t", b'"Action":'):
        if line.startswith(('{"Time":', '{"Action":')):
            if event := re.search(
                r'"Action":"(pass|fail|skip)","Package":"([^"]+)","Test":(".*?(?<!\\)"),', line
            ):
                yield event[2], json.loads(event[3]), _STATUS.get(event[1], "skipped")
        elif not (found := pattern.search(line)):
            continue
        elif found[1] and not line[0].isspace():
            pending.setdefault(found[1], "unfinished")
        elif found[3] in pending and pending[found[3]] != "failed":
            pending[found[3]] = _STATUS.get(found[2].lower(), "skipped")
        elif found[5]:
            for name, status in pending.items():
                # In a package that passed, a failure is something that a test printed.
                if status in ("passed", "skipped") or found[4] == "FAIL":
                    yield found[5], name, status.replace("unfinished", "failed")
            if found[4] == "FAIL" and not {"failed", "unfinished"} & {*pending.values()}:
                yield found[5], "(package)", "failed"
            pending = {}


def _go_files(package: str, modules: dict[str, Path], root: Path) -> dict[str, str]:
    """The file of each test function in a package."""
    module = max((name for name in modules if f"{package}/".startswith(f"{name}/")), key=len, default=None)
    files = (modules[module] / package[len(module) + 1 :]).glob("*_test.go") if module else ()
    return {
        name: relative(file, root) for file in files for name in re.findall(r"(?m)^func (\w+)\(", peek(file))
    }


def read_cargo(output: IO[bytes], layout: Layout) -> Iterator[Result]:
    crates = layout.holding("Cargo.toml")
    entry: Path | None = None
    seen: set[Path] = set()
    waiting = None
    test = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)")
    for line in _lines(output, b" ... ", b"Running", b"ok\n", b"FAILED") if crates else ():
        if target := re.match(
            r" +Running (?:unittests )?(\S+\.rs) \(.*?([\w-]+)-[0-9a-f]+(?:\.exe)?\)", line
        ):
            entry = _rust_entry(target[1], target[2], crates, seen)
        elif found := test.match(line):
            waiting, line = _rust_id(found[1], entry, layout.root), found[2]
        # With --nocapture, what the test prints comes between its name and its verdict.
        if waiting and (verdict := re.fullmatch(r"(ok|FAILED|ignored)(?:, .*| <.*>)?", line)):
            yield waiting, _STATUS.get(verdict[1].lower(), "skipped")
            waiting = None


def _rust_entry(source: str, binary: str, crates: list[Path], seen: set[Path]) -> Path | None:
    """A test binary's first file. cargo names it from its crate's folder, and runs a crate's together."""
    holders = [crate for crate in crates if (crate / source).is_file()]
    name = rf"""(?m)^name\s*=\s*["']{binary.replace("_", "[-_]")}["']"""
    named = [crate for crate in holders if re.search(name, peek(crate / "Cargo.toml"))]
    for choice in (holders, named, [crate for crate in holders if crate in seen]):
        if len(choice) == 1:
            seen.clear()
            seen.add(choice[0])
            return choice[0] / source
    return None


def _rust_id(name: str, file: Path | None, root: Path) -> str:
    if doctest := re.fullmatch(r"(\S+\.rs) - (.*)", name):
        return f"{relative(doctest[1], root)}::{doctest[2]}"
    if file is None:
        return name
    folder, parts = file.parent, name.split("::")
    while len(parts) > 1:
        inner = [f for f in (folder / f"{parts[0]}.rs", folder / parts[0] / "mod.rs") if f.is_file()]
        if not inner:
            break
        file, folder, parts = inner[0], folder / parts[0], parts[1:]
    return "::".join([relative(file, root), *parts])
