"""All the processes of a run land in one trace, and those of another run do not."""

import shutil
import socket
import sys

from support.harness import PRELOAD, PROGRAMS, SOURCE, named
from support.loading import VENDOR, LoadingTest, tags_of

FAMILY = PROGRAMS / "families" / "family"
TOO_LARGE = 1 << 30


class FamilyTest(LoadingTest):
    def setUp(self):
        super().setUp()
        self.need(FAMILY, "the OpenCL headers are not installed")

    def assert_one_run(self, tags, processes, trace=None):
        calls = self.calls(trace=trace)
        self.assertEqual(sorted(tags_of(calls)), tags)
        self.assertEqual(len({call["pid"] for call in calls}), processes)
        self.assertEqual(self.report(trace=trace)["other_runs"], [])

    def traces_in_folder(self):
        return sorted({file.parent for file in self.folder.rglob("*") if file.is_file()})


class Children(FamilyTest):
    def assert_family(self, steps, tags, processes):
        self.unharmed(FAMILY, *steps.split())
        self.assert_one_run(tags, processes)

    def test_follows_fork(self):
        self.assert_family("call 1 fork call 2 end call 3", [1, 2, 3], 2)

    def test_follows_a_fork_that_runs_no_handlers(self):
        self.assert_family("call 1 raw_fork call 2 end call 3", [1, 2, 3], 2)

    def test_follows_vfork(self):
        self.assert_family("call 1 vfork call 2 end call 3", [1, 2, 3], 2)
        self.assertEqual(self.report()["ending"]["kind"], "exit")

    def test_follows_posix_spawn(self):
        self.assert_family("call 1 spawn call 2 end call 3", [1, 2, 3], 2)

    def test_follows_exec(self):
        self.assert_family("call 1 exec call 2 exec call 3", [1, 2, 3], 1)

    def test_joins_siblings_whose_parent_never_used_the_gpu(self):
        self.assert_family("spawn call 1 end fork call 2 end vfork call 3 end", [1, 2, 3], 3)

    def test_joins_children_of_a_parent_that_overwrote_its_environment(self):
        self.assert_family("retitle spawn call 1 end spawn call 2 end", [1, 2], 2)

    def test_follows_a_daemon(self):
        self.assert_family("call 1 daemon cd / call 2", [1, 2], 2)

    def test_follows_a_daemon_that_starts_another_program(self):
        self.assert_family("call 1 daemon cd / exec call 2", [1, 2], 2)

    def test_a_child_that_leaves_the_gpu_alone_writes_nothing(self):
        self.assert_family("call 1 fork end spawn end", [1], 1)
        self.assertEqual(len(list(self.trace.iterdir())), 1)

    def test_follows_a_shell_script(self):
        script = '"$0" call 1; ("$0" call 2) | cat; "$0" call 3 & wait; exec "$0" call 4'
        self.unharmed("sh", "-c", script, FAMILY)
        self.assert_one_run([1, 2, 3, 4], 4)

    def test_follows_python_multiprocessing(self):
        for method in ("fork", "spawn", "forkserver"):
            with self.subTest(method):
                self.new_trace()
                pool = SOURCE / "tests/programs/families/pool.py"
                self.unharmed(sys.executable, "-B", pool, VENDOR, method)
                self.assert_one_run([1, 2, 3], 3)

    def test_names_the_process_that_failed_first(self):
        # The parent starts first and ends last, and the later child has the higher pid.
        steps = (
            f"call 1 fork fail {TOO_LARGE} end fork fail {TOO_LARGE + 1} end fail {TOO_LARGE + 2}"
        )
        self.unharmed(FAMILY, *steps.split())
        culprit = self.report()["culprit"]
        self.assertEqual(culprit["args"]["size"], TOO_LARGE)
        self.assertNotEqual(culprit["pid"], self.calls()[0]["pid"])
        self.assertIn(str(culprit["pid"]), self.text_report().replace(",", ""))


class Folders(FamilyTest):
    def assert_lands_at_start(self, *command, processes):
        (self.folder / "sub").mkdir()
        for output in ("relative", None):
            with self.subTest(output=output):
                self.unharmed(*command, env={"GPUTRACE_OUTPUT": output})
                traces = self.traces_in_folder()
                try:
                    self.assertEqual([trace.parent for trace in traces], [self.folder])
                    self.assert_one_run([1, 2], processes, traces[0])
                finally:
                    for trace in traces:
                        shutil.rmtree(trace)

    def test_a_child_may_change_folder(self):
        steps = "spawn cd sub call 1 end fork cd sub exec call 2 end"
        self.assert_lands_at_start(FAMILY, *steps.split(), processes=2)

    def test_the_parent_may_change_folder_before_its_children_start(self):
        steps = "cd sub spawn call 1 end call 2"
        self.assert_lands_at_start(FAMILY, *steps.split(), processes=2)

    def test_a_process_may_change_folder_and_then_exec(self):
        self.assert_lands_at_start(FAMILY, "call", 1, "cd", "sub", "exec", "call", 2, processes=1)

    def test_a_script_may_leave_for_elsewhere_and_then_exec(self):
        script = '"$0" call 1; cd /proc; exec "$0" call 2'
        self.assert_lands_at_start("sh", "-c", script, FAMILY, processes=2)

    def test_a_daemon_may_change_folder(self):
        self.assert_lands_at_start(FAMILY, "call", 1, "daemon", "cd", "/", "call", 2, processes=2)

    def test_a_run_in_a_subfolder_does_not_join_an_earlier_one_above_it(self):
        (self.folder / "sub").mkdir()
        env = {"GPUTRACE_OUTPUT": "relative", "OLDPWD": self.folder}
        self.traced(FAMILY, "call", 1, env=env)
        self.traced(FAMILY, "call", 2, env=env, cwd=self.folder / "sub")
        self.assert_one_run([1], 1, self.folder / "relative")
        self.assert_one_run([2], 1, self.folder / "sub" / "relative")

    def test_two_runs_in_one_folder_are_not_mixed(self):
        self.traced(FAMILY, *f"call 1 fork fail {TOO_LARGE} end".split())
        before = {file: file.read_bytes() for file in self.trace.iterdir()}
        self.traced(FAMILY, "call", 2, "fork", "call", 3, "end")
        self.assertEqual(tags_of(self.calls()), [2, 3])
        report = self.report()
        self.assertEqual((report["verdict"], len(report["other_runs"])), ("no_gpu_fault", 1))
        self.assertTrue(all(file.read_bytes() == data for file, data in before.items()))

    def test_two_runs_with_the_default_output_get_a_folder_each(self):
        for tag in (1, 2):
            self.traced(FAMILY, "call", tag, env={"GPUTRACE_OUTPUT": None})
        tags = [tags_of(self.calls(trace=trace)) for trace in self.traces_in_folder()]
        self.assertEqual(sorted(tags), [[1], [2]])


class Launchers(FamilyTest):
    def assert_ranks(self, count, trace=None):
        """Rank N made the call tagged N + 1."""
        report = self.report(trace=trace)
        self.assertEqual(report["other_runs"], [])
        calls = named(self.calls(trace=trace), "clGetPlatformIDs")
        tags = {call["pid"]: call["args"]["num_entries"] for call in calls}
        processes = [p for p in report["processes"] if p["rank"] is not None]
        self.assertEqual(
            sorted((p["rank"], tags[p["pid"]], p["host"]) for p in processes),
            [(rank, rank + 1, socket.gethostname()) for rank in range(count)],
        )

    def mpirun(self, script, *options, env=None):
        self.need(shutil.which("mpirun.openmpi"), "Open MPI is not installed")
        local = ("--oversubscribe", "--allow-run-as-root", "--mca", "plm", "isolated")
        ranks = ("-n", 4, "-x", f"LD_PRELOAD={PRELOAD}", *options, "sh", "-c", script, FAMILY)
        return self.bare("mpirun.openmpi", *local, *ranks, env=env)

    def assert_four_ranks_in_one_folder(self, env=None):
        result = self.mpirun('exec "$0" call $((OMPI_COMM_WORLD_RANK + 1))', env=env)
        self.assertEqual((result.returncode, result.stdout.count(": 0\n")), (0, 4), result.stderr)
        (trace,) = self.traces_in_folder()
        self.assert_ranks(4, trace)

    def test_four_mpi_ranks_share_the_default_folder(self):
        self.assert_four_ranks_in_one_folder()

    def test_a_traced_mpirun_shares_it_too(self):
        self.assert_four_ranks_in_one_folder({"LD_PRELOAD": PRELOAD})

    def test_names_the_mpi_rank_that_failed(self):
        script = f'"$0" call 1; [ $OMPI_COMM_WORLD_RANK != 2 ] || exec "$0" fail {TOO_LARGE}'
        self.assertEqual(self.mpirun(script, "-x", f"GPUTRACE_OUTPUT={self.trace}").returncode, 1)
        report = self.report()
        (failed,) = [p for p in report["processes"] if p["pid"] == report["culprit"]["pid"]]
        self.assertEqual(failed["rank"], 2)
        self.assertIn("rank 2", self.text_report())

    def launch(self, rank_variable, job, ranks=3):
        """One rank after another, so that only the variables can show that they belong together."""
        for rank in range(ranks):
            self.unharmed(FAMILY, "call", rank + 1, env={**job, rank_variable: rank})

    def slurm_step(self, step, **others):
        job = {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": step, "SLURM_STEP_NUM_TASKS": 3}
        self.launch("SLURM_PROCID", {**job, **others})

    def test_slurm_ranks_share_the_default_folder(self):
        self.slurm_step(0, GPUTRACE_OUTPUT=None)
        (trace,) = self.traces_in_folder()
        self.assert_ranks(3, trace)

    def test_each_slurm_step_and_each_restart_is_a_run_of_its_own(self):
        self.slurm_step(0)
        self.slurm_step(1)
        self.slurm_step(1, SLURM_RESTART_COUNT=1)
        self.assertEqual((len(self.calls()), len(self.report()["other_runs"])), (3, 2))

    def test_torchrun_ranks_share_the_default_folder(self):
        self.launch("RANK", {"TORCHELASTIC_RUN_ID": "none", "GPUTRACE_OUTPUT": None})
        (trace,) = self.traces_in_folder()
        self.assert_ranks(3, trace)

    def test_two_torchrun_jobs_with_one_id_are_not_mixed(self):
        agent = 'for r in 0 1; do RANK=$r LD_PRELOAD="$1" "$0" call $(($2 + r)); done; true'
        for first_tag in (1, 3):
            env = {"TORCHELASTIC_RUN_ID": 456, "GPUTRACE_OUTPUT": self.trace}
            self.bare("sh", "-c", agent, FAMILY, PRELOAD, first_tag, env=env)
        self.assertEqual(tags_of(self.calls()), [3, 4])

    def test_torchrun_under_slurm_shows_its_own_ranks(self):
        job = {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 0}
        self.launch("RANK", {**job, "TORCHELASTIC_RUN_ID": "none"})
        self.assert_ranks(3)
