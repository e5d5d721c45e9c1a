"""Keeps tests/gpu/run in working order between the times that a GPU is at hand."""

import shutil

from support.harness import BUILD, FAKES, TraceTest

BUNDLE = BUILD / "gpu-bundle"
STAND_INS = ":".join(str(FAKES / name) for name in ("driver", "runtime/13.0", "cupti/13"))


class Bundle(TraceTest):
    def setUp(self):
        super().setUp()
        self.need_nvidia(BUNDLE)

    def test_it_is_under_50_mib(self):
        sizes = [path.stat().st_size for path in BUNDLE.rglob("*") if path.is_file()]
        self.assertLess(sum(sizes), 50 << 20)

    def test_without_a_gpu_it_says_so_and_does_not_pass(self):
        result = self.bare(BUNDLE / "run")
        self.assertEqual(result.returncode, 77)
        self.assertIn("no NVIDIA GPU", result.stdout)

    def test_a_driver_that_finds_no_device_is_no_gpu(self):
        env = {"GPUTRACE_STAND_INS": STAND_INS, "FAKE_CUDA_DEVICES": 0}
        self.assertEqual(self.bare(BUNDLE / "run", env=env).returncode, 77)

    def test_a_failing_case_keeps_its_trace_and_stops_no_other(self):
        env = {"GPUTRACE_STAND_INS": STAND_INS, "FAKE_CUDA_FAULTING_KERNEL": "fill", "OUT": None}
        result = self.bare(
            BUNDLE / "run", "runtime.*.healthy", "*.out_of_memory", "*.illegal_address", env=env
        )
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, "3 of 6 cases failed")
        kept = {path.name for path in (self.folder / "gpu-traces/runtime.Shared.healthy").iterdir()}
        self.assertLessEqual({"trace", "report.txt", "failure.txt"}, kept)

    def test_an_unknown_group_is_refused_with_the_list(self):
        result = self.bare(BUNDLE / "run", "nonsense")
        self.assertRegex(result.stderr, "No case matches 'nonsense'. The groups are: cost, ")

    def test_a_moved_copy_passes_its_rehearsal_on_the_stand_ins(self):
        moved = shutil.copytree(BUNDLE, self.folder / "moved")
        result = self.bare(moved / "run", env={"GPUTRACE_STAND_INS": STAND_INS, "OUT": None})
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(len(list(self.folder.glob("gpu-traces/*/report.txt"))), 20)
