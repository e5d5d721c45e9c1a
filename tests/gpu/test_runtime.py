"""Programs as nvcc builds them, and cuDNN."""

import glob
import site

from harness import BUNDLE, Case, needs_hardware, script


class Shared(Case):
    libraries = "cuda"
    program = BUNDLE / "bin/faults_shared"

    def assert_fault(self, case, words, mark=None, **variables):
        self.unharmed(self.program, case, **variables)
        self.assert_blames("faults.cu", mark or case, words)

    def test_healthy(self):
        self.assert_healthy(self.unharmed(self.program))
        (copy,) = self.calls("--function", "cudaMemcpy")
        self.assertEqual((copy["args"]["count"], copy["status"]), (4096, 0))
        activity = self.report["gpu_activity"]
        self.assertEqual(activity["records"], 3, activity["message"])

    def test_illegal_address(self):
        self.assert_fault("address", "faulty_scatter.*illegal address")

    def test_illegal_address_without_cupti(self):
        self.assert_fault("address", "faulty_scatter", GPUTRACE_CUPTI="off")

    def test_cupti_clears_the_other_kernels(self):
        self.assert_fault("unawaited", "faulty_scatter", "address")

    def test_sync_clears_the_other_kernels(self):
        self.assert_fault("unawaited", "faulty_scatter", "address", GPUTRACE_SYNC=1)

    def test_sync_goes_on_after_host_functions(self):
        self.assert_fault("host_functions", "faulty_scatter", "address", GPUTRACE_SYNC=1)

    def test_blocking_launches(self):
        self.assert_fault("unawaited", "faulty_scatter", "address", CUDA_LAUNCH_BLOCKING=1)

    @needs_hardware
    def test_device_assert(self):
        self.assert_fault("assert", "check_labels.*assertion")

    @needs_hardware
    def test_misaligned_address(self):
        self.assert_fault("misaligned", "add_wide.*misaligned")

    def test_bad_launch(self):
        self.assert_fault("launch", "2,048.*1,024")

    def test_out_of_memory(self):
        self.assert_fault("memory", "4,398,046,511,104")

    def test_graph(self):
        self.assert_healthy(self.unharmed(self.program, "graph"))

    def test_graph_under_sync(self):
        self.assert_healthy(self.unharmed(self.program, "graph", GPUTRACE_SYNC=1))

    def test_fault_in_graph(self):
        self.unharmed(self.program, "graph_address")
        self.assert_suspects("cuda-kernel-illegal-address", "faulty_scatter")

    @needs_hardware
    def test_conditional_graph(self):
        self.assert_healthy(self.unharmed(self.program, "conditional"))

    def test_fork(self):
        self.assert_fault("fork", "fork")

    def test_exit_in_forked_child(self):
        self.assert_healthy(self.unharmed(self.program, "fork_and_exit"))

    @needs_hardware
    def test_hidden_gpu(self):
        self.unharmed(self.program, CUDA_VISIBLE_DEVICES="")
        self.assert_rule("cuda-[a-z-]+", "CUDA_VISIBLE_DEVICES")

    @needs_hardware
    def test_wrong_architecture(self):
        self.unharmed(f"{self.program}_for_another_gpu")
        self.assert_blames("faults.cu", "architecture", "sm_121")


@needs_hardware
class Static(Shared):
    program = BUNDLE / "bin/faults_static"


@needs_hardware
class Cudnn(Case):
    libraries = "cuda"

    def test_convolution(self):
        folders = [f"{folder}/nvidia/*/lib" for folder in site.getsitepackages()]
        folders += ["/usr/lib/*-linux-gnu", "/usr/local/cuda/lib*"]
        found = [path for each in folders for path in glob.glob(f"{each}/libcudnn.so.[89]")]
        if not found:
            self.skipTest("cuDNN is not installed")
        result = self.unharmed(*script("convolution.py"), found[0])
        self.assert_healthy(result)
        self.assertEqual(result.stdout, "9.0\n")
        (convolution,) = self.calls("--function", "cudnnConvolutionForward")
        parents = [call["parent"] for call in self.calls("--function", "cu*Launch*")]
        self.assertIn(convolution["number"], parents)
