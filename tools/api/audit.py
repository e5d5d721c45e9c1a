"""Runs every check of one release's table against its headers and exports."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import check_constants
import check_procs
from c_types import Declarations
from check_coverage import Coverage
from check_signatures import SignatureCheck
from libraries import Library
from tables import Line, Release, Table

# The driver's table has no releases. It takes its names from headers of this CUDA_VERSION.
_NEWEST_DRIVER_HEADERS = 13000


@dataclass(frozen=True)
class Audit:
    library: Library
    table: Table
    release: Release | None
    header: Declarations
    # Each export's symbol version, or None when there are only headers.
    exports: dict[str, str] | None

    @property
    def lines(self) -> list[Line]:
        return self.table.lines_for(self.release)

    def coverage(self) -> Coverage:
        declared = {name for name in self.header.functions if re.match(self.library.symbols, name)}
        exported = declared if self.exports is None else declared & self.exports.keys()
        return Coverage(
            public={name for name in exported if not name.startswith("__")},
            accountable=declared if self.library.has_unexported else exported,
            lined={line.symbol for line in self.lines},
        )

    def unchecked(self) -> list[str]:
        """Lines that these headers know nothing of, such as those of a later minor release."""
        return [line.symbol for line in self.lines if line.symbol not in self.header.functions]

    def mismatches(self) -> Iterator[str]:
        newest = self._is_newest()
        types = self.table.types_for(self.release)
        signatures = SignatureCheck(types, self.header)
        for symbol, count in Counter(line.symbol for line in self.lines).items():
            if count > 1:
                yield f"{symbol}: has {count} lines for this release"
        for line in self.lines:
            for problem in self._line_mismatches(line, signatures):
                yield f"{line.symbol}: {problem}"
        for declared in types.values():
            if declared.values and declared.library == self.table.name:
                for problem in check_constants.mismatches(declared, self.header, newest):
                    yield f"{declared.name}: {problem}"
        if self.table.name == "cuda":
            yield from check_procs.mismatches(self.lines, signatures)
        coverage = self.coverage()
        yield from coverage.mismatches()
        if newest:
            yield from coverage.skipped_mismatches(self.table.skipped)

    def _is_newest(self) -> bool:
        if self.table.name == "cuda":
            return self.header.constants.get("CUDA_VERSION", 0) >= _NEWEST_DRIVER_HEADERS
        return self.release == max(self.table.sonames, default=None)

    def _line_mismatches(self, line: Line, signatures: SignatureCheck) -> Iterator[str]:
        if function := self.header.functions.get(line.symbol):
            try:
                yield from signatures.mismatches(line, function)
            except ValueError as error:
                yield str(error)
        if self.exports is None:
            return
        version = self.exports.get(line.symbol, "")
        if self.release is None:
            if (node := line.annotations.argument("node")) != version:
                yield f"has node({node}), but is exported under `{version or 'no version'}`"
        elif version and version != (soname := self.table.sonames[self.release]):
            yield f"is exported under `{version}`, not `{soname}`"
