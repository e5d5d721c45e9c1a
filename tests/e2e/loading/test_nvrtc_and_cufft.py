"""NVIDIA's real NVRTC and cuFFT, reached through dlopen and dlsym, with no driver."""

import os
import sys
from pathlib import Path

from support.harness import TraceTest, named

LIBRARIES = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "lib64"

COMPILE = """
program, one = c_void_p(), c_char_p * 1
header, name = one(b"int x = missing;"), one(b"util.h")
library.nvrtcCreateProgram(byref(program), b'#include "util.h"', b"k.cu", 1, header, name)
print(library.nvrtcCompileProgram(program, 1, one(b"-default-device")))
log = create_string_buffer(4096)
library.nvrtcGetProgramLog(program, log)
print(log.value.decode(), end="")
"""

PLAN = """
lengths = (c_int * 2)(8, 16)
print(library.cufftPlanMany(byref(c_int()), 2, lengths, None, 1, 0, None, 1, 0, 0x2A, 3))
"""


class RealLibraries(TraceTest):
    def run_with(self, file, script):
        path = self.need_nvidia(LIBRARIES / file)
        loading = f"from ctypes import *\nlibrary = CDLL({str(path)!r})\n"
        return self.unharmed(sys.executable, "-c", loading + script).stdout

    def test_keeps_a_failed_compilation_s_text_and_leaves_the_log_to_the_program(self):
        status, log = self.run_with("libnvrtc.so", COMPILE).split("\n", 1)
        created, compiled, _ = self.calls()
        self.assertEqual(created["args"]["headers"], ["int x = missing;"])
        self.assertEqual(compiled["args"]["options"], ["-default-device"])
        self.assertEqual(compiled["status"], int(status))
        self.assertIn('util.h(1): error: identifier "missing"', log)
        self.assertEqual(compiled["notes"]["build_log"], [log])
        self.assertGreaterEqual(compiled["notes"]["compiler_version"], 11020)
        self.assertIn(80, compiled["notes"]["architectures"])

    def test_does_not_ask_a_refused_program_for_its_log(self):
        self.run_with("libnvrtc.so", "print(library.nvrtcCompileProgram(None, 0, None))")
        (compiled,) = self.calls()
        self.assertEqual(
            compiled["notes"].keys() & {"build_log", "architectures"}, {"architectures"}
        )

    def test_records_a_plan_s_lengths(self):
        status = self.run_with("libcufft.so", PLAN)
        (plan,) = named(self.calls(), "cufftPlanMany")
        self.assertEqual((plan["args"]["n"], plan["status"]), ([8, 16], int(status)))
