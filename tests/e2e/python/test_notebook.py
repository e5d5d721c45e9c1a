"""The Python package, in a real IPython kernel with pyopencl on PoCL."""

import html
import json
import shutil
import sys

from support.harness import SOURCE, VIEWER, TraceTest
from support.pythons import DEBIAN_PYTHON, SCRIPTS, PythonTest

PACKAGE = {"PYTHONPATH": SOURCE / "python", "PYTHONDONTWRITEBYTECODE": 1, "GPUTRACE_VIEWER": VIEWER}
START = "import pyopencl as cl; context = cl.Context(cl.get_platforms()[0].get_devices())\n"
FAIL = "cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 50)\n"


class Notebook(PythonTest):
    def setUp(self):
        super().setUp()
        for module in ("pyopencl", "ipykernel", "jupyter_client"):
            self.need_module(module)
        self.env = {**PACKAGE, "JUPYTER_DATA_DIR": self.folder, "IPYTHONDIR": self.folder}

    def run_cells(self, kernel, **cells):
        client = SCRIPTS / "notebook_client.py"
        result = self.bare(
            DEBIAN_PYTHON, client, kernel, env=self.env, input=json.dumps([*cells.values()])
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        return dict(zip(cells, json.loads(result.stdout), strict=True))

    def test_traces_cells_in_a_child(self):
        (self.folder / "beside.py").write_text("WORD = 'größe'")
        (self.folder / "fail.py").write_text(START + FAIL)
        seen = self.run_cells(
            "python3",
            load="%load_ext gputrace",
            python=f"%%gputrace\nimport beside; print(beside.WORD)\n{START}{FAIL}",
            shell=f"%%gputrace -o kept --keep-stderr\n# A comment\n!{DEBIAN_PYTHON} \\\n fail.py",
            line="%gputrace echo 'two words'",
            stopped="%%gputrace\nimport time\nprint('interrupt me')\ntime.sleep(600)",
            bad_option="%%gputrace --fast\npass",
            no_program="%gputrace no-such-program",
            untraced="import gputrace; gputrace.report()",
            by_path="gputrace.report('kept').data['ending']['stderr']",
        )
        self.assertEqual(seen["python"]["stdout"], "größe\n")
        self.assertIn("INVALID_BUFFER_SIZE", seen["python"]["stderr"])
        self.assertNotIn("cause:", seen["python"]["stderr"])
        self.assertIn("cell.py:4 in <module>", seen["python"]["shown"]["text/plain"])
        frame = seen["python"]["shown"]["text/html"]
        self.assertRegex(frame, r'^<iframe [^<>]*sandbox="allow-scripts"[^<>]*></iframe>$')
        self.assertIn("<h1>clCreateBuffer returned CL_INVALID_BUFFER_SIZE", html.unescape(frame))
        self.assertIn("--> fail.py:2 in <module>", seen["shell"]["shown"]["text/plain"])
        self.assertEqual(seen["line"]["stdout"], "two words\n")
        self.assertRegex(seen["stopped"]["shown"]["text/plain"], r"ending: .*killed by SIGINT")
        self.assertRegex(seen["bad_option"]["error"], "^gputrace: unrecognized arguments: --fast")
        self.assertIn("cannot run no-such-program", seen["no_program"]["stderr"])
        self.assertIn("was not traced", seen["no_program"]["error"])
        self.assertIn("this process is not being traced", seen["untraced"]["error"])
        self.assertIn("INVALID_BUFFER_SIZE", seen["by_path"]["shown"]["text/plain"])

    def test_a_traced_kernel_has_a_culprit_while_it_lives(self):
        self.bare(DEBIAN_PYTHON, "-m", "gputrace.kernel", "install", env=self.env, check=True)
        seen = self.run_cells(
            "gputrace",
            early="import gputrace; gputrace.report()",
            start=START + "print(gputrace.report().verdict)",
            fail="size = 0\n\n" + FAIL,
            shown="gputrace.report()",
            fail_otherwise="cl.Program(context, 'kernel void broken(').build()",
            latest="print(gputrace.report().data['culprit']['function'])",
        )
        self.assertIn("no GPU call yet", seen["early"]["error"])
        self.assertEqual(seen["start"]["stdout"], "no_gpu_fault\n")
        text = seen["shown"]["shown"]["text/plain"]
        self.assertRegex(text, r"^cause: clCreateBuffer.*\n  --> /\S*ipykernel_\d+/\d+\.py:3 in <")
        self.assertIn("still running", text)
        self.assertEqual(seen["latest"]["stdout"], "clBuildProgram\n")


class Command(TraceTest):
    def python(self, *arguments, **variables):
        return self.bare(sys.executable, "-m", *arguments, env={**PACKAGE, **variables})

    def test_becomes_the_viewer_and_hands_on_no_ignored_signal(self):
        command = ("run", "--quiet", "--", "grep", "SigIgn", "/proc/self/status")
        self.assertEqual(self.python("gputrace", *command).stdout, self.viewer(*command).stdout)

    def test_says_where_it_looked_for_the_viewer(self):
        # The wheel's own script must not be taken for it.
        (self.folder / "gputrace").write_text("#!/bin/sh\n")
        (self.folder / "gputrace").chmod(0o755)
        result = self.python("gputrace", GPUTRACE_VIEWER=None, PATH=self.folder)
        self.assertEqual(result.returncode, 2)
        for place in (SOURCE / "python" / "gputrace" / "bin", self.folder):
            self.assertIn(str(place), result.stderr)

    def test_says_where_it_looked_for_the_library(self):
        (self.folder / "bin").mkdir()
        viewer = shutil.copy(VIEWER, self.folder / "bin")
        result = self.python("gputrace.kernel", "install", "--prefix", ".", GPUTRACE_VIEWER=viewer)
        self.assertEqual(result.returncode, 2)
        self.assertIn(f"cannot find {self.folder}/lib/libgputrace.so", result.stderr)
