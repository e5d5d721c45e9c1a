"""Makes, builds and runs a reproducer, as the person who was sent a trace would."""

import shutil

from support.drivers import DRIVERS
from support.harness import VIEWER, TraceTest


class ReproTest(TraceTest):
    env = DRIVERS["pocl3"].env

    def setUp(self):
        super().setUp()
        self.out = self.folder / "out"

    def record(self, *command, options=(), env=None):
        shutil.rmtree(self.trace, ignore_errors=True)
        words = ("run", "--quiet", "-o", self.trace, *options, "--", *command)
        return self.bare(VIEWER, *words, env=self.env | (env or {}))

    def write(self, *options, trace=None, status=0):
        """Returns what gputrace said, on one line."""
        shutil.rmtree(self.out, ignore_errors=True)
        done = self.viewer("repro", trace or self.trace, "-o", self.out, *options, status=status)
        return " ".join(done.stderr.split())

    def source(self):
        return (self.out / "repro.c").read_text()

    def build(self, *variables):
        made = self.bare("make", "-s", "-C", self.out, *variables)
        self.assertEqual((made.returncode, made.stderr), (0, ""), self.source())

    def replay(self, *arguments, env=None, under=()):
        return self.bare(*under, self.out / "repro", *arguments, env=self.env | (env or {}))

    def reproduce(self, *options, trace=None, env=None):
        self.write(*options, trace=trace)
        self.build()
        return self.replay(env=env)

    def assert_ends(self, result, status, words):
        self.assertEqual(result.returncode, status, result.stdout + result.stderr + self.source())
        self.assertIn(words, result.stdout)
