"""The CUDA driver's calls are seen whether it is linked, fetched from, or under a runtime."""

from support.harness import FAKES, PROGRAMS, named
from support.loading import HOST, LoadingTest

ENTRY = PROGRAMS / "cuda_entry"
USER = ENTRY / "driver_user"
STATIC = ENTRY / "static_runtime"
STAND_IN = {"LD_LIBRARY_PATH": FAKES / "driver"}
PER_THREAD_STREAM = 2


class Driver(LoadingTest):
    def setUp(self):
        super().setUp()
        self.need(USER, "the CUDA 13 toolkit is not installed")

    def assert_fetches(self, symbol, name, version, flags=0):
        """Returns the call. Its wrapper is that of the function which the driver really ran."""
        log = self.folder / "driver.log"
        for hidden in (None, 1):
            self.new_trace()
            env = {**STAND_IN, "FAKE_CUDA_LOG": log, "FAKE_CUDA_HIDE_ADDRESSES": hidden}
            result = self.unharmed(USER, "fetch", name, version, flags, env=env)
            self.assertEqual(result.stdout, f"{name}: 0\n")
            self.assertEqual(log.read_text().split()[-1], symbol)
            (call,) = named(self.calls(), name)
            self.assertEqual(call["symbol"], symbol)
        return call

    def test_sees_linked_calls(self):
        self.unharmed(USER, "linked", env=STAND_IN)
        calls = self.calls()
        self.assertEqual(
            [call["function"] for call in calls],
            ["cuInit", "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent", "cuMemAlloc", "cuMemFree"],
        )
        self.assertEqual(calls[3]["symbol"], "cuMemAlloc_v2")
        self.assertEqual(calls[3]["args"]["bytesize"], 4096)

    def test_the_name_chooses_the_wrapper(self):
        call = self.assert_fetches("cuMemAlloc_v2", "cuMemAlloc", 13000)
        self.assertEqual(call["args"]["bytesize"], 4096)

    def test_the_version_chooses_the_wrapper(self):
        for version, suffix in ((3010, ""), (11030, "_v2"), (11040, "_v3"), (12050, "_v4")):
            with self.subTest(version):
                call = self.assert_fetches("cuCtxCreate" + suffix, "cuCtxCreate", version)
                self.assertIn(call["args"]["flags"], (4, "CU_CTX_SCHED_BLOCKING_SYNC"))

    def test_the_flags_choose_the_wrapper(self):
        self.assert_fetches("cuStreamQuery", "cuStreamQuery", 13000)
        self.assert_fetches("cuStreamQuery_ptsz", "cuStreamQuery", 13000, PER_THREAD_STREAM)
        self.assert_fetches("cuMemAlloc_v2", "cuMemAlloc", 13000, PER_THREAD_STREAM)

    def test_follows_a_fetched_cugetprocaddress(self):
        for version in (11030, 13000):
            with self.subTest(version):
                self.new_trace()
                self.unharmed(USER, "refetch", version, env=STAND_IN)
                self.assertEqual(len(named(self.calls(), "cuMemAlloc")), 1)

    def test_a_function_that_the_driver_lacks_stays_absent(self):
        result = self.unharmed(USER, "fetch", "cuArrayDestroy", 13000, 0, env=STAND_IN)
        self.assertEqual(result.stdout, "cuArrayDestroy: absent, status 0\n")

    def test_an_abi_from_the_future_is_passed_through_and_reported(self):
        env = {**STAND_IN, "FAKE_CUDA_DRIVER_VERSION": 99000}
        result = self.unharmed(USER, "fetch", "cuMemAlloc", 99000, 0, env=env)
        self.assertEqual(result.stdout, "cuMemAlloc: 28\n")
        self.assertEqual(named(self.calls(), "cuMemAlloc"), [])
        self.assertIn("cuMemAlloc", " ".join(self.report()["not_seen"]))

    def test_a_known_export_is_still_seen_at_a_future_version(self):
        env = {**STAND_IN, "FAKE_CUDA_DRIVER_VERSION": 99000}
        self.unharmed(USER, "fetch", "cuStreamQuery", 99000, 0, env=env)
        self.assertEqual(len(named(self.calls(), "cuStreamQuery")), 1)


class Runtime(LoadingTest):
    def setUp(self):
        super().setUp()
        self.need_nvidia(STATIC)

    def test_a_static_runtime_that_fails_with_no_driver_is_a_missing_library(self):
        self.assertEqual(self.unharmed(STATIC).stdout, "cudaMalloc: 35, last error 35\n")
        report = self.report()
        self.assertEqual(report["verdict"], "fault")
        self.assertEqual(report["findings"][0]["rule"], "library-missing")
        self.assertIn("libcuda.so.1", report["findings"][0]["message"])

    def test_a_static_runtime_that_carries_on_with_no_driver_is_no_fault(self):
        self.unharmed(STATIC, "carry-on")
        report = self.report()
        self.assertNotEqual(report["verdict"], "fault")
        failed = [load["name"] for load in report["environment"]["failed_loads"]]
        self.assertIn("libcuda.so.1", failed)

    def test_the_toolkits_stub_under_a_static_runtime_is_the_fault(self):
        stub = self.need(ENTRY / "stub" / "libcuda.so.1", "the toolkit has no stub libcuda")
        result = self.unharmed(STATIC, env={"LD_LIBRARY_PATH": stub.parent})
        self.assertEqual(result.stdout, "cudaMalloc: 34, last error 34\n")
        finding = self.report()["findings"][0]
        self.assertEqual(finding["rule"], "cuda-stub-driver")
        self.assertIn(str(stub.resolve()), finding["message"])

    def test_a_static_runtime_is_seen_through_its_driver_calls(self):
        log = self.folder / "driver.log"
        self.bare(STATIC, env={**STAND_IN, "FAKE_CUDA_LOG": log})
        self.unharmed(STATIC, env=STAND_IN)
        received = [name for name in log.read_text().split() if "GetProcAddress" not in name]
        seen = [call["symbol"] for call in self.calls() if "GetProcAddress" not in call["symbol"]]
        self.assertIn("cuInit", received)
        self.assertEqual(seen, received)
        self.assertIn("CUDA runtime linked in", " ".join(self.report()["not_seen"]))

    def test_driver_calls_are_children_of_the_runtime_call(self):
        self.unharmed(ENTRY / "shared_runtime", env=STAND_IN)
        calls = self.calls()
        (allocation,) = named(calls, "cudaMalloc")
        (initialisation,) = named(calls, "cuInit")
        self.assertEqual((allocation["depth"], allocation["parent"]), (0, None))
        self.assertEqual(
            (initialisation["depth"], initialisation["parent"]), (1, allocation["number"])
        )

    def test_a_call_that_cudnn_hands_to_its_own_part_appears_once(self):
        cudnn = self.need(ENTRY / "toolkit" / "libcudnn.so.9", "cuDNN 9 is not installed")
        plugin = PROGRAMS / "releases" / "calls-libcudnn.so.9"
        for flags in ("", "deep"):
            with self.subTest(flags):
                self.new_trace()
                env = {"LD_LIBRARY_PATH": cudnn.parent}
                self.unharmed(HOST, f"open {plugin} {flags}", "run work", env=env)
                self.assertEqual(
                    [(call["function"], call["status"]) for call in self.calls()],
                    [("cudnnCreateTensorDescriptor", 0), ("cudnnSetTensor4dDescriptor", 2000)],
                )
