"""`run --keep-data`: what it keeps, who gets it, and the results that `repro --until` prints."""

import re
import signal

from support.drivers import DRIVERS
from support.harness import FAKES, PROGRAMS
from support.reproducers import ReproTest
from support.sharing import every_byte

PROGRAM = PROGRAMS / "repro/uploads"
KEEP = ["--keep-data"]
PLANTED = (b"planted in a write", b"planted in a mapping")


def digests(result):
    return re.findall(r"digest (\w+)", result.stdout)


class KeptData(ReproTest):
    def setUp(self):
        super().setUp()
        self.need_opencl(PROGRAM)

    def share(self, *options):
        said = self.viewer("share", self.trace, "-o", "shared.zip", "--force", *options).stderr
        return said, every_byte(self.folder / "shared.zip")

    def test_it_changes_nothing_that_the_program_does(self):
        self.unharmed(PROGRAM, env=self.env | {"GPUTRACE_KEEP_DATA": 1})

    def test_a_replay_computes_what_the_program_did_on_other_drivers(self):
        traced = digests(self.record(PROGRAM, options=KEEP))
        self.assertEqual(len(set(traced)), 7)
        self.assertNotIn("note:", self.write("--until", "end"))
        self.build()
        # The program itself crashes rusticl 22.3.
        for name in sorted(DRIVERS.keys() - {"rusticl"}):
            driver = DRIVERS[name]
            with self.subTest(name):
                self.need(driver.icd, f"tests/fetch_opencl has not installed {name}")
                result = self.replay(env=driver.env)
                self.assert_ends(result, 0, "from 1 to 64\n")
                self.assertEqual(digests(result), traced)

    def test_the_first_result_that_a_driver_gets_wrong_stands_out(self):
        wrong = {"OPENCL_LAYERS": FAKES / "libodd_layer.so"}
        wrong["ODD_PRELUDE"] = "#undef rotate\n#define rotate(a, b) ((a) >> (b))"
        self.record(PROGRAM, options=KEEP, env=wrong)
        pairs = zip(
            digests(self.reproduce("--until", "end")), digests(self.replay(env=wrong)), strict=True
        )
        self.assertEqual([one == other for one, other in pairs], [True] * 5 + [False, True])

    def test_until_stops_at_the_call_that_it_names(self):
        traced = digests(self.record(PROGRAM, options=KEEP))
        second = self.calls("--function", "clEnqueueReadBuffer")[1]
        self.assertEqual(digests(self.reproduce("--until", f"1:{second['number']}")), traced[:2])

    def test_a_crash_that_depends_on_data_needs_the_flag_and_says_so(self):
        self.record(PROGRAM, "index")
        self.assertRegex(self.write(), "Buffers start as zeros.*run --keep-data")
        self.build()
        self.assert_ends(self.replay(), 0, "did not crash here")
        self.record(PROGRAM, "index", options=KEEP)
        self.assert_ends(self.reproduce(), -signal.SIGSEGV, "died in")

    def test_without_the_flag_no_data_is_in_the_trace(self):
        for options, expected in (((), False), (KEEP, True)):
            self.record(PROGRAM, options=options)
            held = b"".join(path.read_bytes() for path in self.trace.iterdir())
            self.assertEqual([text in held for text in PLANTED], [expected] * 2)

    def test_it_leaves_the_machine_only_under_the_same_flag(self):
        self.record(PROGRAM, "index", options=KEEP)
        outputs = [
            self.share(*options)[1]
            for options in ((), ("--keep-text",), ("--no-redact", "--repro"))
        ]
        for words in (
            "report --all --format json",
            "report --format html --no-redact",
            "calls",
            "calls --format jsonl",
            "export",
        ):
            outputs.append(self.viewer(*words.split(), self.trace).stdout.encode())
        for output in outputs:
            self.assertNotIn(b"planted in", output)
            self.assertNotIn(b"planted in".hex().encode(), output)
        self.assertIn("share --keep-data", self.write(trace="shared.zip"))
        said, held = self.share("--keep-data", "--keep-source")
        self.assertIn("holds the program's uploads", said)
        self.assertTrue(all(text in held for text in PLANTED))
        self.assert_ends(self.reproduce(trace="shared.zip"), -signal.SIGSEGV, "died in")

    def test_what_is_past_the_bound_is_told(self):
        self.record(PROGRAM, 17, 1, options=KEEP)
        self.assertRegex(self.write("--until", "end"), r"Only the first .*16 MiB.* of .*17 MiB")
        self.record(PROGRAM, 1, 40, options=KEEP, env={"GPUTRACE_MAX_SIZE": "16M"})
        self.assertRegex(self.write("--until", "end"), "overwritten.*GPUTRACE_MAX_SIZE")

    def test_a_zip_of_data_that_compresses_well_is_not_taken_for_a_bomb(self):
        traced = digests(self.record(PROGRAM, 8, 5, options=KEEP))
        self.viewer("share", self.trace, "-o", "shared.zip", "--keep-data")
        self.assertEqual(digests(self.reproduce("--until", "end", trace="shared.zip")), traced)
