"""--deep watches the host memory of copies. The mistakes themselves are in cases/host_memory."""

import sys

from support.harness import FAKES, SOURCE, TraceTest

PROGRAM = SOURCE / "tests/programs/deep/host_memory.py"
COMMAND = sys.executable, "-IS", PROGRAM
DEEP = {"GPUTRACE_DEEP": 1, "LD_LIBRARY_PATH": FAKES / "driver"}


class HostMemory(TraceTest):
    def setUp(self):
        super().setUp()
        self.need(FAKES / "driver", "the CUDA 13 toolkit is not installed")

    def play(self, work, **variables):
        self.traced(*COMMAND, work, env={**DEEP, **variables})
        return self.report()

    def test_both_python_lines_are_named_and_shared(self):
        (finding,) = self.play("freed")["findings"]
        bundle = self.folder / "shared.zip"
        self.viewer("share", self.trace, "-o", bundle)
        (shared,) = self.report(trace=bundle)["findings"]
        lines = PROGRAM.read_text().splitlines()
        for each in finding, shared:
            self.assertEqual(each["rule"], "host-memory-freed-during-copy")
            for mark in "upload", "freed":
                line = [text.endswith(f"# {mark}") for text in lines].index(True) + 1
                self.assertIn(f"host_memory.py:{line} in {mark}", each["message"])

    def test_an_ordinary_run_watches_nothing(self):
        self.assertEqual(self.play("freed", GPUTRACE_DEEP=0)["findings"], [])

    def test_a_mistake_in_a_loop_is_found_in_a_full_trace(self):
        report = self.play("changed_in_a_long_loop", GPUTRACE_MAX_SIZE="1M")
        self.assertGreater(report["lost_calls"], 0)
        (finding,) = report["findings"]
        self.assertEqual(
            (finding["rule"], finding["confidence"]), ("host-memory-changed-during-copy", "likely")
        )

    def test_missing_calls_may_have_been_the_wait(self):
        report = self.play("changed_after_a_wait_that_is_lost", GPUTRACE_MAX_SIZE="1M")
        self.assertNotIn("host-memory", str([each["rule"] for each in report["findings"]]))
        self.assertIn("Where calls are missing", " ".join(report["not_seen"]))

    def test_the_report_says_when_there_were_too_many(self):
        report = self.play("too_many")
        self.assertEqual(report["findings"], [])
        self.assertIn("could not watch", " ".join(report["not_seen"]))

    def test_memory_that_goes_while_it_is_read_does_no_harm(self):
        result = self.unharmed(*COMMAND, "taken_away_while_it_is_read", env=DEEP)
        self.assertEqual(result.stdout, "alive\n")
