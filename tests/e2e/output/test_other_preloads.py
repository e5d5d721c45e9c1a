"""The command works under the allocators, sanitizers and simulators that people preload."""

import shutil
from pathlib import Path

from support.harness import EXAMPLES, VIEWER, TraceTest, named

ALLOCATORS = ("libtcmalloc.so.4", "libjemalloc.so.2", "libasan.so.8")


class Allocators(TraceTest):
    def each_allocator(self):
        for name in ALLOCATORS:
            path = self.bare("cc", f"-print-file-name={name}").stdout.strip()
            yield {"LD_PRELOAD": self.need(Path(path), f"{name} is not installed")}

    def test_run_keeps_the_exit_status(self):
        for env in self.each_allocator():
            for status in (0, 7):
                script = f"exit {status}"
                self.viewer("run", "-o", self.trace, "sh", "-c", script, env=env, status=status)

    def test_the_program_is_traced_and_every_command_reads_its_trace(self):
        program = self.need_opencl(EXAMPLES / "cl_work_group")
        for env in self.each_allocator():
            shutil.rmtree(self.trace, ignore_errors=True)
            status = self.bare(program, env=env).returncode
            result = self.viewer("run", "-o", self.trace, program, env=env, status=status)
            self.assertIn("cause: clEnqueueNDRangeKernel", result.stderr)
            for command in (["report"], ["calls"], ["share", "--force", "-o", "a.zip"]):
                self.viewer(*command, self.trace, env=env)
            self.viewer("report", self.folder / "absent", env=env, status=2)

    def test_a_program_with_its_own_sanitizer_options_still_starts(self):
        (self.folder / "own.c").write_text(
            'const char* __asan_default_options(void) { return ""; } int main(void) { return 4; }'
        )
        self.bare("cc", "-fsanitize=address", "own.c", "-o", "own", check=True)
        env = {"LD_PRELOAD": ALLOCATORS[-1]}
        self.viewer("run", "-o", self.trace, "./own", env=env, status=4)


class MemoryCap(TraceTest):
    def test_it_ends_runs_report_and_spares_the_program_and_its_status(self):
        program = self.need_opencl(EXAMPLES / "cl_ignored_buffer")
        env = {"GPUTRACE_VIEWER_MEMORY": "1K"}
        result = self.viewer("run", "-o", self.trace, program, env=env, status=1)
        self.assertRegex(result.stderr, "saving the result failed(?s:.*)more than 1 KiB of memory")


class Oclgrind(TraceTest):
    def test_the_calls_that_its_preload_answers_are_recorded_once(self):
        self.need(shutil.which("oclgrind"), "Oclgrind is not installed")
        program = self.need_opencl(EXAMPLES / "cl_own_crash")
        bare = self.bare("oclgrind", program)
        for binding in ({}, {"LD_BIND_NOW": 1}):
            traced = self.bare(VIEWER, "run", "-o", self.trace, "oclgrind", program, env=binding)
            self.assertEqual((traced.returncode, traced.stdout), (bare.returncode, bare.stdout))
            self.assertEqual(len(named(self.calls(), "clCreateContext")), 1)
            self.assertIn("Oclgrind Simulator", self.text_report("--format", "json"))
