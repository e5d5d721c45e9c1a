"""What the recorder keeps for the viewer to judge: retries, variables, loads and exceptions."""

import json
import struct
import zipfile

from support.harness import FAKES, SOURCE, VIEWER, named
from support.pythons import DEBIAN_PYTHON, SCRIPTS, PythonTest, line_marked
from support.trace_bytes import DICTIONARY, FACT, TEXT, chunks

SCRIPT = SCRIPTS / "evidence.py"
PACKAGE = {"PYTHONPATH": SOURCE / "python", "PYTHONDONTWRITEBYTECODE": 1, "GPUTRACE_VIEWER": VIEWER}
CELLS = 3
GROUP_END = object()


def decode(data, texts):
    """The values of a record, as docs/trace-format.md describes them."""
    rest = bytearray(data)

    def take(count):
        taken = bytes(rest[:count])
        del rest[:count]
        return taken

    def group():
        return {key: value() for key in iter(value, GROUP_END)}

    def value():
        (marker,) = take(1)
        if marker < 0x90:
            return marker if marker < 0x80 else int.from_bytes(take(marker - 0x80), "little")
        return {
            0xA0: lambda: None,
            0xA4: lambda: take(value()).decode(errors="replace"),
            0xA5: lambda: texts[value()],
            0xA7: lambda: [value() for _ in range(value())],
            0xA9: group,
            0xAA: lambda: GROUP_END,
        }[marker]()

    while rest:
        yield value()


def records(file):
    for kind, cell_bytes, at, end in chunks(file):
        while kind in (DICTIONARY, CELLS) and at + 3 <= end:
            tag, length = struct.unpack_from("<BH", file, at)
            if tag == 0 and kind == DICTIONARY:
                break
            yield tag, file[at + 3 : at + 3 + length]
            at += cell_bytes or 3 + length


def facts_in(file, topic):
    texts = dict(list(decode(data, {}))[:2] for tag, data in records(file) if tag == TEXT)
    facts = [decode(data, texts) for tag, data in records(file) if tag == FACT]
    return [dict(zip(fact, fact, strict=True)) for fact in facts if next(fact) == topic]


def python_lines(fact):
    return [tuple(frame[:3]) for frame in fact["stack"] if isinstance(frame, list)]


class EvidenceTest(PythonTest):
    def play(self, scenario, status=0, **variables):
        result = self.traced(DEBIAN_PYTHON, SCRIPT, scenario, env={**PACKAGE, **variables})
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def facts(self, topic):
        files = self.trace.glob("*.gputrace")
        return [fact for file in files for fact in facts_in(file.read_bytes(), topic)]


class SuccessesAfterAFailure(EvidenceTest):
    def kept_sizes(self, scenario, function="clCreateBuffer"):
        self.play(scenario, GPUTRACE_MAX_SIZE="1M")
        calls = self.calls()
        self.assertLess(len(named(calls, "clGetContextInfo")), 100_000)
        return [call["args"]["size"] for call in named(calls, function) if call["status"] == 0]

    def test_a_retry_by_another_function_is_kept(self):
        sizes = self.kept_sizes("retries_by_another_function", "clCreateBufferWithProperties")
        self.assertEqual(sizes, [64])

    def test_each_failure_of_a_run_keeps_its_success_when_another_fails_again(self):
        self.assertEqual(self.kept_sizes("backs_off"), [1, 2])

    def test_a_site_that_fails_again_replaces_its_successes(self):
        self.assertEqual(self.kept_sizes("fails_again"), [2000])

    def test_only_24_sites_are_kept(self):
        sizes = self.kept_sizes("succeeds_at_many_sites")
        self.assertEqual(sizes, list(range(1, len(sizes) + 1)))
        self.assertEqual(len(sizes) + len(named(self.calls(), "clReleaseMemObject")), 24)

    def test_only_the_next_4096_calls_of_the_same_thread_are_watched(self):
        self.assertEqual(self.kept_sizes("succeeds_late_and_elsewhere"), [2])


class Variables(EvidenceTest):
    def values(self, name):
        return [fact["value"] for fact in self.facts("variable") if fact["name"] == name]

    def test_each_is_recorded_as_its_library_read_it(self):
        self.need(FAKES / "driver/libcuda.so.1", "the stand-in driver needs CUDA's headers")
        path = f"{FAKES}/driver:{FAKES}/runtime/13.0"
        self.play("sets_cuda_variables_late", LD_LIBRARY_PATH=path, CUDA_DEVICE_ORDER="PCI_BUS_ID")
        self.assertEqual(self.values("CUDA_LAUNCH_BLOCKING"), ["1"])
        self.assertEqual(self.values("CUDA_DEVICE_ORDER"), ["PCI_BUS_ID", None])
        self.assertEqual(self.values("POCL_MEMORY_LIMIT"), ["1"])
        self.assertEqual(self.values("LD_LIBRARY_PATH"), [path])

    def test_a_new_folder_of_vendors_is_listed(self):
        (self.folder / "absent.icd").write_text("libabsent.so\n")
        self.play("hides_opencl_vendors")
        self.assertEqual(self.values("OCL_ICD_VENDORS"), [str(self.folder)])
        self.assertEqual(self.facts("opencl_vendor")[-1]["library"], "libabsent.so")


class Loads(EvidenceTest):
    def test_an_attempt_has_its_thread_and_its_stack(self):
        thread = int(self.play("wants_a_library").stdout)
        (attempt,) = [fact for fact in self.facts("load") if "error" not in fact]
        self.assertEqual(attempt["system_thread"], thread)
        self.assertEqual(attempt["stack"][0], attempt["module"])
        line = line_marked(SCRIPT.name, "load")
        self.assertIn((str(SCRIPT), "wants_a_library", line), python_lines(attempt))


class Exceptions(EvidenceTest):
    def test_the_latest_one_printed_is_kept_and_is_no_ending(self):
        for scenario in ("prints_an_exception", "prints_a_traceback"):
            with self.subTest(scenario):
                self.start_new_trace()
                self.assertRegex(self.play(scenario, HOME="/home/ada").stdout, "running\n$")
                (raised,) = self.facts("raised")
                self.assertEqual(
                    raised["exception"],
                    {
                        "language": "python",
                        "type": "RuntimeError",
                        "text": "no buffer 199\nfor /home/ada/x",
                        "cause": "KeyError: -61",
                        "uncaught": 0,
                    },
                )
                line = line_marked(SCRIPT.name, "raise")
                self.assertEqual(python_lines(raised), [(str(SCRIPT), "catch", line)])
                self.assertIsNone(self.report()["ending"].get("exception"))

    def test_one_that_is_not_shown_is_not_kept(self):
        self.play("hides_an_exception")
        self.assertEqual(self.facts("raised"), [])

    def test_an_ending_still_has_its_own(self):
        self.play("dies_after_the_import", status=1)
        self.assertEqual(self.report()["ending"]["exception"]["type"], "ValueError")

    def test_sharing_redacts_it(self):
        self.play("prints_an_exception", HOME="/home/lovelace")
        self.viewer("share", self.trace, "-o", "shared.zip")
        with zipfile.ZipFile(self.folder / "shared.zip") as archive:
            (name,) = [name for name in archive.namelist() if name.endswith(".gputrace")]
            (raised,) = facts_in(archive.read(name), "raised")
        self.assertIn("no buffer 199", raised["exception"]["text"])
        self.assertNotIn("lovelace", raised["exception"]["text"])

    def run_cells(self, *cells):
        for module in ("pyopencl", "ipykernel", "jupyter_client"):
            self.need_module(module)
        self.start_new_trace()
        env = {**PACKAGE, "JUPYTER_DATA_DIR": self.folder, "IPYTHONDIR": self.folder}
        env["GPUTRACE_OUTPUT"] = self.trace
        self.bare(DEBIAN_PYTHON, "-m", "gputrace.kernel", "install", env=env, check=True)
        start = "import pyopencl as cl; context = cl.Context(cl.get_platforms()[0].get_devices())"
        client = (DEBIAN_PYTHON, SCRIPTS / "notebook_client.py", "gputrace")
        self.bare(*client, env=env, input=json.dumps([start, *cells]), check=True)
        (raised,) = self.facts("raised")
        return raised

    def test_a_kernel_records_what_a_cell_shows_with_no_import(self):
        fail = "cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 50)"
        caught = f"try:\n  {fail}\nexcept cl.Error as error:\n  print(error)"
        for cell, uncaught in ((f"size = 0\n{fail}", 1), (caught, 0)):
            with self.subTest(uncaught=uncaught):
                raised = self.run_cells("1 / 0", cell, "print('later')")
                self.assertEqual(raised["exception"]["type"], "pyopencl._cl.LogicError")
                self.assertIn("INVALID_BUFFER_SIZE", raised["exception"]["text"])
                self.assertEqual(raised["exception"]["uncaught"], uncaught)
                self.assertEqual(python_lines(raised)[0][1:], ("<module>", 2))
