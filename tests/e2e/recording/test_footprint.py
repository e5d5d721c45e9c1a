"""What the library needs from a system, and what it leaves in a process."""

import re

from support.harness import PRELOAD, TraceTest
from support.scenarios import FOLDER, ScenarioTest


class Linking(TraceTest):
    library = PRELOAD

    def symbols(self, which):
        lines = self.bare("nm", "--dynamic", which, self.library).stdout.splitlines()
        self.assertTrue(lines)
        return [line.split()[-1] for line in lines]

    def test_needs_no_library_but_libc(self):
        needed = re.findall(r"NEEDED.*\[(.*)\]", self.bare("readelf", "-d", self.library).stdout)
        self.assertEqual([name for name in needed if "ld-linux" not in name], ["libc.so.6"])

    def test_needs_nothing_past_glibc_2_17(self):
        def is_old(symbol):
            version = re.search(r"@GLIBC_2\.(\d+)", symbol)
            return version and int(version[1]) <= 17

        self.assertEqual(
            [name for name in self.symbols("--undefined-only") if not is_old(name)], []
        )

    def test_does_not_call_the_allocator(self):
        names = {name.split("@")[0] for name in self.symbols("--undefined-only")}
        self.assertEqual(names & {"malloc", "calloc", "realloc", "free", "strdup"}, set())

    def test_exports_nothing_of_an_unwinder_or_a_language_runtime(self):
        pattern = re.compile(r"_Unwind_|_Z|__cxa_|__gxx_|_?unw_|backtrace|mem(cpy|set|move)|strlen")
        self.assertEqual(list(filter(pattern.match, self.symbols("--defined-only"))), [])


class LinkingOn32Bits(Linking):
    def setUp(self):
        super().setUp()
        self.library = self.need(FOLDER / "32" / "libgputrace.so", "g++-multilib is not installed")


class Footprint(ScenarioTest):
    def test_a_process_with_no_gpu_use_leaves_no_file_thread_or_output(self):
        for output in (self.trace, None):
            env = {"GPUTRACE_OUTPUT": output, "GPUTRACE_MAX_SIZE": "nonsense"}
            self.assertIn(" 1 threads", self.play("count_resources", env=env).stdout)
            self.unharmed("sh", "-c", "cd / && ls | sort; kill -TERM $$", env=env)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_recording_holds_no_descriptor_and_starts_no_thread(self):
        self.play("count_resources", "after calls")
        self.assertGreater(self.report()["calls"], 150_000)

    def test_descriptors_that_the_program_reuses_are_left_alone(self):
        self.play("reuse_descriptors")
        report = self.report()
        self.assertGreater(report["calls"], 150_000)
        self.assertEqual(report["lost_calls"], 0)

    def test_a_warning_never_goes_into_a_file_that_took_the_number_of_stderr(self):
        self.play("reuse_descriptors", "and delete the trace")
