"""Uncaught exceptions, and the end of stderr."""

import os
import signal
import subprocess

from support.harness import PROGRAMS, VIEWER, TraceTest, marked_line
from support.pythons import DEBIAN_PYTHON, SCRIPTS, PythonTest, line_marked, python_frames

SCRIPT = SCRIPTS / "endings.py"


class PythonEndings(PythonTest):
    def ending_of(self, how, python=DEBIAN_PYTHON):
        self.start_new_trace()
        # With no driver to load, each run is quick.
        self.traced(python, SCRIPT, how, env={"OCL_ICD_VENDORS": self.folder})
        return self.report()["ending"]

    def assert_ended_at(self, ending, mark):
        lines = [line for file, line, _ in python_frames(ending["stack"]) if file == str(SCRIPT)]
        self.assertEqual(lines[:1], [line_marked("endings.py", mark)])

    def words(self, ending):
        return [ending["exception"][key] for key in ("language", "type", "text", "cause")]

    def test_every_version_gives_its_exception(self):
        for python in self.interpreters():
            with self.subTest(python=python):
                ending = self.ending_of("custom", python)
                text = "größe 3\n\nsecond paragraph"
                self.assertEqual(self.words(ending), ["python", "Custom", text, None])
                self.assert_ended_at(ending, "custom")
                ending = self.ending_of("chained", python)
                self.assertEqual(
                    self.words(ending)[1:], ["ValueError", "second", "KeyError: 'first'"]
                )
                self.assert_ended_at(ending, "chained")
                self.assertEqual(self.words(self.ending_of("hooked", python))[2], "hidden")
                ending = self.ending_of("noisy_clean_up", python)
                self.assertEqual(self.words(ending)[2], "the real one")
                self.assertNotIn("exception", self.ending_of("printed", python))

    def test_the_program_prints_and_exits_as_it_would(self):
        self.assertIn(
            "FileNotFoundError", self.unharmed(DEBIAN_PYTHON, SCRIPT, "missing_file").stderr
        )
        line = line_marked("endings.py", "missing_file")
        self.assertIn(
            f"endings.py:{line} in missing_file: uncaught FileNotFoundError", self.text_report()
        )

    def test_another_threads_exception_is_not_the_ending(self):
        self.assertNotIn("exception", self.ending_of("in_thread"))

    def test_one_that_a_session_outlived_is_not_the_ending(self):
        start = "import ctypes, os; cl = ctypes.CDLL('libOpenCL.so.1'); cl.clFlush(None)\n1 / 0\n"
        for rest in ("os._exit(2)", "cl.clCreateBuffer(*[None] * 5), os._exit(1)"):
            self.start_new_trace()
            result = self.traced(DEBIAN_PYTHON, "-i", input=f"{start}{rest}\n")
            self.assertIn("ZeroDivisionError", result.stderr)
            self.assertNotIn("exception", self.report()["ending"])

    def test_a_worker_process_has_its_own(self):
        self.assertEqual(self.words(self.ending_of("in_worker"))[1], "Custom")

    def test_other_endings_have_their_line(self):
        for how in ("crash", "abort", "interrupted"):
            with self.subTest(how=how):
                self.assert_ended_at(self.ending_of(how), how)

    def test_a_call_that_crashed_has_its_line(self):
        self.ending_of("crash_inside_call")
        culprit = self.report()["culprit"]
        self.assertEqual(culprit["function"], "clFlush")
        self.assert_ended_at(culprit, "crash_inside_call")

    def test_an_exception_about_something_else_clears_a_handled_failure(self):
        for scenario in ("handled_then_missing_file", "handled_then_own_bug"):
            with self.subTest(scenario=scenario):
                self.start_new_trace()
                self.with_pyopencl(scenario)
                report = self.report()
                self.assertEqual((report["verdict"], report["culprit"]), ("no_gpu_fault", None))
                self.assertIn("without that work. clBuildProgram at", " ".join(report["notes"]))

    def test_an_exception_raised_while_handling_a_failure_does_not(self):
        self.with_pyopencl("missing_file_in_handler")
        self.assertEqual(self.report()["culprit"]["function"], "clCreateBuffer")


class CppEndings(TraceTest):
    def report_of(self, how, program="throwing"):
        self.trace = self.folder / f"{program}-{how}"
        path = self.need_opencl(PROGRAMS / "python" / program)
        self.unharmed(path, how, env={"OCL_ICD_VENDORS": "pocl.icd"})
        return self.report()

    def test_gives_the_type_and_text_without_a_trace_of_having_asked(self):
        expected = {
            "standard": ("std::out_of_range", "no layer 12"),
            "custom": ("sdk::Error", "made in what()"),
            "number": ("int", ""),
            "literal": ("char const*", "plain words"),
            "rethrown": ("std::logic_error", "again"),
            "thread": ("std::out_of_range", "no layer 12"),
        }
        for program in ("throwing", "throwing_static"):
            for how, words in expected.items():
                with self.subTest(program=program, how=how):
                    exception = self.report_of(how, program)["ending"]["exception"]
                    self.assertEqual((exception["type"], exception["text"]), words)

    def test_names_the_line_that_threw(self):
        self.report_of("standard")
        line = marked_line("tests/programs/python/throwing.cpp", "standard")
        self.assertRegex(
            self.text_report(), rf"throwing.cpp:{line} in .*: uncaught std::out_of_range"
        )

    def test_one_that_was_caught_earlier_is_not_the_ending(self):
        for program in ("throwing", "throwing_static"):
            self.assertNotIn("exception", self.report_of("caught", program)["ending"])

    def test_it_decides_whether_the_failure_before_it_is_to_blame(self):
        self.assertEqual(self.report_of("missing_file")["verdict"], "no_gpu_fault")
        for how in ("vague", "quoted"):
            self.assertEqual(self.report_of(how)["culprit"]["function"], "clCreateBuffer")


class KeptStderr(TraceTest):
    def command(self, script):
        return [
            VIEWER,
            "run",
            "--quiet",
            "--keep-stderr",
            "-o",
            self.trace,
            "--",
            "sh",
            "-c",
            script,
        ]

    def test_passes_every_byte_on_and_keeps_the_last_8_kib(self):
        data = os.urandom(300_000) + b"x" * 8187 + b"last\n"
        (self.folder / "data").write_bytes(data)
        result = self.bare(*self.command("cat data >&2; echo out; exit 3"), text=False, errors=None)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (3, b"out\n", data))
        self.assertEqual(self.report()["ending"]["stderr"], data[-8192:].decode())

    def test_keeps_nothing_unless_asked(self):
        self.viewer("run", "-o", self.trace, "--", "sh", "-c", "echo words >&2")
        self.assertNotIn("stderr", self.report()["ending"])

    def test_quotes_a_device_assertion_over_later_lines(self):
        words = "k.cu:9: void f(): block: [0,0,0], thread: [3,0,0] Assertion i < n failed."
        self.bare(*self.command(f"echo '{words}' >&2; seq 5 >&2; exit 1"))
        self.assertEqual(self.report()["notes"], ["stderr says: " + words])

    def test_a_daemon_neither_holds_it_up_nor_loses_its_stderr(self):
        os.mkfifo(self.folder / "go")
        command = self.command("(cat go; echo late >&2) >/dev/null & echo early >&2")
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE) as run:
            self.assertEqual(run.wait(timeout=60), 0)
            (self.folder / "go").write_text("")
            self.assertEqual(run.stderr.read(), b"early\nlate\n")

    def test_keeps_what_follows_a_signal_to_the_whole_group(self):
        script = "trap 'echo dying >&2; exit 5' TERM; echo ready; while :; do sleep 0.1; done"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(self.command(script), start_new_session=True, **pipes) as run:
            run.stdout.readline()
            os.killpg(run.pid, signal.SIGTERM)
            self.assertIn(b"dying", run.stderr.read())
        self.assertIn("dying", self.report()["ending"]["stderr"])

    def test_a_closed_reader_still_stops_the_program(self):
        with subprocess.Popen(self.command("exec yes >&2"), stderr=subprocess.PIPE) as run:
            run.stderr.close()
            self.assertEqual(run.wait(timeout=60), -signal.SIGPIPE)
