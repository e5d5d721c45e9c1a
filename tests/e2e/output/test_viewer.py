"""Listing calls, finding symbols, colour and help, and what a bad trace gets."""

import os
import pty
import re
import shutil
import struct
import subprocess

from support.harness import EXAMPLES, SOURCE, VIEWER, TraceTest
from support.trace_bytes import CALLS, chunks

GOLDEN = SOURCE / "tests" / "e2e" / "output" / "golden"
INLINED = """
#include <CL/cl.h>
static inline __attribute__((always_inline)) int inner(void) { return clFlush(0); }
__attribute__((noinline)) int outer(void) { return inner() + CHANGE; }
int main(void) { return outer() != 0; }
"""


class FailedRun(TraceTest):
    def setUp(self):
        super().setUp()
        self.traced(self.need_opencl(EXAMPLES / "cl_work_group"))
        (self.file,) = self.trace.iterdir()


class Calls(FailedRun):
    def functions(self, *filters):
        return [call["function"] for call in self.calls(*filters)]

    def test_filters(self):
        self.assertEqual(self.functions("--failed"), ["clGetDeviceIDs", "clEnqueueNDRangeKernel"])
        self.assertEqual(self.functions("--function", "clget*ids", "--failed"), ["clGetDeviceIDs"])
        self.assertEqual(self.functions("--api", "opencl", "--thread", 1), self.functions())
        self.assertEqual(self.functions("--api", "cudart"), [])
        self.assertEqual(self.functions("--thread", 2), [])

    def test_around_a_call(self):
        self.assertEqual(
            [c["number"] for c in self.calls("--around", 5, "--context", 1)], [4, 5, 6]
        )
        self.assertEqual(
            self.functions("--around", "culprit", "--context", 1),
            ["clSetKernelArg", "clEnqueueNDRangeKernel"],
        )
        result = self.viewer("calls", self.trace, "--around", 999, status=2)
        self.assertIn("has no call 999", result.stderr)

    def test_text_has_names_for_numbers(self):
        text = self.viewer("calls", self.trace).stdout
        self.assertRegex(text, "CL_DEVICE_TYPE_GPU.*CL_DEVICE_NOT_FOUND")
        self.assertIn("CL_MEM_READ_WRITE", text)


class Text(FailedRun):
    def on_a_terminal(self, **variables):
        reader, writer = pty.openpty()
        env = {"TERM": "xterm", **variables}
        subprocess.run([VIEWER, "report", self.trace], stdout=writer, env=env, check=True)
        os.close(writer)
        self.addCleanup(os.close, reader)
        return os.read(reader, 65536)

    def test_colour_only_on_a_terminal_that_wants_it(self):
        self.assertIn(b"\x1b[", self.on_a_terminal())
        self.assertNotIn(b"\x1b[", self.on_a_terminal(NO_COLOR="1"))
        self.assertNotIn("\x1b[", self.viewer("report", self.trace).stdout)

    def test_reports_read_as_their_golden_files(self):
        """GPUTRACE_TEST_REWRITE=1 rewrites them."""
        for example in ("cl_work_group", "cl_ignored_buffer", "cl_own_crash"):
            shutil.rmtree(self.trace)
            self.traced(EXAMPLES / example, cwd=SOURCE, env={"POCL_MAX_WORK_GROUP_SIZE": 256})
            text = self.viewer("report", self.trace).stdout.split("\nsystem:")[0]
            # What differs between runs and machines would move the line breaks too.
            text = re.sub(r"(?<=\S)\n  (?=[^ -])", " ", text)
            text = re.sub(r"[\d.]+ [num]?s (?=later|before)", "TIME ", text)
            text = re.sub(r"0x[0-9a-f]{12}", "0xADDRESS-HERE", text)
            text = re.sub(r'"pthread-.*', "DEVICE", text)
            golden = GOLDEN / f"{example}.txt"
            if os.environ.get("GPUTRACE_TEST_REWRITE"):
                golden.write_text(text)
            self.assertEqual(text, golden.read_text())

    def test_every_command_has_help_with_an_example(self):
        commands = re.findall(r"^  ([a-z]+) {3,}\S", self.viewer("--help").stdout, re.MULTILINE)
        self.assertLessEqual({"run", "report", "calls"}, set(commands))
        for command in commands:
            self.assertRegex(
                self.viewer(command, "--help").stdout, f"Example:\n.*gputrace {command}"
            )


class BadInput(FailedRun):
    def assert_refused(self, path, cause):
        for command in ("report", "calls"):
            result = self.viewer(command, path, status=2)
            self.assertEqual(result.stdout, "")
            self.assertRegex(result.stderr, f"^gputrace: .*{re.escape(str(path))}.*{cause}")

    def test_a_folder_that_was_never_made(self):
        self.assert_refused(self.folder / "none", "does not exist.*nothing was recorded.*static")

    def test_a_foreign_file(self):
        self.assert_refused(SOURCE / "LICENSE", "not a gputrace trace")

    def test_a_newer_version(self):
        with self.file.open("r+b") as file:
            file.seek(8)
            file.write(struct.pack("<I", 99))
        self.assert_refused(self.trace, "version 99, which is newer")

    def test_a_cut_trace_is_read_as_far_as_it_goes(self):
        whole = self.calls()
        start = next(at for kind, _, at, _ in chunks(self.file.read_bytes()) if kind == CALLS)
        os.truncate(self.file, start + 200)
        calls = self.calls()
        self.assertTrue(0 < len(calls) < len(whole))
        self.assertEqual(calls[:-1], whole[: len(calls) - 1])
        self.assertIn("cut short", self.report()["warnings"][0])


class Symbols(TraceTest):
    def build(self, *options):
        self.need_opencl(EXAMPLES / "cl_healthy")
        (self.folder / "program.c").write_text(INLINED)
        command = ["cc", "-O2", "-DCL_TARGET_OPENCL_VERSION=120", "program.c", "-lOpenCL"]
        self.bare(*command, *options, "-o", "program", check=True)

    def frames(self):
        (call,) = self.calls()
        return [frame for frame in call["stack"] if frame["module"].endswith("/program")]

    def test_an_inlined_call_is_a_frame(self):
        self.build("-g", "-DCHANGE=1")
        self.traced("./program")
        self.assertEqual(
            [(frame["function"], frame["line"], frame["inlined"]) for frame in self.frames()[:3]],
            [("inner", 3, True), ("outer", 4, False), ("main", 5, False)],
        )

    def test_stripped_code_has_module_and_offset(self):
        self.build("-s", "-DCHANGE=1")
        self.traced("./program")
        frame = self.frames()[0]
        self.assertEqual((frame["function"], frame["file"]), (None, None))
        self.assertIn(f"--> program+{frame['offset']:#x}", self.text_report())

    def test_a_rebuilt_program_is_noticed_and_not_used(self):
        self.build("-g", "-DCHANGE=1")
        self.traced("./program")
        self.build("-g", "-DCHANGE=2")
        self.assertEqual({frame["function"] for frame in self.frames()}, {None})
        self.assertIn("program has been rebuilt", self.text_report())
