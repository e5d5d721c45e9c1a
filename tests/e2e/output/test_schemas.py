"""The published schemas describe what real runs give. Other tests check `diff` in the same way."""

import json
import sys

from recording.test_debian_programs import DEBIAN_MODULES, DEBIAN_PYTHON, PYOPENCL
from support.harness import EXAMPLES, FAKES, SOURCE, VIEWER, TraceTest
from support.made_up import HOSTILE, write_made_up
from support.schemas import FILES, Draft202012Validator, check, validator


class Schemas(TraceTest):
    def check_trace(self):
        report = self.report("--all")
        check("report", report)
        for call in self.calls():
            check("call", call)
        check("stats", json.loads(self.viewer("stats", self.trace, "--format", "json").stdout))
        return report

    def check_run(self, *command):
        self.trace = self.folder / f"trace-{len(list(self.folder.iterdir()))}"
        self.bare(VIEWER, "run", "-o", self.trace, "--", *command)
        return self.check_trace()

    def test_each_is_a_schema(self):
        self.assertTrue(FILES)
        for path in FILES:
            Draft202012Validator.check_schema(json.loads(path.read_text()))

    def test_opencl_programs_and_their_endings(self):
        programs = [EXAMPLES / name for name in ("cl_healthy", "cl_work_group", "cl_own_crash")]
        endings = [self.check_run(self.need_opencl(each))["ending"]["kind"] for each in programs]
        self.assertEqual(endings, ["exit", "assertion", "signal"])

    def test_nvidias_libraries(self):
        for name in ("cuda_malloc", "cudnn_bad_dimension"):
            report = self.check_run(self.need_nvidia(EXAMPLES / name))
            self.assertEqual(report["verdict"], "fault")

    def test_a_python_program_that_raises(self):
        self.need_opencl(DEBIAN_MODULES / "pyopencl")
        script = PYOPENCL + "cl.Buffer(context, cl.mem_flags.READ_WRITE, 0)"
        self.assertEqual(self.check_run(DEBIAN_PYTHON, "-c", script)["verdict"], "fault")

    def test_several_processes(self):
        library = self.need(FAKES / "libvendor_cl.so", "the OpenCL headers are not installed")
        pool = SOURCE / "tests/programs/families/pool.py"
        self.assertGreater(
            len(self.check_run(sys.executable, pool, library, "fork")["processes"]), 2
        )

    def test_a_run_with_no_calls(self):
        self.assertEqual(self.check_run("true")["verdict"], "nothing_recorded")

    def test_hostile_text_and_gpu_activity(self):
        write_made_up(self.trace, "text", HOSTILE)
        self.assertTrue(self.check_trace()["gpu_activity"]["recorded"])

    def test_doctor(self):
        programs = [
            self.need_opencl(EXAMPLES / "cl_healthy"),
            self.need_nvidia(EXAMPLES / "cuda_launch"),
        ]
        for env in (None, {"LD_LIBRARY_PATH": FAKES / "driver"}):
            output = self.bare(VIEWER, "doctor", "--format", "json", *programs, env=env).stdout
            examination = json.loads(output)
            check("doctor", examination)
        self.assertTrue(examination["files"][1]["verdicts"])

    def test_a_wrong_missing_or_unlisted_field_is_caught(self):
        write_made_up(self.trace, "text", "tame")
        for spoil in (
            lambda report: report["culprit"].update(status="11"),
            lambda report: report["findings"][0].pop("rule"),
            lambda report: report["ending"].update(unlisted=1),
        ):
            report = self.report()
            self.assertTrue(validator("report").is_valid(report))
            spoil(report)
            self.assertFalse(validator("report").is_valid(report))
