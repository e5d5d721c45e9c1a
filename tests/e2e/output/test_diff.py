"""`gputrace diff`, on pairs of runs of real programs."""

import json
import shutil

from recording.test_debian_programs import DEBIAN_MODULES, DEBIAN_PYTHON, FFMPEG
from recording.test_gpu_activity import SHARED, STATIC, WORK, stand_ins
from support.harness import EXAMPLES, FAKES, TraceTest
from support.schemas import check

# Its frees wait on callbacks, and its second run takes its programs from a cache.
OPENCV = """
import cv2, numpy
image = cv2.UMat(numpy.arange(64, dtype=numpy.uint8).reshape(8, 8))
for _ in range(20):
    image = cv2.flip(image, 0)
assert cv2.ocl.useOpenCL() and image.get()[0, 1] == 1
"""

POLLING_THREADS = """
import concurrent.futures, numpy, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
def job(size):
    queue = cl.CommandQueue(context)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, size)
    event = cl.enqueue_copy(queue, buffer, numpy.ones(size, numpy.uint8), is_blocking=False)
    queue.flush()
    while event.command_execution_status != cl.command_execution_status.COMPLETE:
        pass
list(concurrent.futures.ThreadPoolExecutor(3).map(job, range(1, 30)))
"""


class Diff(TraceTest):
    def setUp(self):
        super().setUp()
        self.healthy = self.need_opencl(EXAMPLES / "cl_healthy")

    def compare(self, *command, env=None, bad_env=None):
        for name, more in (("good", None), ("bad", bad_env)):
            variables = {"GPUTRACE_OUTPUT": self.folder / name, **(env or {}), **(more or {})}
            result = self.traced(*command, env=variables)
            if not more:
                self.assertEqual(result.returncode, 0, result.stderr)
        diff = json.loads(self.viewer("diff", "good", "bad", "--format", "json").stdout)
        check("diff", diff)
        return diff

    def assert_runs_alike(self, *command, env=None):
        diff = self.compare(*command, env=env)
        self.assertEqual((diff["environment"], diff["parting"], diff["same"]), ([], None, True))
        self.assertGreater(diff["good"]["calls"], 10)
        self.assertIn("no difference", self.viewer("diff", "good", "bad", "--check").stdout)

    def test_two_runs_of_an_example_differ_in_nothing(self):
        self.assert_runs_alike(self.healthy)

    def test_two_runs_of_ffmpeg_differ_in_nothing(self):
        self.need(shutil.which("ffmpeg"), "ffmpeg is not installed")
        self.assert_runs_alike(*FFMPEG.split())

    def test_two_runs_of_opencv_differ_in_nothing(self):
        self.need(any(DEBIAN_MODULES.glob("cv2*")), "python3-opencv is not installed")
        env = {"OPENCV_OPENCL_DEVICE": ":CPU:", "OPENCV_OPENCL_CACHE_DIR": self.folder / "cache"}
        self.assert_runs_alike(DEBIAN_PYTHON, "-c", OPENCV, env=env)

    def test_two_runs_of_polling_threads_differ_in_nothing(self):
        self.need(DEBIAN_MODULES / "pyopencl", "python3-pyopencl is not installed")
        self.assert_runs_alike(DEBIAN_PYTHON, "-c", POLLING_THREADS)

    def test_two_runs_on_the_stand_in_cuda_driver_differ_in_nothing(self):
        for program in (SHARED, STATIC):
            self.need(program, "the CUDA 13 toolkit with CUPTI is not installed")
            self.assert_runs_alike(program, *WORK, *WORK, env=stand_ins())

    def test_finds_the_call_that_a_driver_refused(self):
        layer = {"OPENCL_LAYERS": self.need_opencl(FAKES / "libfailing_layer.so")}
        refusal = {"FAIL_FUNCTION": "clSetKernelArg", "FAIL_NTH": 2}
        diff = self.compare(self.healthy, env=layer, bad_env=refusal)
        good, bad = diff["parting"]["good"], diff["parting"]["bad"]
        self.assertEqual((diff["environment"], diff["parting"]["kind"]), ([], "outcome"))
        self.assertEqual((bad["function"], bad["args"]["arg_index"]), ("clSetKernelArg", 1))
        self.assertEqual((good["status"], bad["status"]), (0, -5))
        self.viewer("diff", "good", "bad", "--check", status=1)

    def test_shows_a_smaller_device_before_the_calls(self):
        diff = self.compare(self.healthy, bad_env={"POCL_MAX_WORK_GROUP_SIZE": 64})
        changes = {each["name"]: each["bad"] for each in diff["environment"]}
        self.assertEqual(changes["OpenCL 0: max_work_group_size"], "64")
        self.assertEqual(changes["POCL_MAX_WORK_GROUP_SIZE"], "64")
        text = self.viewer("diff", "good", "bad").stdout
        self.assertLess(text.index("max_work_group_size"), text.index("calls: the same"))

    def test_names_the_trace_that_is_missing(self):
        self.traced(self.healthy)
        self.assertIn("nowhere", self.viewer("diff", self.trace, "nowhere", status=2).stderr)
