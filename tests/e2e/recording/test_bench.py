"""Keeps the benchmark in working order. Its times are not judged here; its sizes are."""

import re
import shutil
import sys

from support.harness import BUILD, PROGRAMS, SOURCE, TraceTest


class Benchmark(TraceTest):
    def figures(self, *parts, scale):
        self.need_opencl(PROGRAMS / "bench" / "calls")
        self.need(shutil.which("uftrace"), "uftrace is not installed")
        script = SOURCE / "tests" / "bench" / "measure.py"
        result = self.bare(
            sys.executable, "-B", script, BUILD, "--rounds=1", "--scale", scale, *parts
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        rows = re.findall(r"^\| (.*?) \| ([-+\d.]+)", result.stdout, re.MULTILINE)
        return {what: float(figure) for what, figure in rows}

    def test_trace_size_and_memory_are_within_their_targets(self):
        figures = self.figures("size", "memory", scale=0.2)
        self.assertLessEqual(figures["Trace size of a call"], 48)
        self.assertLessEqual(figures["Mapped memory in the program"], 32)
        self.assertLessEqual(figures["Mapped memory for each thread"], 128)
        longer = figures["The same, after 100 times the calls"]
        self.assertLess(longer - figures["Mapped memory in the program"], 0.5)

    def test_the_timed_parts_give_their_figures(self):
        parts = ("calls", "threads", "start_up", "listing", "report")
        self.assertEqual(len(self.figures(*parts, scale=0.01)), 14)

    def test_the_large_traces_give_their_figures(self):
        self.need(PROGRAMS / "bench" / "launches", "the CUDA toolkit is not installed")
        self.assertEqual(len(self.figures("launches", "processes", scale=0.002)), 13)

    def test_the_workloads_give_their_figures(self):
        self.need(shutil.which("ffmpeg"), "ffmpeg is not installed")
        self.need_opencl(PROGRAMS / "bench" / "gemm")
        self.assertEqual(len(self.figures("workloads", scale=0.01)), 5)
