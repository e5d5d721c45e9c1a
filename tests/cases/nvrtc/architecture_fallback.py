# Tries each architecture in turn with the real NVRTC, in a new program each time.
#
# uses: toolkit
#
# [second-works]
# args: sm_999 compute_80
# verdict: no_gpu_fault
# findings: 0
#
# [none-works]
# args: sm_999 sm_30
# exit: 1
# verdict: fault
# findings: 1
# rule: nvrtc-architecture-unsupported
import ctypes
import sys

nvrtc = ctypes.CDLL("libnvrtc.so.13")
SOURCE = b'extern "C" __global__ void negate(int* n) { n[threadIdx.x] = -n[threadIdx.x]; }'


def compile_for(architectures):
    for architecture in architectures:
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), SOURCE, b"negate.cu", 0, None, None)
        options = (ctypes.c_char_p * 1)(f"-arch={architecture}".encode())
        if nvrtc.nvrtcCompileProgram(program, 1, options) == 0:
            nvrtc.nvrtcGetPTXSize(program, ctypes.byref(size))
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        if size.value:
            return size.value
    raise RuntimeError("NVRTC accepted none of the architectures")


print(compile_for(sys.argv[1:]), "bytes of PTX")
