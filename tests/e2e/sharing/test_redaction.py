"""Nothing private leaves in a post, a page or a zip, and the diagnosis survives its removal."""

import os
import shutil
import socket
from pathlib import Path

from support.harness import VIEWER
from support.sharing import SharingTest, decoded_forms, diagnosis_of, every_byte

USER = "plantedowner"
UUID = "8932f937-d72c-4106-c12f-20bd9faed9f6"
TOKEN = "ghp_" + "Planted0" * 4

SOURCE = """// planted-comment
kernel void scale(global int* out) {
  int planted_unused = 1 / 0;
  out[0] = undeclared_factor;
  out[1] = 0 /* planted-formula */;
}
"""

# The first line of its stderr is so long that only the end of its secret would be kept.
SCRIPT = f"""
import sys
import pyopencl as cl

SOURCE = {SOURCE!r}
ADDRESS = "https://me:planted-url@planted.example.org/data"

def step_of_{USER}():
    cl.Program(cl.Context(cl.get_platforms()[0].get_devices()), SOURCE).build()

print("password=" + "planted-cut" * 1000, file=sys.stderr)
print("\\x1b[1mapi_key\\x1b[0m=planted-colour", file=sys.stderr)
try:
    step_of_{USER}()
except cl.Error as error:
    raise RuntimeError("cannot train on " + ADDRESS) from error
"""


class Planted(SharingTest):
    """Every secret has the word "planted" in it."""

    def plant(self, ending="assert"):
        home = self.folder / "accounts" / USER
        program = self.copy_of_indiscreet(home / "bin")
        env = {
            "USER": USER,
            "LOGNAME": "plantedlogin",
            "HOME": home,
            "POCL_CACHE_DIR": home / "cache",
            "CUDA_VISIBLE_DEVICES": f"GPU-{UUID}",
            "CUDA_HOME": "/home/planted-colleague/cuda",
            "CUDA_PATH": "https://planted-name:planted/p@ss@planted.example.org/x?sig=planted-sig",
            "SOURCE": SOURCE,
            "OPTIONS": f"-DAPI_KEY=planted_key -I{home}/include -DOWNER={USER} -DSEED=planted_arg",
            "KERNEL": f"{USER}_kernel",
            "VALUE": "the value is planted_arg",
            "LIBRARY": "/home/planted-other/libcudnn.so.8",
            "LAST_WORDS": f'{socket.gethostname()} {TOKEN} password == "planted words"',
            "FILE": f"/mnt/c/Users/Planted Person/{USER}.c",
            "ENDING": ending,
        }
        arguments = ["--password", "planted_arg", "--hf-token=planted two", "planted@example.org"]
        self.record(program, *arguments, env=env, cwd=home)
        return program

    def plant_in_python(self):
        self.need(Path("/usr/lib/python3/dist-packages/pyopencl"), "pyopencl is not installed")
        home = self.folder / "accounts" / USER
        home.mkdir(parents=True, exist_ok=True)
        (home / "train.py").write_text(SCRIPT)
        env = {"USER": USER, "HOME": home, "POCL_CACHE_DIR": home / "cache", "PYOPENCL_NO_CACHE": 1}
        self.record(self.need_opencl(Path("/usr/bin/python3")), home / "train.py", env=env)

    def record(self, *command, **options):
        self.bare(VIEWER, "run", "-o", self.trace, "--keep-stderr", *command, **options)

    def assert_public_outputs_clean(self):
        shared = self.share("--force")
        self.assert_clean(every_byte(self.zip))
        self.assert_clean((shared.stdout + shared.stderr).encode())
        for format in ("markdown", "html"):
            text = self.viewer("report", self.trace, "--format", format, "--all").stdout
            self.assert_clean(b"".join(decoded_forms(text.encode())))

    def assert_found_without_redaction(self, *secrets):
        self.assertIn("--no-redact", self.share("--force", "--no-redact").stderr)
        data = every_byte(self.zip).decode(errors="replace")
        for secret in secrets:
            self.assertTrue(secret in data, secret)

    def assert_clean(self, data):
        host = socket.gethostname().lower()
        for secret in ["planted", UUID[:8], *([host] if len(host) >= 10 else [])]:
            at = data.lower().find(secret.encode())
            self.assertEqual(at, -1, data[max(0, at - 80) : at + 80])

    def test_no_byte_of_any_public_output_holds_a_secret(self):
        self.plant()
        self.assert_public_outputs_clean()
        self.assert_found_without_redaction(
            *(USER, "plantedlogin", UUID, TOKEN, "planted-builder", "planted-colleague"),
            *("planted/p@ss", "planted-sig", "planted_key", "is planted_arg", "planted two"),
            *("planted-other", "planted words", "Planted Person", "planted-formula"),
        )

    def test_nor_from_the_text_of_a_cpp_exception(self):
        self.plant("throw")
        self.assert_public_outputs_clean()
        self.assertIn(
            'password == "<secret>"', self.report(trace=self.zip)["ending"]["exception"]["text"]
        )

    def test_nor_from_python_frames_exceptions_and_kept_stderr(self):
        self.plant_in_python()
        self.assert_public_outputs_clean()
        after = self.report(trace=self.zip)
        frames = [(each["file"], each["function"]) for each in after["culprit"]["stack"]]
        self.assertIn(("/home/<user>/train.py", "step_of_<user>"), frames)
        self.assertEqual(after["findings"][0]["rule"], self.report()["findings"][0]["rule"])
        self.assert_found_without_redaction(
            f"step_of_{USER}", "planted-url", "planted-colour", "planted_unused"
        )

    def test_the_diagnosis_survives_without_the_binary(self):
        program = self.plant()
        before = self.report()
        listed = self.share().stderr
        os.remove(program)
        after = self.report(trace=self.zip)
        self.assertEqual(diagnosis_of(after), diagnosis_of(before))
        self.assert_called_from(after["culprit"], "tests/programs/sharing/indiscreet.cpp")
        self.assertRegex(
            listed,
            r"removed \d+ passwords or tokens, \d+ UUIDs.* \d+ home folders, \d+ user names, "
            r"\d+ host names and 5 lines of kernel source",
        )

    def test_only_the_line_that_an_error_cites_is_kept_and_it_keeps_its_number(self):
        self.plant()
        self.share()
        (creation,) = self.calls("--function", "clCreateProgramWithSource", trace=self.zip)
        kept = "".join(creation["args"]["strings"])
        self.assertEqual(
            kept, "\n\n\n  out[0] = undeclared_factor;\n\n\n\nkernel scale(global* _);"
        )
        self.share("--force", "--keep-source")
        (creation,) = self.calls("--function", "clCreateProgramWithSource", trace=self.zip)
        self.assertEqual("".join(creation["args"]["strings"]), SOURCE)
        self.assertNotIn(b"planted_key", every_byte(self.zip))


class Asked(SharingTest):
    def test_redact_hides_more_in_every_format_and_in_function_names(self):
        self.trace_indiscreet("Project Nightjar", KERNEL="nightjar_step", LAST_WORDS="für Müller")
        more = ["--redact", "NIGHTJAR", "--redact", "read_back", "--redact", "Müller"]
        self.assertIn("3 texts given to --redact", self.share(*more).stderr)
        outputs = [
            self.viewer("report", self.trace, "--format", format, *more).stdout.encode()
            for format in ("text", "json", "markdown", "html")
        ]
        for data in (every_byte(self.zip), *(b"".join(decoded_forms(o)) for o in outputs)):
            for word in (b"nightjar", b"read_back", "müller".encode(), b"u00fcller"):
                self.assertFalse(word in data.lower(), word)
        self.assertIn("no text", self.share("--redact", "", status=2).stderr)

    def test_a_token_in_the_environment_is_known_without_a_label(self):
        self.trace_indiscreet("correct-horse")
        self.share(env={"SERVICE_TOKEN": "correct-horse"})
        self.assertFalse(b"correct-horse" in every_byte(self.zip))

    def test_short_and_common_names_leave_the_report_as_it_was(self):
        for user in ("root", "cl", "a", "main", "read"):
            with self.subTest(user):
                shutil.rmtree(self.trace, ignore_errors=True)
                self.trace_indiscreet(USER=user, FILE=f"/home/{user}/a.c", LAST_WORDS="a || cl")
                self.share("--force")
                before, after = self.report(), self.report(trace=self.zip)
                self.assertEqual(diagnosis_of(after), diagnosis_of(before))
                self.assertEqual(after["ending"]["text"], "a || cl")
                self.assertEqual(after["ending"]["file"], "/home/<user>/a.c")
