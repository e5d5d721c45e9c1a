"""The programs of tests/programs/recording, and ways to check what they leave."""

from pathlib import Path

from support.harness import PROGRAMS, TraceTest, named

FOLDER = PROGRAMS / "recording"
SOURCES = Path("tests/programs/recording")


def tags(calls):
    """The tags of the calls that tagged_call made."""
    return [call["args"]["param_value_size"] for call in named(calls, "clGetPlatformInfo")]


class ScenarioTest(TraceTest):
    """Runs scenarios on the stand-in vendor library, unless a subclass says otherwise."""

    def setUp(self):
        super().setUp()
        self.program = self.need(FOLDER / "on_vendor", "the OpenCL headers are not installed")

    def play(self, *scenario, status=0, **options):
        """Runs a scenario untraced and traced, and insists that both end with `status`."""
        result = self.unharmed(self.program, *scenario, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def assert_ending(self, **expected):
        ending = self.report()["ending"]
        self.assertEqual({key: ending.get(key) for key in expected}, expected)
        return ending


class OnPocl:
    """Its LLVM installs crash handlers and a signal stack of its own."""

    def setUp(self):
        super().setUp()
        self.program = self.need_opencl(FOLDER / "on_pocl")


class On32Bits:
    def setUp(self):
        super().setUp()
        self.program = self.need(FOLDER / "on_vendor_32", "g++-multilib is not installed")

    def traced(self, *command, env=None, **options):
        preload = {"LD_PRELOAD": FOLDER / "32" / "libgputrace.so"}
        return super().traced(*command, env={**preload, **(env or {})}, **options)
