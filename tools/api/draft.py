"""Prints a first draft of a function's line from the vendor's header.

The draft has the right ABI. It follows no array, and a header does not say whether a pointer leads
to host memory, so review each `in` and `out`, and add the annotations.

example: python3 tools/api/draft.py cudart cudaMalloc
"""

import argparse
import sys
from pathlib import Path

import check_procs
import headers
import tables
from c_types import CFunction, CType, Declarations
from libraries import LIBRARIES, Unavailable

_KERNELS = {"CUfunction", "CUkernel", "cudaFunction_t", "cudaKernel_t"}


def draft(function: CFunction, header: Declarations, known: dict[str, str]) -> str:
    """`known` holds the kind of each of the tables' types."""
    parameters = ", ".join(
        f"{name or f'arg{index}'}: {_parameter(each, known)}"
        for index, (name, each) in enumerate(function.parameters)
    )
    line = f"{function.name}({parameters}) -> {_value(function.result, known)}"
    if proc := check_procs.expected(header).get(function.name):
        line += f"  proc({', '.join(proc[0])})"
    return line


def _parameter(each: CType, known: dict[str, str]) -> str:
    value, target = _value(each, known), each.target
    if value != "ptr" or target is None:
        return value
    if target.kind == "record" and (name := _known_name(target, known)):
        # Some handles are pointers to a struct that has no typedef for the pointer.
        return name if known[name] == "handle" else f"{'in' if target.const else 'out'} {name}"
    if target.kind in ("integer", "float", "pointer") and not target.const and target.size > 1:
        # A void** is as often a list of inputs as it is an output.
        output = _value(target, known)
        return "ptr" if output == "ptr" else f"out {output}"
    return "ptr"


def _value(each: CType, known: dict[str, str]) -> str:
    if not _KERNELS.isdisjoint(each.names):
        return "kernel"
    if name := _known_name(each, known):
        return name
    if each.kind == "pointer":
        return "str" if each.target and each.target.const and "char" in each.target.names else "ptr"
    if each.kind == "float":
        return f"f{each.size * 8}"
    if each.kind != "integer":
        return str(each)
    if "CUdeviceptr" in each.names:
        return "devptr"
    return ("i" if each.signed else "u") + ("size" if each.is_word else str(each.size * 8))


def _known_name(each: CType, known: dict[str, str]) -> str | None:
    spellings = (spelling for name in each.names for spelling in (name, name.removesuffix("_t")))
    return next((spelling for spelling in spellings if spelling in known), None)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=LIBRARIES)
    parser.add_argument("symbols", nargs="+", metavar="SYMBOL")
    parser.add_argument("--include", type=Path, action="append", metavar="DIR")
    arguments = parser.parse_args()
    library = LIBRARIES[arguments.name]
    try:
        header = headers.read(library, arguments.include or library.installed_headers())
        known = {each.name: each.kind for each in tables.load(library.name).types}
    except (Unavailable, OSError, ValueError) as error:
        sys.exit(f"{library.name}: {error}")
    for symbol in arguments.symbols:
        if symbol not in header.functions:
            sys.exit(f"{library.name}: no header declares {symbol}; a macro may add _v2 to it")
        print(draft(header.functions[symbol], header, known))
    return 0


if __name__ == "__main__":
    sys.exit(main())
