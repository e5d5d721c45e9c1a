"""Checks a library's API table: its annotations, and then the vendor's headers and exports.

Exits 0 when all agree, 1 when they do not, 2 on bad input, and 77 when the annotations are right
but something that the rest needs is not installed.

example: python3 tools/api/check.py cudnn --include old/include --library old/lib/libcudnn.so.7
"""

import argparse
import sys
from pathlib import Path

import check_agreement
import check_annotations
import check_completeness
import exports
import headers
import tables
from audit import Audit
from libraries import LIBRARIES, Unavailable

_EXIT_MISMATCH = 1
_EXIT_BAD_INPUT = 2
_EXIT_SKIPPED = 77


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=sorted(path.stem for path in tables.FOLDER.glob("*.api")))
    parser.add_argument("--meaning", action="store_true", help="check only the annotations")
    parser.add_argument("--release", help="default: the one with the library's soname")
    parser.add_argument(
        "--include",
        type=Path,
        action="append",
        metavar="DIR",
        help="a folder of headers; may be repeated (default: the installed ones)",
    )
    parser.add_argument(
        "--library",
        type=Path,
        metavar="FILE",
        help="default: the installed one, or with --include none, which checks only the headers",
    )
    parser.add_argument("--tables", type=Path, default=tables.FOLDER, metavar="DIR")
    return parser.parse_args()


def _choose_release(
    table: tables.Table, stated: str | None, file: Path | None
) -> tables.Release | None:
    if stated and tables.parse_release(stated) not in table.sonames:
        raise ValueError(f"{table.name}.api has no release {stated}")
    if stated or not table.sonames:
        return tables.parse_release(stated) if stated else None
    if file is None:
        raise ValueError("--include needs --release or --library, to say which lines to check")
    soname = exports.soname(file)
    for release, listed in table.sonames.items():
        if listed == soname:
            return release
    raise Unavailable(f"{table.name}.api has no release with the soname {soname}")


def _check_meaning(table: tables.Table) -> int:
    checks = (check_annotations, check_completeness, check_agreement)
    mismatches = dict.fromkeys(each for check in checks for each in check.mismatches(table))
    for mismatch in mismatches:
        print(f"{table.name}: {mismatch}")
    print(f"{table.name}: the meaning of {len(table.lines)} lines has {len(mismatches)} mismatches")
    return _EXIT_MISMATCH if mismatches else 0


def _prepare(table: tables.Table, arguments: argparse.Namespace) -> Audit:
    if table.name not in LIBRARIES:
        raise ValueError("tools/api/libraries.py names no headers for it; --meaning needs none")
    library = LIBRARIES[table.name]
    header = headers.read(library, arguments.include or library.installed_headers())
    file = arguments.library or (None if arguments.include else library.installed_file())
    release = _choose_release(table, arguments.release, file)
    if file and release and (soname := exports.soname(file)) != table.sonames[release]:
        raise ValueError(f"{file} is {soname}, but that release is {table.sonames[release]}")
    return Audit(library, table, release, header, exports.functions(file) if file else None)


def _check_headers(table: tables.Table, arguments: argparse.Namespace) -> int:
    try:
        audit = _prepare(table, arguments)
    except Unavailable as reason:
        print(f"{table.name}: skipped: {reason}")
        return _EXIT_SKIPPED
    mismatches = list(audit.mismatches())
    title = table.sonames[audit.release] if audit.release else table.name
    for mismatch in mismatches:
        print(f"{title}: {mismatch}")
    print(f"{title}: {audit.coverage()}; {len(mismatches)} mismatches")
    if unchecked := audit.unchecked():
        print(f"{title}: {len(unchecked)} more lines are for functions that these headers lack")
    return _EXIT_MISMATCH if mismatches else 0


def main() -> int:
    arguments = _parse_arguments()
    try:
        table = tables.load(arguments.name, arguments.tables)
        meaning = _check_meaning(table)
        signatures = 0 if arguments.meaning else _check_headers(table, arguments)
    except (OSError, ValueError) as error:
        print(f"{arguments.name}: {error}", file=sys.stderr)
        return _EXIT_BAD_INPUT
    return meaning or signatures


if __name__ == "__main__":
    sys.exit(main())
