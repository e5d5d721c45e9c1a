"""What the tests of sharing have in common: an indiscreet program, and ways to look into a zip."""

import base64
import contextlib
import re
import shutil
import zipfile
import zlib

from support.harness import PROGRAMS, TraceTest

BROKEN_KERNEL = "kernel void scale(global int* out) {\n  out[0] = undeclared_factor;\n}\n"


def decoded_forms(data):
    """`data`, and whatever it holds in base64, compressed or not."""
    yield data
    for run in re.findall(rb"[A-Za-z0-9+/]{200,}", data):
        raw = base64.b64decode(run[: len(run) - (len(run) % 4 == 1)] + b"==")
        yield raw
        for header in (zlib.MAX_WBITS | 32, -zlib.MAX_WBITS):
            with contextlib.suppress(zlib.error):
                yield zlib.decompressobj(header).decompress(raw)


def every_byte(path):
    """The zip as it is, and all that can be unpacked from it."""
    with zipfile.ZipFile(path) as archive:
        entries = [archive.read(name) for name in archive.namelist()]
    return b"\n".join([path.read_bytes(), *(form for e in entries for form in decoded_forms(e))])


def diagnosis_of(report):
    """The parts of a JSON report that sharing must leave as they are."""
    culprit = report["culprit"] or {"stack": []}
    return {
        "verdict": report["verdict"],
        "ending": report["ending"]["kind"],
        "findings": [(f["rule"], f["confidence"], f["count"]) for f in report["findings"]],
        "culprit": [culprit.get(key) for key in ("function", "status", "thread", "number")],
        "stack": [(frame["function"], frame["line"]) for frame in culprit["stack"]],
    }


class SharingTest(TraceTest):
    def setUp(self):
        super().setUp()
        self.zip = self.folder / "shared.zip"

    def copy_of_indiscreet(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        return shutil.copy(self.need_opencl(PROGRAMS / "sharing" / "indiscreet"), folder)

    def trace_indiscreet(self, *arguments, folder=None, **texts):
        """Traces a copy of the program, and returns its path."""
        program = self.copy_of_indiscreet(folder or self.folder)
        self.traced(program, *arguments, env={"SOURCE": BROKEN_KERNEL, **texts})
        return program

    def share(self, *arguments, **options):
        return self.viewer("share", self.trace, "-o", self.zip, *arguments, **options)
