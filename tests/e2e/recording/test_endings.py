"""However a program stops, it stops as it would have, the trace is whole, and it says how."""

import os
import shutil
import subprocess
from signal import SIGABRT, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGSEGV, SIGTERM, SIGUSR1

from support.harness import PRELOAD, marked_line, named
from support.scenarios import SOURCES, On32Bits, OnPocl, ScenarioTest, tags

SOURCE = SOURCES / "endings.cpp"


class Endings(ScenarioTest):
    def ends(self, *scenario, returncode, **ending):
        self.play(*scenario, status=returncode)
        calls = self.calls()
        self.assertEqual(tags(calls)[:3], [1, 2, 3])
        self.assertEqual({call["status"] for call in calls}, {0})
        return self.assert_ending(**ending)

    def exits(self, scenario, status):
        return self.ends(scenario, returncode=status, kind="exit", status=status)

    def dies(self, signal, *scenario):
        return self.ends(
            *scenario, returncode=-signal, kind="signal", signal=signal, signal_name=signal.name
        )

    def test_return_from_main(self):
        self.exits("returns", 7)

    def test_exit(self):
        self.exits("exit", 3)

    def test_underscore_exit(self):
        self.exits("underscore_exit", 4)

    def test_quick_exit(self):
        self.exits("quick_exit", 5)

    def test_an_exit_handler_has_the_last_word(self):
        self.exits("exit_in_exit_handler", 6)

    def test_a_crash_in_an_exit_handler_is_not_a_clean_exit(self):
        self.dies(SIGSEGV, "crash_in_exit_handler")

    def test_an_assertion_has_its_text_and_place(self):
        ending = self.ends(
            "assertion",
            returncode=-SIGABRT,
            kind="assertion",
            text="nowhere != nullptr",
            line=marked_line(SOURCE, "assertion"),
        )
        self.assertTrue(ending["file"].endswith("endings.cpp"))
        self.assertIn("scenario_assertion", ending["function"])
        self.assert_called_from(ending, SOURCE, "assertion")

    def test_abort_has_its_stack(self):
        self.assert_called_from(self.dies(SIGABRT, "abort"), SOURCE, "abort")

    def test_an_abort_inside_glibc_has_its_stack(self):
        self.assert_called_from(self.dies(SIGABRT, "double_free"), SOURCE, "double free")

    def test_a_segmentation_fault_starts_at_the_bad_store(self):
        ending = self.dies(SIGSEGV, "segfault")
        self.assertEqual(ending["stack"][0]["line"], marked_line(SOURCE, "bad store"))
        self.assert_called_from(ending, SOURCE, "segfault")

    def test_a_call_through_null_names_its_caller(self):
        self.assert_called_from(self.dies(SIGSEGV, "null_call"), SOURCE, "null call")

    def test_a_crash_in_a_thread_that_made_no_call(self):
        self.assert_called_from(self.dies(SIGSEGV, "segfault_in_thread"), SOURCE, "bad store")

    def test_threads_that_crash_together_leave_one_whole_ending(self):
        self.assert_called_from(self.dies(SIGSEGV, "threads_crash_together"), SOURCE, "bad store")

    def test_a_stack_overflow_shows_the_recursion(self):
        self.assertIn("descend", self.dies(SIGSEGV, "overflow")["stack"][50]["function"])

    def test_sigterm_shows_where_the_program_was(self):
        self.assert_called_from(self.dies(SIGTERM, "raise", int(SIGTERM)), SOURCE, "raise")

    def test_sigkill_leaves_every_call_and_no_ending(self):
        self.ends("raise", int(SIGKILL), returncode=-SIGKILL, kind="unknown")

    def test_a_call_that_crashed_has_no_status(self):
        self.play("crash_inside_a_call", status=-SIGSEGV)
        builds = named(self.calls(), "clBuildProgram")
        self.assertEqual([call["status"] for call in builds], [0, None])
        self.assertEqual(self.report()["culprit"]["number"], builds[-1]["number"])


class EndingsOnPocl(OnPocl, Endings):
    pass


class EndingsOn32Bits(On32Bits, Endings):
    def test_sizes_pointers_and_stacks_are_right(self):
        buffer, value = self.traced(self.program, "word_sizes").stdout.split()
        made, refused, write, setter, launch = self.calls()[-5:]
        self.assertEqual(made["result"], buffer)
        self.assertEqual((refused["status"], refused["args"]["size"]), (-61, 0xFFFFFFF0))
        self.assertEqual(refused["args"]["flags"], "CL_MEM_WRITE_ONLY")
        self.assert_called_from(refused, SOURCES / "pointers.cpp", "too large")
        self.assertEqual(
            [write["args"][name] for name in ("buffer", "offset", "size", "ptr")],
            [buffer, 16, 4, value],
        )
        self.assertEqual(setter["args"]["arg_size"], 4)
        self.assertEqual(launch["args"]["global_work_size"], [64, 0xF0000000])
        self.assertEqual(launch["args"]["local_work_size"], [8, 4])


class RarerEndings(ScenarioTest):
    def test_other_fatal_signals_are_named(self):
        for signal in (SIGINT, SIGHUP, SIGPIPE, SIGUSR1):
            with self.subTest(signal.name):
                shutil.rmtree(self.trace, ignore_errors=True)
                # A runner started with nohup, or in the background, passes some on ignored.
                command = ("env", "--default-signal", self.program, "raise", int(signal))
                self.assertEqual(self.unharmed(*command).returncode, -signal)
                self.assert_ending(kind="signal", signal_name=signal.name)

    def test_the_end_of_the_last_thread_is_an_exit(self):
        self.play("last_thread_exits")
        self.assert_ending(kind="exit", status=0)

    def test_a_stack_overflow_in_another_thread_is_recorded(self):
        self.play("overflow_in_thread", status=-SIGSEGV)
        self.assert_ending(kind="signal", signal=SIGSEGV)

    def test_a_thread_that_kills_its_process_goes_no_further(self):
        self.play("thread_kills_the_process", status=-SIGTERM)
        self.assert_called_from(self.assert_ending(kind="signal", signal=SIGTERM), SOURCE, "kill")

    def test_sigterm_kills_even_if_the_stack_cannot_be_taken(self):
        self.play("terminated_while_the_loader_is_busy", status=-SIGTERM, timeout=60)
        self.assert_ending(kind="signal", signal=SIGTERM)

    def test_a_crash_is_recorded_while_another_thread_restores_the_default(self):
        for way in ("sigaction", "signal", "sysv_signal", "sigset", "one_shot") * 10:
            with self.subTest(way):
                shutil.rmtree(self.trace, ignore_errors=True)
                self.play("crash_while_default_is_restored", way, status=-SIGSEGV)
                self.assert_ending(kind="signal", signal=SIGSEGV)

    def test_a_waiting_signal_is_recorded_when_sigset_lets_it_in(self):
        self.play("sigset_lets_in_a_waiting_signal", status=-SIGTERM)
        self.assert_ending(kind="signal", signal=SIGTERM)

    def test_a_second_interrupt_is_recorded_after_a_one_shot_handler(self):
        self.assertEqual(self.play("interrupted_twice", status=-SIGINT).stdout, "handled\n")
        self.assert_ending(kind="signal", signal=SIGINT)

    def test_a_kill_does_not_erase_an_ending_that_is_being_rewritten(self):
        for _ in range(60):
            shutil.rmtree(self.trace, ignore_errors=True)
            self.play("killed_among_assertions", status=-SIGKILL)
            self.assert_ending(kind="assertion", text="nowhere != nullptr")

    def test_a_call_that_hangs_is_seen_before_and_after_the_kill(self):
        with subprocess.Popen(
            [self.program, "hang_inside_a_call"],
            env={**os.environ, "LD_PRELOAD": str(PRELOAD), "GPUTRACE_OUTPUT": str(self.trace)},
            stdout=subprocess.PIPE,
        ) as process:
            try:
                self.assertEqual(process.stdout.readline(), b"waiting\n")
                self.assert_ending(kind="running")
            finally:
                process.kill()
        self.assert_ending(kind="unknown")
        last = self.calls()[-1]
        self.assertEqual((last["function"], last["status"]), ("clBuildProgram", None))
