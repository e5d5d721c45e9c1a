"""NVIDIA's real old libraries, with no driver. tests/fetch_old_cuda installs them."""

from pathlib import Path

from support.harness import CACHE, FAKES, PROGRAMS, named
from support.loading import HOST, LoadingTest

SMALL_SET = ("cuda-9.2", "cuda-12")


class OldReleases(LoadingTest):
    def run_real(self, prefixes, *sonames, driver=None, **env):
        """Calls into each library, and returns the calls that the program itself made."""
        for prefix in prefixes:
            mark = CACHE / prefix / ".fetched"
            if prefix not in SMALL_SET and not mark.exists():
                self.skipTest(f"{prefix} is absent: run tests/fetch_old_cuda --all")
            self.need_nvidia(self.need(mark, f"{prefix} is absent: run tests/fetch_old_cuda"))
        folders = [CACHE / prefix / "lib" for prefix in prefixes] + ([driver] if driver else [])
        plugins = [PROGRAMS / "releases" / f"calls-{soname}" for soname in sonames]
        steps = [step for plugin in plugins for step in (f"open {plugin}", "run work")]
        self.unharmed(HOST, *steps, env={"LD_LIBRARY_PATH": ":".join(map(str, folders)), **env})
        return [call for call in self.calls() if call["depth"] == 0]

    def assert_failures(self, calls, *expected):
        failures = [(c["function"], c["status"], c["status_name"]) for c in calls if c["status"]]
        self.assertEqual(failures, list(expected))

    def assert_version(self, library, version):
        libraries = self.report()["environment"]["libraries"]
        (found,) = [entry for entry in libraries if Path(entry["path"]).name.startswith(library)]
        self.assertTrue(Path(found["path"]).is_relative_to(CACHE.resolve()), found)
        self.assertTrue(found["version"].startswith(version), found)

    def assert_toolkit(self, prefix, runtime, blas, version):
        calls = self.run_real([prefix], f"libcudart.so.{runtime}", f"libcublas.so.{blas}")
        self.assert_failures(
            calls,
            ("cudaMalloc", 35, "cudaErrorInsufficientDriver"),
            ("cublasCreate", 1, "CUBLAS_STATUS_NOT_INITIALIZED"),
        )
        self.assert_version("libcudart.", version)

    def assert_cudnn(self, prefixes, major, version):
        calls = self.run_real(prefixes, f"libcudnn.so.{major}")
        self.assert_failures(calls, ("cudnnSetTensor4dDescriptor", 3, "CUDNN_STATUS_BAD_PARAM"))
        (call,) = named(self.calls(), "cudnnSetTensor4dDescriptor")
        self.assertEqual(call["args"]["h"], -5)
        self.assert_version("libcudnn.", version)

    def test_sees_cuda_9_2_and_its_cublas(self):
        self.assert_toolkit("cuda-9.2", "9.2", "9.2", "9.2.148")

    def test_sees_cuda_10_1_and_its_cublas(self):
        self.assert_toolkit("cuda-10.1", "10.1", "10", "10.1.243")

    def test_sees_cuda_11_and_its_cublas(self):
        self.assert_toolkit("cuda-11", "11.0", "11", "11.0.")

    def test_sees_cudnn_7(self):
        self.assert_cudnn(["cuda-10.1"], 7, "7.6.5")

    def test_sees_cudnn_8_once_through_its_front(self):
        self.assert_cudnn(["cudnn-8", "cuda-11"], 8, "8.0.5")

    def test_sees_cuda_12(self):
        calls = self.run_real(["cuda-12"], "libcudart.so.12")
        self.assert_failures(calls, ("cudaMalloc", 35, "cudaErrorInsufficientDriver"))
        self.assert_version("libcudart.", "12.9")

    def test_two_real_runtimes_number_one_failure_differently(self):
        driver = self.need(FAKES / "driver", "the CUDA 13 toolkit is not installed")
        sonames = ("libcudart.so.9.2", "libcudart.so.12")
        calls = self.run_real(SMALL_SET, *sonames, driver=driver, FAKE_CUDA_DEVICES=0)
        self.assert_failures(
            calls, ("cudaMalloc", 38, "cudaErrorNoDevice"), ("cudaMalloc", 100, "cudaErrorNoDevice")
        )
        # 9.2 reaches the driver by dlsym, and 12 by cuGetProcAddress.
        parents = [call["parent"] for call in named(self.calls(), "cuInit")]
        self.assertEqual(parents, [call["number"] for call in calls])
