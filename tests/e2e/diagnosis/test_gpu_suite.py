"""Keeps tests/gpu/run in working order between the times that a GPU is at hand."""

import shutil

from support.harness import BUILD, FAKES, TraceTest

BUNDLE = BUILD / "gpu-bundle"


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

    def test_a_moved_copy_passes_its_rehearsal_on_the_stand_ins(self):
        moved = shutil.copytree(BUNDLE, self.folder / "moved")
        path = ":".join(str(FAKES / name) for name in ("driver", "runtime/13.0", "cupti/13"))
        result = self.bare(moved / "run", env={"GPUTRACE_STAND_INS": path, "OUT": None})
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(len(list(self.folder.glob("gpu-traces/*/report.txt"))), 10)
