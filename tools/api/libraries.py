"""Which headers and which file make up each traced library."""

import os
from dataclasses import dataclass
from pathlib import Path


class Unavailable(Exception):
    """Something that a check needs is not installed."""


@dataclass(frozen=True)
class View:
    """One way to include the headers. Those that a release lacks are left out."""

    headers: tuple[str, ...]
    defines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Library:
    name: str
    file: str
    # How the names of its functions start, as a regular expression.
    symbols: str
    views: tuple[View, ...]
    # Whether it has functions that the file at hand does not export: extensions, or a stub's gaps.
    has_unexported: bool = False

    def installed_headers(self) -> list[Path]:
        system = [Path("/usr/include")]
        return system if self.name == "opencl" else [_cuda_home() / "include", *system]

    def installed_file(self) -> Path:
        folders = [*sorted(Path("/usr/lib").glob("*-linux-gnu*")), Path("/usr/lib64")]
        if self.name != "opencl":
            own = ("lib64/stubs", "lib/stubs") if self.name == "cuda" else ("lib64", "lib")
            folders = [_cuda_home() / folder for folder in own] + folders
        for folder in folders:
            for path in sorted(folder.glob(self.file + "*")):
                return path
        raise Unavailable(f"{self.file} is not in {', '.join(map(str, folders))}")


def _cuda_home() -> Path:
    return Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")


_RUNTIME = (
    "cuda_runtime_api.h",
    "cuda_profiler_api.h",
    "cuda_gl_interop.h",
    "cuda_egl_interop.h",
    "cuda_vdpau_interop.h",
)
_DRIVER = (
    "cuda.h",
    "cudaProfiler.h",
    "vdpau/vdpau.h",
    "cudaGL.h",
    "cudaEGL.h",
    "cudaVDPAU.h",
    "cudaTypedefs.h",
    "cudaProfilerTypedefs.h",
    "cudaGLTypedefs.h",
    "cudaEGLTypedefs.h",
    "cudaVDPAUTypedefs.h",
)
_OPENCL = ("CL/cl.h", "CL/cl_gl.h", "CL/cl_egl.h", "CL/cl_ext.h")
_OPENCL_DEFINES = (
    "CL_TARGET_OPENCL_VERSION 300",
    *(f"CL_USE_DEPRECATED_OPENCL_{v}_APIS" for v in ("1_0", "1_1", "1_2", "2_0", "2_1", "2_2")),
)
_INTERNAL = ("__CUDA_API_VERSION_INTERNAL",)
_PER_THREAD = ("CUDA_API_PER_THREAD_DEFAULT_STREAM",)

_RUNTIME_VIEWS = (View(_RUNTIME), View(_RUNTIME, _PER_THREAD), View(_RUNTIME, _INTERNAL))
_DRIVER_VIEWS = (View(_DRIVER, _INTERNAL), View(_DRIVER))
_OPENCL_VIEWS = (View(_OPENCL, _OPENCL_DEFINES),)
# The legacy header cannot be included beside the current one.
_CUBLAS_VIEWS = (View(("cublas_v2.h", "cublasXt.h")), View(("cublas.h",)))

LIBRARIES = {
    library.name: library
    for library in (
        Library("opencl", "libOpenCL.so.1", "cl[A-Z]", _OPENCL_VIEWS, has_unexported=True),
        Library("cudart", "libcudart.so", "(__)?cuda[A-Z]", _RUNTIME_VIEWS),
        Library("cuda", "libcuda.so", "cu[A-Z]", _DRIVER_VIEWS, has_unexported=True),
        Library("cudnn", "libcudnn.so", "cudnn", (View(("cudnn.h",)),)),
        Library("cublas", "libcublas.so", "cublas(?!Lt)", _CUBLAS_VIEWS),
        Library("cublaslt", "libcublasLt.so", "cublasLt", (View(("cublasLt.h",)),)),
        Library("cufft", "libcufft.so", "cufft", (View(("cufft.h", "cufftXt.h")),)),
        Library("nccl", "libnccl.so", "nccl", (View(("nccl.h",)),)),
        Library("nvrtc", "libnvrtc.so", "nvrtc", (View(("nvrtc.h",)),)),
    )
}
