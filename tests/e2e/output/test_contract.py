"""What scripts and other people's tools rely on. Add to it freely, but change nothing in it."""

import json
import re
import zipfile

from support.harness import EXAMPLES, SOURCE, VIEWER, TraceTest

REPORT = {"schema": int, "verdict": str, "ending": dict, "lost_calls": int, "findings": list}
FINDING = {"rule": str, "confidence": str, "message": str, "help": str}
CALL = {"function": str, "status": int, "status_name": str, "pid": int, "thread": int}
CALL |= {"args": dict, "stack": list}
FRAME = {"function": str, "file": str, "line": int, "module": str, "offset": int}
KEPT_TRACES = SOURCE / "tests" / "traces"


class Contract(TraceTest):
    def run_example(self, name, *options):
        program = self.need_opencl(EXAMPLES / name)
        return self.bare(VIEWER, "run", "-o", self.trace, *options, "--", program)

    def assert_fields(self, found, expected):
        self.assertEqual({name: type(found.get(name)) for name in expected}, expected)

    def test_a_fault_and_its_fields(self):
        result = self.run_example("cl_work_group", "--sync")
        self.assertEqual((result.returncode, result.stdout), (-6, ""))
        self.assertIn("clEnqueueNDRangeKernel", result.stderr)
        report = self.report("--all")
        self.assert_fields(report, REPORT)
        self.assertEqual((report["schema"], report["verdict"]), (1, "fault"))
        self.assertEqual(report["ending"]["kind"], "assertion")
        self.assert_fields(report["findings"][0], FINDING)
        self.assertIn(report["findings"][0]["confidence"], ("confirmed", "likely"))
        self.assert_fields(report["culprit"], CALL)
        self.assert_fields(report["culprit"]["stack"][0], FRAME)
        for call in self.calls():
            self.assert_fields(call, CALL)
        self.viewer("report", self.trace, "--check", status=1)

    def test_a_healthy_run_gets_no_report(self):
        result = self.run_example("cl_healthy")
        self.assertEqual(result.returncode, 0)
        self.assertEqual(result.stderr, self.bare(EXAMPLES / "cl_healthy").stderr)
        report = self.report("--check")
        self.assertEqual((report["verdict"], report["culprit"]), ("no_gpu_fault", None))
        self.assertEqual(report["ending"]["kind"], "exit")

    def test_a_run_with_no_gpu_use_still_has_a_folder_and_its_own_status(self):
        self.viewer("run", "-o", self.trace, "--", "sh", "-c", "exit 7", status=7)
        self.assertEqual(self.report("--check")["verdict"], "nothing_recorded")

    def test_every_command_reads_a_folder_a_file_and_a_zip(self):
        folder = KEPT_TRACES / "1" / "x86_64"
        self.assertTrue(self.viewer("share", folder, "-o", "shared.zip").stdout)
        self.assertTrue(zipfile.is_zipfile(self.folder / "shared.zip"))
        for trace in (folder, *folder.glob("*.gputrace"), "shared.zip"):
            for words in (
                *(("report", "--format", form) for form in ("text", "markdown", "html", "json")),
                *(("calls", "--format", form) for form in ("text", "jsonl")),
                ("stats",),
                ("export", "--format", "perfetto"),
            ):
                with self.subTest(trace=trace, words=words):
                    self.assertIn("clEnqueueNDRangeKernel", self.viewer(*words, trace).stdout)
            self.assertTrue(self.viewer("diff", folder, trace).stdout)
        exported = self.viewer("export", folder, "--format", "perfetto").stdout
        self.assertTrue(json.loads(exported)["traceEvents"])

    def test_a_released_trace_gives_a_reproducer(self):
        self.need_opencl(EXAMPLES / "cl_healthy")
        self.viewer("repro", KEPT_TRACES / "1" / "x86_64", "-o", "out")
        self.assertEqual(self.bare("make", "-C", "out").returncode, 0)
        self.assertTrue((self.folder / "out/repro.c").exists())
        result = self.bare(self.folder / "out/repro")
        self.assertEqual(result.returncode, 1)
        self.assertIn("clEnqueueNDRangeKernel", result.stdout)
        self.assertEqual(self.run_example("cl_healthy", "--keep-data").returncode, 0)
        self.viewer("share", self.trace, "--keep-data", "--repro")

    def test_commands_that_need_no_trace(self):
        self.assertIn("work-group", self.viewer("explain", "cl-work-group-too-large").stdout)
        self.assertIn("-54", self.viewer("explain", "CL_INVALID_WORK_GROUP_SIZE").stdout)
        self.assertTrue(self.viewer("doctor", VIEWER).stdout)

    def test_bad_input_and_bad_usage_exit_with_2(self):
        (self.folder / "junk").write_text("not a trace")
        readers = [(name,) for name in ("report", "calls", "stats", "export")]
        readers += [("diff", "junk"), ("share", "-o", "shared.zip")]
        bad = [(*words, trace) for words in readers for trace in ("junk", "absent")]
        bad += [("frobnicate",), ("report", "--format", "pdf"), ("run",), ("explain", "nothing")]
        bad += [("report", KEPT_TRACES / "1" / "armhf", "--sysroot", "absent")]
        for words in bad:
            with self.subTest(words):
                result = self.viewer(*words, status=2)
                self.assertEqual((result.stdout, result.stderr[:10]), ("", "gputrace: "))


class KeptTraces(TraceTest):
    """tests/traces/FORMAT/ARCHITECTURE, made by tests/traces/record and never made again."""

    def test_the_version_names_the_release_and_a_format_that_has_traces(self):
        release = re.search(r"gputrace VERSION (\S+)", (SOURCE / "CMakeLists.txt").read_text())[1]
        newest = max(int(folder.name) for folder in KEPT_TRACES.glob("[0-9]*"))
        self.assertEqual(
            self.viewer("--version").stdout, f"gputrace {release} (trace format {newest})\n"
        )

    def test_a_zip_of_each_format_opens_whole(self):
        for folder in KEPT_TRACES.glob("[0-9]*"):
            with self.subTest(folder.name):
                shared = self.report(trace=KEPT_TRACES / "zips" / f"{folder.name}.zip")
                self.assertEqual(shared["findings"][0]["rule"], "cl-work-group-too-large")
                self.assertEqual(shared["calls"], self.report(trace=folder / "x86_64")["calls"])

    def test_each_opens_with_the_same_culprit(self):
        traces = sorted(KEPT_TRACES.glob("[0-9]*/*"))
        self.assertEqual({trace.name for trace in traces}, {"aarch64", "armhf", "i386", "x86_64"})
        for trace in traces:
            with self.subTest(trace):
                report = self.report(trace=trace)
                culprit = report["culprit"]
                self.assertEqual(report["findings"][0]["rule"], "cl-work-group-too-large")
                self.assertEqual(report["ending"]["kind"], "assertion")
                self.assertEqual(culprit["function"], "clEnqueueNDRangeKernel")
                self.assertEqual(culprit["args"]["global_work_size"], [512, 512])
                self.assertEqual(culprit["args"]["local_work_size"], [128, 128])
                modules = [frame["module"] for frame in culprit["stack"][:2]]
                self.assertEqual(modules, ["/tmp/example/cl_work_group"] * 2)
                sizes = {c["function"]: c["args"] for c in self.calls(trace=trace)}
                self.assertEqual(sizes["clCreateBuffer"]["size"], 1 << 20)
                pointer_bytes = 4 if trace.name in ("armhf", "i386") else 8
                self.assertEqual(sizes["clSetKernelArg"]["arg_size"], pointer_bytes)
