"""After SIGKILL at any moment, every call that had returned is in the trace, and whole.

GPUTRACE_TEST_KILLS sets the number of kills in each test.
"""

import json
import os
import random
import shutil
import struct
from signal import SIGKILL

from support.harness import named
from support.scenarios import ScenarioTest

KILLS = int(os.environ.get("GPUTRACE_TEST_KILLS", "10"))
SET_UP_CALLS = 8


class NeverLose(ScenarioTest):
    def killed_runs(self, head_start, bound):
        """Yields how many calls returned on each thread, and the counts that the trace has."""
        moments = random.Random(head_start)
        for _ in range(KILLS):
            shutil.rmtree(self.trace, ignore_errors=True)
            microseconds = moments.randint(1, 3000)
            scenario = ("killed", microseconds, head_start, head_start + 5000)
            result = self.traced(self.program, *scenario, env={"GPUTRACE_MAX_SIZE": bound})
            self.assertEqual((result.returncode, result.stderr), (-SIGKILL, ""))
            returned = struct.unpack("4I", (self.folder / "progress").read_bytes())
            yield returned, self.whole_calls(returned)

    def whole_calls(self, returned):
        listing = self.viewer("calls", self.trace, "--format", "jsonl")
        self.assertEqual(listing.stderr.count("damaged"), 0, listing.stderr)
        counts = [[] for _ in returned]
        for call in named(map(json.loads, listing.stdout.splitlines()), "clEnqueueNDRangeKernel"):
            thread, count, check = call["args"]["global_work_offset"]
            self.assertEqual(
                (call["number"], check, call["args"]["global_work_size"]),
                (count, count * 2654435761 % 2**32, [count, 1, 1]),
            )
            self.assertIn(call["status"], [0] if count <= returned[thread] else [0, None])
            counts[thread].append(count)
        return counts

    def assert_reaches(self, counts, first, last):
        """One more call may have been under way."""
        self.assertTrue(
            counts in (list(range(first, last + 1)), list(range(first, last + 2))),
            f"wanted calls {first} to {last}, found {len(counts)}, ending with {counts[-3:]}",
        )

    def test_every_call_that_returned_is_there(self):
        for returned, found in self.killed_runs(head_start=1, bound="256M"):
            for last, counts in zip(returned, found, strict=True):
                self.assert_reaches(counts, 1, last)

    def test_at_the_size_bound_the_newest_are_there_and_the_rest_are_counted(self):
        for returned, found in self.killed_runs(head_start=6000, bound="1M"):
            for last, counts in zip(returned, found, strict=True):
                self.assert_reaches(counts, counts[0], last)
            report = self.report()
            self.assertGreater(report["lost_calls"], 0)
            self.assertGreaterEqual(
                report["calls"] + report["lost_calls"], sum(returned) + SET_UP_CALLS
            )
