"""`gputrace run` ends as the program did, and says what it cannot see."""

import os
import shutil
import signal

from support.harness import EXAMPLES, PROGRAMS, TraceTest


class Run(TraceTest):
    def run_program(self, *command, status=0):
        return self.viewer("run", "-o", self.trace, "--", *command, status=status)

    def test_the_report_goes_to_stderr_and_the_signal_is_passed_on(self):
        program = self.need_opencl(EXAMPLES / "cl_work_group")
        result = self.run_program(program, status=-signal.SIGABRT)
        self.assertEqual(result.stdout, "")
        self.assertIn("cause: clEnqueueNDRangeKernel", result.stderr)

    def test_a_program_with_no_gpu_call_is_told_why_that_might_be(self):
        result = self.run_program("sh", "-c", "echo --help; exit 7", status=7)
        self.assertEqual(result.stdout, "--help\n")
        self.assertRegex(result.stderr, r"nothing recorded:(?s:.*)Vulkan(?s:.*)static")

    def test_a_program_that_does_not_exist(self):
        result = self.run_program("no-such-program", status=127)
        self.assertRegex(result.stderr, "^gputrace: cannot run no-such-program: not found")

    def test_a_file_that_cannot_be_run(self):
        (self.folder / "notes").write_text("text")
        self.assertIn("Permission denied", self.run_program("./notes", status=126).stderr)

    def assert_warned_first(self, result, obstacle):
        self.assertRegex(result.stderr, rf"\Agputrace: warning: \S+ cannot be traced: {obstacle}")

    def test_a_fully_static_program(self):
        (self.folder / "static.c").write_text("int main(void) { return 3; }")
        self.bare("cc", "-static", "static.c", "-o", "static", check=True)
        self.assert_warned_first(self.run_program("./static", status=3), "it is fully static")

    def test_a_program_of_another_architecture(self):
        program = self.need(
            PROGRAMS / "recording" / "on_vendor_32", "g++-multilib is not installed"
        )
        result = self.run_program(program, "many_calls")
        self.assert_warned_first(result, "it is for another architecture")

    def test_a_setuid_program(self):
        if os.getuid() != 0:
            self.skipTest("only root can give a file to another user")
        program = shutil.copy("/bin/true", self.folder)
        os.chown(program, 65534, 65534)
        os.chmod(program, 0o4755)
        self.assert_warned_first(self.run_program(program), "it is setuid")
