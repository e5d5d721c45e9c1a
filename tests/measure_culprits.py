#!/usr/bin/env python3
"""Fails one OpenCL call at a time in real programs on PoCL, and counts how often it is blamed.

The failing layer refuses a call that is drawn at random: first a function that the program uses,
then one of its calls. A refused call that is missing from the trace is a miss, unless the layer saw
that it was one of the recorder's own queries. Needs a build with the tests, and clpeak, ffmpeg and
pyopencl; without them the exit status is 77.
"""

import argparse
import collections
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Call = dict[str, Any]

LAYER = "fakes/libfailing_layer.so"
PACKAGED = Path("/etc/OpenCL/vendors/pocl.icd"), Path("/usr/lib/python3/dist-packages/pyopencl")

FFMPEG = """
ffmpeg -nostdin -v error -init_hw_device opencl=cl:0.0 -filter_hw_device cl
-f lavfi -i testsrc=s=32x32:d=0.12
-vf format=rgba,hwupload,transpose_opencl,avgblur_opencl,hwdownload,format=rgba -f framemd5 -
"""

PYOPENCL = """
import numpy, pyopencl as cl
platform = cl.get_platforms()[0]
context = cl.Context(platform.get_devices(cl.device_type.GPU) or platform.get_devices())
queue = cl.CommandQueue(context)
numbers = numpy.arange(64, dtype=numpy.int32)
source, target = (cl.Buffer(context, cl.mem_flags.READ_WRITE, numbers.nbytes) for _ in "ab")
program = cl.Program(context, '''kernel void add(global int* a, global int* b, int n) {
    b[get_global_id(0)] = a[get_global_id(0)] + n; }''').build()
for step in range(3):
    cl.enqueue_copy(queue, source, numbers)
    program.add(queue, (64,), None, source, target, numpy.int32(step + 1)).wait()
    cl.enqueue_copy(queue, numbers, target)
queue.finish()
print(numbers.sum())
"""

# Statuses that the specification lists for these functions. It lists -5 and -6 for nearly all.
OWN_STATUS = {
    "clBuildProgram": -11,
    "clCreateBuffer": -4,
    "clCreateContext": -2,
    "clCreateImage": -4,
    "clEnqueueNDRangeKernel": -54,
    "clEnqueueWriteBuffer": -4,
    "clSetKernelArg": -51,
}
# These have no status to give, or are answered by the loader before any layer.
NOT_FAILED = ("clGetExtensionFunctionAddress", "clGetPlatformIDs", "clSVMFree")


@dataclass
class Run:
    shown: tuple[int, str]  # The exit status and the output.
    failures: list[Call]
    culprit: Call | None


@dataclass
class Trial:
    program: str
    function: str
    nth: int
    status: int
    showed: bool  # The exit status or the output changed.
    recorded: bool  # The refused call is in the trace.
    right: dict[str, bool]  # For each way of choosing a culprit.
    blamed: str

    @property
    def blamed_another(self) -> bool:
        return not self.right["gputrace"] and self.blamed != "nothing"


def identity(call: Call | None) -> tuple[int, int] | None:
    return call and (call["thread"], call["number"]) or None


def kind(call: Call) -> tuple[str, int]:
    return call["function"], call["status"]


class Program:
    def __init__(self, name: str, command: list[str], build: Path) -> None:
        self.name, self.command, self.build = name, command, build
        self.play({})  # To fill the caches.
        self.functions_at = collections.defaultdict(set)
        with tempfile.NamedTemporaryFile("r") as log:
            self.play({"SITE_LOG": log.name})
            for function, site in map(str.split, log):
                self.functions_at[site].add(function)
        with tempfile.NamedTemporaryFile("r") as log:
            self.healthy = self.run({"COUNT_LOG": log.name})
            counts = {function: int(count) for function, count in map(str.split, log)}
        if self.healthy.shown[0] != 0 or self.healthy.culprit:
            raise SystemExit(f"{name} fails, or is blamed, with no call refused")
        self.counts = {f: count for f, count in counts.items() if not f.startswith(NOT_FAILED)}

    def play(self, settings: dict[str, str]) -> tuple[int, str]:
        """Runs the program over the layer, and returns its exit status and output."""
        env = os.environ | settings
        env["OPENCL_LAYERS"] = str(self.build / LAYER)
        env["PYOPENCL_NO_CACHE"] = "1"
        # A refusal can send a program into an endless loop.
        command = ["timeout", "--signal=KILL", "6" if "FAIL_NTH" in settings else "600"]
        done = subprocess.run(
            command + self.command, env=env, capture_output=True, text=True, check=False
        )
        return done.returncode, re.sub(r"[\d.]+ us", "", done.stdout)

    def view(self, *arguments: str) -> str:
        command = [str(self.build / "bin/gputrace"), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def run(self, settings: dict[str, str]) -> Run:
        with tempfile.TemporaryDirectory() as trace:
            library = str(self.build / "lib/libgputrace.so")
            shown = self.play(settings | {"LD_PRELOAD": library, "GPUTRACE_OUTPUT": trace})
            lines = self.view("calls", trace, "--failed", "--format", "jsonl").splitlines()
            culprit = json.loads(self.view("report", trace, "--format", "json"))["culprit"]
        failures = [call for call in map(json.loads, lines) if call["depth"] == 0]
        return Run(shown, failures, culprit)

    def is_recorders_query(self, function: str, site: str) -> bool:
        """True if, untraced, the program calls only other functions from that site."""
        return site in self.functions_at and function not in self.functions_at[site]

    def trial(self, function: str, nth: int, status: int) -> Trial | None:
        """None if no call of the program's was refused."""
        with tempfile.NamedTemporaryFile("r") as log:
            refusal = {"FAIL_FUNCTION": function, "FAIL_NTH": str(nth), "FAIL_STATUS": str(status)}
            run = self.run(refusal | {"FAIL_LOG": log.name})
            sites = [line.split()[3] for line in log]
        refused = next((call for call in run.failures if kind(call) == (function, status)), None)
        if not refused and all(self.is_recorders_query(function, site) for site in sites):
            return None
        first, last = (run.failures[0], run.failures[-1]) if run.failures else (None, None)
        choices = {"gputrace": run.culprit, "first": first, "last": last}
        right = {
            way: bool(refused) and identity(call) == identity(refused)
            for way, call in choices.items()
        }
        blamed = run.culprit["function"] if run.culprit else "nothing"
        showed = run.shown != self.healthy.shown
        return Trial(self.name, function, nth, status, showed, bool(refused), right, blamed)

    def draw(self, chance: random.Random) -> tuple[str, int, int]:
        """A function, which of its calls, and a status."""
        function = chance.choice(sorted(self.counts))
        nth = chance.randint(1, self.counts[function])
        return function, nth, chance.choice([-5, -6, OWN_STATUS.get(function, -5)])

    def trials(self, count: int, chance: random.Random) -> list[Trial]:
        done: list[Trial] = []
        tried = set()
        for _ in range(100 * count):
            choice = self.draw(chance)
            if len(done) < count and choice not in tried and (trial := self.trial(*choice)):
                done.append(trial)
                print(trial, file=sys.stderr)
            tried.add(choice)
        return done


def commands(build: Path) -> dict[str, list[str]]:
    return {
        "CLBlast": [str(build / "examples/clblast_kernel")],
        "clpeak": ["clpeak", "--kernel-latency"],
        "ffmpeg": FFMPEG.split(),
        "pyopencl": ["/usr/bin/python3", "-c", PYOPENCL],
    }


def print_row(label: str, trials: list[Trial]) -> None:
    right = [sum(trial.right[way] for trial in trials) for way in ("gputrace", "first", "last")]
    other = sum(trial.blamed_another for trial in trials)
    print("|", " | ".join(map(str, [label, len(trials), *right, other])), "|")


def print_results(trials: list[Trial]) -> None:
    print("| Runs | Count | gputrace | First failure | Last failure | Another call blamed |")
    print("|---|---|---|---|---|---|")
    showed = [trial for trial in trials if trial.showed]
    for name in dict.fromkeys(trial.program for trial in trials):
        print_row(f"{name}, went wrong", [trial for trial in showed if trial.program == name])
    print_row("All that went wrong", showed)
    print_row("All that ended as usual", [trial for trial in trials if not trial.showed])
    print_row("All", trials)
    misses = collections.defaultdict(list)
    for trial in trials:
        if not trial.right["gputrace"]:
            ending = "went wrong" if trial.showed else "as usual"
            lost = "" if trial.recorded else ", missing from the trace,"
            key = f"{ending}: {trial.program} {trial.function}{lost} blamed {trial.blamed}"
            misses[key].append(f"call {trial.nth} with {trial.status}")
    for key, calls in sorted(misses.items()):
        print(f"{key} ({', '.join(calls)})")


def shortfall(trials: list[Trial], floor_percent: float) -> str | None:
    if others := sum(trial.blamed_another for trial in trials):
        return f"another call was blamed in {others} of the runs"
    right = [trial.right["gputrace"] for trial in trials if trial.showed]
    if not right or 100 * sum(right) < floor_percent * len(right):
        return f"right in {sum(right)} of {len(right)} that went wrong: under {floor_percent:g}%"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--runs", type=int, default=55, help="for each program")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--floor",
        type=float,
        metavar="PERCENT",
        help="fail if right in fewer of the runs that went wrong, or if another call is blamed",
    )
    options = parser.parse_args()
    build = options.build.resolve()
    missing = [command[0] for command in commands(build).values() if not shutil.which(command[0])]
    missing += [str(path) for path in (build / LAYER, *PACKAGED) if not path.exists()]
    if missing:
        print(f"culprits ... skipped without {', '.join(missing)}")
        sys.exit(77)
    chance = random.Random(options.seed)
    trials = []
    for name, command in commands(build).items():
        trials += Program(name, command, build).trials(options.runs, chance)
    print_results(trials)
    if options.floor is not None:
        sys.exit(shortfall(trials, options.floor))


if __name__ == "__main__":
    main()
