"""Text leaves only if the post shows it, `share` prints it, or a flag asks for it."""

import random
import re
import string
from pathlib import Path

from support.harness import VIEWER
from support.sharing import SharingTest, decoded_forms, diagnosis_of, every_byte


class Values(dict):
    """A different run of small letters for each channel, which no pattern could know."""

    def __missing__(self, channel):
        self[channel] = "".join(random.choices(string.ascii_lowercase, k=12))
        return self[channel]


SOURCE = """// {comment}
#warning {warning}
kernel void {kernel}(global int* {parameter}) {{
  int a = {first_error};
  int b = {second_error};
}}
kernel void {other_kernel}(void) {{}}
"""

SCRIPT = """
import sys
import pyopencl as cl

def {function}():
    context = cl.Context(cl.get_platforms()[0].get_devices())
    cl.Program(context, "kernel void k() {{ bad; }}").build(["-DA={option}"])  # {comment}

print("{stderr}", file=sys.stderr)
try:
    {function}()
except cl.Error as error:
    raise RuntimeError("{first_line}\\n{second_line}") from error
"""


class Unseen(SharingTest):
    def setUp(self):
        super().setUp()
        self.values = Values()

    def fill(self, text):
        return text.format_map(self.values)

    def record(self, *command, **options):
        self.bare(VIEWER, "run", "-o", self.trace, "--keep-stderr", *command, **options)
        recorded = b"".join(file.read_bytes() for file in self.trace.iterdir())
        missed = [name for name, value in self.values.items() if value.encode() not in recorded]
        self.assertEqual(missed, [])

    def plant(self, ending):
        folder = self.folder / self.values["working_folder"]
        folder.mkdir()
        program = Path(self.copy_of_indiscreet(self.folder / self.values["program_folder"]))
        env = {
            "SOURCE": SOURCE,
            "OPTIONS": "-D{macro}={macro_value} -I/home2/{include}/h " + "-w " * 40 + "-DB={late}",
            "KERNEL": "{wanted_kernel}",
            "VALUE": "\1\2{bytes}",
            "LIBRARY": "/srv/{library_folder}/libcudnn.so.8",
            "LAST_WORDS": "{first_line}\n" + "." * 300 + "\n{early_line}\n1\n2\n{last_line}",
            "FILE": "/{assertion_folder}/{assertion_file}.c",
            "CUDA_PATH": "/" + "x" * 420 + "/{variable}/cuda",
            "ENDING": ending,
        }
        arguments = (
            "rtmp://example.org/live/{stream_key} --user me:{password} /home2/{home}/data {word} "
            "-p{glued}X --{option}={option_value} --epochs 30 --rate=3e-4 4111111111111111"
        )
        self.record(
            program.rename(program.with_name(self.values["program"])),
            *self.fill(arguments).split(),
            env={name: self.fill(value) for name, value in env.items()},
            cwd=folder,
        )

    def held_in(self, data):
        return {name for name, value in self.values.items() if value.encode() in data}

    def assert_all_seen(self):
        """Returns the channels whose values are in the zip."""
        shared = self.share("--force")
        held = self.held_in(every_byte(self.zip))
        self.assertLessEqual(held, self.held_in((shared.stdout + shared.stderr).encode()))
        self.assertLess(len(shared.stderr.splitlines()), 45, shared.stderr)
        self.assertEqual(diagnosis_of(self.report(trace=self.zip)), diagnosis_of(self.report()))

        page = self.viewer("report", self.trace, "--format", "html")
        in_view = re.sub("<script.*", "", page.stdout, flags=re.DOTALL) + page.stderr
        in_page = self.held_in(b"".join(decoded_forms(page.stdout.encode())))
        self.assertLessEqual(in_page, self.held_in(in_view.encode()))
        return held

    def test_what_the_diagnosis_does_not_need_is_left_out_and_the_rest_is_seen(self):
        self.plant("assert")
        held = self.assert_all_seen()
        needless = (
            "working_folder program_folder stream_key password home word glued option_value "
            "comment warning parameter bytes early_line"
        )
        self.assertLessEqual({"program", "option", "first_error", "last_line"}, held)
        self.assertEqual(held & set(needless.split()), set())
        self.assertEqual(
            " ".join(self.report(trace=self.zip)["processes"][0]["command"][1:]),
            self.fill(
                "<arg> --user <arg> <arg> <arg> -p<arg> --{option}=<arg> --epochs 30 --rate=3e-4 "
                "<arg>"
            ),
        )

    def test_in_python_frames_and_exceptions(self):
        self.need(Path("/usr/lib/python3/dist-packages/pyopencl"), "pyopencl is not installed")
        script = self.folder / self.values["folder"] / self.fill("{script}.py")
        script.parent.mkdir()
        script.write_text(self.fill(SCRIPT))
        python = self.need_opencl(Path("/usr/bin/python3"))
        self.record(python, script, env={"PYOPENCL_NO_CACHE": 1}, cwd=script.parent)
        held = self.assert_all_seen()
        self.assertLessEqual({"script", "function", "first_line"}, held)
        self.assertEqual(held & {"folder", "comment", "stderr", "second_line"}, set())

    def test_each_flag_lets_in_its_own_kind_and_says_so(self):
        self.plant("assert")
        kinds = {"word", "early_line", "working_folder", "bytes", "comment"}
        for flag, expected in (
            ("--keep-command", {"word"}),
            ("--keep-stderr", {"early_line"}),
            ("--keep-source", {"comment"}),
            ("--keep-text", kinds - {"comment"}),
        ):
            self.assertIn("as asked", self.share("--force", flag).stderr)
            self.assertEqual(self.held_in(every_byte(self.zip)) & kinds, expected, flag)

    def test_diff_takes_no_placeholder_for_a_difference(self):
        self.plant("assert")
        self.share()
        self.assertIn("calls: the same", self.viewer("diff", self.trace, self.zip).stdout)
