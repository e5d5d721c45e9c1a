"""Running out of device memory, in each of the ways that a report tells apart."""

from harness import Case, marked_line, needs_gpu_or_preload, needs_hardware, needs_package, script

TOO_BIG = "cuda-out-of-memory"


@needs_gpu_or_preload
@needs_package("torch")
class PyTorch(Case):
    is_alone = True
    source = "pytorch_memory.py"

    def assert_shortage(self, case, rule, words=""):
        self.traced(*script(self.source), case)
        self.assert_rule(rule, words)

    def line(self, mark):
        return f"{self.source}:{marked_line(self.source, mark)}"

    def test_batch_too_large(self):
        self.assert_shortage("batch", TOO_BIG, self.line("batch"))

    def test_model_too_large(self):
        self.assert_shortage("model", TOO_BIG, self.line("model"))

    def test_leak(self):
        self.assert_shortage("leak", "cuda-memory-leak", self.line("leak"))

    def test_fragments(self):
        self.assert_shortage("fragments", "cuda-memory-fragmented")

    def test_limit(self):
        self.assert_shortage("limit", "cuda-memory-limit")

    @needs_hardware
    def test_neighbour(self):
        self.assert_shortage("neighbour", "cuda-memory-held-elsewhere")

    def test_batch_size_finder(self):
        self.assert_healthy(self.traced(*script(self.source), "finder"))


class ExpandableSegments(PyTorch):
    variables = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    test_neighbour = test_model_too_large = None

    def test_fragments(self):
        self.assert_healthy(self.traced(*script(self.source), "fragments"))


class OtherPools(Case):
    is_alone = True

    @needs_hardware
    @needs_package("jax")
    def test_jax(self):
        self.traced(*script("with_jax.py"), "exhaust", JAX_PLATFORMS="cuda")
        self.assert_rule("cuda-out-of-memory-in-pool")

    @needs_hardware
    @needs_package("cupy")
    def test_cupy(self):
        self.traced(*script("with_cupy.py"), "exhaust")
        self.assert_rule(TOO_BIG)

    def test_mapped_memory(self):
        self.traced(*script("virtual_memory.py"), "exhaust")
        self.assert_rule(TOO_BIG)
