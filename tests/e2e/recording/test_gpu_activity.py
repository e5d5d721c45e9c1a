"""CUPTI is used when it can be, and never gets in the way. All but one test use stand-ins."""

import re
import subprocess
import time

from support.harness import FAKES, PRELOAD, PROGRAMS, TraceTest, named

ACTIVITY = PROGRAMS / "activity"
SHARED = ACTIVITY / "shared_work"
STATIC = ACTIVITY / "static_work"
SOURCE = "tests/programs/activity/cuda_work.cpp"
CUPTI = FAKES / "cupti" / "13" / "libcupti.so.13"
OLDER_CUPTI = FAKES / "cupti" / "12" / "libcupti.so.12"
WORK = ["allocate", "upload", "scale", "clear", "read", "free"]


def stand_ins(*folders, **variables):
    path = ":".join(map(str, [FAKES / "driver", *(folders or [CUPTI.parent])]))
    return {"LD_LIBRARY_PATH": path, **variables}


class StandInTest(TraceTest):
    def setUp(self):
        super().setUp()
        self.need(SHARED, "the CUDA 13 toolkit with CUPTI is not installed")

    def activity(self):
        return self.report()["gpu_activity"]


class Recording(StandInTest):
    def test_kernels_copies_and_memsets_are_recorded(self):
        self.unharmed(SHARED, *WORK, env=stand_ins())
        activity = self.activity()
        self.assertEqual(
            [activity[key] for key in ("recorded", "records", "dropped")], [True, 4, 0]
        )
        self.assertEqual(self.report()["verdict"], "no_gpu_fault")
        self.assertRegex(self.text_report(), "activity: 4 records from")

    def test_a_shared_runtime_s_calls_are_not_doubled(self):
        self.traced(SHARED, *WORK, env=stand_ins())
        self.assertEqual(
            [(call["function"], call["depth"]) for call in self.calls("--api", "cudart")],
            [(name, 0) for name in self.runtime_calls()],
        )

    def test_a_static_runtime_s_calls_come_with_arguments_and_status(self):
        self.unharmed(STATIC, *WORK, "too-much", env=stand_ins())
        calls = self.calls("--api", "cudart")
        self.assertEqual(
            [call["function"] for call in calls], [*self.runtime_calls(), "cudaMalloc"]
        )
        self.assertEqual(calls[1]["args"]["kind"], "cudaMemcpyHostToDevice")
        self.assertEqual(calls[1]["args"]["dst"], calls[0]["args"]["devPtr"])
        self.assertEqual(calls[2]["kernel"], "scale(float*, int)")
        self.assertEqual(calls[2]["args"]["blockDim"], {"x": 256, "y": 1, "z": 1})
        self.assertEqual((calls[-1]["args"]["size"], calls[-1]["status"]), (1 << 40, 2))
        (launch,) = named(self.calls(), "cuLaunchKernel")
        self.assertEqual(launch["parent"], calls[2]["number"])
        self.assertRegex(self.text_report(), r"--> \S*cuda_work.cpp:\d+")

    def test_a_function_with_several_signatures_is_seen_by_its_driver_call(self):
        self.unharmed(STATIC, "allocate", "update", env=stand_ins())
        updates = self.calls("--function", "*GraphExecUpdate")
        self.assertEqual([(call["api"], call["depth"]) for call in updates], [("cuda", 0)])

    def runtime_calls(self):
        return [
            "cudaMalloc",
            "cudaMemcpy",
            "cudaLaunchKernel",
            "cudaMemset",
            "cudaMemcpy",
            "cudaFree",
        ]

    def test_dropped_records_are_counted(self):
        self.traced(SHARED, "allocate", *["scale"] * 50, env=stand_ins(FAKE_CUPTI_KEEPS=1))
        activity = self.activity()
        self.assertGreater(activity["dropped"], 0)
        self.assertEqual(activity["records"] + activity["dropped"], 50)

    def test_records_reach_the_trace_without_the_program_s_help_and_survive_sigkill(self):
        env = stand_ins(LD_PRELOAD=PRELOAD, GPUTRACE_OUTPUT=self.trace)
        with subprocess.Popen(
            [SHARED, *WORK, "await-line"], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as process:
            process.stdout.readline()
            for _ in range(600):
                if self.activity()["records"] == 4:
                    break
                time.sleep(0.05)
            process.kill()
        self.assertEqual(self.activity()["records"], 4)

    def test_a_forked_child_leaves_the_parent_s_records_alone(self):
        self.unharmed(SHARED, "allocate", "scale", "fork", "shift", env=stand_ins())
        self.assertEqual(self.activity()["records"], 2)


class Choosing(StandInTest):
    def assert_not_recorded(self, reason):
        activity = self.activity()
        self.assertFalse(activity["recorded"])
        self.assertRegex(activity["message"], reason)

    def test_the_real_cupti_refuses_and_the_program_is_unharmed(self):
        toolkit = self.need(PROGRAMS / "cuda_entry" / "toolkit", "there is no CUDA toolkit")
        self.unharmed(SHARED, *WORK, env=stand_ins(FAKES / "runtime" / "13.0", toolkit))
        self.assert_not_recorded("refused")
        self.assertEqual(len(named(self.calls(), "cudaLaunchKernel")), 1)

    def test_it_can_be_turned_off(self):
        self.unharmed(SHARED, *WORK, env=stand_ins(GPUTRACE_CUPTI="off"))
        self.assert_not_recorded("GPUTRACE_CUPTI")
        self.assertNotIn("libcupti", str(self.report()["environment"]["modules"]))

    def test_a_copy_too_new_for_the_driver_is_passed_over(self):
        env = stand_ins(CUPTI.parent, OLDER_CUPTI.parent, FAKE_CUDA_DRIVER_VERSION=12040)
        self.traced(ACTIVITY / "driver_work", "refused", env=env)
        modules = [module["path"] for module in self.report()["environment"]["modules"]]
        self.assertEqual([path for path in modules if "libcupti" in path], [str(OLDER_CUPTI)])

    def test_an_unknown_release_is_not_guessed_at(self):
        self.unharmed(SHARED, *WORK, env=stand_ins(FAKE_CUPTI_VERSION=990000))
        self.assertEqual(self.activity()["records"], 0)

    def test_a_refusal_is_named(self):
        self.unharmed(SHARED, *WORK, env=stand_ins(FAKE_CUPTI_STATUS=35))
        self.assert_not_recorded("status 35: .* only root")

    def test_cuda_is_not_started_early(self):
        log = self.folder / "driver.log"
        self.traced(SHARED, env=stand_ins(FAKE_CUDA_LOG=log))
        self.assertFalse(log.exists())

    def test_it_stays_out_under_nvidia_s_tools(self):
        self.unharmed(SHARED, *WORK, env=stand_ins(CUDA_INJECTION64_PATH="/opt/nsight/inject.so"))
        self.assert_not_recorded("CUDA_INJECTION64_PATH")

    def test_it_stays_out_beside_a_static_copy_even_if_stripped(self):
        program = self.folder / "stripped"
        self.bare("strip", "-o", program, ACTIVITY / "work_with_static_cupti", check=True)
        self.unharmed(program, *WORK, env=stand_ins())
        self.assert_not_recorded("its own CUPTI linked in")


class DoingNoHarm(StandInTest):
    def load_mid_run(self, name):
        """Returns the calls that the driver received."""
        log = self.folder / "driver.log"
        env = stand_ins(LIBRARY=ACTIVITY / name, FAKE_CUDA_LOG=log)
        self.traced(SHARED, "allocate", "scale", "load", "shift", env=env)
        return log.read_text().split()

    def test_forwarding_stubs_are_no_rival(self):
        self.assertNotIn("cuCtxSynchronize", self.load_mid_run("libframework.so"))
        self.assertEqual(self.activity()["records"], 2)

    def test_a_static_copy_that_comes_later_is_given_way_to_without_a_wait(self):
        self.assertNotIn("cuCtxSynchronize", self.load_mid_run("libprofiler.so"))
        self.assertRegex(self.activity()["message"], "^1 record .* its own CUPTI")

    def test_its_buffers_are_few_and_on_the_host_until_a_profiler_takes_over(self):
        steps = ["allocate", "buffers", "profile", "buffers"]
        result = self.traced(SHARED, *steps, env=stand_ins(PROFILERS_CUPTI=CUPTI))
        self.assertEqual(re.findall(r"buffers (\d+)", result.stdout), ["4", "1", "250", "0"])

    def test_kernels_are_not_recorded_once_a_graph_has_a_condition(self):
        self.unharmed(SHARED, "allocate", "scale", "condition", "shift", "clear", env=stand_ins())
        self.assertRegex(self.activity()["message"], "^2 records .* conditional nodes")

    def test_it_stays_out_when_a_core_dump_is_wanted(self):
        self.traced(SHARED, *WORK, env=stand_ins(CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1))
        self.assertRegex(self.activity()["message"], "^not recorded.*COREDUMP")

    def test_a_forked_child_does_not_run_its_exit_handlers(self):
        result = self.traced(SHARED, "allocate", "fork", env=stand_ins(FAKE_CUPTI_SAYS_GOODBYE=1))
        self.assertEqual(result.stdout, "allocate 0\nchild 0\ngoodbye\n")

    def test_it_can_be_kept_to_a_static_runtime_s_calls(self):
        result = self.unharmed(STATIC, *WORK, env=stand_ins(GPUTRACE_CUPTI=" Calls"))
        self.assertEqual(result.stderr, "")
        self.assertEqual(len(named(self.calls(), "cudaLaunchKernel")), 1)
        self.assertRegex(self.activity()["message"], "^not recorded.*only for calls")

    def test_a_copy_that_fails_in_an_unknown_way_does_not_end_the_search(self):
        env = stand_ins(CUPTI.parent, OLDER_CUPTI.parent, FAKE_CUPTI_STATUS=999)
        self.traced(SHARED, *WORK, env=env)
        self.assertIn(str(OLDER_CUPTI), str(self.report()["environment"]["modules"]))


class SteppingAside(StandInTest):
    def assert_profiler_works(self, cupti, *steps):
        result = self.unharmed(SHARED, *steps, env=stand_ins(PROFILERS_CUPTI=cupti))
        self.assertIn("subscribe 0\nenable 0\n", result.stdout)
        self.assertIn("profiled 2\n", result.stdout)
        self.assertIn("program", self.activity()["message"])

    def test_for_a_profiler_that_came_first(self):
        self.assert_profiler_works(CUPTI, "profile", "allocate", "scale", "shift", "profiled")

    def test_for_a_profiler_that_comes_later(self):
        steps = ["allocate", "scale", "profile", "scale", "upload", "shift", "profiled"]
        self.assert_profiler_works(CUPTI, *steps)
        self.assertEqual(self.activity()["records"], 1)

    def test_for_a_profiler_with_a_copy_of_its_own(self):
        steps = ["allocate", "scale", "profile", "scale", "shift", "profiled"]
        self.assert_profiler_works(OLDER_CUPTI, *steps)
