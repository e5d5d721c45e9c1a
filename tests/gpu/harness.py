"""What the cases of tests/gpu/run share. Each keeps its traces, reports and output in a folder."""

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
BUNDLE = Path(os.environ["GPUTRACE_BUNDLE"]).resolve()
KEPT = Path(os.environ.get("OUT", "gpu-traces")).resolve()
STAND_INS = os.environ.get("GPUTRACE_STAND_INS")
# A wheel finds its own libraries first, so only a preload replaces them.
STAND_INS_PRELOAD = os.environ.get("GPUTRACE_STAND_INS_PRELOAD")
LONGEST_SECONDS = 120

needs_hardware = unittest.skipIf(STAND_INS, "the stand-ins cannot play this")
needs_gpu_or_preload = unittest.skipIf(
    STAND_INS and not STAND_INS_PRELOAD, "no stand-ins are preloaded"
)
whole_gpu = threading.Lock()


def needs_package(name):
    return unittest.skipUnless(importlib.util.find_spec(name), f"{name} is not installed")


def needs_program(name):
    return unittest.skipUnless(shutil.which(name), f"{name} is not in PATH")


def script(name):
    return sys.executable, PROGRAMS / name


def execute(command, libraries=None, turn=None, **variables):
    """With a turn, the program imports what it needs and then waits for a line on stdin."""
    path = [STAND_INS, libraries and str(BUNDLE / libraries), os.environ.get("LD_LIBRARY_PATH")]
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as cache:
        # Each run compiles its own kernels, so that the compilers are traced too.
        caches = dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], cache)
        variables = {**caches, **variables, "LD_LIBRARY_PATH": ":".join(filter(None, path))}
        if STAND_INS_PRELOAD and libraries != "viewer":
            variables["LD_PRELOAD"] = f"{variables.get('LD_PRELOAD', '')} {STAND_INS_PRELOAD}"
        environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(words, env=environment, errors="replace", **pipes)
        with turn or contextlib.nullcontext():
            start = time.monotonic()
            try:
                output = process.communicate("\n", LONGEST_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                output = "", f"It was killed after {LONGEST_SECONDS} s."
    result = subprocess.CompletedProcess(words, process.wait(), *output)
    result.seconds = time.monotonic() - start
    return result


def marked_line(name, mark):
    lines = (PROGRAMS / name).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith((f"// {mark}", f"# {mark}")))


def places_of(call):
    return [(Path(frame["file"] or "").name, frame["line"]) for frame in call["stack"]]


class Case(unittest.TestCase):
    libraries = None
    variables = {}
    is_alone = False  # It fills or times the GPU, so it takes turns.
    waits_for_turn = True  # Its programs do so themselves, and may be started early.

    def setUp(self):
        self.folder = KEPT / self.id().removeprefix("test_").replace(".test_", ".")
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.trace = self.folder / "trace"

    def note(self, text, name="notes.txt"):
        with (self.folder / name).open("a") as notes:
            print(text, file=notes)

    def bare(self, *command, kept_as="bare.txt", **variables):
        variables = {**self.variables, **variables}
        if self.is_alone and not self.waits_for_turn:
            with whole_gpu:
                result = execute(command, self.libraries, **variables)
        else:
            result = execute(command, self.libraries, self.is_alone and whole_gpu, **variables)
        return self.keep(result, kept_as)

    def aside(self, *command, kept_as="aside.txt"):
        """Runs a program that does not use the GPU."""
        return self.keep(execute(command), kept_as)

    def keep(self, result, name):
        self.note(f"{result.stdout}{result.stderr}status {result.returncode}", name)
        return result

    def view(self, command, *options):
        result = execute([BUNDLE / "bin/gputrace", command, self.trace, *options], "viewer")
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def traced(self, *command, **variables):
        tracing = {"LD_PRELOAD": BUNDLE / "lib/libgputrace.so", "GPUTRACE_OUTPUT": self.trace}
        result = self.bare(*command, kept_as="traced.txt", **tracing, **variables)
        self.note(self.view("report", "--all"), "report.txt")
        self.report = json.loads(self.view("report", "--format", "json"))
        return result

    def unharmed(self, *command, **variables):
        with ThreadPoolExecutor() as pool:
            bare = pool.submit(self.bare, *command, **variables)
            traced = self.traced(*command, **variables)
        self.assertEqual(
            (traced.returncode, traced.stdout), (bare.result().returncode, bare.result().stdout)
        )
        return traced

    def calls(self, *options):
        lines = self.view("calls", "--format", "jsonl", *options).splitlines()
        return [json.loads(line) for line in lines]

    def assert_healthy(self, result):
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertEqual([finding["message"] for finding in self.report["findings"]], [])

    def assert_rule(self, rule, words=""):
        self.assertTrue(self.report["findings"], "nothing was found")
        finding = self.report["findings"][0]
        self.assertRegex(f"{finding['rule']}: {finding['message']}", f"^({rule}): .*{words}")
        return finding

    def assert_blames(self, source, mark, words):
        self.assertIn((source, marked_line(source, mark)), places_of(self.report["culprit"]))
        self.assert_rule("(?!status-)[a-z-]+", words)

    def assert_suspects(self, rule, kernel, alone=False):
        """The kernel is among those that the finding names. Returns its launch."""
        finding = self.assert_rule(rule)
        launches = finding["suspects"] or [finding["call"]]
        self.assertRegex(" ".join(str(call["kernel"]) for call in launches), kernel)
        if alone:
            self.assertEqual(len(launches), 1)
        return launches
