"""What every end-to-end test needs: the product, a scratch folder, and ways to trace a program."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("GPUTRACE_BUILD", SOURCE / "build"))
VIEWER = BUILD / "bin" / "gputrace"
PRELOAD = BUILD / "lib" / "libgputrace.so"
EXAMPLES = BUILD / "examples"
FAKES = BUILD / "fakes"
PROGRAMS = BUILD / "programs"
CACHE = Path(os.environ.get("GPUTRACE_CACHE") or Path.home() / ".cache" / "gputrace")
TIMEOUT_SECONDS = 300


def marked_line(source, mark="culprit"):
    """The number of the line in `source` that ends with the comment `// mark`."""
    lines = (SOURCE / source).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"// {mark}")]
    return number


def named(calls, function):
    return [call for call in calls if call["function"] == function]


class TraceTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="e2e-")).resolve()
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)
        self.trace = self.folder / "trace"

    def need(self, thing, reason):
        """Skips without `thing`, a path or a truth. GPUTRACE_NO_SKIPS makes that a failure."""
        if thing.exists() if isinstance(thing, Path) else thing:
            return thing
        if os.environ.get("GPUTRACE_NO_SKIPS"):
            self.fail(f"this test may not be skipped here: {reason}")
        return self.skipTest(reason)

    def need_opencl(self, program):
        self.need(Path("/etc/OpenCL/vendors/pocl.icd"), "PoCL is not installed")
        return self.need(program, "the OpenCL headers are not installed")

    def need_nvidia(self, program):
        """For tests of NVIDIA's real libraries that rely on there being no driver."""
        if Path("/dev/nvidiactl").exists():
            self.skipTest("this machine has an NVIDIA driver, and the test needs one without")
        return self.need(program, "the CUDA toolkit or cuDNN is not installed")

    def bare(self, *command, env=None, **options):
        """Runs a command as it is. A variable set to None is removed."""
        merged = {**os.environ, **(env or {})}
        return subprocess.run(
            [str(word) for word in command],
            env={name: str(value) for name, value in merged.items() if value is not None},
            **{
                "cwd": self.folder,
                "capture_output": True,
                "text": True,
                "errors": "replace",
                "timeout": TIMEOUT_SECONDS,
                "check": False,
                **options,
            },
        )

    def traced(self, *command, env=None, **options):
        """Runs a command under a bare preload, into self.trace."""
        tracing = {"LD_PRELOAD": PRELOAD, "GPUTRACE_OUTPUT": self.trace}
        return self.bare(*command, env={**tracing, **(env or {})}, **options)

    def unharmed(self, *command, env=None, **options):
        """Runs a command both ways, and insists on the same output and status."""
        bare = self.bare(*command, env=env, **options)
        traced = self.traced(*command, env=env, **options)
        self.assertEqual(
            (traced.returncode, traced.stdout, traced.stderr),
            (bare.returncode, bare.stdout, bare.stderr),
        )
        return traced

    def viewer(self, *arguments, status=0, **options):
        result = self.bare(VIEWER, *arguments, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def report(self, *arguments, trace=None):
        result = self.viewer("report", trace or self.trace, "--format", "json", *arguments)
        return json.loads(result.stdout)

    def text_report(self, *arguments, trace=None):
        """The text report on one line, so that a test need not know where it wraps."""
        return re.sub(r"\s+", " ", self.viewer("report", trace or self.trace, *arguments).stdout)

    def calls(self, *arguments, trace=None):
        result = self.viewer("calls", trace or self.trace, "--format", "jsonl", *arguments)
        return [json.loads(line) for line in result.stdout.splitlines()]

    def assert_called_from(self, call, source, mark="culprit"):
        places = [(Path(frame["file"] or "").name, frame["line"]) for frame in call["stack"]]
        self.assertIn((Path(source).name, marked_line(source, mark)), places)
