"""The recorder's scenarios again, with the program and the recorder built for ThreadSanitizer."""

import re
import shutil
from signal import SIGKILL, SIGTERM

from support.harness import PROGRAMS, SOURCE, TraceTest
from support.scenarios import FOLDER, SOURCES

RACES = PROGRAMS / "races"
SUPPRESSIONS = SOURCE / "tests" / "programs" / "races" / "suppressions.txt"
# Crashes are left to the program and the recorder.
OPTIONS = f"suppressions={SUPPRESSIONS} handle_segv=0 handle_sigbus=0 atexit_sleep_ms=0"
FOUND_A_RACE = 66

ARGUMENTS = {
    "count_resources": ["after calls"],
    "crash_while_default_is_restored": ["signal"],
    "file_size_limit": [600_000],
    "fork_among_calls": [10],
    "ignored_failure": [100_000, 500],
    "killed": [1000, 1, 5000],
    "long_entries": [4000],
    "memory_use": [3000, 20, 15_000],
    "raise": [int(SIGTERM)],
    "reloaded_library": [FOLDER / "libsmall_frame.so", FOLDER / "liblarge_frame.so"],
    "workers": [3, 100, 1],
}
LEAVE_NO_TRACE = {"nothing", "no_shared_mappings", "trace_is_deleted"}
CANNOT_RUN = {
    "busy_for_ever": "it never ends",
    "calls_from_handlers": "the sanitizer holds back the signals that it waits for",
    "freed_block": "it has the recorder read freed memory",
    "hang_inside_a_call": "it never ends",
    "jump_out_of_handlers": "the sanitizer holds back the signals that it waits for",
    "objects_come_and_go": "it has one thread, and takes a minute",
    "signal_is_ignored_too_late": "this build leaves sigaction to the sanitizer",
    "signal_frames": "the sanitizer objects to its printing from a handler",
    "stack_use": "its stack is too small for the sanitizer",
    "tight_address_space": "the sanitizer needs address space",
    "trace_is_emptied_under": "this build leaves handlers and masks to the sanitizer",
}


def scenario_names():
    text = "".join(path.read_text() for path in (SOURCE / SOURCES).glob("*.cpp"))
    return set(re.findall(r"^(?:SCENARIO|ENDING)\((\w+)", text, re.MULTILINE))


class ThreadSanitizer(TraceTest):
    def setUp(self):
        super().setUp()
        self.need(RACES / "races", "the compiler has no ThreadSanitizer")
        self.runtime = self.bare("c++", "-print-file-name=libtsan.so").stdout.strip()
        # The sanitizer cannot always find room among randomised addresses.
        can_fix_addresses = self.bare("setarch", "-R", "true").returncode == 0
        self.launcher = ["setarch", "-R", "env"] if can_fix_addresses else ["env"]

    def sanitized(self, *scenario, recorder=RACES / "libgputrace.so"):
        shutil.rmtree(self.trace, ignore_errors=True)
        env = {"GPUTRACE_OUTPUT": self.trace, "GPUTRACE_MAX_SIZE": "1M", "TSAN_OPTIONS": OPTIONS}
        preload = f"LD_PRELOAD={self.runtime} {recorder}"
        return self.bare(*self.launcher, preload, RACES / "races", *scenario, env=env)

    def play(self, *scenario, status=0):
        result = self.sanitized(*scenario)
        self.assertEqual(result.returncode, status, result.stderr[:6000])
        self.assertEqual("ThreadSanitizer" in result.stderr, status == FOUND_A_RACE, result.stderr)

    def test_it_finds_a_race_that_is_there(self):
        self.play("own_race", status=FOUND_A_RACE)

    def test_failures_objects_texts_and_loads_at_the_size_bound(self):
        self.play("contention")
        self.assertGreater(self.report()["calls"], 1000)

    def test_threads_that_reuse_each_other_s_chunks(self):
        self.play("killed", 1000, 8000, 9000, status=-SIGKILL)
        self.assertGreater(self.report()["calls"], 1000)

    def test_every_scenario_ends_as_it_does_untraced(self):
        names = scenario_names()
        self.assertLess({*ARGUMENTS, *LEAVE_NO_TRACE, *CANNOT_RUN}, names)
        for name in sorted(names - CANNOT_RUN.keys()):
            with self.subTest(name):
                scenario = (name, *ARGUMENTS.get(name, ()))
                self.play(*scenario, status=self.sanitized(*scenario, recorder="").returncode)
                self.assertEqual(any(self.trace.glob("*")), name not in LEAVE_NO_TRACE)
