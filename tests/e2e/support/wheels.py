"""A Python environment with a made-up framework in it, which runs on the stand-ins."""

import shutil

from support.harness import PROGRAMS
from support.installs import DRIVER, NO_TOOLKIT, InstallTest, runtime, search_path
from support.pythons import DEBIAN_PYTHON

OPS = PROGRAMS / "wheels" / "libops.so"
PACKAGE = """\
import ctypes, os
ops = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libops.so"))
def call(name, *arguments):
    if status := getattr(ops, name)(*arguments):
        raise RuntimeError(f"CUDA error {status}")
"""


class WheelTest(InstallTest):
    python = DEBIAN_PYTHON

    def setUp(self):
        super().setUp()
        self.environment = self.folder / "venv"
        self.site = self.environment / "lib" / "python3.12" / "site-packages"
        self.site.mkdir(parents=True)

    def add_metadata(self, *wheels):
        for wheel in wheels:
            (self.site / f"{wheel}.dist-info").mkdir()

    def add_framework(self, package="torch", wheel="torch-2.11.0"):
        (self.site / package / "lib").mkdir(parents=True)
        shutil.copy(self.need(OPS, NO_TOOLKIT), self.site / package / "lib")
        (self.site / package / "__init__.py").write_text(PACKAGE)
        self.add_metadata(wheel)

    def play(self, script, **variables):
        python = self.need(self.python, f"{self.python} is not installed")
        self.trace = self.folder / f"trace{len(list(self.folder.iterdir()))}"
        (self.folder / "train.py").write_text(script)
        env = {"PYTHONPATH": self.site, "GPUTRACE_CUPTI": "off"}
        env |= search_path(runtime("13.0"), DRIVER) | variables
        return self.traced(python, "-B", "train.py", env=env)

    def share(self):
        bundle = self.trace.with_suffix(".zip")
        return bundle, self.viewer("share", self.trace, "-o", bundle)
