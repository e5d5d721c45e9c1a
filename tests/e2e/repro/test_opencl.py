"""Reproducers of OpenCL's failures, built and run on real drivers."""

import re
import shutil
import signal
import zipfile

from support.drivers import DRIVERS
from support.harness import EXAMPLES, FAKES, PROGRAMS, marked_line
from support.reproducers import ReproTest

FAULTS = PROGRAMS / "opencl_faults"
LAYER = {"OPENCL_LAYERS": FAKES / "libfailing_layer.so"}


class Refusals(ReproTest):
    def test_a_failure_after_100000_calls_is_a_screenful(self):
        self.record(self.need_opencl(EXAMPLES / "cl_ignored_buffer"))
        result = self.reproduce()
        self.assert_ends(result, 1, "clCreateBuffer returned CL_INVALID_BUFFER_SIZE (-61)")
        self.assertLess(self.source().count("\n"), 25)
        self.assertIn("CL_MEM_READ_WRITE, 0, NULL", self.source())
        line = marked_line("examples/cl_ignored_buffer.cpp")
        self.assertIn(f"cl_ignored_buffer.cpp:{line} in allocate_result", self.source())

    def test_variables_and_files_are_named_after_their_use(self):
        self.record(self.need_opencl(EXAMPLES / "cl_work_group"))
        self.assert_ends(self.reproduce(), 1, "CL_INVALID_WORK_GROUP_SIZE")
        self.assertIn(
            "clSetKernelArg(brighten_kernel, 0, sizeof image_buffer, &image_buffer)", self.source()
        )
        self.assertIn("__kernel void brighten", (self.out / "brighten.cl").read_text())

    def test_clblasts_kernel_is_refused_only_by_the_driver_that_refused_it(self):
        small = LAYER | {"KERNEL_GROUP_LIMIT": 32}
        self.record(self.need_opencl(EXAMPLES / "clblast_kernel"), env=small)
        self.assert_ends(
            self.reproduce(env=small), 1, "CL_INVALID_WORK_GROUP_SIZE (-54), as it did"
        )
        self.assert_ends(self.replay(), 0, "succeeded here")

    def test_a_status_that_no_header_names(self):
        for status in (-9999, -12345):
            refusing = LAYER | {"FAIL_FUNCTION": "clCreateKernel", "FAIL_STATUS": status}
            self.record(self.need_opencl(EXAMPLES / "cl_work_group"), env=refusing)
            self.assert_ends(self.reproduce(env=refusing), 1, f"({status}), as it did")

    def test_a_query_for_binaries_is_given_room_for_them(self):
        refusing = LAYER | {"FAIL_FUNCTION": "clGetProgramInfo", "FAIL_NTH": 6}
        self.record(self.need_opencl(EXAMPLES / "clblast_kernel"), env=refusing)
        self.assert_ends(self.reproduce(), 0, "clGetProgramInfo succeeded here")
        self.assertIn("CL_PROGRAM_BINARIES", self.source())

    def test_a_failed_build_prints_its_log(self):
        self.record(self.need_opencl(FAULTS), "syntax")
        self.assert_ends(self.reproduce(), 1, "undeclared identifier 'cuont'")

    def test_a_failure_on_the_way_is_not_taken_for_the_one_that_was_traced(self):
        self.record(self.need_opencl(EXAMPLES / "cl_work_group"))
        result = self.reproduce(env=LAYER | {"FAIL_FUNCTION": "clCreateKernel"})
        self.assert_ends(result, 0, "Nothing was tested")

    def test_a_kernel_that_crashes_takes_the_reproducer_with_it(self):
        traced = self.record(self.need_opencl(FAULTS), "kernel_wild")
        self.assertEqual(traced.returncode, -signal.SIGSEGV)
        self.assert_ends(self.reproduce(), -signal.SIGSEGV, "clEnqueueNDRangeKernel")


class OtherDrivers(ReproTest):
    def setUp(self):
        super().setUp()
        self.record(self.need_opencl(FAULTS), "group_zero", env=self.driver("intel"))
        self.write()
        self.build()

    def driver(self, name):
        self.need(DRIVERS[name].icd, f"tests/fetch_opencl has not installed {name}")
        return DRIVERS[name].env

    def test_its_arguments_choose_the_platform_and_the_device(self):
        vendors = self.folder / "vendors"
        vendors.mkdir()
        for name in ("intel", "pocl3"):
            shutil.copy(DRIVERS[name].icd, vendors)
        both = self.driver("intel") | {"OCL_ICD_VENDORS": vendors}
        self.assert_ends(self.replay(env=both), 1, "as it did in the trace")
        self.assert_ends(self.replay("portable", "0", env=both), 0, "succeeded here")
        absent = self.replay("portable", "7", env=both)
        self.assertEqual(absent.returncode, 2)
        self.assertRegex(absent.stderr, r"There is no device 7. Choose from:\n  0  \w")

    def test_it_runs_under_oclgrind(self):
        self.need(shutil.which("oclgrind"), "Oclgrind is not installed")
        self.record(FAULTS, "kernel_wild")
        self.write()
        self.build()
        self.assertIn("Invalid write", self.replay(under=["oclgrind"]).stderr)


class FromAZip(ReproTest):
    def share(self, *options):
        return self.viewer("share", self.trace, "-o", "shared.zip", "--force", *options).stderr

    def test_it_needs_nothing_of_the_senders_machine(self):
        program = shutil.copy(self.need_opencl(EXAMPLES / "cl_work_group"), self.folder)
        self.record(program)
        self.share("--keep-source")
        shutil.rmtree(self.trace)
        (self.folder / "cl_work_group").unlink()
        self.assert_ends(self.reproduce(trace="shared.zip"), 1, "CL_INVALID_WORK_GROUP_SIZE")
        self.assertIn("cl_work_group.cpp:", self.source())

    def test_share_includes_it_on_request(self):
        self.record(self.need_opencl(EXAMPLES / "cl_work_group"))
        self.assertNotIn("no working reproducer", self.share("--repro", "--keep-source"))
        zipfile.ZipFile(self.folder / "shared.zip").extractall(self.folder / "unpacked")
        self.out = self.folder / "unpacked/repro"
        self.build()
        self.assert_ends(self.replay(), 1, "CL_INVALID_WORK_GROUP_SIZE")
        self.assertEqual(self.report(trace="shared.zip")["verdict"], "fault")

    def test_withheld_source_is_named_with_its_flag_and_nothing_builds(self):
        self.record(self.need_opencl(EXAMPLES / "cl_work_group"))
        self.assertRegex(self.share("--repro"), r"no working reproducer.*--keep-source")
        with zipfile.ZipFile(self.folder / "shared.zip") as archive:
            self.assertFalse(any(b"0.25f" in archive.read(name) for name in archive.namelist()))
        self.assertRegex(self.write(trace="shared.zip", status=1), "missing: .*share --keep-source")
        made = self.bare("make", "-C", self.out)
        self.assertNotEqual(made.returncode, 0)
        self.assertIn("--keep-source", made.stderr)

    def test_a_failure_that_needs_no_source_works_from_the_usual_zip(self):
        self.record(self.need_opencl(FAULTS), "read_past_end")
        self.share()
        self.assert_ends(self.reproduce(trace="shared.zip"), 1, "CL_INVALID_VALUE")


class BadInput(ReproTest):
    def test_a_healthy_run_is_sent_to_until(self):
        self.record(self.need_opencl(EXAMPLES / "cl_healthy"))
        self.assertRegex(self.write(status=2), "no GPU fault.*--until")
        self.assertIn("has no call 99999", self.write("--until", "99999", status=2))
        self.assertIn("names no call", self.write("--until", "soon", status=2))
        self.assertFalse(self.out.exists())

    def test_no_file_is_replaced_and_no_link_is_followed(self):
        self.record(self.need_opencl(EXAMPLES / "cl_work_group"))
        self.out.mkdir()
        (self.out / "Makefile").symlink_to(self.folder / "elsewhere")
        refused = self.viewer("repro", self.trace, "-o", self.out, status=2)
        self.assertIn("Makefile: it already exists", refused.stderr)
        self.assertEqual([path.name for path in self.out.iterdir()], ["Makefile"])
        self.assertFalse((self.folder / "elsewhere").exists())


class HostileText(ReproTest):
    ATTACKS = (
        '"); system("touch pwned"); //',
        '*/ system("touch pwned"); /*',
        '\n#include "/dev/null"\nsystem("touch pwned");',
        '??/\\\\"\\\n??/',
        "$(shell touch pwned) `touch pwned`\n\ttouch pwned",
        "../../pwned %n%s \x1b[31m\r\u202e",
    )

    def assert_inert(self):
        for path in self.out.iterdir():
            self.assertRegex(path.name, r"^(Makefile|repro|[a-z][\w-]*\.\w+)$")
        self.assertRegex(self.source(), r"\A[ -~\n]*\Z")
        self.assertNotIn(
            "pwned", (self.out / "Makefile").read_text() + (self.out / "repro.h").read_text()
        )
        self.assertNotIn("system", self.bare("nm", "-u", self.out / "repro").stdout)
        self.assertEqual(list(self.folder.rglob("*pwned")), [])

    def test_names_options_and_sources_arrive_as_they_were_and_do_nothing(self):
        original = self.need_opencl(PROGRAMS / "sharing/indiscreet")
        fine = "kernel void scale(global int* out) {}\n"
        for attack in self.ATTACKS:
            program = shutil.copy(original, self.folder / (attack.replace("/", "") + "-"))
            for parameter, texts in (
                ("options", {"SOURCE": fine + attack, "OPTIONS": "-bad" + attack}),
                ("kernel_name", {"SOURCE": fine, "KERNEL": attack}),
            ):
                with self.subTest(attack=attack, parameter=parameter):
                    self.record(program, env=texts | {"POCL_PLANTED": attack})
                    traced = self.report()["culprit"]
                    self.assertEqual(self.reproduce().returncode, 1)
                    self.assert_inert()
                    (kernels,) = self.out.glob("*.cl")
                    self.assertEqual(kernels.read_bytes(), texts["SOURCE"].encode())
                    self.record(self.out / "repro")
                    again = self.report()["culprit"]
                    self.assertEqual(again["args"][parameter], traced["args"][parameter])

    def test_a_platforms_name(self):
        for attack in self.ATTACKS:
            odd = {"OPENCL_LAYERS": FAKES / "libodd_layer.so", "ODD_PLATFORM": attack}
            self.record(self.need_opencl(FAULTS), "buffer_zero", env=odd)
            self.assert_ends(self.reproduce(), 1, "CL_INVALID_BUFFER_SIZE")
            self.assert_inert()
            self.assertTrue(re.search(r'pick_platform\(".+"\)', self.source()))
