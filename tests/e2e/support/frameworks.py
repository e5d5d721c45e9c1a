"""The frameworks that tests/fetch_frameworks installs, and the machines that they can run on here.

On the stand-ins a framework's own allocator, launches and error paths run, but no kernel computes.
GPUTRACE_TEST_PYTORCH names another virtual environment to take PyTorch from.
"""

import os
import textwrap
from pathlib import Path

from support.harness import CACHE, FAKES, VIEWER, TraceTest

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64"
PYTORCH = Path(os.environ.get("GPUTRACE_TEST_PYTORCH") or CACHE / "pytorch")
NO_DRIVER = {"LD_LIBRARY_PATH": TOOLKIT}
# NVIDIA's runtime and CUPTI get as far as the driver's version on this, and no further.
STAND_IN_DRIVER = {"LD_LIBRARY_PATH": f"{FAKES / 'driver'}:{TOOLKIT}"}
# A wheel finds its own libraries first, so only a preload replaces them.
PRELOADED = ("runtime/13.0/libcudart.so.13", "blas/libcublas.so.13", "cupti/13/libcupti.so.13")
STAND_INS = {
    **STAND_IN_DRIVER,
    "LD_PRELOAD": ":".join(str(FAKES / library) for library in PRELOADED),
    # The default is in the names of many of PyTorch's kernels, as "Default".
    "FAKE_CUDA_FAULTING_KERNEL": "no kernel",
    # cuBLASLt has no stand-in.
    "DISABLE_ADDMM_CUDA_LT": 1,
}
# As root, NVIDIA's driver makes /dev/nvidiactl, which would mislead every later test.
NO_DEVICE_NODES = ["setpriv", "--bounding-set", "-mknod", "--inh-caps", "-mknod"]


class FrameworkTest(TraceTest):
    """Plays scripts in the virtual environment `venv`, on `machine` unless a test names another."""

    venv = PYTORCH
    machine = STAND_INS
    # The collector would spend a quarter of a run on PyTorch's modules.
    imports = "import gc; gc.disable(); import torch; gc.freeze(); gc.enable()"
    is_always_fetched = True

    def setUp(self):
        super().setUp()
        self.need_nvidia(FAKES / "driver" / "libcuda.so.1")
        self.python = self.venv / "bin" / "python"
        if not self.is_always_fetched and not (self.venv / ".fetched").exists():
            self.skipTest("only tests/run --all fetches this framework")
        self.need(self.venv, "tests/fetch_frameworks has not been run")
        self.script = self.folder / "train.py"

    def tearDown(self):
        self.assertEqual(list(Path("/dev").glob("nvidia*")), [])

    def real_driver(self, branch=595):
        """NVIDIA's libcuda, which finds no GPU. Branch 575 is too old for CUDA 13."""
        folder = CACHE / f"driver-{branch}" / "cuda-compat"
        self.need(folder, "tests/fetch_old_cuda has not been run")
        return {"LD_LIBRARY_PATH": f"{folder}:{TOOLKIT}"}

    def bare(self, *command, **options):
        return super().bare(*(NO_DEVICE_NODES if os.geteuid() == 0 else []), *command, **options)

    def launch(self, *command, status=0, on=None, options=(), compare=False, **variables):
        """Runs a command under `gputrace run OPTIONS`, into a new trace, and returns its result.

        With `compare` it also runs untraced, and must print and return the same.
        """
        env = {"PYTHONDONTWRITEBYTECODE": None, **(on or self.machine), **variables}
        self.trace = self.folder / f"trace{len(list(self.folder.glob('trace*')))}"
        traced = self.bare(VIEWER, "run", "-o", self.trace, *options, "--", *command, env=env)
        self.assertEqual(traced.returncode, status, traced.stderr)
        if compare:
            bare = self.bare(*command, env=env)
            self.assertEqual((traced.returncode, traced.stdout), (bare.returncode, bare.stdout))
            # What gputrace has to say follows.
            self.assertEqual(traced.stderr[: len(bare.stderr)], bare.stderr)
        return traced

    def play(self, source, *arguments, **settings):
        """As `launch`, for a script. Importing PyTorch takes seconds, so play few."""
        self.script.write_text(self.imports + "\n" + textwrap.dedent(source))
        return self.launch(self.python, self.script, *arguments, **settings)

    def place(self, mark):
        """`train.py:N`, for the line of the script that ends with the comment `# mark`."""
        lines = self.script.read_text().splitlines()
        (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"  # {mark}")]
        return f"{self.script.name}:{number}"

    def assert_made_at(self, call, mark):
        places = [f"{Path(frame['file'] or '').name}:{frame['line']}" for frame in call["stack"]]
        self.assertIn(self.place(mark), places)

    def assert_fault(self, *rules):
        """Returns the one finding, which must be of one of these rules."""
        report = self.report()
        found = [finding["rule"] for finding in report["findings"]]
        if report["verdict"] != "fault" or len(found) != 1 or found[0] not in rules:
            self.fail(f"not one finding of {rules}, but {found}: {self.text_report()}")
        return report["findings"][0]

    def assert_healthy(self):
        """Returns the report."""
        report = self.report()
        if report["verdict"] != "no_gpu_fault" or report["findings"]:
            self.fail(f"not healthy: {self.text_report()}")
        return report
