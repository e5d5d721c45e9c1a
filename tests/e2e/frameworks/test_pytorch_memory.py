"""The kinds of running out of memory, under PyTorch's own allocator on a stand-in with 8 GiB."""

from support.frameworks import FrameworkTest

EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


class MemoryTest(FrameworkTest):
    imports = f"""{FrameworkTest.imports}
import functools
MIB = 1 << 18  # Floats.
empty = functools.partial(torch.empty, device="cuda")
"""


class Leaks(MemoryTest):
    def test_the_line_that_holds_the_tensors_is_named_and_not_the_one_that_grew_the_pool(self):
        source = """
            weights = empty(1024 * MIB)
            scratch = empty(5120 * MIB)  # innocent
            del scratch
            history = []
            for step in range(100):
                history.append(empty(256 * MIB))  # leaks
            """
        self.play(source, status=1)
        message = self.assert_fault("cuda-memory-leak")["message"]
        self.assertIn(self.place("leaks"), message)
        self.assertNotIn(self.place("innocent"), message)

    def test_small_tensors_are_found_by_a_sample_after_a_wrap_and_in_a_shared_copy(self):
        source = """
            history = []
            while True:
                scratch = empty(MIB // 32)  # innocent
                history.append(empty(MIB // 64))  # leaks
            """
        self.play(source, status=1, FAKE_CUDA_MEMORY=512 << 20, GPUTRACE_MAX_SIZE="2M")
        message = self.assert_fault("cuda-memory-leak")["message"]
        self.assertRegex(message, rf"about [45]\d\d\S* MiB from {self.place('leaks')}")
        self.viewer("share", self.trace, "-o", self.folder / "shared.zip")
        self.trace = self.folder / "shared.zip"
        self.assertIn(self.place("leaks"), self.assert_fault("cuda-memory-leak")["message"])

    def test_tensors_from_a_helper_are_put_down_to_its_callers(self):
        source = """
            def buffer(size):
                return empty(size)

            weights = buffer(1024 * MIB)
            history = []
            for step in range(100):
                history.append(buffer(256 * MIB))  # leaks
            """
        self.play(source, status=1)
        self.assertIn(self.place("leaks"), self.assert_fault("cuda-memory-leak")["message"])

    def test_a_sum_of_losses_keeps_the_activations_of_every_step(self):
        source = """
            weights = empty(128 * MIB, requires_grad=True)
            total = 0
            for step in range(100):
                batch = empty(128 * MIB) + 1
                hidden = torch.sigmoid(weights + batch)  # kept
                total = total + hidden.sum()
                total.item()
            """
        self.play(source, status=1, **EXPANDABLE)
        self.assertIn(self.place("kept"), self.assert_fault("cuda-memory-leak")["message"])


class TooBig(MemoryTest):
    def test_one_pass_through_many_layers_is_no_leak(self):
        source = """
            class Layer(torch.nn.Module):
                def forward(self, x):
                    return torch.sigmoid(x)  # activations

            model = torch.nn.Sequential(*(Layer() for _ in range(48)))
            for step in range(3):
                model(empty(256 * MIB, requires_grad=True)).sum().backward()
            """
        self.play(source, status=1)
        self.assertIn(self.place("activations"), self.assert_fault("cuda-out-of-memory")["message"])

    def test_a_loop_that_has_ended_is_no_leak(self):
        source = """
            samples = []
            for _ in range(48):
                samples.append(empty(128 * MIB))
            weights = empty(4096 * MIB)
            """
        self.play(source, status=1)
        self.assert_fault("cuda-out-of-memory")

    def test_loading_a_model_is_no_leak(self):
        source = """
            layers = (torch.nn.Linear(8192, 8192, device="meta") for _ in range(48))
            torch.nn.Sequential(*layers).to_empty(device="cuda")  # loads
            """
        self.play(source, status=1)
        self.assertIn(self.place("loads"), self.assert_fault("cuda-out-of-memory")["message"])

    def test_finders_of_the_batch_size_are_healthy(self):
        source = """
            def fits(count):
                try:
                    empty(count * MIB).fill_(1)
                except torch.OutOfMemoryError:
                    return False
                return True

            count = 512
            while fits(count * 2):
                count *= 2
            torch.cuda.empty_cache()
            # This time the smaller batch comes from the cache, so no call to CUDA follows it.
            empty(6144 * MIB)
            pinning = empty(2 * MIB)
            print([fits(count) for count in (7168, 3072)])
            torch.cuda.synchronize()
            """
        self.assertEqual(self.play(source).stdout, "[False, True]\n")
        self.assert_healthy()


class RoomThatCannotBeUsed(MemoryTest):
    FRAGMENTING = """
        empty(6144 * MIB)
        pinning = empty(2 * MIB)
        empty(7168 * MIB)
        """

    def test_fragmentation_comes_with_the_setting_that_cures_it(self):
        self.play(self.FRAGMENTING, status=1)
        self.assertIn("expandable_segments", self.assert_fault("cuda-memory-fragmented")["help"])
        self.play(self.FRAGMENTING, **EXPANDABLE)
        self.assert_healthy()

    def test_a_limit_that_the_program_set_fails_no_call(self):
        source = """
            torch.cuda.set_per_process_memory_fraction(0.1)
            empty(2048 * MIB)  # refused
            """
        self.play(source, status=1)
        self.assert_fault("cuda-memory-limit")
        self.assertIn(self.place("refused"), self.text_report())

    def test_other_processes(self):
        self.play(
            "kept = empty(256 * MIB), empty(2048 * MIB)", status=1, FAKE_CUDA_OTHERS_MEMORY=7 << 30
        )
        self.assert_fault("cuda-memory-held-elsewhere")
