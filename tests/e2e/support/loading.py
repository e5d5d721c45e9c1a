"""For tests that drive programs/loading/steps.cpp, whose calls each carry a tag."""

from support.harness import FAKES, PROGRAMS, TraceTest, named

LOADING = PROGRAMS / "loading"
HOST = LOADING / "host"
VENDOR = FAKES / "libvendor_cl.so"


def tags_of(calls):
    return [call["args"]["num_entries"] for call in named(calls, "clGetPlatformIDs")]


class LoadingTest(TraceTest):
    def assert_sees(self, tags, *command, **options):
        """The command is unharmed, and the trace has exactly the tagged calls, once each."""
        self.new_trace()
        result = self.unharmed(*command, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        calls = self.calls()
        self.assertEqual((tags_of(calls), len(calls)), (tags, len(tags)), result.stdout)
        return result

    def new_trace(self):
        """Keeps the runs of subtests apart."""
        self.trace = self.trace.with_name(self.trace.name + "+")
