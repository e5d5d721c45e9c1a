"""A kernel's arguments, and what --deep sees: guard bands, NaN and the host memory of copies."""

from harness import BUNDLE, Case, needs_hardware, needs_package, script


class Shared(Case):
    libraries = "cuda"
    program = BUNDLE / "bin/faults_shared"

    def test_arguments(self):
        self.unharmed(self.program, "address")
        data, step = self.report["findings"][0]["launch"]["arguments"]
        self.assertEqual((data["buffer"]["size_bytes"], step["value"]), (4096, 1 << 34))

    def test_healthy(self):
        self.assert_healthy(self.unharmed(self.program, "graph", GPUTRACE_DEEP=1))

    def test_a_fill_that_is_too_long_is_still_refused(self):
        result = self.unharmed(self.program, "long_copy", GPUTRACE_DEEP=1)
        self.assertEqual(result.stdout, "status 1\n")

    def test_pinned_memory_that_changes_under_a_copy(self):
        self.assert_healthy(self.traced(self.program, "refill_in_time", GPUTRACE_DEEP=1))
        self.traced(self.program, "refill", GPUTRACE_DEEP=1)
        self.assert_blames("faults.cu", "refill", "host memory that was changed")

    @needs_hardware
    def test_past(self):
        self.traced(self.program, "past", GPUTRACE_DEEP=1)
        self.assert_blames("faults.cu", "overrun", "12 bytes past the end of argument 0")

    @needs_hardware
    def test_before(self):
        self.traced(self.program, "before", GPUTRACE_DEEP=1)
        self.assert_blames("faults.cu", "overrun", "4 bytes before the start of argument 0")


@needs_hardware
class Static(Shared):
    program = BUNDLE / "bin/faults_static"


@needs_hardware
@needs_package("torch")
class PyTorch(Case):
    variables = {"GPUTRACE_DEEP": 1}

    def test_nan_in_cublas(self):
        self.unharmed(*script("with_pytorch.py"), "product_overflows")
        self.assert_rule("kernel-made-nan", "cublas")

    def test_a_tensor_that_another_process_opens(self):
        result = self.unharmed(*script("with_pytorch.py"), "shared_tensor")
        self.assertEqual(result.stdout, "[7.0, 7.0, 7.0, 7.0]\n")
