"""Python frames in stacks, held against what the interpreter says of itself."""

import json
import re

from support.harness import FAKES, PROGRAMS, named
from support.pythons import DEBIAN_PYTHON, SCRIPTS, PythonTest, line_marked, python_frames

MOST_FRAMES = 128


class Interpreters(PythonTest):
    def assert_true_lines(self, *python, env=None):
        self.start_new_trace()
        result = self.traced(*python, SCRIPTS / "lines.py", env=env)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        expected = [json.loads(line)[:MOST_FRAMES] for line in result.stdout.splitlines()]
        calls = [call for call in self.calls() if call["function"] != "clGetPlatformIDs"]
        self.assertEqual(len(calls), len(expected))
        self.assertGreater(len(calls), 100)
        for call, frames in zip(calls, expected, strict=True):
            self.assertEqual(python_frames(call["stack"]), frames)
        return calls

    def test_every_version_gives_the_lines_that_it_would_print(self):
        for python in self.interpreters():
            with self.subTest(python=python):
                self.assert_true_lines(python)

    def test_a_shared_interpreter_that_is_loaded_late_is_found(self):
        home = self.need_python("3.12").parents[1]
        host = self.need_opencl(PROGRAMS / "python" / "python_host")
        library = home / "lib" / "libpython3.12.so"
        calls = self.assert_true_lines(host, library, env={"PYTHONHOME": home})
        functions = [frame["function"] for frame in calls[0]["stack"]]
        self.assertLess(functions.index("ffi_call"), functions.index("fail"))
        self.assertLess(functions.index("<module>"), functions.index("main"))

    def test_an_unknown_version_gets_native_stacks_and_a_note(self):
        code = "import ctypes; ctypes.CDLL('libOpenCL.so.1').clFlush(None)"
        self.unharmed(self.need_python("3.7"), "-c", code)
        (call,) = self.calls()
        self.assertEqual(python_frames(call["stack"]), [])
        self.assertIn("ffi_call", [frame["function"] for frame in call["stack"]])
        self.assertRegex(self.text_report(), r"no Python lines: this program runs Python 3\.7\.")

    def test_a_call_made_while_an_exception_is_pending_leaves_it_alone(self):
        # The buffer is freed as the failed expression is unwound.
        self.need_module("pyopencl")
        code = (
            "import pyopencl as cl; c = cl.Context(cl.get_platforms()[0].get_devices())\n"
            "try: cl.CommandQueue(c), cl.Buffer(c, 1, 8), cl.Buffer(c, 1, 0)\n"
            "except cl.Error as error: print(error)"
        )
        self.assertIn("INVALID_BUFFER_SIZE", self.unharmed(DEBIAN_PYTHON, "-c", code).stdout)


class Pyopencl(PythonTest):
    def place(self, mark, function=None):
        return f"with_pyopencl.py:{line_marked('with_pyopencl.py', mark)} in {function or mark}"

    def test_the_report_leads_with_the_users_line_and_folds_the_rest(self):
        self.with_pyopencl("refused")
        text = self.text_report()
        self.assertRegex(text, r"^cause: clCreateBuffer [^>]*--> \S*" + self.place("refused"))
        self.assertRegex(text, r"\(\d+ frames in pyopencl\) \S*" + self.place("refused"))
        self.assertNotIn("_PyEval_EvalFrameDefault", text)
        self.assertIn("_PyEval_EvalFrameDefault", self.text_report("--all"))
        page = self.viewer("report", self.trace, "--format", "html").stdout
        self.assertRegex(page, r'<li class="own">\S*' + self.place("refused"))

    def test_a_shared_trace_keeps_the_lines(self):
        self.with_pyopencl("handled_then_missing_file")
        bundle = self.folder / "shared.zip"
        self.viewer("share", self.trace, "-o", bundle)

        def lines(trace):
            calls = self.calls(trace=trace)
            return [[frame[1:] for frame in python_frames(call["stack"])] for call in calls]

        self.assertEqual(lines(bundle), lines(self.trace))
        self.assertTrue(any(lines(bundle)))

    def test_endless_new_code_leaves_room_for_the_line_of_a_failure(self):
        self.with_pyopencl("generated", GPUTRACE_MAX_SIZE="1M")
        self.assertRegex(self.text_report(), r"--> \S*" + self.place("allocate"))

    def test_sync_names_the_line_of_the_launch_that_crashed(self):
        self.with_pyopencl("wild_kernel", GPUTRACE_SYNC=1)
        self.assertRegex(self.text_report(), r"--> \S*" + self.place("wild_kernel"))

    def test_other_calls_go_without(self):
        self.with_pyopencl("wild_kernel")
        self.assertIn("recorded only under gputrace run --sync", self.text_report())
        calls = self.calls()
        for function in ("clEnqueueNDRangeKernel", "clSetKernelArg"):
            self.assertEqual(python_frames(named(calls, function)[0]["stack"]), [])
        for function in ("clCreateBuffer", "clBuildProgram"):
            self.assertTrue(python_frames(named(calls, function)[0]["stack"]))

    def test_stats_groups_memory_by_line(self):
        self.with_pyopencl("holding")
        stats = self.viewer("stats", self.trace).stdout
        for mark, size in (("three", "3,000"), ("one", "5,000")):
            place = re.escape(self.place(mark, "holding"))
            self.assertRegex(stats, rf"(?m)^.*{size}.*{place}")


class OnStandInCuda(PythonTest):
    def test_out_of_memory_counts_a_line_once_however_it_reached_the_allocator(self):
        self.need(FAKES / "driver", "the CUDA 13 toolkit is not installed")
        runtime = FAKES / "runtime" / "13.0"
        installed = self.folder / "site-packages"
        installed.mkdir()
        (installed / "layers.py").write_text(
            "from ctypes import *\n"
            "def allocate(size):\n"
            "    if CDLL('libcudart.so.13').cudaMalloc(byref(c_void_p()), c_size_t(size)):\n"
            "        raise MemoryError('CUDA out of memory')\n"
            "def model():\n"
            "    allocate(1 << 30)\n"
            "    allocate(2 << 30)\n"
        )
        (self.folder / "train.py").write_text(
            "import layers\nlayers.model()\nlayers.allocate(4 << 30)\nlayers.allocate(5 << 30)\n"
        )
        env = {"LD_LIBRARY_PATH": f"{runtime}:{FAKES}/driver", "PYTHONPATH": installed}
        self.traced(DEBIAN_PYTHON, "train.py", env=env)
        self.assertIn("(3 GiB) in 2 from cudaMalloc at train.py:2", self.text_report())
        self.assertIn("--> train.py:4", self.text_report())
