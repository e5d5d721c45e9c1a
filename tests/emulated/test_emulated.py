"""The recorder's end-to-end tests again, with programs for ARM under qemu-user. See ./run."""

import os
import shutil
import unittest
from pathlib import Path

from loading import test_loader_unchanged as loader
from loading import test_ways_in as ways_in
from recording import test_endings as endings
from recording import test_footprint as footprint
from recording import test_never_harm as harm
from recording import test_repeated_calls as repeats
from recording import test_true_stacks as stacks
from support.harness import BUILD, EXAMPLES, PROGRAMS, TraceTest

QEMU = os.environ["GPUTRACE_QEMU"].split()
IS_32_BIT = QEMU[0] == "qemu-arm"


@unittest.skip("needs a real OpenCL loader for this architecture")
def needs_loader(_):
    pass


class Emulated:
    def need_opencl(self, program):
        return program

    def bare(self, *command, env=None, **options):
        program = Path(command[0])
        if program.name == "gputrace" or not program.is_absolute():
            return super().bare(*command, env=env, **options)
        # The loader's variables are for the program, not for qemu.
        own = {name: value for name, value in (env or {}).items() if not name.startswith("LD_")}
        settings = {"LD_LIBRARY_PATH": BUILD / "fakes", **(env or {})}
        passed = [
            word
            for name, value in settings.items()
            if name not in own and value is not None
            for word in ("-E", f"{name}={value}")
        ]
        own["MALLOC_CHECK_"] = 2  # Or else glibc 2.17 prints the memory map as it aborts.
        return super().bare(*QEMU, *passed, *command, env=own, **options)


class FailingProgram(Emulated, TraceTest):
    def assert_explained(self, *arguments):
        report = self.report(*arguments)
        culprit = report["culprit"]
        self.assertEqual(report["findings"][0]["rule"], "cl-work-group-too-large")
        self.assertEqual(culprit["args"]["local_work_size"], [128, 128])
        self.assertEqual(report["ending"]["kind"], "assertion")
        self.assertEqual([f["function"] for f in culprit["stack"][:2]], ["brighten", "main"])
        self.assert_called_from(culprit, "examples/cl_work_group.cpp")

    def test_the_culprit_has_its_arguments_and_stack(self):
        self.unharmed(EXAMPLES / "cl_work_group")
        self.assert_explained()

    def test_sysroot_finds_the_boards_binaries(self):
        program = Path(shutil.copy(EXAMPLES / "cl_work_group", self.folder))
        self.traced(program)
        copy = self.folder / "board" / program.relative_to("/")
        copy.parent.mkdir(parents=True)
        program.rename(copy)
        self.assertIsNone(self.report()["culprit"]["stack"][0]["function"])
        self.assert_explained("--sysroot", self.folder / "board")


class Linking(footprint.Linking):
    pass


class WaysIn(Emulated, ways_in.Linked, ways_in.LookedUp, ways_in.Plugins):
    test_sees_a_function_looked_up_inside_a_callback = needs_loader
    test_sees_a_plugin_whose_library_is_loaded_after_it = needs_loader


class LoaderUnchanged(Emulated, loader.Answers, loader.SecondPreload):
    pass


class TrueStacks(Emulated, stacks.TrueStacks):
    # On 32-bit ARM, glibc stops before the first function that has no table.
    backtrace_is_whole = not IS_32_BIT

    def test_code_with_no_unwind_tables(self):
        programs = sorted(PROGRAMS.glob("no_tables-*"))
        self.assertEqual(len(programs), 4 if IS_32_BIT else 3)
        chain = ["innermost", "with_doubles", "with_alloca", "variadic", "large", "through_pointer"]
        for program in programs:
            with self.subTest(program.name):
                self.trace = self.folder / program.name
                self.unharmed(program)
                (call,) = self.calls()
                self.assertEqual([f["function"] for f in call["stack"][:7]], [*chain, "main"])


class RepeatedCalls(Emulated, repeats.RepeatedCalls):
    pass


class Endings(Emulated, endings.Endings):
    if IS_32_BIT:
        test_sizes_pointers_and_stacks_are_right = (
            endings.EndingsOn32Bits.test_sizes_pointers_and_stacks_are_right
        )


class NeverHarm(Emulated, harm.Pointers, harm.Signals, harm.ControlFlow):
    pass


if __name__ == "__main__":
    unittest.main()
