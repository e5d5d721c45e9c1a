"""Shows that tools/api/check.py catches wrong lines, on small made-up libraries."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / "tools/api"


@dataclass(frozen=True)
class Fixture:
    """A library whose table is right."""

    name: str
    header_name: str
    header: str
    soname: str
    # Empty for a library with no symbol versions.
    symbol_version: str
    exports: str
    table: dict[str, str]


CUDNN = Fixture(
    "cudnn",
    "cudnn.h",
    """
    extern "C" {
    #define CUDNN_FAST (1u << 2)
    typedef enum { CUDNN_STATUS_SUCCESS, CUDNN_STATUS_BAD_PARAM = 2000 } cudnnStatus_t;
    typedef enum { CUDNN_MODE_A, CUDNN_MODE_B } cudnnMode_t;
    typedef struct cudnnContext *cudnnHandle_t;
    typedef struct cudnnTensor *cudnnTensor_t;
    typedef int cudnnPlan_t;
    typedef struct { float x, y; } pair_t;
    typedef struct { int id; union { void *p; char c[12]; } u; size_t bytes; int more; } perf_t;
    cudnnStatus_t cudnnCreate(cudnnHandle_t *handle);
    cudnnStatus_t cudnnRun(cudnnHandle_t handle, cudnnMode_t mode, unsigned flags, int rows,
                           int cols, const int *dims, double alpha, pair_t pair, size_t size);
    cudnnStatus_t cudnnFind(cudnnTensor_t tensor, int count, perf_t *results,
                            cudnnPlan_t plan, const char *name);
    }
    """,
    "libcudnn.so.9",
    "libcudnn.so.9",
    "cudnnCreate cudnnRun cudnnFind cudnnUndeclared",
    {
        "api": """\
library "cuDNN"  family(cuda) file(libcudnn) known_as(cudnn)
release 8 libcudnn.so.8
release 9 libcudnn.so.9
cudnnCreate(handle: out cudnnHandle_t) -> cudnnStatus  creates(handle)
cudnnRun(handle: cudnnHandle_t) -> cudnnStatus  in(..8) launches
cudnnRun(handle: cudnnHandle_t, mode: cudnnMode_t, flags: options, rows: i32, cols: i32, \
dims: i32[rows], alpha: f64, pair: pair_t, size: usize) -> cudnnStatus  in(9..) launches
cudnnFind(tensor: cudnnTensor_t, count: i32, results: out perf_t[count], plan: cudnnPlan_t, \
name: str) -> cudnnStatus
""",
        "types": """\
handle cudnnHandle_t
handle cudnnTensor_t
handle cudnnPlan_t: i32
status cudnnStatus: i32  in(..8)
  CUDNN_STATUS_BAD_PARAM = 3 "an argument is wrong"
status cudnnStatus: i32  in(9..)
  CUDNN_STATUS_SUCCESS = 0 "the call succeeded"
  CUDNN_STATUS_BAD_PARAM = 2000 "an argument is wrong"
enum cudnnMode_t: i32
  CUDNN_MODE_A = 0
  CUDNN_MODE_B = 1
flags options: u32
  CUDNN_FAST = 0x4
struct pair_t (x: f32, y: f32)
struct perf_t (id: i32, _u: u64[2], bytes: usize, more: i32)
""",
        "skipped": "# None.\n",
    },
)

DRIVER = Fixture(
    "cuda",
    "cuda.h",
    """
    extern "C" {
    #define CUDA_VERSION 13000
    int cuFree(unsigned address);
    int cuFree_v2(size_t address);
    int cuInterop(void);
    typedef int (*PFN_cuFree_v2000)(unsigned);
    typedef int (*PFN_cuFree_v3020)(size_t);
    }
    """,
    "libcuda.so.1",
    "",
    "cuFree cuFree_v2",
    {
        "api": """\
library "the driver"  family(cuda) file(libcuda) known_as(cuda)
cuFree(address: u32) -> i32  proc(cuFree, 2000)
cuFree_v2(address: usize) -> i32  as(cuFree) proc(cuFree, 3020)
""",
        "types": "",
        "skipped": "cuInterop  nobody calls it\n",
    },
)

OPENCL = Fixture(
    "opencl",
    "CL/cl.h",
    'extern "C" { int clFlush(void); int clFlushKHR(void); }',
    "libOpenCL.so.1",
    "OPENCL_1.0",
    "clFlush",
    {
        "api": """\
library "OpenCL"  family(opencl) file(libOpenCL) known_as(opencl)
clFlush() -> i32  node(OPENCL_1.0)
clFlushKHR() -> i32
""",
        "types": "",
        "skipped": "",
    },
)


def run_tool(tool: str, *arguments: str | Path) -> tuple[int, str]:
    command = [sys.executable, "-B", TOOLS / tool, *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout


class LibraryTest(unittest.TestCase):
    fixture: Fixture
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        fixture = cls.fixture
        (cls.folder / "CL").mkdir()
        (cls.folder / "cuda_runtime_api.h").touch()
        (cls.folder / fixture.header_name).write_text(fixture.header)
        command = ["clang", "-shared", "-xc", "-", "-o", "lib.so", f"-Wl,-soname,{fixture.soname}"]
        if fixture.symbol_version:
            (cls.folder / "versions").write_text(f"{fixture.symbol_version} {{ global: c*; }};")
            command.append("-Wl,--version-script=versions")
        source = "".join(f"void {name}(void) {{}}" for name in fixture.exports.split())
        subprocess.run(command, input=source, text=True, cwd=cls.folder, check=True)

    def check(self, right: str = "", wrong: str = "", *options: str) -> tuple[int, str]:
        """Runs the checker on the table with `wrong` in place of `right`."""
        self.assertTrue(any(right in text for text in self.fixture.table.values()))
        for suffix, text in self.fixture.table.items():
            (self.folder / f"{self.fixture.name}.{suffix}").write_text(text.replace(right, wrong))
        places = ("--tables", self.folder, "--include", self.folder)
        library = ("--library", self.folder / "lib.so")
        return run_tool("check.py", self.fixture.name, *places, *library, *options)

    def assert_caught(self, right: str, wrong: str, message: str) -> None:
        status, output = self.check(right, wrong)
        self.assertIn(message, output)
        self.assertEqual(status, 1)


class Signatures(LibraryTest):
    fixture = CUDNN

    def test_passes_a_right_table_and_prints_the_coverage(self) -> None:
        summary = "libcudnn.so.9: 3 of 3 public functions have a line (100.0%); 0 mismatches\n"
        meaning = "cudnn: the meaning of 4 lines has 0 mismatches\n"
        self.assertEqual(self.check(), (0, meaning + summary))

    def test_catches_a_missing_parameter(self) -> None:
        self.assert_caught(", size: usize", "", "cudnnRun: has 8 parameters, not 9")

    def test_catches_swapped_parameters_of_one_type(self) -> None:
        self.assert_caught("rows: i32, cols: i32", "cols: i32, rows: i32", "header has `rows`")

    def test_catches_an_integer_in_place_of_a_float(self) -> None:
        self.assert_caught("alpha: f64", "alpha: u64", "alpha: `u64` does not fit `double`")

    def test_catches_a_size_that_is_right_only_on_64_bit_targets(self) -> None:
        self.assert_caught("size: usize", "size: u64", "size: `u64` does not fit `size_t`")

    def test_catches_a_wrong_sign(self) -> None:
        self.assert_caught("cols: i32", "cols: u32", "wrong sign")

    def test_catches_a_constant_operand_that_is_written(self) -> None:
        self.assert_caught("in(9..) launches", "in(9..) launches writes(dims)", "dims: is written")

    def test_catches_an_operand_that_is_not_constant_and_only_read(self) -> None:
        launch = "str) -> cudnnStatus  launches reads(results)"
        self.assert_caught("str) -> cudnnStatus", launch, "results: is only read")

    def test_catches_a_wrong_result(self) -> None:
        self.assert_caught("str) -> cudnnStatus", "str) -> void", "cudnnFind: result:")

    def test_catches_a_wrong_element_size(self) -> None:
        self.assert_caught("i32[rows]", "i64[rows]", "dims: `i64` does not fit `int`")

    def test_catches_following_a_value(self) -> None:
        self.assert_caught("cols: i32", "cols: in i32", "not a pointer")

    def test_catches_an_output_that_is_const(self) -> None:
        self.assert_caught("dims: i32", "dims: out i32", "makes it const")

    def test_catches_a_wrong_handle(self) -> None:
        self.assert_caught(
            "tensor: cudnnTensor_t", "tensor: cudnnHandle_t", "is not `cudnnTensor_t`"
        )

    def test_catches_a_pointer_in_place_of_a_handle_that_is_an_int(self) -> None:
        self.assert_caught("cudnnPlan_t: i32", "cudnnPlan_t", "plan: `cudnnPlan_t` does not fit")

    def test_catches_a_wrong_enum(self) -> None:
        self.assert_caught("mode: cudnnMode_t", "mode: cudnnStatus", "is not `cudnnMode_t`")

    def test_catches_an_unknown_type(self) -> None:
        self.assert_caught("pair: pair_t", "pair: pear_t", "no type is called `pear_t`")

    def test_catches_a_length_that_is_not_a_parameter(self) -> None:
        self.assert_caught("i32[rows]", "i32[n]", "its length `n` is not a parameter")

    def test_catches_an_annotation_about_no_parameter(self) -> None:
        self.assert_caught("creates(handle)", "creates(object)", "`object` is not a parameter")

    def test_catches_a_misplaced_field(self) -> None:
        self.assert_caught("u64[2]", "u64[1]", "perf_t.bytes: is at offset 16, not 24")

    def test_catches_a_short_struct(self) -> None:
        self.assert_caught(", more: i32)", ")", "`perf_t` has 32 bytes, not 40")

    def test_catches_an_array_of_prefixes(self) -> None:
        self.assert_caught(", more: i32)", ")  prefix", "its whole size is needed")

    def test_catches_a_struct_that_would_travel_in_other_registers(self) -> None:
        self.assert_caught("(x: f32, y: f32)", "(_both: u32[2])", "other registers")

    def test_catches_a_wrong_value(self) -> None:
        self.assert_caught("CUDNN_MODE_B = 1", "CUDNN_MODE_B = 2", "CUDNN_MODE_B is 2, not 1")

    def test_catches_a_misspelt_value(self) -> None:
        self.assert_caught("CUDNN_MODE_B", "CUDNN_MOOD_B", "which calls 1 CUDNN_MODE_B")

    def test_catches_a_wrong_flag(self) -> None:
        self.assert_caught("0x4", "0x2", "CUDNN_FAST is 2, not 4")

    def test_catches_a_missing_status(self) -> None:
        self.assert_caught("  CUDNN_STATUS_SUCCESS", "# ", "CUDNN_STATUS_SUCCESS = 0 is missing")

    def test_catches_overlapping_releases(self) -> None:
        self.assert_caught("cudnnStatus  in(..8)", "cudnnStatus", "cudnnRun: has 2 lines")

    def test_catches_low_coverage(self) -> None:
        self.assert_caught("cudnnFind(", "# (", "under 98%; these have no line: cudnnFind")

    def test_refuses_a_library_of_another_release(self) -> None:
        status, output = self.check("", "", "--release", "8")
        self.assertIn("is libcudnn.so.9, but that release is libcudnn.so.8", output)
        self.assertEqual(status, 2)

    def test_refuses_a_line_that_it_cannot_read(self) -> None:
        status, output = self.check("handle: out", "handle out")
        self.assertIn("cannot read `handle out cudnnHandle_t`", output)
        self.assertEqual(status, 2)

    def test_skips_when_the_headers_are_absent(self) -> None:
        status, output = run_tool("check.py", "cudnn", "--include", self.folder / "nowhere")
        self.assertIn("cudnn.h is not in", output)
        self.assertEqual(status, 77)

    def test_fails_on_a_wrong_meaning_even_when_the_headers_are_absent(self) -> None:
        self.check("creates(handle)", "makes(handle)")
        places = ("--tables", self.folder, "--include", self.folder / "nowhere")
        status, output = run_tool("check.py", "cudnn", *places)
        self.assertIn("`makes` is not an annotation", output)
        self.assertEqual(status, 1)

    def test_drafts_a_line(self) -> None:
        self.assertEqual(
            run_tool("draft.py", "cudnn", "cudnnCreate", "--include", self.folder),
            (0, "cudnnCreate(handle: out cudnnHandle_t) -> cudnnStatus\n"),
        )


class Driver(LibraryTest):
    fixture = DRIVER

    def test_passes_a_right_table(self) -> None:
        self.assertEqual(self.check()[0], 0)

    def test_catches_a_wrong_version(self) -> None:
        self.assert_caught("3020", "2000", "cuFree_v2: should have proc(cuFree, 3020)")

    def test_catches_a_missing_proc(self) -> None:
        self.assert_caught("  proc(cuFree, 2000)", "", "cuFree: should have proc(cuFree, 2000)")

    def test_catches_a_function_with_neither_line_nor_reason(self) -> None:
        self.assert_caught("cuInterop ", "# ", "cuInterop: has no line, and no entry")

    def test_catches_a_skipped_function_that_has_a_line(self) -> None:
        self.assert_caught("cuInterop ", "cuFree ", "cuFree: is listed as skipped, but has a line")

    def test_catches_a_skipped_function_that_does_not_exist(self) -> None:
        self.assert_caught("cuInterop ", "cuGone ", "cuGone: is listed as skipped, but is not")


class OpenCl(LibraryTest):
    fixture = OPENCL

    def test_passes_a_right_table(self) -> None:
        self.assertEqual(self.check()[0], 0)

    def test_catches_a_wrong_node(self) -> None:
        self.assert_caught("OPENCL_1.0", "OPENCL_1.2", "is exported under `OPENCL_1.0`")

    def test_catches_a_node_on_an_extension(self) -> None:
        self.assert_caught("KHR() -> i32", "KHR() -> i32  node(OPENCL_1.0)", "`no version`")


if __name__ == "__main__":
    if missing := [tool for tool in ("clang", "nm", "readelf") if not shutil.which(tool)]:
        print(f"skipped: {', '.join(missing)} not installed")
        sys.exit(77)
    unittest.main()
