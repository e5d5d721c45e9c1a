"""A long run stays within its bound and keeps what a diagnosis needs.

GPUTRACE_TEST_CALLS and GPUTRACE_TEST_BOUND_MIB set the scale; the full one is 20000000 and 16.
"""

import os
import shutil
from signal import SIGABRT

from support.scenarios import SOURCES, ScenarioTest, tags
from support.trace_bytes import BLOCK_BYTES

CALLS = int(os.environ.get("GPUTRACE_TEST_CALLS", "1000000"))
BOUND_MIB = int(os.environ.get("GPUTRACE_TEST_BOUND_MIB", "2"))
SOURCE = SOURCES / "long_runs.cpp"
MIB = 1 << 20


class BoundedDisk(ScenarioTest):
    def trace_bytes(self):
        return sum(file.stat().st_size for file in self.trace.iterdir())

    def check_long_run(self, failing_places):
        env = {"GPUTRACE_MAX_SIZE": f"{BOUND_MIB}M"}
        self.play("ignored_failure", CALLS, failing_places, status=-SIGABRT, env=env)
        self.assertLessEqual(self.trace_bytes(), BOUND_MIB * MIB)

        report = self.report()
        self.assertGreater(report["lost_calls"], CALLS // 2)
        self.assertEqual(report["calls"] + report["lost_calls"], CALLS + 2 * failing_places + 10)
        calls = self.calls("--function", "clCreateBuffer")
        self.assertEqual([call["args"]["size"] for call in calls[:2]], [12345, 1 << 30])
        self.assert_called_from(calls[0], SOURCE, "live")
        self.assertEqual(report["culprit"]["function"], "clCreateBuffer")
        self.assert_called_from(report["culprit"], SOURCE)

    def test_an_early_failure_and_live_objects_outlast_a_flood_of_probes_and_objects(self):
        self.check_long_run(failing_places=0)

    def test_failures_from_thousands_of_places_leave_room_for_the_one_that_matters(self):
        self.check_long_run(failing_places=20_000)

    def test_threads_that_have_ended_give_their_room_back(self):
        self.play("burst_of_threads", env={"GPUTRACE_MAX_SIZE": "1M"})
        self.assertEqual(tags(self.calls()).count(2), 5000)

    def test_sizes_read_as_people_type_them(self):
        sizes = {"1M": 1, "2MB": 2, "1 MiB": 1, " 1.5m ": 1.5, "1280k": 1.25, "1048576": 1}
        for text, mib in {**sizes, "0.002g": 2}.items():
            with self.subTest(text):
                shutil.rmtree(self.trace, ignore_errors=True)
                self.play("many_calls", env={"GPUTRACE_MAX_SIZE": text})
                self.assertIn(mib * MIB - self.trace_bytes(), range(BLOCK_BYTES))

    def test_a_bad_size_gets_one_warning_and_the_default(self):
        for text in ("lots", "-16M", "16 M B", "1e9", "0", "4k", "9" * 40):
            with self.subTest(text):
                shutil.rmtree(self.trace, ignore_errors=True)
                result = self.traced(self.program, "many_calls", env={"GPUTRACE_MAX_SIZE": text})
                self.assertEqual(result.returncode, 0)
                self.assertRegex(
                    result.stderr, rf"\Agputrace: GPUTRACE_MAX_SIZE={text} .*256M.\n\Z"
                )
                self.assertEqual(self.report()["lost_calls"], 0)
