#!/usr/bin/env python3
"""Keeps vendors' function and status names out of the code that must serve every API.

That code reads a call's meaning from the annotations in the API tables, never from its spelling.

usage: vendor_names.py [ROOT]
"""

import builtins
import re
import sys
from collections.abc import Iterator
from pathlib import Path

NEUTRAL_FOLDERS = ("src/model", "src/diagnose")

_FUNCTION = re.compile(r"^(\w+)\(|\b(?:as|proc)\((\w+)", re.M)
_STATUS_BLOCK = re.compile(r"^status .*\n((?:[ #].*\n|\n)*)", re.M)
# Character literals are matched too, so that '"' does not open a string.
_LITERAL = re.compile(r"""(starts_with\()?"((?:[^"\\]|\\.)*)"|'(?:[^'\\]|\\.)'""")
# `toH`, `OUT_OF`, `CL_` and `_ptsz` are pieces of an identifier; `Device` and `cuda` may be prose.
_IDENTIFIER_JOINT = re.compile(r"[a-z][A-Z]|[A-Z]_|_[A-Z]|^_[a-z]")


def vendor_names(tables: Path) -> set[str]:
    names: set[str] = set()
    for path in tables.glob("*.api"):
        names.update(symbol or alias for symbol, alias in _FUNCTION.findall(path.read_text()))
    for path in tables.glob("*.types"):
        for block in _STATUS_BLOCK.findall(path.read_text()):
            names.update(re.findall(r"^ +(\w+) =", block, re.M))
    return names


def other_words(tables: Path) -> set[str]:
    """Words that may lie within a name by chance: parameters, and Python's exceptions."""
    text = "".join(path.read_text() for path in tables.glob("*.api"))
    return {*re.findall(r"(\w+): ", text), *dir(builtins), "__", "_t"}


def problems(line: str, names: set[str], allowed: set[str]) -> Iterator[str]:
    for word in re.findall(r"\w+", re.sub(r"\\.", " ", line)):
        if word in names:
            yield f"`{word}` is a vendor's name"
    for tests_prefix, text in _LITERAL.findall(line):
        if text in names or text in allowed or not re.fullmatch(r"\w{2,}", text):
            continue
        is_prefix = tests_prefix and any(name.startswith(text) for name in names)
        if is_prefix or (_IDENTIFIER_JOINT.search(text) and any(text in name for name in names)):
            yield f'"{text}" is part of a vendor\'s name'


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[2]
    tables = root / "src/api/tables"
    names, allowed = vendor_names(tables), other_words(tables)
    if not names:
        sys.exit(f"vendor_names.py: {root} has no API tables")
    found = [
        f"{path.relative_to(root)}:{number}: {problem}"
        for folder in NEUTRAL_FOLDERS
        for path in sorted((root / folder).rglob("*"))
        if path.is_file()
        for number, line in enumerate(path.read_text().splitlines(), 1)
        for problem in problems(line, names, allowed)
    ]
    if found:
        print(*found, sep="\n")
        print("Annotate the line in src/api/tables, or move this code to src/families.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
