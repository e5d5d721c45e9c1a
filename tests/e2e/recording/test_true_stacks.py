"""A cached stack must be the true stack, as glibc's backtrace sees it."""

import re
from pathlib import Path

from support.harness import named
from support.scenarios import FOLDER, On32Bits, ScenarioTest

MOST_FRAMES = 128


def place(module, offset):
    """The loader knows a library by its link, and the trace by its file."""
    return re.split(r"-2\.|\.so", Path(module or "none").name)[0], int(offset)


class TrueStacks(ScenarioTest):
    backtrace_is_whole = True

    def check(self, *scenario, interrupted_frames=0):
        result = self.traced(self.program, *scenario)
        self.assertEqual(result.returncode, 0, result.stderr)
        lines = result.stdout.splitlines()
        calls = named(self.calls(), "clFlush")
        self.assertEqual(len(calls), len(lines))
        self.assertGreater(len(set(lines)), 1)
        for call, line in zip(calls, lines, strict=True):
            # The first frame is the one that goes on to call backtrace, from another place.
            expected = [place(*text.rsplit("+", 1)) for text in line.split()][: MOST_FRAMES - 1]
            frames = [frame for frame in call["stack"] if not frame.get("inlined")][1:]
            found = [place(frame["module"], frame["offset"]) for frame in frames]
            # Where a signal struck, the trace points just past it, as a return address does.
            shifted = [n for n, (m, o) in enumerate(expected) if found[n : n + 1] == [(m, o + 1)]]
            for index in shifted[:interrupted_frames]:
                found[index] = expected[index]
            if not self.backtrace_is_whole:
                del found[len(expected) :]
            self.assertEqual(found, expected, f"call {call['number']}")

    def test_twin_alloca_and_realigned_frames(self):
        self.check("mixed_frames")

    def test_recursions_that_end_at_one_stack_pointer(self):
        self.check("recursion")

    def test_signal_frames(self):
        self.check("signal_frames", interrupted_frames=1)

    def test_switched_stacks(self):
        self.check("switched_stacks")


class TrueStacksOn32Bits(On32Bits, TrueStacks):
    pass


class ReloadedLibrary(ScenarioTest):
    backtrace_is_whole = True
    check = TrueStacks.check

    def test_another_library_at_the_same_address(self):
        self.check("reloaded_library", FOLDER / "libsmall_frame.so", FOLDER / "liblarge_frame.so")
