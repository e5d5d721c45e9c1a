"""The two ways of keeping score, tests/cases and tests/measure_culprits.py, hide no miss."""

import dataclasses
import sys

from support.harness import BUILD, EXAMPLES, FAKES, SOURCE, TraceTest

sys.path.append(str(SOURCE / "tests"))
import measure_culprits  # noqa: E402

EMPTY_BUFFER = """
#include "opencl.h"
int main(void) {
  puts("starting");
  return !clCreateBuffer(open_device().context, 0, 0, NULL, NULL);  // empty
}
"""


class Corpus(TraceTest):
    def score(self, *header, code=EMPTY_BUFFER, env=None):
        self.need_opencl(EXAMPLES / "cl_healthy")
        case = self.folder / "made_up.c"
        lines = ["For people: not a fact.", "", "uses: pocl", *header]
        case.write_text("".join(f"// {line}\n" for line in lines) + code)
        runner = SOURCE / "tests/cases/run.py"
        return self.bare(sys.executable, "-B", runner, "--build", BUILD, case, env=env)

    def test_true_facts_score(self):
        result = self.score(
            "exit: 1",
            "findings: 1",
            "rule: another | cl-buffer-size-zero",
            "culprit not: clFinish",
            "culprit.args.size: 0",
            "line: empty",
            "stdout has: STARTING",
            "report lacks: clFinish",
        )
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertIn("score: 1 of 1 right", result.stdout)

    def test_each_false_fact_fails_its_variant(self):
        false = [
            "verdict: no_gpu_fault",
            "findings: 2",
            "culprit not: clCreateBuffer",
            "line: full",
            "run has: clFinish",
            "report lacks: clFinish | clCreateBuffer",
            "findings.0.mesage lacks: anything",
        ]
        variants = [line for n, fact in enumerate(false) for line in (f"[v{n}]", fact)]
        result = self.score("exit: 1", *variants, "[true]", "verdict: fault")
        self.assertEqual(result.returncode, 1)
        self.assertIn("made_up:true ... ok", result.stdout)
        self.assertIn(f"score: 1 of {len(false) + 1} right", result.stdout)

    def test_an_unexpected_exit_status_fails(self):
        self.assertIn("exit should be `0`, but is `1`", self.score("verdict: fault").stdout)

    def test_a_bad_header_is_an_error(self):
        self.assertIn("states no fact", self.score().stderr)
        self.assertIn("is no setting, fact or variant", self.score("verdict is fault").stderr)

    def test_a_skip_says_why_and_can_be_barred(self):
        header = "uses: python3-absent_module", "verdict: fault"
        result = self.score(*header, env={"GPUTRACE_NO_SKIPS": None})
        self.assertEqual(result.returncode, 77)
        self.assertIn("skipped because it needs the module absent_module", result.stdout)
        self.assertEqual(self.score(*header, env={"GPUTRACE_NO_SKIPS": 1}).returncode, 1)


class Forgetful(measure_culprits.Program):
    """As if the recorder had lost every failure."""

    def run(self, settings):
        return dataclasses.replace(super().run(settings), failures=[], culprit=None)


class Refusals(TraceTest):
    def program(self, kind=measure_culprits.Program):
        self.need_opencl(FAKES / "libfailing_layer.so")
        return kind("healthy", [str(EXAMPLES / "cl_healthy")], BUILD)

    def test_a_blamed_refusal_is_a_hit(self):
        trial = self.program().trial("clCreateKernel", 1, -5)
        self.assertTrue(trial.showed and trial.recorded and trial.right["gputrace"])
        self.assertIsNone(measure_culprits.shortfall([trial], 100))

    def test_a_refusal_that_is_missing_from_the_trace_is_a_miss(self):
        trial = self.program(Forgetful).trial("clCreateKernel", 1, -5)
        self.assertEqual((trial.showed, trial.recorded), (True, False))
        self.assertFalse(any(trial.right.values()))
        self.assertIn("0 of 1", measure_culprits.shortfall([trial], 1))

    def test_a_refused_query_of_the_recorder_s_is_no_trial(self):
        program = self.program()
        self.assertIn("clGetKernelWorkGroupInfo", program.counts)
        self.assertIsNone(program.trial("clGetKernelWorkGroupInfo", 1, -5))

    def test_blaming_another_call_fails_whatever_the_floor(self):
        right = {"gputrace": False}
        trial = measure_culprits.Trial("any", "clFlush", 1, -5, False, True, right, "clFinish")
        self.assertIn("another call", measure_culprits.shortfall([trial], 0))
