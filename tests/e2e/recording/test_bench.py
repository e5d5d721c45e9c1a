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
        self.assertLessEqual(figures["Memory in the program"], 16)
        self.assertLessEqual(figures["Memory for each thread"], 256)
        growth = figures["The same, after 100 times the calls"] - figures["Memory in the program"]
        self.assertLess(growth, 0.5)

    def test_the_timed_parts_give_their_figures(self):
        self.assertEqual(
            len(self.figures("calls", "threads", "start_up", "report", scale=0.01)), 11
        )

    def test_the_workloads_give_their_figures(self):
        self.need(shutil.which("ffmpeg"), "ffmpeg is not installed")
        self.need_opencl(PROGRAMS / "bench" / "gemm")
        self.assertEqual(len(self.figures("workloads", scale=0.01)), 5)
