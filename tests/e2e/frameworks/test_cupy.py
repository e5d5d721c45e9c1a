"""Real CuPy. NVIDIA's runtime is linked into it, so it cannot start on the stand-ins."""

from support.frameworks import NO_DRIVER, FrameworkTest
from support.harness import CACHE

SUMS = "print(cupy.arange(10).sum())  # sums"


class CuPy(FrameworkTest):
    venv = CACHE / "cupy"
    is_always_fetched = False
    imports = "import cupy"

    def assert_explained(self, machine, *rules):
        """Returns the finding."""
        self.play(SUMS, on=machine, status=1, compare=True)
        finding = self.assert_fault(*rules)
        self.assertNotIn("cutensor", finding["help"])
        report = self.text_report()
        self.assertIn(self.place("sums"), report)
        self.assertNotRegex(report, r"\.(pxd|pyx|cpp):\d")
        return finding

    def test_there_is_no_driver(self):
        finding = self.assert_explained(NO_DRIVER, "cuda-no-driver", "library-missing")
        self.assertIn("no NVIDIA driver", finding["message"])

    def test_the_driver_finds_no_gpu(self):
        self.assert_explained(self.real_driver(), "cuda-no-device")

    def test_the_driver_is_too_old_for_the_runtime_inside_the_wheel(self):
        finding = self.assert_explained(self.real_driver(575), "cuda-driver-too-old")
        self.assertIn("12.9", finding["message"])
