"""Programs do awkward things, and do them the same way traced as untraced."""

import re
import shutil
import sys
from signal import SIGABRT, SIGKILL, SIGSEGV, SIGTERM

from support.harness import FAKES, PRELOAD, SOURCE, named
from support.scenarios import FOLDER, SOURCES, On32Bits, OnPocl, ScenarioTest, tags


class Pointers(ScenarioTest):
    def readable_arguments(self):
        values = [call["args"]["arg_value"] for call in named(self.calls(), "clSetKernelArg")]
        return ["unreadable" not in str(value) for value in values]

    def test_wild_pointers_cost_a_field_and_not_the_process(self):
        self.play("wild_pointers")
        self.assertEqual(self.readable_arguments(), [False] * 10)
        names = [call["args"]["kernel_name"] for call in named(self.calls(), "clCreateKernel")]
        self.assertEqual((names[1], names[4]), ({"unreadable": "0x10"}, "xxx"))

    def test_a_pointer_that_was_good_before_is_not_trusted(self):
        self.play("pointer_goes_bad")
        self.assertEqual(self.readable_arguments(), [True, False, True, False])
        self.assert_ending(kind="exit", status=0)

    def test_a_pointer_gone_bad_never_reaches_the_programs_handler(self):
        for one_shot in (0, 1):
            self.play("pointer_goes_bad", one_shot)

    def test_errno_and_floating_point_flags_are_untouched(self):
        result = self.play("errno_and_float_flags", env={"GPUTRACE_MAX_SIZE": "1.1M"})
        self.assertEqual(result.stdout, "errno changed 0 times, flags 0\n")
        self.assertGreater(self.report()["lost_calls"], 0)


class Signals(ScenarioTest):
    def dies(self, scenario, signal):
        self.play(scenario, status=-signal)
        self.assert_ending(kind="signal", signal=signal)

    def test_the_program_sees_only_its_own_handlers(self):
        self.assertEqual(self.play("inspect_handlers").stdout.count("handled"), 3)
        self.assert_ending(kind="exit", status=0)

    def test_a_restored_default_reads_back_as_it_does_untraced(self):
        self.assertEqual(self.play("inspect_defaults").stdout.splitlines().count("1"), 5)

    def test_a_signal_that_has_struck_cannot_be_ignored_while_it_is_recorded(self):
        self.play("signal_is_ignored_too_late", status=-SIGTERM, timeout=60)
        self.assert_ending(kind="signal", signal=SIGTERM)

    def test_a_fault_that_the_program_repairs_is_no_crash(self):
        self.assertEqual(self.play("repair_faults").stdout, "repaired\n")
        self.assert_ending(kind="exit", status=0)

    def test_a_handler_that_raises_the_signal_again(self):
        self.dies("handler_raises_again", SIGSEGV)

    def test_a_one_shot_handler_runs_once(self):
        self.dies("one_shot_handler", SIGSEGV)

    def test_a_handler_that_returns_into_abort(self):
        self.dies("abort_handler_returns", SIGABRT)

    def test_an_abort_that_the_program_survives_is_no_ending(self):
        self.play("abort_is_survived")
        self.assert_ending(kind="exit", status=0)

    def test_the_programs_signal_stack_is_the_one_used(self):
        self.play("overflow_with_own_signal_stack", status=5)
        self.assert_ending(kind="exit", status=5)

    def test_an_overflow_is_recorded_after_a_signal_stack_came_and_went(self):
        self.dies("overflow_after_restoring_signal_stack", SIGSEGV)

    def test_a_handler_may_use_a_lot_of_stack(self):
        self.play("hungry_handler")
        self.assertEqual(tags(self.calls()), [1])

    def test_recording_goes_on_after_jumps_out_of_a_handler(self):
        self.play("jump_out_of_handlers", env={"GPUTRACE_MAX_SIZE": "1M"})
        self.assertEqual(tags(self.calls()), [1, 2])

    def test_calls_from_handlers_reach_the_right_function(self):
        result = self.play("calls_from_handlers", env={"GPUTRACE_MAX_SIZE": "1M"})
        self.assertEqual(result.stdout, "0 wrong\n")
        self.assertEqual({call["status"] for call in named(self.calls(), "clFlush")}, {-36})


class Threads(ScenarioTest):
    def tags_by_process(self):
        calls = self.calls()
        pids = {call["pid"] for call in calls}
        return sorted(tags([call for call in calls if call["pid"] == pid]) for pid in pids)

    def test_the_smallest_thread_stack_is_enough(self):
        self.play("smallest_stack", status=3)
        self.assertEqual(tags(self.calls()), [1])

    def test_the_tracer_needs_under_six_kib_of_stack(self):
        result = self.traced(self.program, "stack_use", env={"LD_BIND_NOW": 1})
        self.assertLess(int(result.stdout), 6 * 1024)

    def test_thousands_of_short_threads_share_memory_and_disk(self):
        self.play("short_threads")
        calls = self.calls()
        self.assertEqual(tags(calls), list(range(1, 3001)))
        self.assertEqual(len({call["thread"] for call in calls}), 3000)
        self.assertLess(sum(file.stat().st_size for file in self.trace.iterdir()), 1 << 20)

    def test_children_forked_among_calls_have_their_own_traces(self):
        result = self.play("fork_among_calls", 40, env={"GPUTRACE_MAX_SIZE": "1M"})
        self.assertEqual(result.stdout, "0 children failed\n")
        self.assertEqual(list(filter(None, self.tags_by_process())), [[n] for n in range(1, 41)])

    def test_a_fork_while_the_trace_is_being_opened(self):
        for _ in range(30):
            self.play("fork_among_calls", 2)
            shutil.rmtree(self.trace)

    def test_a_fork_inside_a_call(self):
        self.play("fork_inside_a_call")
        self.assertEqual(self.tags_by_process(), [[1], [2]])

    def test_a_fork_that_libc_knows_nothing_of(self):
        self.play("fork_behind_libc")
        self.assertEqual(self.tags_by_process(), [[1, 3], [2]])

    def test_a_childs_ending_is_not_taken_for_its_parents(self):
        self.play("children_end_first", status=-SIGKILL)
        self.assert_ending(kind="unknown")


class ControlFlow(ScenarioTest):
    def depths(self):
        calls = named(self.calls(), "clGetPlatformInfo")
        return dict(zip(tags(calls), (call["depth"] for call in calls), strict=True))

    def test_a_call_from_a_callback_is_a_child(self):
        self.play("call_from_callback")
        self.assertEqual(self.depths(), {1: 1, 2: 0})

    def test_calls_from_destructors_and_exit_handlers(self):
        self.play("calls_while_ending")
        calls = self.calls()
        self.assertEqual(tags(calls), [0, 1, 2, 3, 4])
        self.assertEqual([call["number"] for call in calls], [1, 2, 3, 1, 2])

    def test_a_first_call_from_an_exit_handler(self):
        self.play("first_call_in_exit_handler", status=3)
        self.assert_ending(kind="exit", status=3)

    def test_an_exception_passes_through_on_the_programs_own_runtime(self):
        self.assertRegex(self.play("throw_through_a_call").stdout, r"thrown\n.*libgcc_s")
        self.assertEqual(self.depths(), {1: 1, 2: 0})
        self.assertIsNone(self.report()["culprit"])

    def test_a_cancellation_passes_through(self):
        self.assertEqual(self.play("cancel_inside_a_call").stdout, "destroyed 1: 0\n")
        self.assertEqual(self.depths(), {1: 0, 2: 0})
        self.assertIsNone(self.report()["culprit"])

    def test_the_tracer_adds_no_cancellation_point(self):
        self.assertEqual(self.play("calls_with_cancellation_pending").stdout, "finished: 1\n")

    def test_calls_left_by_longjmp_do_not_pile_up(self):
        self.play("jump_out_of_calls")
        self.assertEqual(self.depths(), {1: 0})

    def test_calls_left_by_longjmp_do_not_pile_up_in_a_coroutine(self):
        self.play("jump_out_of_calls_in_coroutine")
        self.assertEqual(self.depths(), {1: 0})

    def test_calls_of_two_coroutines_may_overlap(self):
        self.play("overlapping_calls")
        self.assertEqual(self.depths(), {1: 0})


class AllOn32Bits(On32Bits, Pointers, Signals, Threads, ControlFlow):
    pass


class SomeOnPocl(OnPocl, ScenarioTest):
    def test_the_program_sees_only_its_own_handlers_and_llvms(self):
        self.assertIn("another", self.play("inspect_handlers").stdout)

    def test_a_fault_that_the_program_repairs_is_no_crash(self):
        self.play("repair_faults")
        self.assert_ending(kind="exit", status=0)


class OtherRuntimes(ScenarioTest):
    def test_calls_from_a_constructor_that_runs_before_the_tracers(self):
        guest = FOLDER / "libguest.so"
        result = self.traced(self.program, "nothing", env={"LD_PRELOAD": f"{PRELOAD}:{guest}"})
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertEqual(tags(self.calls()), [101, 102])
        self.assert_ending(kind="exit", status=0)

    def test_a_jvm_keeps_its_null_checks_and_stack_overflows(self):
        self.need(shutil.which("javac"), "no JDK is installed")
        source = SOURCE / SOURCES / "Faults.java"
        result = self.unharmed("java", "-Xcheck:jni", source, FOLDER / "libguest.so")
        self.assertEqual((result.returncode, result.stdout.count("overflowed")), (3, 2))
        self.assertEqual(tags(self.calls())[:5], [101, 1, 2, 1, 2])
        self.assert_ending(kind="exit", status=3)

    def test_pythons_faulthandler_prints_its_traceback(self):
        call = f"ctypes.CDLL('{FAKES}/libvendor_cl.so').clFinish(None)"
        for steps in (f"faulthandler.enable(); {call}", f"{call}; faulthandler.enable()"):
            shutil.rmtree(self.trace, ignore_errors=True)
            script = f"import ctypes, faulthandler; {steps}; ctypes.string_at(0)"
            bare, traced = (run(sys.executable, "-c", script) for run in (self.bare, self.traced))
            self.assertEqual(traced.returncode, -SIGSEGV)
            self.assertIn("in string_at", traced.stderr)
            self.assertEqual(*(re.sub(r"0x\w+", "", run.stderr) for run in (bare, traced)))
            self.assert_ending(kind="signal", signal=SIGSEGV)

    def test_address_sanitizer_reports_the_programs_faults_and_none_of_ours(self):
        self.program = self.need(FOLDER / "sanitized", "the compiler has no AddressSanitizer")
        env = {"ASAN_OPTIONS": "detect_leaks=0"}
        self.play("wild_pointers", env=env)
        self.play("freed_block", env=env)
        self.assertEqual(len(named(self.calls(), "clSetKernelArg")), 1)
        result = self.traced(self.program, "freed_block", "then read it", env=env)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"heap-use-after-free.*\n.*\n *#0 \w+ in scenario_freed")

    def test_cudas_last_error_and_a_trapping_nan_are_untouched(self):
        result = self.unharmed(self.need_nvidia(FOLDER / "on_cuda"))
        self.assertEqual(result.returncode, 0)
        self.assertEqual(len(named(self.calls(), "cudaMalloc")), 2)
        self.assertEqual(len(named(self.calls(), "cublasSscal")), 1)
