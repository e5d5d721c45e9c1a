"""Traces of many threads or processes, and the forms in which people send them."""

import json
import struct
import tarfile
import zipfile

from support.sharing import SharingTest, diagnosis_of
from support.trace_bytes import BLOCK_BYTES, CALLS, call, fact, signature, thread, trace_file

MALLOC = signature("cudaMalloc(devPtr: out devptr, size: usize) -> cudaError")
FAILURE = call(0, 1 << 40, status=2)


def chunk_of(number, records):
    """As format 1 gives one to each thread."""
    start = struct.pack("<IIQ", CALLS, 0, number + 1000) + thread(number) + records
    return start.ljust(BLOCK_BYTES, b"\0")


class Repacked(SharingTest):
    def setUp(self):
        super().setUp()
        self.start = trace_file([MALLOC, fact("exit", status=1)]).ljust(BLOCK_BYTES, b"\0")
        self.trace.mkdir()
        (self.trace / "1.gputrace").write_bytes(self.start + chunk_of(1, FAILURE))

    def zip_by_hand(self, chunks):
        with (
            zipfile.ZipFile(self.zip, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open("bug/run 2/trace/1.gputrace", "w") as file,
        ):
            for chunk in (self.start, *chunks):
                file.write(chunk)

    def assert_every_command_reads(self, path):
        self.assertEqual(self.report(trace=path)["culprit"]["function"], "cudaMalloc")
        share = ["share", "--force", "-o", self.folder / "again.zip"]
        for command in (["calls"], ["stats"], ["export"], ["diff", self.trace], share):
            self.assertTrue(self.viewer(*command, path).stdout)

    def test_an_unpacked_bundle(self):
        self.share()
        with zipfile.ZipFile(self.zip) as archive:
            archive.extractall(self.folder / "unpacked")
        self.assert_every_command_reads(self.folder / "unpacked")
        self.assert_every_command_reads(self.folder / "unpacked" / "trace")

    def test_a_zip_of_many_threads_though_it_is_nearly_all_zeros(self):
        self.zip_by_hand([chunk_of(n, FAILURE if n == 900 else call(0, 8)) for n in range(1, 901)])
        self.assertGreater(900 * BLOCK_BYTES, max(100 * self.zip.stat().st_size, 32 << 20))
        self.assert_every_command_reads(self.zip)

    def test_but_not_one_that_is_only_padded(self):
        for padding in (bytes(BLOCK_BYTES), bytes(BLOCK_BYTES - 1) + b"\1"):
            self.zip_by_hand([chunk_of(1, FAILURE), *[padding] * 900])
            self.assertIn("expands to more", self.viewer("report", self.zip, status=2).stderr)

    def test_a_tarball_is_to_be_unpacked_whatever_its_name(self):
        for kind in ("", "gz", "xz", "bz2", "zst"):
            if kind == "zst":
                self.zip.write_bytes(b"\x28\xb5\x2f\xfd" + bytes(20))
            else:
                with tarfile.open(self.zip, "w:" + kind) as archive:
                    archive.add(self.trace, "trace")
            self.assertIn("Unpack it", self.viewer("report", self.zip, status=2).stderr)


class ManyProcesses(SharingTest):
    def test_those_that_ended_well_make_way_and_are_counted(self):
        self.trace.mkdir()
        for pid in range(1, 1201):
            is_bad = pid == 600
            facts = fact("process", pid=pid, run="a") + fact("exit", status=int(is_bad))
            calls = thread() + (FAILURE if is_bad else call(0, 8))
            (self.trace / f"{pid}.gputrace").write_bytes(trace_file([MALLOC, facts], [calls]))
        shared = self.share()
        self.assertIn("199 of the processes that ended well", shared.stderr)
        after = self.report(trace=self.zip)
        self.assertEqual(diagnosis_of(after), diagnosis_of(self.report()))
        self.assertEqual(after["calls"] + after["lost_calls"], 1200)
        self.assertIn("199 of the processes", json.dumps(after["warnings"]))
        post = self.viewer("report", self.trace, "--format", "markdown").stdout
        self.assertIn("and 1192 more", post)
        self.assertNotIn("trimmed", post)
