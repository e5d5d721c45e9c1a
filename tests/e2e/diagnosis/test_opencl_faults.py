"""Real OpenCL mistakes on PoCL: each gets its culprit, its rule and the values that prove it."""

import os
import shutil
import signal
import subprocess

from support.harness import EXAMPLES, FAKES, PRELOAD, PROGRAMS, TraceTest

PROGRAM = PROGRAMS / "opencl_faults"
BUFFER, PART, IMAGE = "clCreateBuffer", "clCreateSubBuffer", "clCreateImage"
READ, LAUNCH = "clEnqueueReadBuffer", "clEnqueueNDRangeKernel"
BUILD, KERNEL, SET = "clBuildProgram", "clCreateKernel", "clSetKernelArg"

# The scenario, the culprit, the rule, and a part of the message.
FAULTS = [
    ("buffer_zero", BUFFER, "cl-buffer-size-zero", "0 bytes"),
    ("buffer_huge", BUFFER, "cl-buffer-too-large", "1,099,511,627,776 bytes"),
    ("buffer_negative", BUFFER, "cl-size-negative", "-4096"),
    ("flags_conflict", BUFFER, "cl-memory-flags-conflict", "CL_MEM_WRITE_ONLY and"),
    ("host_pointer_missing", BUFFER, "cl-host-pointer-missing", "CL_MEM_COPY_HOST_PTR"),
    ("host_pointer_unused", BUFFER, "cl-host-pointer-unused", "CL_MEM_READ_ONLY"),
    ("checked_together", BUFFER, "cl-buffer-size-zero", "0 bytes"),
    ("part_outside", PART, "cl-sub-buffer-out-of-range", "end at byte 1,536"),
    ("part_misaligned", PART, "cl-sub-buffer-misaligned", "origin is 4"),
    ("part_access", PART, "cl-sub-buffer-access", "CL_MEM_READ_ONLY"),
    ("image_wide", IMAGE, "cl-image-too-large", "width is 1,048,576"),
    ("image_array_long", IMAGE, "cl-image-too-large", "array size is 1,048,576"),
    ("image_format", IMAGE, "cl-image-format-invalid", "{CL_RGB, CL_FLOAT}"),
    ("image_region", "clEnqueueReadImage", "cl-image-region-out-of-range", "{4, 5, 1}"),
    ("read_past_end", READ, "cl-transfer-out-of-range", "faults.cpp"),
    ("read_barred", READ, "cl-host-access-barred", "CL_MEM_HOST_NO_ACCESS"),
    ("read_into_short_memory", READ, "bad-host-memory", "1,048,576 bytes"),
    ("late_read_into_short_memory", READ, "bad-host-memory", "1,048,576 bytes"),
    ("copy_overlap", "clEnqueueCopyBuffer", "cl-copy-overlap", "48 bytes overlap"),
    ("fill_pattern", "clEnqueueFillBuffer", "cl-fill-pattern", "3 bytes"),
    ("unmap_unmapped", "clEnqueueUnmapMemObject", "cl-unmap-not-mapped", "not mapped now"),
    ("wait_list", "clEnqueueMarkerWithWaitList", "cl-count-disagrees-with-list", "is 1"),
    ("other_context", READ, "cl-context-mismatch", "belongs to the context"),
    ("no_gpu", "clCreateContextFromType", "cl-no-device-of-type", "CL_DEVICE_TYPE_CPU"),
    ("short_answer", "clGetDeviceInfo", "cl-query-answer-too-large", "takes 8 bytes"),
    ("no_profiling", "clGetEventProfilingInfo", "cl-profiling-not-enabled", "cl_setup.h"),
    ("syntax", BUILD, "cl-build-error", 'That line is "*n = cuont;"'),
    ("include", BUILD, "cl-build-include-missing", "'absent.h' file not found"),
    ("undefined", BUILD, "cl-build-undefined-function", "symbol g"),
    ("option", BUILD, "cl-build-option-invalid", '"-cl-fast-relaxed-maths" is refused'),
    ("binary", "clCreateProgramWithBinary", "cl-binary-invalid", "64 bytes"),
    ("rebuild", BUILD, "cl-program-has-kernels", "clCreateKernel at"),
    ("not_built", KERNEL, "cl-program-not-built", "never built"),
    ("misspelt", KERNEL, "cl-kernel-name-unknown", 'it has "scale", "tile"'),
    ("argument_index", SET, "cl-argument-index", "has 2 arguments"),
    ("argument_size", SET, "cl-argument-size", '(float factor) of kernel "scale" takes 4'),
    ("argument_local", SET, "cl-argument-local", "local float* room"),
    ("argument_unset", LAUNCH, "cl-argument-not-set", "argument 1 (float factor) was never"),
    ("argument_refused", SET, "cl-argument-size", "was given 8 bytes"),
    ("ignored_buffer", BUFFER, "cl-buffer-size-zero", "0 bytes"),
    ("argument_host_pointer", LAUNCH, "cl-argument-not-memory", "which no call had made"),
    ("too_much_local", LAUNCH, "cl-local-memory-exceeded", "1,073,741,824 bytes"),
    ("dimensions", LAUNCH, "cl-work-dimensions", "work_dim is 0"),
    ("group_large", LAUNCH, "cl-work-group-too-large", "16,384 work-items"),
    ("group_uneven", LAUNCH, "cl-global-size-not-multiple", "leaves 36 over"),
    ("group_required", LAUNCH, "cl-work-group-not-required-size", "{8, 1, 1}"),
]


class OpenClFaults(TraceTest):
    def setUp(self):
        super().setUp()
        self.need_opencl(PROGRAM)

    def play(self, *command, **options):
        shutil.rmtree(self.trace, ignore_errors=True)
        self.traced(*command, **options)
        return self.report()

    def assert_blames(self, report, function, rule, words):
        self.assertEqual(report["verdict"], "fault")
        finding = report["findings"][0]
        self.assertEqual((report["culprit"]["function"], finding["rule"]), (function, rule))
        self.assertIn(words, finding["message"])
        self.assertTrue(finding["help"])

    def test_each_fault_is_explained(self):
        for scenario, *expected in FAULTS:
            with self.subTest(scenario):
                report = self.play(PROGRAM, scenario)
                self.assert_blames(report, *expected)
                self.assertEqual(len(report["findings"]), 1)

    def test_failures_that_the_program_got_past_are_not_blamed(self):
        for scenario in ("tune", "retry_smaller", "walk_then_bad_input"):
            with self.subTest(scenario):
                self.assertEqual(self.play(PROGRAM, scenario)["verdict"], "no_gpu_fault")

    def test_clinfo_is_not_blamed_for_its_probes(self):
        self.need(shutil.which("clinfo"), "clinfo is not installed")
        for options in ([], ["-a"]):
            with self.subTest(options):
                self.assertEqual(self.play("clinfo", *options)["verdict"], "no_gpu_fault")
                self.assertTrue(self.calls("--failed"))

    def test_no_driver_names_the_folder_that_was_searched(self):
        report = self.play(PROGRAM, "tune", env={"OCL_ICD_VENDORS": self.folder})
        self.assert_blames(report, "clGetPlatformIDs", "cl-no-platform", str(self.folder))

    def hang(self, scenario):
        """Returns the reports from while it hangs, and from after it is stopped."""
        env = {**os.environ, "LD_PRELOAD": str(PRELOAD), "GPUTRACE_OUTPUT": str(self.trace)}
        with subprocess.Popen([PROGRAM, scenario], env=env, stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                while self.calls()[-1]["function"] != "clFinish":
                    self.assertIsNone(process.poll())
                running = self.report()
            finally:
                process.send_signal(signal.SIGKILL)
        self.assertEqual(running["ending"]["kind"], "running")
        return running, self.report()

    def test_a_wait_for_a_user_event_is_named_while_it_lasts(self):
        for report in self.hang("unset_user_event"):
            rule = "cl-user-event-never-completed"
            self.assert_blames(report, "clFinish", rule, "clCreateUserEvent at")

    def test_a_wait_that_is_stopped_early_is_no_hang_but_its_kernel_is_named(self):
        running, stopped = self.hang("endless_kernel")
        self.assertEqual(running["verdict"], "no_gpu_fault")
        self.assertIn("has been inside clFinish", " ".join(running["notes"]))
        self.assertEqual(stopped["verdict"], "no_gpu_fault")
        self.assertRegex(stopped["leads"][0], 'clFinish.*interrupted.*kernel "spin"')

    def test_clblast_on_a_small_gpu_gets_two_findings_and_the_limits(self):
        """The real CLBlast and PoCL, with a layer between them standing in for the small GPU."""
        example = self.need(EXAMPLES / "clblast_small_gpu", "CLBlast is not installed")
        small_gpu = {
            "OPENCL_LAYERS": self.need_opencl(FAKES / "libfailing_layer.so"),
            "FAIL_FUNCTION": "clCreateKernel",
            "FAIL_KERNEL": "XgemmDirectTN",
            "KERNEL_GROUP_LIMIT": 8,
        }
        report = self.play(example, env=small_gpu)
        self.assertEqual(report["ending"]["status"], 0)
        self.assert_called_from(report["culprit"], "examples/clblast_small_gpu.cpp")
        heavy, large = report["findings"]
        self.assertEqual(heavy["rule"], "cl-kernel-too-heavy")
        self.assertRegex(heavy["message"], r'\(-5\).*"XgemmDirectTN".* 7 times')
        self.assertEqual(large["rule"], "cl-work-group-too-large")
        self.assertRegex(large["message"], r'\(-54\).* 8 in a group for kernel "\w+".* 2 times')
        for finding in (heavy, large):
            self.assertRegex(finding["message"], r"work-items in a group, sides of .* local memory")
