"""Reproducers of CUDA's failures: on NVIDIA's real libraries with no driver, and on stand-ins."""

import shutil
import sys
from pathlib import Path

from diagnosis import test_cuda_faults as scenarios
from support.harness import EXAMPLES
from support.reproducers import ReproTest


class CudaTest(ReproTest):
    env = {}

    def build(self, *variables):
        nvcc = self.need(shutil.which("nvcc"), "the CUDA toolkit is not installed")
        super().build(f"CUDA_HOME={Path(nvcc).resolve().parents[1]}", *variables)

    def assert_recurs(self, *command):
        self.record(*command)
        report = self.report()
        culprit = report["culprit"]
        self.assert_ends(
            self.reproduce(), 1, f"{culprit['function']} returned {culprit['status_name']}"
        )
        return report["findings"][0]["rule"]


class RealLibraries(CudaTest):
    def test_darknets_unchecked_handle(self):
        self.assert_recurs(self.need_nvidia(EXAMPLES / "darknet_cublas"))
        self.assertIn("status = cublasCreate(&handle);", self.source())
        self.assertNotIn("cublasSetStream", self.source().partition("int main")[2])

    def test_the_runtime_and_cudnn(self):
        self.need_nvidia(EXAMPLES / "cudnn_channels")
        for name in ("cuda_malloc", "cudnn_create", "cudnn_bad_dimension", "cudnn_channels"):
            with self.subTest(name):
                self.assert_recurs(self.need_nvidia(EXAMPLES / name))
        self.assertIn("CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT", self.source())

    def test_cublas_cufft_and_nvrtc(self):
        self.need_nvidia(EXAMPLES / "cublas_row_major")
        for script in (
            "CDLL('libcublas.so.13').cublasSetMatrix(-4, 4, 4, bytes(64), 4, bytes(64), 4)",
            "exit(CDLL('libcufft.so.12').cufftPlan1d(byref(c_int()), 256, 0x29, 1))",
            "rtc = CDLL('libnvrtc.so.13'); made = c_void_p()\n"
            "source = b'__global__ void f() { cuont++; }'\n"
            "rtc.nvrtcCreateProgram(byref(made), source, b'f.cu', 0, 0, 0)\n"
            "exit(rtc.nvrtcCompileProgram(made, 1, (c_char_p * 1)(b'--std=c++17')))",
        ):
            with self.subTest(script):
                self.assert_recurs(sys.executable, "-c", f"from ctypes import *\n{script}")
        self.assertIn('identifier "cuont" is undefined', self.replay().stdout)


class StandIns(CudaTest):
    env = scenarios.STAND_INS

    def test_each_fault_recurs_or_its_kernel_is_said_to_be_missing(self):
        self.need(scenarios.FAULTS, "the CUDA 13 toolkit is not installed")
        for scenario, rule, culprit, _ in (
            scenarios.RUNTIME_MEMORY + scenarios.RUNTIME_STATE + scenarios.DRIVER
        ):
            with self.subTest(scenario):
                if culprit.endswith(("LaunchKernel", "GetFunction")):
                    self.record(scenarios.FAULTS, scenario)
                    self.assertRegex(self.write(status=1), "missing: .*kernel.*no trace holds")
                    continue
                self.assert_recurs(scenarios.FAULTS, scenario)
                self.record(self.out / "repro")
                # One thread makes the calls of all.
                if "thread" not in scenario:
                    self.assertEqual(self.report()["findings"][0]["rule"], rule)
