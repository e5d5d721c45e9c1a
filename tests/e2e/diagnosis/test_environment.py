"""The report holds what a helper would ask for, and collecting it starts nothing."""

import os
import platform
import re
import sys
from pathlib import Path

from support.harness import EXAMPLES, PROGRAMS
from support.installs import (
    DRIVER,
    FORUM_THREADS,
    NO_TOOLKIT,
    TOOLKIT,
    InstallTest,
    library,
    runtime,
    search_path,
)

QUERIES = {
    "cuDriverGetVersion",
    "cuDeviceGetCount",
    "cuDeviceGet",
    "cuDeviceGetName",
    "cuDeviceTotalMem_v2",
    "cuDeviceGetAttribute",
}


class EnvironmentTest(InstallTest):
    def environment(self):
        return self.report()["environment"]

    def versions(self):
        return {
            Path(each["path"]).name: each["version"] for each in self.environment()["libraries"]
        }

    def python(self, code, **env):
        result = self.unharmed(sys.executable, "-c", "from ctypes import *\n" + code, env=env)
        self.assertEqual(result.stderr, "")
        return result


class Contents(EnvironmentTest):
    def test_the_system_the_driver_the_gpus_and_the_libraries(self):
        driver, settings = self.driver(
            "580.65.06", 13000, devices=2, capability="8.9", memory=6 << 30
        )
        env = {
            **settings,
            **search_path(runtime("13.0"), driver),
            "CUDA_VISIBLE_DEVICES": "0,1",
            "CUDA_API_KEY": "hunter2",
        }
        self.unharmed(self.need(EXAMPLES / "cuda_launch", NO_TOOLKIT), env=env)
        found = self.environment()
        system = found["system"]
        distribution = platform.freedesktop_os_release()["PRETTY_NAME"]
        memory = int(re.search(r"MemTotal: +(\d+)", Path("/proc/meminfo").read_text())[1]) * 1024
        self.assertEqual(
            [system[key] for key in ("distribution", "kernel", "machine", "memory_bytes")],
            [distribution, os.uname().release, os.uname().machine, memory],
        )
        self.assertEqual(system.get("container") == "docker", Path("/.dockerenv").exists())
        nodes = {node["path"] for node in found["device_nodes"]}
        self.assertEqual(
            {path for path in nodes if "nvidia" in path},
            set(map(str, Path("/dev").glob("nvidia*"))),
        )
        self.assertEqual(found["cuda_driver_level"], "13.0")
        keys = ("name", "major", "minor", "memory_bytes", "max_threads_per_block")
        self.assertEqual(
            [[gpu[key] for key in keys] for gpu in found["cuda_devices"]],
            [["Stand-in GPU", 8, 9, 6 << 30, 1024]] * 2,
        )
        self.assertCountEqual(
            found["libraries"],
            [
                {
                    "path": str(runtime("13.0").resolve() / "libcudart.so.13.0.96"),
                    "version": "13.0.96",
                },
                {"path": str(driver / "libcuda.so.580.65.06"), "version": "580.65.06"},
            ],
        )
        self.assertEqual(found["gpu_code"][0]["targets"], ["sm_75", "compute_75"])
        self.assertEqual(found["variables"]["CUDA_VISIBLE_DEVICES"], "0,1")
        self.assertFalse(any(b"hunter2" in file.read_bytes() for file in self.trace.iterdir()))
        ending = self.text_report().partition(" system: ")[2]
        self.assert_says(
            ending,
            distribution,
            "for CUDA 13.0",
            "2 x Stand-in GPU, compute capability 8.9, 6 GiB",
            "libcudart.so.13.0.96",
            "sm_75 compute_75",
        )

    def test_opencl_vendors_and_devices(self):
        vendors = self.install("vendors", self.need_opencl(Path("/etc/OpenCL/vendors/pocl.icd")))
        (vendors / "gone.icd").write_text("libgone.so.1\n")
        self.traced(
            self.need_opencl(EXAMPLES / "cl_healthy"),
            env={"OCL_ICD_VENDORS": vendors, "POCL_MAX_WORK_GROUP_SIZE": 512},
        )
        found = self.environment()
        self.assertCountEqual(
            [Path(each["file"]).name for each in found["opencl_vendors"]], ["gone.icd", "pocl.icd"]
        )
        self.assertEqual(found["opencl_devices"][0]["max_work_group_size"], 512)
        self.assertEqual([load["name"] for load in found["failed_loads"]], ["libgone.so.1"])
        self.assertEqual(self.report()["verdict"], "no_gpu_fault")

    def test_a_fall_back_to_the_cpu_gets_a_note_of_what_is_installed(self):
        code = "try: CDLL('libcudnn.so.7')\nexcept OSError: print('using the CPU')"
        self.python(code, **search_path(library("cudnn-8.2.1")))
        report = self.report()
        self.assertEqual(report["verdict"], "no_gpu_fault")
        self.assert_says(report["leads"][0], "libcudnn.so.7", "cuDNN 8.2.1", "GPU was not used")
        self.assertEqual(report["notes"], report["leads"])
        self.assertIn("not found: libcudnn.so.7", self.text_report())

    def test_a_gpu_that_the_embedded_code_does_not_serve(self):
        env = {"FAKE_CUDA_CAPABILITY": "6.1", **search_path(runtime("13.0"), DRIVER)}
        self.traced(self.need(EXAMPLES / "cuda_launch", NO_TOOLKIT), env=env)
        self.assert_finding("cuda-no-code-for-gpu", "6.1", "holds only sm_75 and compute_75")

    def test_a_runtime_that_is_linked_in_on_an_older_driver(self):
        env = {"FAKE_CUDA_DRIVER_VERSION": 12040, **search_path(DRIVER)}
        self.unharmed(PROGRAMS / "cuda_entry" / "static_runtime", env=env)
        self.assert_finding("cuda-driver-too-old", "linked into the program", "is for CUDA 12.4")


class StartsNothing(EnvironmentTest):
    def driver_calls(self, run, *command, **env):
        log = self.folder / f"{run.__name__}.log"
        log.touch()
        run(*command, env={"FAKE_CUDA_LOG": log, "GPUTRACE_CUPTI": 0, **env})
        return log.read_text().split()

    def test_real_libraries_give_their_versions_without_starting_the_driver(self):
        names = [
            "libcudart.so.13",
            "libcublas.so.13",
            "libcudnn.so.9",
            "libcufft.so.12",
            "libnccl.so.2",
            "libnvrtc.so.13",
        ]
        paths = [str(self.need(TOOLKIT / name, f"{name} is not installed")) for name in names]
        code = f"""from ctypes import *
CDLL('libcuda.so.1')
runtime, cublas, cudnn, cufft, nccl, nvrtc = map(CDLL, {paths})
def numbers(function, count, *before):
    values = [c_int() for _ in range(count)]
    function(*before, *map(byref, values))
    return [value.value for value in values]
cudnn.cudnnCreateTensorDescriptor(byref(c_void_p()))
cublas.cublasGetStatusName(0)
print(cudnn.cudnnGetVersion(), *numbers(nccl.ncclGetVersion, 1), *numbers(nvrtc.nvrtcVersion, 2),
      *[numbers(cufft.cufftGetProperty, 1, part)[0] for part in range(3)])"""
        command = (sys.executable, "-c", code)
        before = self.driver_calls(self.bare, *command, **search_path(DRIVER))
        after = self.driver_calls(self.traced, *command, **search_path(DRIVER))
        self.assertEqual(set(after) - set(before) - {"cuDriverGetVersion"}, set())
        self.assertNotIn("cuInit", after)
        cudnn, nccl, *rest = map(int, self.bare(*command, env=search_path(DRIVER)).stdout.split())
        found = self.versions()
        for stem, parts in {
            "libcudnn.": (cudnn // 10000, cudnn // 100 % 100, cudnn % 100),
            "libnccl.": (nccl // 10000, nccl // 100 % 100, nccl % 100),
            "libnvrtc.": rest[:2],
            "libcufft.": rest[2:],
        }.items():
            (version,) = [version for name, version in found.items() if name.startswith(stem)]
            self.assertEqual(version.split(".")[: len(parts)], list(map(str, parts)))

    def test_once_the_program_has_started_the_driver_only_questions_are_added(self):
        code = "from ctypes import *; assert CDLL('libcuda.so.1').cuInit(0) == 0"
        calls = self.driver_calls(self.traced, sys.executable, "-c", code, **search_path(DRIVER))
        self.assertEqual([call for call in calls if call not in QUERIES], ["cuInit"])
        self.assertLessEqual(set(calls[: calls.index("cuInit")]), {"cuDriverGetVersion"})
        self.assertEqual(len(self.environment()["cuda_devices"]), 1)

    def test_a_child_forked_after_the_first_call_can_still_start_cuda(self):
        code = """import os
runtime = CDLL('libcudart.so.12')
runtime.cudaRuntimeGetVersion(byref(c_int()))
if os.fork() == 0:
    print(runtime.cudaMalloc(byref(c_void_p()), 64), flush=True)
    os._exit(0)
os.wait()"""
        self.assertEqual(self.python(code, **search_path(runtime("12.4"), DRIVER)).stdout, "0\n")

    def test_the_last_error_is_left_alone(self):
        code = """runtime = CDLL('libcudart.so.12')
print(runtime.cudaMalloc(byref(c_void_p()), c_size_t(1 << 60)),
      runtime.cudaGetDevice(byref(c_int())),
      runtime.cudaGetLastError(), runtime.cudaGetLastError())"""
        self.assertEqual(
            self.python(code, **search_path(runtime("12.4"), DRIVER)).stdout, "2 0 2 0\n"
        )


class UntracedLibraries(EnvironmentTest):
    def test_a_culprit_called_from_tensorrt_says_so(self):
        code = "exit(CDLL('libnvinfer.so.8').build_engine(c_size_t(1 << 60)))"
        self.python(code, **search_path(library("nvinfer"), runtime("12.4"), DRIVER))
        self.assertEqual(self.versions()["libnvinfer.so.8"], "8.6.1")
        self.assertIn("made by TensorRT 8.6.1", self.report()["findings"][0]["message"])
        self.assertIn("libnvinfer.so.8 (8.6.1)", self.text_report())

    def test_a_culprit_called_from_a_closed_sdk_says_so(self):
        cuda = self.install(
            "cuda",
            runtime("10.2"),
            library("cudnn-8.2.1"),
            library("cudnn_ops_infer-8.2.1"),
            library("cudnn_cnn_infer-8.2.1"),
        )
        env = {"FAKE_CUDA_MEMORY": 1024, **search_path(FORUM_THREADS, cuda, DRIVER)}
        self.unharmed(self.need(FORUM_THREADS / "closed_sdk_user", NO_TOOLKIT), env=env)
        self.assertIn(
            "made by libclosed_sdk.so, a library that has no source lines",
            self.report()["findings"][0]["message"],
        )

    def test_a_culprit_in_the_programs_own_code_names_no_library(self):
        self.traced(
            EXAMPLES / "cuda_malloc",
            env={"FAKE_CUDA_MEMORY": 1, **search_path(runtime("13.0"), DRIVER)},
        )
        self.assertNotIn("made by", self.report()["findings"][0]["message"])


class RealCudnn(EnvironmentTest):
    def test_a_missing_part_is_named(self):
        self.need_nvidia(TOOLKIT / "libcudnn.so.9")
        # A copy of the front that asks for a part which is nowhere.
        front = (
            (TOOLKIT / "libcudnn.so.9").read_bytes().replace(b"libcudnn_ops.so", b"libcudnn_opz.so")
        )
        (self.folder / "libcudnn.so.9").write_bytes(front)
        self.traced(EXAMPLES / "cudnn_bad_dimension", env=search_path(self.folder, TOOLKIT))
        self.assert_finding("library-missing", "libcudnn_opz.so.9 (a part of cuDNN 9)")
