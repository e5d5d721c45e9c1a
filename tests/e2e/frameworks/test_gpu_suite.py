"""Rehearses the cases of tests/gpu/run that real PyTorch can play on the stand-ins."""

import os
import unittest

from support.frameworks import STAND_INS, FrameworkTest
from support.harness import BUILD


@unittest.skipUnless(os.environ.get("GPUTRACE_TEST_PYTORCH"), "only tests/run --all has the time")
class Rehearsal(FrameworkTest):
    def test_memory_and_training(self):
        env = {
            **STAND_INS,
            "LD_PRELOAD": None,
            "GPUTRACE_STAND_INS": STAND_INS["LD_LIBRARY_PATH"],
            "GPUTRACE_STAND_INS_PRELOAD": STAND_INS["LD_PRELOAD"],
            "PATH": f"{self.python.parent}:{os.environ['PATH']}",
            "OUT": self.folder,
        }
        result = self.bare(
            BUILD / "gpu-bundle" / "run", "memory", "frameworks", env=env, timeout=600
        )
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertGreaterEqual(result.stdout.count(": passed"), 20)
