"""The measurements of tests/bench/run. Rivals take turns, and each figure is a median of rounds."""

import argparse
import json
import math
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import viewing
from deep import deep
from listing import UFTRACE, listing
from table import heading, row
from tensors import tensors
from turns import seconds_in_turns

DEBIAN_PYTHON = "/usr/bin/python3"
PAIRS_A_ROUND = 3
FFMPEG = """
ffmpeg -nostdin -v error -init_hw_device opencl=cl -filter_hw_device cl
-f lavfi -i testsrc=size=640x360 -frames {frames}
-vf format=rgba,hwupload,avgblur_opencl,hwdownload,format=rgba -f null -
"""


def median_interval(samples):
    """The two samples between which the true median lies, at 95%, whatever their distribution."""
    ordered = sorted(samples)
    outside = max(0, math.floor((len(ordered) - 1.96 * math.sqrt(len(ordered))) / 2) - 1)
    return ordered[outside], ordered[-1 - outside]


class Bench:
    def __init__(self, options, scratch):
        self.rounds = options.rounds
        self.scale = options.scale
        self.viewer = options.build / "bin" / "gputrace"
        self.programs = options.build / "programs" / "bench"
        self.trace = scratch / "trace"
        self.traced = {
            "LD_PRELOAD": str(options.build / "lib" / "libgputrace.so"),
            "GPUTRACE_OUTPUT": str(self.trace),
        }
        self.empty = {"LD_PRELOAD": str(self.programs / "libempty.so")}

    def count(self, full):
        return max(1, int(full * self.scale))

    def run(self, command, env=None, check=True):
        shutil.rmtree(self.trace, ignore_errors=True)
        return subprocess.run(
            [str(word) for word in command],
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            check=check,
        ).stdout

    def loop(self, mode, count, threads=1, env=None, under=()):
        """The figures of the slowest thread."""
        output = self.run([*under, self.programs / "calls", mode, count, threads], env)
        lines = [json.loads(line) for line in output.splitlines()]
        return {key: max(line[key] for line in lines) for key in lines[0]}

    def median_of(self, measure):
        return median(measure() for _ in range(self.rounds))

    def clock_read_ns(self):
        return self.loop("clock", self.count(2_000_000))["cpu_ns"]

    def added_clock_reads(self, mode, **tracer):
        def once():
            count = self.count(2_000_000)
            added_ns = self.loop(mode, count, **tracer)["cpu_ns"] - self.loop(mode, count)["cpu_ns"]
            return added_ns / self.clock_read_ns()

        return self.median_of(once)

    def trace_bytes(self):
        return sum(path.stat().st_size for path in self.trace.iterdir())

    def calls(self):
        row("One clock read", f"{self.median_of(self.clock_read_ns):.0f} ns", "")
        ours = self.added_clock_reads("one-site", env=self.traced)
        theirs = self.added_clock_reads("one-site", under=[*UFTRACE, "-d", self.trace])
        row("A call from a repeated site", f"{ours:.1f} clock reads", "3")
        row("The same, against uftrace", f"{ours / theirs:.2f} of its {theirs:.1f}", "0.33")
        for mode, what, target in (
            ("heap-value", "The same, with its value on the heap", ""),
            ("many-sites", "64 sites in turn, 30 frames deep", "10"),
            ("one-helper", "The same, all through one helper", "10"),
        ):
            row(what, f"{self.added_clock_reads(mode, env=self.traced):.1f} clock reads", target)

    def threads(self):
        def one_and_two(env, count):
            return [self.loop("one-site", self.count(count), n, env)["wall_ns"] for n in (1, 2)]

        # The bare loop shows how much is the machine's doing. It makes more calls, to last as long.
        rounds = [
            one_and_two(self.traced, 2_000_000) + one_and_two({}, 10_000_000)
            for _ in range(3 * self.rounds)
        ]
        one, two, bare_one, bare_two = map(median, zip(*rounds, strict=True))
        figure = f"{two / one:.2f}x (bare: {bare_two / bare_one:.2f}x)"
        row("The slower of two threads, against one", figure, "1.2x")

    def size(self):
        count = self.count(2_000_000)
        self.loop("one-site", count, env=self.traced)
        ours = self.trace_bytes() / count
        self.loop("one-site", count, under=[*UFTRACE, "-d", self.trace])
        theirs = self.trace_bytes() / count
        row("Trace size of a call", f"{ours:.0f} bytes (uftrace {theirs:.0f})", "48")

    def memory(self):
        def added_kib(count, threads):
            traced = self.loop("many-sites", count, threads, self.traced)
            return traced["kib"] - self.loop("many-sites", count, threads)["kib"]

        short, long = (added_kib(self.count(count), 1) for count in (100_000, 10_000_000))
        each = (added_kib(1000, 301) - added_kib(1000, 101)) / 200
        row("Mapped memory in the program", f"{short / 1024:.1f} MiB", "32 MiB")
        row("The same, after 100 times the calls", f"{long / 1024:.1f} MiB", "32 MiB")
        row("Mapped memory for each thread", f"{each:.0f} KiB", "128 KiB")

    def slowdown(self, what, target, command, env=None):
        command = [str(word) for word in command]
        self.run(command)  # Fills PoCL's cache of compiled kernels.
        changes = []
        for _ in range(PAIRS_A_ROUND * self.rounds):
            shutil.rmtree(self.trace, ignore_errors=True)
            bare, traced = seconds_in_turns(command, [{}, env or self.traced])
            changes.append(traced / bare - 1)
        low, high = median_interval(changes)
        row(what, f"{median(changes):+.1%} ({low:+.1%} to {high:+.1%})", target)

    def workloads(self):
        ffmpeg = FFMPEG.format(frames=self.count(200)).split()
        self.slowdown("ffmpeg, an OpenCL blur", "2%", ffmpeg)
        for side, count in ((512, 120), (256, 800), (128, 5000)):
            gemm = [self.programs / "gemm", side, self.count(count)]
            self.slowdown(f"CLBlast, {side} by {side} products", "2%", gemm)
        self.slowdown("The same, under an empty preload", "", gemm, self.empty)

    def python(self):
        loop = [DEBIAN_PYTHON, Path(__file__).with_name("pyopencl_loop.py"), self.count(15_000)]
        self.slowdown("A pyopencl loop", "3%", loop)

    def start_up(self):
        def seconds(env):
            start = time.perf_counter()
            os.waitpid(os.posix_spawn("/bin/true", ["true"], env), 0)
            return time.perf_counter() - start

        ratios = [seconds(self.traced) / seconds(self.empty) for _ in range(self.count(2000))]
        row("`/bin/true`, against an empty preload", f"{median(ratios):.2f}x", "1.5x")


PARTS = {
    part.__name__: part
    for part in (
        *(Bench.calls, Bench.threads, Bench.size, Bench.memory),
        *(Bench.workloads, Bench.python, Bench.start_up),
        *(deep, tensors, listing),
        *(viewing.report, viewing.launches, viewing.races, viewing.processes),
        viewing.ranks,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda path: Path(path).resolve())
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of work")
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; there are {', '.join(PARTS)}")
    heading()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for part in options.parts or PARTS:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
