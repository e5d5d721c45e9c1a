"""tests/measure_races.py hides the wait from gputrace too, and tells needed waits from the rest."""

import sys
from pathlib import Path

from support.harness import BUILD, FAKES, SOURCE, TraceTest, named

sys.path.append(str(SOURCE / "tests"))
import measure_races  # noqa: E402

TWO_QUEUES = """
import pyopencl as cl
context = cl.create_some_context(False)
one, other = cl.CommandQueue(context), cl.CommandQueue(context)
source, target = (cl.Buffer(context, cl.mem_flags.READ_WRITE, 64) for _ in "ab")
cl.enqueue_fill_buffer(one, source, b"1234", 0, 64)
one.finish()
cl.enqueue_copy(other, target, source)
one.finish()
"""


class DroppedWaits(TraceTest):
    def test_only_the_needed_wait_gives_a_race(self):
        self.need_opencl(FAKES / "libwait_dropper.so")
        self.need(Path("/usr/lib/python3/dist-packages/pyopencl"), "pyopencl is not installed")
        program = measure_races.Program("two queues", ["/usr/bin/python3", "-c", TWO_QUEUES])
        subject = measure_races.Subject(program, BUILD, self.folder)
        self.assertEqual((subject.whole.findings, subject.whole.oracle.races()), ([], set()))
        self.assertEqual(len(named(self.calls(), "clFinish")), 2)
        needed, redundant = map(subject.trial, subject.whole.oracle.waits)
        self.assertEqual(len(named(self.calls(), "clFinish")), 1)
        self.assertEqual((needed.need, needed.answer), ("race", "finding"))
        self.assertEqual((redundant.need, redundant.answer), ("none", "nothing"))
