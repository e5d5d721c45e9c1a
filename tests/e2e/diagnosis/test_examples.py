"""The programs in examples/, on PoCL and on NVIDIA's real libraries with no driver."""

import re
import signal

from support.harness import EXAMPLES, FAKES, TraceTest, marked_line, named


class ExampleTest(TraceTest):
    def diagnose(self, program, status, **options):
        self.output = self.unharmed(program, **options)
        self.assertEqual(self.output.returncode, status)
        return self.report()

    def assert_blames(self, report, function, source, rule):
        self.assertEqual((report["verdict"], report["culprit"]["function"]), ("fault", function))
        self.assert_called_from(report["culprit"], f"examples/{source}")
        (finding,) = report["findings"]
        self.assertEqual(finding["rule"], rule)
        line = marked_line(f"examples/{source}")
        self.assertRegex(self.text_report(), rf"--> \S*{source}:{line} in ")
        return finding


class Nvidia(ExampleTest):
    def test_darknet_s_unchecked_handle(self):
        report = self.diagnose(self.need_nvidia(EXAMPLES / "darknet_cublas"), -signal.SIGABRT)
        self.assertIn("invalid argument: File exists", self.output.stderr)
        finding = self.assert_blames(report, "cublasCreate", "darknet_cublas.cpp", "cuda-no-driver")
        self.assertIn("cublasSetStream", finding["consequences"][0])
        self.assertEqual((report["ending"]["kind"], report["ending"]["text"]), ("assertion", "0"))

    def test_a_failing_allocation(self):
        report = self.diagnose(self.need_nvidia(EXAMPLES / "cuda_malloc"), 1)
        self.assert_blames(report, "cudaMalloc", "cuda_malloc.cpp", "cuda-no-driver")
        self.assertEqual(report["culprit"]["args"]["size"], 768 << 30)
        self.assertEqual(report["culprit"]["status_name"], "cudaErrorInsufficientDriver")

    def test_a_launch_has_its_demangled_name_and_geometry(self):
        report = self.diagnose(self.need_nvidia(EXAMPLES / "cuda_launch"), 1)
        self.assert_blames(report, "cudaLaunchKernel", "cuda_launch.cu", "cuda-no-driver")
        self.assertEqual(report["culprit"]["kernel"], "void image::fill<float>(float, int)")
        self.assertEqual(report["culprit"]["args"]["blockDim"], {"x": 2048, "y": 1, "z": 1})

    def test_a_failing_cudnn_handle(self):
        report = self.diagnose(self.need_nvidia(EXAMPLES / "cudnn_create"), -signal.SIGABRT)
        self.assert_blames(report, "cudnnCreate", "cudnn_create.cpp", "cuda-no-driver")

    def test_a_bad_dimension(self):
        report = self.diagnose(self.need_nvidia(EXAMPLES / "cudnn_bad_dimension"), 1)
        function, rule = "cudnnSetTensor4dDescriptor", "cudnn-dimension-not-positive"
        finding = self.assert_blames(report, function, "cudnn_bad_dimension.cpp", rule)
        self.assertIn("{0, 3, 224, 224}", finding["message"])
        self.assertEqual(report["culprit"]["args"]["format"], "CUDNN_TENSOR_NCHW")


class OpenCl(ExampleTest):
    def test_a_work_group_that_is_too_large(self):
        program = self.need_opencl(EXAMPLES / "cl_work_group")
        report = self.diagnose(program, -signal.SIGABRT, env={"POCL_MAX_WORK_GROUP_SIZE": 256})
        function, rule = "clEnqueueNDRangeKernel", "cl-work-group-too-large"
        finding = self.assert_blames(report, function, "cl_work_group.cpp", rule)
        self.assertRegex(finding["message"], "16,384 work-items.* allows 256 ")
        self.assertEqual([each["function"] for each in report["harmless"]], ["clGetDeviceIDs"])

    def test_a_null_that_is_used_100000_calls_later(self):
        report = self.diagnose(self.need_opencl(EXAMPLES / "cl_ignored_buffer"), 1)
        function, rule = "clCreateBuffer", "cl-buffer-size-zero"
        finding = self.assert_blames(report, function, "cl_ignored_buffer.cpp", rule)
        self.assertRegex(finding["consequences"][0], "^100,0.. calls later, clEnqueueCopyBuffer")

    def test_clblast_carries_on_without_its_kernel(self):
        env = {"OPENCL_LAYERS": FAKES / "libfailing_layer.so", "FAIL_FUNCTION": "clCreateKernel"}
        report = self.diagnose(self.need_opencl(EXAMPLES / "clblast_kernel"), 0, env=env)
        (finding,) = report["findings"]
        self.assertEqual((report["culprit"]["function"], finding["count"]), ("clCreateKernel", 7))
        self.assertRegex(finding["message"], "XgemmDirect.* 7 times")
        self.assert_called_from(report["culprit"], "examples/clblast_kernel.cpp")
        self.assertIn("never ran on the device", self.text_report())

    def test_a_healthy_program(self):
        report = self.diagnose(self.need_opencl(EXAMPLES / "cl_healthy"), 0)
        self.assertEqual((report["verdict"], report["culprit"]), ("no_gpu_fault", None))
        self.assertIn("nothing went wrong that a GPU call is to blame for", self.text_report())
        (build,) = named(self.calls(), "clBuildProgram")
        self.assertLess(build["start_ns"], build["end_ns"])

    def test_a_crash_of_the_program_s_own(self):
        report = self.diagnose(self.need_opencl(EXAMPLES / "cl_own_crash"), -signal.SIGSEGV)
        self.assertEqual((report["verdict"], report["culprit"]), ("no_gpu_fault", None))
        self.assert_called_from(report["ending"], "examples/cl_own_crash.cpp", "crash")
        self.assertTrue(re.search("no GPU call explains .* SIGSEGV", self.text_report()))
