"""Memory, disk and evidence, for jobs that are large in calls, objects, threads or processes."""

import json
import os
import shutil
import subprocess

from support.harness import PRELOAD, VIEWER
from support.scenarios import ScenarioTest, tags

KIB, MIB = 1 << 10, 1 << 20
CANNOT = 77


class LargeJob(ScenarioTest):
    def files(self):
        return sorted(self.trace.glob("*.gputrace"))

    def not_seen(self):
        return " ".join(self.report()["not_seen"])


class Memory(LargeJob):
    def added_kib(self, *scenario, bound="256M"):
        """Mapped and resident with the threads alive, then the same after them."""
        shutil.rmtree(self.trace, ignore_errors=True)
        command = (self.program, "memory_use", *scenario)
        bare, traced = self.bare(*command), self.traced(*command, env={"GPUTRACE_MAX_SIZE": bound})
        if bare.returncode == CANNOT:
            self.skipTest("this account may not lock so much memory")
        self.assertEqual((traced.returncode, traced.stderr), (0, ""))
        pairs = zip(traced.stdout.split(), bare.stdout.split(), strict=True)
        return [int(ours) - int(theirs) for ours, theirs in pairs]

    def test_it_does_not_follow_the_size_of_the_trace_or_its_bound(self):
        self.assertLess(max(self.added_kib(2_000_000, 1, 200_000, bound="64G")), 32 * KIB)
        self.assertGreater(self.files()[0].stat().st_size, 64 * MIB)

    def test_a_thread_costs_128_kib_at_most_and_only_while_it_lives(self):
        few, many = (self.added_kib(2000, threads, 0) for threads in (100, 600))
        self.assertLess(max(few[:2]), 32 * KIB + 100 * 128)
        self.assertLess(many[0] - few[0], 500 * 128)
        self.assertLess(max(many[2:]), 32 * KIB)
        report = self.report()
        self.assertEqual((report["calls"] // 2000, report["lost_calls"]), (600, 0))

    def test_the_same_holds_when_all_memory_is_locked(self):
        self.assertLess(max(self.added_kib(2000, 100, 0, "locked")), 32 * KIB + 100 * 128)

    def test_a_tight_address_space_is_left_to_the_program(self):
        self.play("tight_address_space")
        self.assertEqual(self.report()["lost_calls"], 0)


class Objects(LargeJob):
    def held(self, live, made, bound):
        self.play("objects_come_and_go", live, made, env={"GPUTRACE_MAX_SIZE": bound})
        stats = json.loads(self.viewer("stats", self.trace, "--format", "json").stdout)
        self.assertLess(stats["calls"], 1_000_000)
        (site,) = stats["memory"][0]["never_freed"]
        return site["allocations"], site["bytes"]

    def test_exactly_the_live_ones_are_known_after_their_calls_are_gone(self):
        self.assertEqual(self.held(30_000, 60_000, "24M"), (30_000, 30 * 500_500))
        self.assertIn("live objects were kept", self.not_seen())

    def test_past_their_share_some_are_lost_and_none_comes_back_to_life(self):
        self.assertLess(self.held(20_000, 200_000, "2M")[0], 20_000)
        self.assertIn("more live objects than the trace has room for", self.not_seen())
        self.assertNotIn("were kept", self.not_seen())


class Processes(LargeJob):
    def workers(self):
        calls = self.calls("--function", "clGetContextInfo")
        return sorted(call["args"]["param_value_size"] - 100 for call in calls)

    def folder_bytes(self):
        return sum(file.stat().st_size for file in self.trace.iterdir())

    def test_one_with_a_few_calls_takes_32_kib_at_most(self):
        self.play("workers", 3, 50, 1)
        self.assertEqual(len(self.files()), 3)
        for file in self.files():
            self.assertLessEqual(max(file.stat().st_size, file.stat().st_blocks * 512), 32 * KIB)

    def test_the_folder_gives_up_its_oldest_healthy_ones(self):
        self.play("workers", 100, 5, 3, env={"GPUTRACE_MAX_FOLDER_SIZE": "1M"})
        self.assertLessEqual(self.folder_bytes(), MIB)
        kept = self.workers()
        self.assertEqual(kept, [3, *range(101 - len(kept), 100)])
        self.assertEqual(self.report()["findings"][0]["rule"], "cl-buffer-size-zero")
        self.assertIn(f"{100 - len(kept)} finished processes were deleted", self.not_seen())

    def test_large_ones_make_room_as_they_grow(self):
        self.play("workers", 6, 100_000, 0, env={"GPUTRACE_MAX_FOLDER_SIZE": "12M"})
        self.assertLessEqual(self.folder_bytes(), 12 * MIB)
        self.assertLessEqual({0, 5}, set(self.workers()))

    def test_those_that_run_together_share_it_and_keep_their_newest_calls(self):
        self.play("workers", 4, 400_000, 2, "together", env={"GPUTRACE_MAX_FOLDER_SIZE": "12M"})
        self.assertLessEqual(self.folder_bytes(), 12 * MIB)
        self.assertIn(2, self.workers())
        self.assertEqual(self.report()["findings"][0]["rule"], "cl-buffer-size-zero")

    def test_nothing_is_deleted_unasked_or_for_a_bad_size(self):
        result = self.traced(
            self.program, "workers", 1, 5, 9, env={"GPUTRACE_MAX_FOLDER_SIZE": "9"}
        )
        self.assertRegex(result.stderr, r"\Agputrace: GPUTRACE_MAX_FOLDER_SIZE=9 .*no bound.\n\Z")
        self.play("workers", 60, 5, 3)
        self.assertEqual(len(self.files()), 61)

    def test_a_forked_worker_that_cannot_write_is_not_passed_over(self):
        if self.traced(self.program, "worker_without_rights").returncode == CANNOT:
            self.skipTest("only root can give up its rights")
        self.assertIn("could not be traced", self.not_seen())

    def test_run_hears_of_one_that_was_started_afresh(self):
        (self.folder / "taken").touch()
        elsewhere = ("env", f"GPUTRACE_OUTPUT={self.folder}/taken", self.program, "many_calls")
        self.viewer("run", "-o", self.trace, "--", *elsewhere)
        self.assertRegex(self.not_seen(), r"Process \d+ could not be traced: .*Not a directory")

    def test_a_busy_one_can_be_read_with_no_gap(self):
        env = {**os.environ, "LD_PRELOAD": str(PRELOAD), "GPUTRACE_OUTPUT": str(self.trace)}
        command = [self.program, "busy_for_ever"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as busy:
            try:
                busy.stdout.readline()
                listings = [
                    self.bare(VIEWER, "calls", self.trace, "--format", "jsonl") for _ in "abc"
                ]
            finally:
                busy.kill()
        for listing in listings:
            self.assertEqual(listing.stderr, "")
            seen = tags(map(json.loads, listing.stdout.splitlines()))
            self.assertEqual(seen, list(range(1, len(seen) + 1)))
        self.assertTrue(seen)
