"""When the trace cannot be written, the program runs as ever, after one line on stderr."""

import os
from signal import SIGABRT

from support.harness import PRELOAD
from support.scenarios import ScenarioTest, tags

NO_SECCOMP = 77


class UnwritableTrace(ScenarioTest):
    def assert_warned(self, result, reason):
        self.assertEqual((result.returncode, result.stdout), (0, ""), result.stderr)
        self.assertRegex(result.stderr, rf"\Agputrace: [^\n]*{reason}[^\n]*\n\Z")

    def warns(self, *scenario, reason, **options):
        self.assert_warned(self.traced(self.program, *scenario, **options), reason)

    def assert_newest_calls_kept(self):
        report = self.report()
        self.assertGreater(report["lost_calls"], 0)
        self.assertGreaterEqual(report["calls"] + report["lost_calls"], 150_151)
        self.assertEqual(tags(self.calls()[-2:]), [1, 2])

    def filtered(self, scenario):
        result = self.traced(self.program, scenario)
        if result.returncode == NO_SECCOMP:
            self.skipTest("this system has no seccomp filters")
        return result

    def on_a_disk(self, options):
        """Runs with a private tmpfs for the trace, and copies out what it holds afterwards."""
        (self.folder / "disk").mkdir()
        shell = ("unshare", "--map-root-user", "--mount", "sh", "-ec")
        mount = f"mount -t tmpfs -o {options} none disk"
        if self.bare(*shell, mount).returncode != 0:
            self.skipTest("this system does not let a test mount a tmpfs")
        run = 'LD_PRELOAD="$0" GPUTRACE_OUTPUT="$PWD/disk/trace" "$1" many_calls'
        return self.bare(*shell, f"{mount}; {run}; cp -r disk/. .", PRELOAD, self.program)

    def test_a_file_in_the_way(self):
        self.trace.write_text("mine")
        self.warns("many_calls", reason=f"{self.trace}: a file stands")
        self.assertEqual(self.trace.read_text(), "mine")

    def test_a_path_that_is_too_long(self):
        self.warns("many_calls", reason="too long", env={"GPUTRACE_OUTPUT": "x" * 5000})

    def test_a_read_only_folder(self):
        self.assert_warned(self.on_a_disk("ro"), "read-only")

    def test_a_disk_that_is_full_from_the_start(self):
        self.assert_warned(self.on_a_disk("size=16k"), "the disk is full")
        self.assertEqual(list(self.trace.iterdir()), [])

    def test_a_disk_that_fills_up_keeps_the_newest_calls(self):
        self.assert_warned(self.on_a_disk("size=700k"), "the disk is full")
        self.assert_newest_calls_kept()

    def test_a_disk_that_fills_up_late(self):
        self.assert_warned(self.on_a_disk("size=4500k"), "the disk is full")
        self.assert_newest_calls_kept()

    def test_a_thread_records_on_while_another_waits_for_the_disk(self):
        self.assertEqual(self.filtered("disk_stalls").returncode, 0)
        self.assertEqual(tags(self.calls()).count(3), 20)

    def test_a_file_size_limit_of_zero(self):
        self.warns("file_size_limit", 0, reason="ulimit -f")

    def test_a_file_size_limit_that_is_reached_keeps_the_newest_calls(self):
        self.warns("file_size_limit", 300_000, reason="ulimit -f")
        self.assert_newest_calls_kept()

    def test_a_file_system_that_cannot_map_files(self):
        self.assert_warned(self.filtered("no_shared_mappings"), "cannot map files")
        self.assertEqual(list(self.trace.iterdir()), [])

    def test_a_folder_that_is_deleted_during_the_run(self):
        self.warns("trace_is_deleted", reason="gone")

    def test_a_file_that_is_emptied_during_the_run(self):
        self.warns("trace_is_emptied", reason="cut short")

    def test_the_same_under_the_program_s_own_handler_or_mask(self):
        for guard, seen in (("handler", "0, handled 1 then 1"), ("mask", "1, handled 0 then 1")):
            with self.subTest(guard):
                result = self.traced(self.program, "trace_is_emptied_under", guard)
                self.assertEqual((result.returncode, result.stdout), (0, f"blocked {seen}\n"))
                self.assertIn("cut short", result.stderr)

    def test_an_abort_after_the_file_was_emptied_is_still_an_abort(self):
        self.play("trace_is_emptied", "then abort", status=-SIGABRT)

    def test_with_no_descriptor_left_the_newest_calls_are_kept(self):
        self.play("no_descriptors_left")
        self.assert_newest_calls_kept()

    def test_the_warning_never_goes_into_the_trace(self):
        self.play("limit_with_stderr_closed")
        (file,) = self.trace.iterdir()
        self.assertEqual(file.read_bytes().count(b"cannot extend"), 0)
        self.assert_newest_calls_kept()

    def test_the_warning_does_not_kill_a_program_whose_stderr_is_a_closed_pipe(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.play("file_size_limit", 0, capture_output=False, stderr=writer)

    def test_the_warning_does_not_kill_a_program_whose_stderr_is_at_the_limit(self):
        with open(self.folder / "log", "w") as log:
            self.play("file_size_limit", 0, capture_output=False, stderr=log)
