"""The interpreters that tests/fetch_pythons installs, and the programs that they run."""

from pathlib import Path

from support.harness import CACHE, SOURCE, TraceTest

SCRIPTS = SOURCE / "tests" / "programs" / "python"
DEBIAN_PYTHON = Path("/usr/bin/python3")
DEBIAN_MODULES = Path("/usr/lib/python3/dist-packages")
ALWAYS_FETCHED = ("3.8", "3.10", "3.12", "3.14")
FETCHED_WITH_ALL = ("3.9", "3.11", "3.13", "3.14t")


def conda_python(version):
    return CACHE / f"python-{version}" / "bin" / "python"


def line_marked(script, mark):
    lines = (SCRIPTS / script).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"  # {mark}")]
    return number


def python_frames(stack):
    return [[each["file"], each["line"], each["function"]] for each in stack if each["python"]]


class PythonTest(TraceTest):
    def setUp(self):
        super().setUp()
        self.need_opencl(DEBIAN_PYTHON)

    def need_python(self, version):
        return self.need(conda_python(version), "tests/fetch_pythons has not been run")

    def need_module(self, name):
        self.need(DEBIAN_MODULES / name, f"Debian's Python module {name} is not installed")

    def interpreters(self):
        others = [path for path in map(conda_python, FETCHED_WITH_ALL) if path.exists()]
        return [*map(self.need_python, ALWAYS_FETCHED), *others, DEBIAN_PYTHON]

    def start_new_trace(self):
        self.trace = self.folder / f"trace{len(list(self.folder.iterdir()))}"

    def with_pyopencl(self, scenario, **variables):
        self.need_module("pyopencl")
        env = {"PYOPENCL_NO_CACHE": 1, **variables}
        return self.traced(DEBIAN_PYTHON, SCRIPTS / "with_pyopencl.py", scenario, env=env)
