"""gputrace doctor, on real binaries and libraries. NVIDIA's driver is the stand-in."""

import json
import random
import re
import shutil
import struct
from pathlib import Path

from support.harness import EXAMPLES, FAKES, PROGRAMS, VIEWER
from support.installs import (
    DRIVER,
    FORUM_THREADS,
    NO_TOOLKIT,
    InstallTest,
    library,
    runtime,
    search_path,
)

KERNELS = PROGRAMS / "doctor" / "libkernels.so"  # sm_80, sm_90a and compute_100
BROKEN = PROGRAMS / "doctor" / "broken"
POCL = Path("/etc/OpenCL/vendors/pocl.icd")


class DoctorTest(InstallTest):
    def doctor(self, *arguments, env=None, status=0):
        """Without OpenCL unless a test asks for it, as PoCL is slow to start."""
        env = {"OCL_ICD_VENDORS": self.install("vendors"), **(env or {})}
        return self.viewer("doctor", *arguments, env=env, status=status)

    def examine(self, *arguments, env=None):
        return json.loads(self.doctor("--format", "json", *arguments, env=env).stdout)

    def file(self, *arguments, env=None):
        (file,) = self.examine(*arguments, env=env)["files"]
        return file

    def text(self, *arguments, env=None):
        return re.sub(r"\s+", " ", self.doctor(*arguments, env=env).stdout)

    def assert_problem(self, subject, rule, *phrases):
        self.assertEqual([problem["rule"] for problem in subject["problems"]][:1], [rule])
        self.assert_says(" ".join(problem["message"] for problem in subject["problems"]), *phrases)
        self.viewer("explain", rule)


class Machine(DoctorTest):
    def test_lists_the_driver_and_each_device_with_its_limits(self):
        driver, settings = self.driver("550.54.14", 12040, devices=2, capability="7.5")
        env = {**settings, **search_path(driver)}
        cuda = self.examine(env=env)["cuda"]
        self.assertEqual((cuda["path"], cuda["level"]), (f"{driver}/libcuda.so.550.54.14", "12.4"))
        limits = [(each["major"], each["minor"], each["max_grid_y"]) for each in cuda["devices"]]
        self.assertEqual(limits, [(7, 5, 65535)] * 2)
        self.assert_says(
            self.text(env=env), "device 1: Stand-in GPU, compute capability 7.5", "1,024 threads"
        )

    def test_pocls_limits_are_those_that_clinfo_gives(self):
        self.need_opencl(self.need(shutil.which("clinfo"), "clinfo is not installed"))
        env = {"OCL_ICD_VENDORS": self.install("vendors", POCL), "POCL_MAX_WORK_GROUP_SIZE": 128}
        raw = self.bare("clinfo", "--raw", env=env).stdout
        said = dict(re.findall(r"CL_DEVICE_(\w+) +(.*)", raw))
        (device,) = self.examine(env=env)["opencl"][0]["devices"]
        self.assertEqual(
            [device["name"], device["max_work_group_size"], device["local_memory_bytes"]],
            [said["NAME"], 128, int(said["LOCAL_MEM_SIZE"])],
        )

    def test_a_boards_libopencl_that_is_the_driver_itself(self):
        shutil.copy(self.need_opencl(FAKES / "libvendor_cl.so"), self.folder / "libOpenCL.so.1")
        (vendor,) = self.examine(env=search_path(self.folder))["opencl"]
        self.assertEqual((vendor["trouble"], len(vendor["devices"])), (None, 1))

    def test_lists_every_copy_and_marks_the_one_that_would_load(self):
        first, second = (
            self.install(each, library(each)) for each in ("cublas-10.2.2.89", "cublas-10.2.1.243")
        )
        wheel = self.install("venv/lib/python3.9/site-packages/nvidia/cublas/lib", first)
        env = {**search_path(first, second), "VIRTUAL_ENV": self.folder / "venv"}
        copies = [
            each
            for each in self.examine(env=env)["libraries"]
            if each["soname"] == "libcublas.so.10"
        ]
        self.assertEqual(
            [
                (Path(each["path"]).parent, each["would_load"])
                for each in copies
                if str(self.folder) in each["path"]
            ],
            [(first, True), (second, False), (wheel, False)],
        )

    def test_survives_a_driver_that_crashes_hangs_or_exits(self):
        vendors = self.install("vendors", self.need_opencl(POCL))
        (vendors / "broken.icd").write_text(f"{BROKEN}/libcuda.so.1\n")
        troubles = {"crash": "crashed with SIGSEGV", "exit": "ended the process", "hang": "hung"}
        for how, trouble in troubles.items():
            with self.subTest(how):
                wait = ["--timeout", 1] if how == "hang" else ["--timeout", 300]
                found = self.examine(*wait, env={"BROKEN_BY": how, **search_path(BROKEN)})
                self.assert_problem(found, "cuda-driver-did-not-start", trouble, "in cuInit")
                self.assertEqual(found["cuda"]["level"], "12.4")
                broken, pocl = found["opencl"]
                self.assert_says(broken["trouble"], trouble, "in clGetPlatformIDs")
                if how != "hang":  # On a busy machine, PoCL may miss so short a limit too.
                    self.assertEqual(len(pocl["devices"]), 1)

    def test_names_nvidias_real_stub(self):
        stub = self.need(PROGRAMS / "cuda_entry" / "stub", "the toolkit has no stub libcuda")
        self.assert_problem(
            self.examine(env=search_path(stub)), "cuda-stub-driver", "/stubs/libcuda.so"
        )
        self.doctor("--check", env=search_path(stub), status=1)

    def test_names_a_vendor_whose_library_is_gone(self):
        (self.install("vendors") / "gone.icd").write_text("libgone\x1b[2J.so.1\n")
        self.assert_problem(
            self.examine(env=search_path(DRIVER)), "cl-driver-not-loaded", "gone.icd"
        )
        self.assertNotIn("\x1b", self.doctor().stdout)

    def test_finds_cudnns_parts_mixed(self):
        cuda = self.install("cuda", library("cudnn-8.2.1"), library("cudnn_ops_infer-8.5.0"))
        self.assert_problem(
            self.examine(env=search_path(cuda, DRIVER)), "mixed-cudnn-parts", "8.2.1", "8.5.0"
        )


class Files(DoctorTest):
    def setUp(self):
        super().setUp()
        self.need(KERNELS, NO_TOOLKIT)

    def test_lists_targets_as_nvcc_spells_them(self):
        (code,) = self.file(KERNELS)["gpu_code"]
        self.assertEqual((code["cubin"], code["ptx"]), (["sm_80", "sm_90a"], ["compute_100"]))
        self.assert_says(
            self.text(KERNELS), "cubin sm_80 sm_90a; PTX compute_100", "may load: libcuda.so.1"
        )

    def test_judges_each_gpu_that_is_named(self):
        expected = {
            "7.5": "no",
            "8.6": "yes",
            "8.7": "unknown",
            "9.0": "yes",
            "12.0": "yes",
            "9.9": "unknown",
        }
        verdicts = self.file(KERNELS, *(f"--gpu={gpu}" for gpu in expected))["verdicts"]
        self.assertEqual({each["capability"]: each["can_run"] for each in verdicts}, expected)
        self.assertIn("arch=compute_75,code=sm_75", verdicts[0]["help"])
        self.doctor("--check", "--gpu", "sm_86", KERNELS)
        self.doctor("--check", "--gpu", "7.5", KERNELS, status=1)

    def test_judges_this_machines_gpu_and_driver(self):
        for capability, level, answer, phrase in (
            ("8.6", 13000, "yes", "sm_80"),
            ("7.5", 13000, "no", "has only"),
            ("8.6", 12080, "no", "cuda-driver-too-old"),
        ):
            env = {
                "FAKE_CUDA_CAPABILITY": capability,
                "FAKE_CUDA_DRIVER_VERSION": level,
                **search_path(DRIVER),
            }
            (verdict,) = self.file(KERNELS, env=env)["verdicts"]
            self.assertEqual(verdict["can_run"], answer)
            self.assertIn(phrase, verdict["why"])

    def test_the_real_cudnn_9_has_dropped_pascal(self):
        (verdict,) = self.file("--gpu", "6.1", self.need(EXAMPLES / "cudnn_create", NO_TOOLKIT))[
            "verdicts"
        ]
        self.assertEqual(verdict["can_run"], "no")

    def test_sets_the_libraries_needed_beside_those_installed(self):
        newer = self.install("newer", runtime("11.0"), library("cudnn-8.2.1"))
        file = self.file(
            self.need(FORUM_THREADS / "needs_10_1", NO_TOOLKIT), env=search_path(newer, DRIVER)
        )
        self.assert_problem(
            file,
            "library-wrong-version",
            "libcudart.so.10.1",
            "libcudnn.so.7",
            newer / "libcudnn.so.8.2.1",
        )

    def test_finds_the_files_that_the_real_loader_finds(self):
        bundle = self.install(
            "bundle", FORUM_THREADS / "matlab", runtime("8.0"), library("cudnn-5.1.10")
        )
        (self.folder / "link").symlink_to(bundle / "matlab")
        env = search_path(runtime("8.0"), runtime("13.0"))
        programs = [
            self.folder / "link",
            EXAMPLES / "darknet_cublas",
            VIEWER,
            *filter(None, [shutil.which("ffmpeg")]),
        ]
        for program in programs:
            with self.subTest(program):
                listed = self.bare(program, env={**env, "LD_TRACE_LOADED_OBJECTS": 1}).stdout
                real = {str(Path(path).resolve()) for path in re.findall(r"(/\S+) \(0x", listed)}
                self.assertEqual(
                    {each["path"] for each in self.file(program, env=env)["needs"]}, real
                )

    def test_an_opencl_program_needs_a_vendor(self):
        program = self.need_opencl(EXAMPLES / "cl_healthy")
        self.assert_problem(self.file(program), "cl-no-platform")
        self.install("vendors", POCL)
        self.doctor("--check", program)

    def test_never_runs_the_file(self):
        program = PROGRAMS / "doctor" / "leaves_a_mark"
        self.doctor(program, PROGRAMS / "doctor" / "libleaves_a_mark_library.so")
        self.assertFalse((self.folder / "it-ran").exists())
        self.bare(program)
        self.assertTrue((self.folder / "it-ran").exists())

    def test_bad_input_gets_its_cause(self):
        (self.folder / "script").write_text("#!/bin/sh\n")
        (self.folder / "cut").write_bytes(KERNELS.read_bytes()[:20])
        for arguments, cause in (
            (["absent"], "No such file"),
            (["."], "not a regular file"),
            (["script"], "it is a script"),
            (["cut"], "cut short"),
            (["--gpu", "RTX", KERNELS], "takes a compute capability"),
            (["--gpu", "8.6"], "needs a file"),
        ):
            self.assertIn(cause, self.doctor(*arguments, status=2).stderr)

    def test_damaged_files_do_not_take_it_down(self):
        whole = self.need(FORUM_THREADS / "matlab", NO_TOOLKIT).read_bytes()
        (segments,) = struct.unpack_from("<H", whole, 56)
        headers = [
            struct.unpack_from("<IIQQQQ", whole, 64 + 56 * index) for index in range(segments)
        ]
        (dynamic,) = [range(each[2], each[2] + each[5]) for each in headers if each[0] == 2]
        chance = random.Random(1)
        for index in range(100):
            damaged = bytearray(
                whole[: chance.randrange(64, len(whole))] if index % 10 == 0 else whole
            )
            for place in chance.sample(range(20, 2048), 20) + chance.sample(dynamic, 8):
                if place < len(damaged):
                    damaged[place] = chance.randrange(256)
            (self.folder / f"damaged-{index}").write_bytes(damaged)
        self.assertEqual(len(self.examine(*self.folder.glob("damaged-*"))["files"]), 100)
