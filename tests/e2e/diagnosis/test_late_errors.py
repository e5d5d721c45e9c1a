"""The call that reports a kernel's fault is innocent. CUDA runs on stand-ins, OpenCL on PoCL."""

import shutil
import signal
from pathlib import Path

from recording.test_gpu_activity import ACTIVITY, SHARED, SOURCE, STATIC, StandInTest, stand_ins
from support.harness import TraceTest

CL_LATE = ACTIVITY / "cl_late"
CL_SOURCE = "tests/programs/activity/cl_late.cpp"
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
NCCL = ACTIVITY / "libnccl.so"
THREE_KERNELS = ["allocate", "scale", "shift", "faulty"]


class Cuda(StandInTest):
    def assert_blames_the_faulty_launch(self, rule="cuda-kernel-illegal-address"):
        report = self.report()
        (finding,) = report["findings"]
        self.assertEqual(finding["rule"], rule)
        self.assertIn('"faulty_lookup"', finding["message"])
        self.assertEqual(report["culprit"]["function"], "cudaLaunchKernel")
        self.assert_called_from(report["culprit"], SOURCE)
        return finding

    def test_cupti_clears_the_kernels_that_finished(self):
        self.unharmed(SHARED, *THREE_KERNELS, "read", "fail", env=stand_ins())
        self.assertEqual(self.assert_blames_the_faulty_launch()["confidence"], "confirmed")

    def test_a_static_runtime_s_launch_is_found(self):
        self.unharmed(STATIC, *THREE_KERNELS, "read", "fail", env=stand_ins())
        self.assert_blames_the_faulty_launch()

    def test_without_cupti_the_suspects_are_listed(self):
        self.traced(SHARED, *THREE_KERNELS, "read", "fail", env=stand_ins(GPUTRACE_CUPTI="off"))
        report = self.report()
        (finding,) = report["findings"]
        self.assertEqual((report["verdict"], report["culprit"]), ("fault", None))
        self.assertEqual(
            [suspect["kernel"].split("(")[0] for suspect in finding["suspects"]],
            ["scale", "shift", "faulty_lookup"],
        )
        self.assertIn("--sync", finding["help"])

    def test_a_clean_wait_clears_what_came_before_it(self):
        steps = ["allocate", "scale", "wait", "faulty-thread", "wait"]
        self.traced(SHARED, *steps, env=stand_ins(GPUTRACE_CUPTI="off"))
        self.assert_blames_the_faulty_launch()

    def test_sync_names_the_one_even_if_the_program_never_asks(self):
        env = stand_ins(GPUTRACE_CUPTI="off")
        self.viewer("run", "-o", self.trace, "--sync", "--", SHARED, *THREE_KERNELS, env=env)
        self.assertEqual(self.assert_blames_the_faulty_launch()["confidence"], "confirmed")

    def test_sync_leaves_statuses_and_the_last_error_alone(self):
        steps = [*THREE_KERNELS, "last-error", "wait", "last-error"]
        self.unharmed(SHARED, *steps, env=stand_ins(GPUTRACE_SYNC=1))
        self.assert_blames_the_faulty_launch()

    def test_sync_does_not_wait_during_a_capture(self):
        log = self.folder / "driver.log"
        env = stand_ins(GPUTRACE_SYNC=1, FAKE_CUDA_LOG=log)
        result = self.traced(SHARED, "allocate", "capture", "scale", env=env)
        self.assertIn("capture 0\n", result.stdout)
        received = log.read_text().split()
        self.assertEqual(received[received.index("cuCtxSynchronize") - 1], "cuLaunchKernel")
        self.assertEqual(received.count("cuCtxSynchronize"), 1)

    def waits_under_sync(self, program, *steps, **variables):
        """For each launch, whether gputrace waited."""
        self.traced(program, "allocate", *steps, env=stand_ins(GPUTRACE_SYNC=1, **variables))
        launches = self.calls("--function", "cudaLaunchKernel")
        return ["sync_status" in call["notes"] for call in launches]

    def assert_report_says(self, words):
        self.assertRegex(" ".join(self.text_report().split()), words)

    def test_sync_does_not_wait_while_a_stream_waits_for_the_host(self):
        waits = self.waits_under_sync(SHARED, "await-host", "scale", FAKE_CUDA_DEVICES=2)
        self.assertEqual(waits, [False, True])
        self.assert_report_says("did not wait .* when .* waiting for a host function")

    def test_sync_goes_on_after_host_functions_that_nobody_waits_for(self):
        self.assertEqual(self.waits_under_sync(SHARED, "call-host", "call-host", "scale"), [True])

    def test_sync_does_not_wait_after_nccl_even_behind_cupti(self):
        waits = self.waits_under_sync(STATIC, "scale", "library-collective", LIBRARY=NCCL)
        self.assertEqual(waits, [True, False])
        self.assert_report_says("did not wait .* when one of NCCL's kernels")

    def test_sync_knows_a_linked_in_nccl_by_its_kernel_and_does_not_advise_itself(self):
        env = {"GPUTRACE_CUPTI": "off", "FAKE_CUDA_FAULTING_KERNEL": "nccl"}
        waits = self.waits_under_sync(SHARED, "collective", "wait", "fail", **env)
        self.assertEqual(waits, [False])
        self.assertIn("ncclDevKernel_Sum", self.report()["findings"][0]["message"])
        self.assertNotIn("--sync", self.report()["findings"][0]["help"])

    def test_a_graph_s_kernels_outlast_the_trace_of_their_capture(self):
        env = stand_ins(GPUTRACE_MAX_SIZE="1M")
        self.traced(SHARED, "allocate", "replay-much-later", "fail", env=env)
        self.assertEqual(self.calls("--function", "cudaStreamBeginCapture"), [])
        message = self.report()["findings"][0]["message"]
        self.assertRegex(message, 'may replay kernel "faulty_lookup", captured at .*cuda_work')

    def test_echoes_fold_into_one_line(self):
        echoes = ["read", "wait", "upload", "clear", "scale", "free", "last-error"]
        self.traced(SHARED, *THREE_KERNELS, *echoes, "fail", env=stand_ins())
        reporter, folded, ending = self.assert_blames_the_faulty_launch()["consequences"]
        self.assertIn("cudaMemcpy", reporter)
        self.assertIn("6 more calls", folded)
        self.assertIn("exited with status 1", ending)

    def test_a_freed_pointer_is_found_by_the_kernel_s_name(self):
        self.traced(SHARED, "allocate", "free", "faulty", "wait", env=stand_ins())
        finding = self.assert_blames_the_faulty_launch("cuda-kernel-freed-pointer")
        self.assertRegex(finding["message"], "argument 0 .* 4,096 bytes .* cudaFree at")

    def test_a_freed_pointer_is_found_by_the_driver_s_layout(self):
        self.unharmed(ACTIVITY / "driver_work", "freed", env=stand_ins(GPUTRACE_SYNC=1))
        (finding,) = self.report()["findings"]
        self.assertEqual(finding["rule"], "cuda-kernel-freed-pointer")
        self.assertIn("argument 1 ", finding["message"])

    def test_the_driver_s_log_is_kept_and_the_program_still_reads_it(self):
        result = self.unharmed(ACTIVITY / "driver_work", "refused", env=stand_ins())
        self.assertIn("exceeds the limits", result.stdout)
        (line,) = self.report()["findings"][0]["excerpt"]
        self.assertIn("exceeds the limits", line)


class Cudnn(TraceTest):
    def test_its_text_is_kept_and_the_program_still_gets_it(self):
        result = self.unharmed(self.need_nvidia(ACTIVITY / "cudnn_text"))
        first, second = result.stdout.strip().split("]\n")
        self.assertEqual(second, "2000 []")
        said = self.report()["findings"][0]["excerpt"][0].removeprefix("cuDNN says: ")
        self.assertIn("n <= 0", said)
        self.assertIn(said, first)


class OpenCl(TraceTest):
    def setUp(self):
        super().setUp()
        self.need_opencl(CL_LATE)

    def assert_crash_is_traced_to_its_enqueue(self, **env):
        self.assertEqual(self.traced(CL_LATE, "crash", env=env).returncode, -signal.SIGSEGV)
        report = self.report()
        finding = report["findings"][0]
        self.assertEqual(finding["rule"], "cl-kernel-crashed")
        self.assertIn('"scatter"', finding["message"])
        self.assert_called_from(report["culprit"], CL_SOURCE)

    def test_a_crash_on_a_driver_s_thread(self):
        self.assert_crash_is_traced_to_its_enqueue()

    def test_a_crash_under_sync(self):
        self.assert_crash_is_traced_to_its_enqueue(GPUTRACE_SYNC=1)

    def test_a_crash_on_the_calling_thread(self):
        self.assert_crash_is_traced_to_its_enqueue(POCL_DEVICES="basic")

    def test_sync_changes_nothing_in_a_healthy_program(self):
        self.unharmed(CL_LATE, "healthy", env={"GPUTRACE_SYNC": 1})
        self.assertEqual(self.report()["verdict"], "no_gpu_fault")
        launches = self.calls("--function", "clEnqueueNDRangeKernel")
        self.assertEqual([call["notes"]["sync_status"] for call in launches], [0, 0])

    def test_sync_does_not_wait_for_a_user_event(self):
        self.unharmed(CL_LATE, "gate", env={"GPUTRACE_SYNC": 1})
        (launch,) = self.calls("--function", "clEnqueueNDRangeKernel")
        self.assertNotIn("sync_status", launch["notes"])

    def test_a_cancelled_command_leads_back_to_the_user_event(self):
        self.assertEqual(self.traced(CL_LATE, "cancel").stdout, "-14\n")
        report = self.report()
        self.assertEqual(report["findings"][0]["rule"], "cl-user-event-cancelled")
        self.assert_called_from(report["culprit"], CL_SOURCE, "gate")

    def test_the_context_s_notice_is_kept_and_the_program_still_gets_it(self):
        self.need(OCLGRIND, "Oclgrind is not installed")
        env = {"OCL_ICD_VENDORS": OCLGRIND}
        for scenario, notices in (("listen", 1), ("deaf", 0)):
            shutil.rmtree(self.trace, ignore_errors=True)
            result = self.unharmed(CL_LATE, scenario, env=env)
            self.assertEqual(result.stdout.count("runtime error detected"), notices)
            self.assertIn("CL_INVALID_BUFFER_SIZE", str(self.report()["findings"][0]["excerpt"]))
