"""CUDA faults on the stand-in driver, runtime and cuBLAS, from calls to findings."""

from support.harness import EXAMPLES, FAKES, PROGRAMS, TraceTest, marked_line

FAULTS = PROGRAMS / "cuda_faults" / "cuda_faults"
STAND_INS = {"LD_LIBRARY_PATH": f"{FAKES}/runtime/13.0:{FAKES}/driver:{FAKES}/blas"}

# The scenario, its rule, its culprit, and part of its message.
RUNTIME_MEMORY = [
    ("swapped_copy", "cuda-copy-wrong-direction", "cudaMemcpy", "takes src for host memory"),
    ("copy_after_free", "cuda-use-after-free", "cudaMemcpy", "in copy_after_free had freed"),
    ("copy_to_null", "cuda-pointer-null", "cudaMemcpy", "its dst is null"),
    ("fill_host_memory", "cuda-pointer-not-on-device", "cudaMemset", "in no device allocation"),
    ("pitch_in_elements", "cuda-pitch-too-small", "cudaMemcpy2D", "only 16 bytes"),
    ("second_free", "cuda-double-free", "cudaFree", "in second_free"),
    ("free_the_middle", "cuda-free-interior-pointer", "cudaFree", "16 bytes into"),
    ("free_host_memory", "cuda-free-foreign-pointer", "cudaFree", "in no allocation"),
    ("free_pinned_memory", "cuda-free-wrong-function", "cudaFree", "from cudaMallocHost"),
    ("overflowed_size", "cuda-size-negative", "cudaMalloc", "-7,179,869,184"),
    ("full_device", "cuda-out-of-memory", "cudaMalloc", "1,073,741,824 bytes (1 GiB) free"),
    ("ignored_allocation", "cuda-out-of-memory", "cudaMalloc", "held 7,516,192,768 bytes"),
]
RUNTIME_STATE = [
    ("free_after_reset", "cuda-object-outlived-context", "cudaFree", "by cudaDeviceReset"),
    ("missing_device", "cuda-device-ordinal-invalid", "cudaSetDevice", "sees 1 device"),
    ("empty_grid", "cuda-launch-empty", "cudaLaunchKernel", 'kernel "blur"'),
    ("tall_grid", "cuda-grid-too-large", "cudaLaunchKernel", "65,535 in y, not 70,000"),
    ("deep_block", "cuda-block-dimension-too-large", "cudaLaunchKernel", "64 in z, not 128"),
    ("large_tiles", "cuda-shared-memory-too-large", "cudaLaunchKernel", "49,152 bytes"),
    ("unchecked_launch", "cuda-block-too-large", "cudaLaunchKernel", "2,048 threads"),
    ("unrecorded_event", "cuda-event-has-no-time", "cudaEventElapsedTime", "its end"),
    ("allocate_in_capture", "cuda-capture-unsafe-call", "cudaMalloc", "in begin_capture"),
    ("wait_in_capture", "cuda-capture-synchronised", "cudaStreamSynchronize", "in begin_capture"),
    ("copy_in_capture", "cuda-capture-default-stream", "cudaMemcpy", "in begin_capture"),
]
DRIVER = [
    ("no_init", "cuda-init-not-called", "cuMemAlloc", "no cuInit"),
    ("thread_without_context", "cuda-no-current-context", "cuMemAlloc", "made on thread 1"),
    ("context_destroyed_elsewhere", "cuda-context-destroyed", "cuMemAlloc", "on thread 2"),
    ("kernel_of_another_context", "cuda-wrong-context", "cuLaunchKernel", 'kernel "blur"'),
    ("unloaded_module", "cuda-module-unloaded", "cuLaunchKernel", "in unloaded_module"),
    ("misspelt_kernel", "cuda-kernel-not-found", "cuModuleGetFunction", '"blurr"'),
    ("square_block", "cuda-block-too-large", "cuLaunchKernel", "(Stand-in GPU) allows"),
    ("long_copy", "cuda-copy-out-of-bounds", "cuMemcpyDtoH", "1,024 bytes past"),
]
HEALTHY = ["back_off", "cache_flush", "block_search", "device_search", "reset"]


class OnStandIns(TraceTest):
    def setUp(self):
        super().setUp()
        self.need(FAULTS, "the CUDA 13 toolkit is not installed")

    def diagnose(self, *command, **settings):
        self.trace = self.folder / "-".join(str(word).rpartition("/")[2] for word in command)
        self.unharmed(*command, env={**STAND_INS, **settings})
        return self.report()


class Scenarios(OnStandIns):
    def assert_all_explained(self, table):
        for scenario, rule, culprit, words in table:
            with self.subTest(scenario):
                report = self.diagnose(FAULTS, scenario)
                (finding,) = report["findings"]
                self.assertEqual((finding["rule"], finding["confidence"]), (rule, "confirmed"))
                self.assertEqual(report["culprit"]["function"], culprit)
                self.assertIn(words, finding["message"])

    def test_memory_through_the_runtime(self):
        self.assert_all_explained(RUNTIME_MEMORY)

    def test_launches_and_state_through_the_runtime(self):
        self.assert_all_explained(RUNTIME_STATE)

    def test_through_the_driver(self):
        self.assert_all_explained(DRIVER)

    def test_a_device_that_another_process_has(self):
        for scenario in ("swapped_copy", "long_copy"):
            with self.subTest(scenario):
                (finding,) = self.diagnose(FAULTS, scenario, FAKE_CUDA_COMPUTE_MODE=3)["findings"]
                self.assertEqual(finding["rule"], "cuda-device-exclusive")
                self.assertEqual(finding["confidence"], "confirmed")

    def test_a_program_that_recovers_is_not_blamed(self):
        for scenario in HEALTHY:
            with self.subTest(scenario):
                report = self.diagnose(FAULTS, f"healthy_{scenario}")
                self.assertEqual((report["verdict"], report["findings"]), ("no_gpu_fault", []))


class Examples(OnStandIns):
    def message_for(self, source, rule):
        example = self.need(EXAMPLES / source.partition(".")[0], "nvcc or cuBLAS is not installed")
        report = self.diagnose(example)
        (finding,) = report["findings"]
        self.assertEqual(finding["rule"], rule)
        self.assert_called_from(report["culprit"], f"examples/{source}")
        return finding["message"]

    def test_an_overrun_names_its_allocation(self):
        message = self.message_for("cuda_copy_overrun.cpp", "cuda-copy-out-of-bounds")
        line = marked_line("examples/cuda_copy_overrun.cpp", "allocation")
        self.assertRegex(message, rf"4,000 bytes.*1,000 bytes.*cuda_copy_overrun.cpp:{line}\b")

    def test_a_leak_names_the_line_that_leaks(self):
        message = self.message_for("cuda_leak.cpp", "cuda-memory-leak")
        line = marked_line("examples/cuda_leak.cpp", "leak")
        self.assertRegex(
            message, rf"cuda_leak.cpp:{line} in process_frame grew from step to step, to 125 "
        )

    def test_a_stale_error_is_traced_to_its_source(self):
        message = self.message_for("cuda_stale_error.cpp", "cuda-stale-last-error")
        self.assertRegex(message, "cudaGetLastError at .* although cudaMemset at ")

    def test_a_forked_worker(self):
        message = self.message_for("cuda_fork.cpp", "cuda-fork-after-init")
        self.assertIn("after that had initialised CUDA", message)

    def test_a_batch_larger_than_the_device(self):
        message = self.message_for("cuda_malloc.cpp", "cuda-allocation-exceeds-device")
        self.assertRegex(message, "824,633,720,832 bytes.*8,589,934,592 bytes")

    def test_a_launch_compiled_by_nvcc(self):
        message = self.message_for("cuda_launch.cu", "cuda-block-too-large")
        self.assertRegex(message, 'image::fill<float>".* 2,048 threads.* 1,024 ')

    def test_a_row_major_product(self):
        message = self.message_for("cublas_row_major.cpp", "cublas-leading-dimension-too-small")
        self.assertRegex(message, "lda is 100.* at least 300")

    def test_a_pool_that_starves_cublas(self):
        message = self.message_for("cublas_starved.cpp", "cuda-out-of-memory-disguised")
        line = marked_line("examples/cublas_starved.cpp", "pool")
        self.assertRegex(message, rf"2,097,152 bytes .* free .*cublas_starved.cpp:{line}\b")
