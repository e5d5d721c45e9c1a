"""Jobs of real processes that really block, on the stand-in NCCL."""

import time
import zipfile

from support import jobs
from support.harness import TraceTest, marked_line, named
from support.schemas import check

WRAPS = {"GPUTRACE_MAX_SIZE": "1M"}


class JobTest(TraceTest):
    def setUp(self):
        super().setUp()
        self.need_nvidia(jobs.program())

    def verdict(self, rule, ranks, trace=None):
        """Returns the only finding."""
        findings = self.report(trace=trace)["findings"]
        found = [(finding["rule"], finding["ranks"]) for finding in findings]
        self.assertEqual(found, [(rule, ranks)], self.text_report(trace=trace))
        return findings[0]


class Faults(JobTest):
    def test_another_count_is_shown_with_both_sides_lines(self):
        jobs.run(self.trace, fault="other-count", limit=0.5)
        finding = self.verdict("job-count-differs", [1])
        self.assertEqual((finding["victims"], finding["confidence"]), ([0, 2, 3], "confirmed"))
        self.assertEqual((finding["call"]["rank"], finding["other"]["rank"]), (1, 0))
        for side in ("call", "other"):
            self.assert_called_from(finding[side], jobs.RANK_SOURCE, "all-reduce")
        self.assertRegex(finding["message"], "of 1,000 ncclFloat32.* ranks 0, 2 and 3 .*of 1,024")
        check("report", self.report())

    def test_an_exception_leads_with_its_words_and_the_peers_errors_fold(self):
        jobs.run(
            self.trace, fault="exception", watchdog=20, grace=1, env={"FAKE_NCCL_NOTICES_DEATH": 1}
        )
        message = self.verdict("job-rank-died", [1])["message"]
        line = marked_line(jobs.RANK_SOURCE, "exception")
        self.assertRegex(message, f"rank.cpp:{line}.*the batch has no labels")

    def test_a_killed_rank_is_named_by_its_place_in_the_communicator(self):
        jobs.run(self.trace, fault="kill", rank=2, no_rank_env=True)
        self.verdict("job-rank-killed", [2])

    def test_a_rank_that_exits_early_is_named(self):
        jobs.run(self.trace, fault="exit", limit=0.5)
        self.verdict("job-rank-left", [1])

    def test_a_kernels_fault_stays_the_cause(self):
        jobs.run(self.trace, fault="faulting-kernel")
        self.assertEqual(self.verdict("cuda-kernel-illegal-address", [1])["victims"], [0, 2, 3])

    def test_a_kernel_that_never_ends_is_found_by_cuptis_records(self):
        jobs.run(self.trace, fault="endless-kernel", watchdog=2)
        finding = self.verdict("job-kernel-unfinished", [1])
        self.assert_called_from(finding["call"], jobs.RANK_SOURCE, "endless")

    def test_two_ranks_on_one_gpu_are_one_finding(self):
        jobs.run(self.trace, fault="same-gpu", grace=2)
        message = self.verdict("job-ranks-share-gpu", [1])["message"]
        self.assertIn("ranks 1 and 2 are on the same GPU", message)

    def test_swapped_collectives_are_a_cycle_across_streams_and_communicators(self):
        jobs.run(self.trace, fault="swap", seed=5, ranks=8, limit=2)
        self.verdict("job-wait-cycle", [1])

    def test_a_slow_rank_is_no_fault(self):
        self.assertEqual(jobs.run(self.trace, fault="slow", seed=5, ranks=6).returncode, 0)
        report = self.report()
        self.assertEqual((report["findings"], report["leads"]), ([], []))

    def test_waiting_after_each_launch_does_not_hang_a_job(self):
        for setting in ("GPUTRACE_SYNC", "GPUTRACE_DEEP"):
            done = jobs.run(self.trace, seed=5, ranks=6, limit=60, env={setting: 1})
            self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.report()["findings"], [])


class Evidence(JobTest):
    def test_the_verdict_holds_after_the_traces_have_wrapped_and_been_shared(self):
        jobs.run(self.trace, fault="stall", seed=5, watchdog=1, filler=20_000, env=WRAPS)
        self.assertGreater(self.report()["lost_calls"], 100_000)
        self.verdict("job-rank-absent", [1])
        bundle = self.folder / "job.zip"
        self.assertNotIn("differs", self.viewer("share", self.trace, "-o", bundle).stderr)
        self.verdict("job-rank-absent", [1], trace=bundle)

    def test_a_job_that_is_still_running_is_judged(self):
        with jobs.started(self.trace, fault="other-collective", leave=True) as launcher:
            jobs.wait_for_fault(launcher)
            deadline = time.monotonic() + 60
            while "are waiting for it" not in self.text_report() and time.monotonic() < deadline:
                time.sleep(0.1)
            self.verdict("job-collective-differs", [1])
            self.assertEqual(self.report()["ending"]["kind"], "running")

    def test_a_linked_in_nccl_is_known_by_its_kernels_and_the_rest_is_not_seen(self):
        jobs.run(self.trace, static=True, fault="stall", watchdog=1)
        self.assertEqual(self.verdict("job-rank-absent", [1])["confidence"], "likely")
        self.assertIn("NCCL is linked into ranks 0 to 3", str(self.report()["not_seen"]))

    def test_the_id_is_in_no_trace_and_its_digest_in_no_bundle(self):
        jobs.run(self.trace)
        files = [path.read_bytes() for path in self.trace.iterdir()]
        self.assertFalse([file for file in files if b"127.0.0.1" in file])
        holder = next(file for file in files if b"digest" in file)
        start = holder.index(b"digest") + len(b"digest") + 2
        digest = holder[start : start + holder[start - 1]]
        self.assertTrue(digest.isdigit())
        self.viewer("share", self.trace, "-o", self.folder / "job.zip")
        with zipfile.ZipFile(self.folder / "job.zip") as bundle:
            self.assertFalse([name for name in bundle.namelist() if digest in bundle.read(name)])


class Views(JobTest):
    def test_calls_has_a_rank_column_and_filter_and_the_page_a_column_for_each_rank(self):
        jobs.run(self.trace, fault="other-count", limit=0.5)
        calls = self.calls("--rank", 2)
        self.assertEqual({call["rank"] for call in calls}, {2})
        numbers = [call["notes"]["sequence"] for call in named(calls, "ncclAllReduce")]
        self.assertEqual(numbers, [1, 2, 3])
        heading, first = self.viewer("calls", self.trace, "--rank", 2).stdout.splitlines()[:2]
        self.assertEqual((heading.split()[1], first.split()[1]), ("rank", "2"))
        refusal = self.viewer("calls", self.trace, "--rank", 9, status=2).stderr
        self.assertIn("no file of rank 9", refusal)
        page = self.viewer("report", self.trace, "--format", "html").stdout
        self.assertRegex(page, r'(?s)class="marked">\s*<h3>Rank 1<.*stuck.*1,000.*Rank 0<.*Rank 3<')
        parts = [rank["part"] for rank in self.report()["job"]["ranks"]]
        self.assertEqual(parts, ["victim", "cause", "victim", "victim"])
