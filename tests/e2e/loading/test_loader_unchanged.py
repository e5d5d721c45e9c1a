"""The dynamic loader answers a traced program as it would answer an untraced one."""

import itertools
import shutil

from support.harness import PRELOAD, PROGRAMS, named
from support.loading import HOST, LOADING, VENDOR, LoadingTest, tags_of

SHIM = LOADING / "shim.so"


class Probes(LoadingTest):
    def test_dlsym_of_an_absent_library_fails_with_the_same_message(self):
        result = self.unharmed(HOST, "find default 1", "error", "find next 2", "error")
        self.assertEqual(result.stdout.count("undefined symbol: clGetPlatformIDs"), 2)
        self.assertFalse(self.trace.exists())

    def test_dlvsym_of_an_absent_library_fails_with_the_same_message(self):
        steps = ("find default 1 OPENCL_1.0", "error", "find next 2 OPENCL_1.0", "error")
        result = self.unharmed(HOST, *steps)
        self.assertEqual(result.stdout.count("undefined symbol: clGetPlatformIDs"), 2)

    def test_a_local_library_stays_out_of_the_global_scope(self):
        self.need_opencl(VENDOR)
        steps = ("find default 1", "find next 2", "find default 3 OPENCL_1.0")
        result = self.unharmed(HOST, "open libOpenCL.so.1", *steps)
        self.assertEqual(result.stdout.count("absent"), 3)

    def test_dlvsym_of_the_wrong_version_fails(self):
        self.need_opencl(VENDOR)
        steps = ("find handle 1 OPENCL_2.0", "error", "find default 2 OPENCL_2.0", "error")
        result = self.unharmed(HOST, "open libOpenCL.so.1 global", *steps)
        self.assertEqual(result.stdout.count("absent"), 2)

    def test_weak_references_to_an_absent_library_are_null(self):
        result = self.unharmed(LOADING / "weak_unlinked")
        self.assertEqual(result.stdout, "clGetPlatformIDs 0, clSVMFree 0, cudaMalloc 0, cuInit 0\n")

    def test_a_weak_reference_to_a_function_that_an_older_library_lacks_is_null(self):
        shutil.copy(self.need_opencl(VENDOR), self.folder / "libOpenCL.so.1")
        in_plugin = (HOST, f"open {LOADING / 'weak_plugin.so'}", "run probe")
        for command in ((LOADING / "weak_linked",), in_plugin):
            with self.subTest(command[0].name):
                result = self.assert_sees([1], *command, env={"LD_LIBRARY_PATH": self.folder})
                self.assertIn("clGetPlatformIDs 1, clSVMFree 0", result.stdout)

    def test_a_call_that_an_older_library_lacks_still_ends_the_program(self):
        shutil.copy(self.need_opencl(VENDOR), self.folder / "libOpenCL.so.1")
        for bind_now in (None, 1):
            with self.subTest(bind_now=bind_now):
                env = {"LD_LIBRARY_PATH": self.folder, "LD_BIND_NOW": bind_now}
                result = self.unharmed(LOADING / "loader_extensions", "clAnything", env=env)
                self.assertEqual(result.returncode, 127)
                self.assertIn("undefined symbol: clGetExtensionFunctionAddressFor", result.stderr)

    def test_the_report_names_the_function_that_an_older_library_lacks(self):
        shutil.copy(self.need_opencl(VENDOR), self.folder / "libOpenCL.so.1")
        self.traced(LOADING / "loader_extensions", "clAny", env={"LD_LIBRARY_PATH": self.folder})
        report = self.report()
        self.assertEqual(report["verdict"], "fault")
        self.assertIn("clGetExtensionFunctionAddressForPlatform", report["findings"][0]["message"])

    def test_a_healthy_probe_for_a_gpu_library_is_mentioned_but_is_no_fault(self):
        result = self.unharmed(HOST, "open libcudart.so.1", "error")
        self.assertIn("cannot open shared object file", result.stdout)
        report = self.report()
        self.assertNotEqual(report["verdict"], "fault")
        failed = [load["name"] for load in report["environment"]["failed_loads"]]
        self.assertEqual(failed, ["libcudart.so.1"])

    def test_a_plugin_that_fails_for_want_of_a_gpu_library_is_the_fault(self):
        # A copy of the plugin that asks for a release which is nowhere.
        linked = (PROGRAMS / "releases" / "calls-libcudart.so.99").read_bytes()
        plugin = self.folder / "plugin.so"
        plugin.write_bytes(linked.replace(b"libcudart.so.99\0", b"libcudart.so.98\0"))
        self.unharmed(HOST, f"open {plugin}", "error", "exit 1")
        finding = self.report()["findings"][0]
        # Which of the two depends on whether this machine has another release.
        self.assertIn(finding["rule"], ("library-missing", "library-wrong-version"))
        self.assertIn("libcudart.so.98", finding["message"])


class Answers(LoadingTest):
    def setUp(self):
        super().setUp()
        self.need_opencl(VENDOR)

    def test_a_pending_dlerror_survives_the_first_call(self):
        for program in ("vendor_lazy", "vendor_relro"):
            with self.subTest(program):
                steps = ("open libnowhere.so", "call 1", "error", "error")
                result = self.assert_sees([1], LOADING / program, *steps)
                self.assertRegex(result.stdout, "dlerror: libnowhere.so.*\ndlerror: none")

    def test_a_successful_look_up_clears_dlerror(self):
        for where in ("default", "next"):
            with self.subTest(where):
                steps = ("open libnowhere.so", f"find {where} 1", "error")
                result = self.assert_sees([1], LOADING / "vendor_lazy", *steps)
                self.assertIn("dlerror: none", result.stdout)

    def test_dlopen_searches_the_callers_runpath_and_origin(self):
        plugin = shutil.copy(LOADING / "unlinked_plugin.so", self.folder)
        host = shutil.copy(HOST, self.folder)
        for owner in ("host", "plugin"):
            (self.folder / f"beside_{owner}").mkdir()
            shutil.copy(VENDOR, self.folder / f"beside_{owner}" / f"lib{owner}.so")
        steps = ("open libplugin.so", "open libhost.so", "find handle 1")
        in_plugin = ("in open libplugin.so", "in find handle 2")
        origin = ("open $ORIGIN/beside_plugin/libplugin.so", "find handle 3")
        result = self.assert_sees([1, 2, 3], host, *steps, f"open {plugin}", *in_plugin, *origin)
        self.assertTrue(result.stdout.startswith("open: absent\n"))

    def test_rtld_next_starts_after_the_caller(self):
        plugin = LOADING / "unlinked_plugin.so"
        steps = ("owner next take_step", f"open {plugin}", "in owner next puts", "in find next 1")
        result = self.unharmed(LOADING / "vendor_lazy", *steps)
        self.assertRegex(result.stdout, "puts in .*libc.so.6\ncall 1: absent")

    def test_dladdr_names_the_real_library(self):
        for library, file in (("loader", "libOpenCL.so.1"), ("vendor", "libvendor_cl.so")):
            with self.subTest(library):
                in_program = self.unharmed(
                    LOADING / f"{library}_no_plt", "linked_owner", "owner default"
                )
                plugin = LOADING / f"{library}_no_plt_plugin.so"
                in_plugin = self.unharmed(HOST, f"open {plugin}", "in linked_owner", "owner handle")
                self.assertEqual((in_program.stdout + in_plugin.stdout).count(file), 4)

    def test_a_looked_up_address_equals_the_linked_one(self):
        for library in ("loader", "vendor"):
            plugin = f"open {LOADING / f'{library}_no_plt_plugin.so'}"
            for command in (
                (LOADING / f"{library}_no_plt", "compare default"),
                (LOADING / f"{library}_no_pie", "compare default"),
                (HOST, plugin, "in compare default"),
                (HOST, f"{plugin} deep", "in compare default"),
            ):
                with self.subTest(command):
                    self.assertIn("same", self.unharmed(*command).stdout)


class SecondPreload(LoadingTest):
    def each_order(self, *command, early=(None, 1), shim=SHIM):
        """Yields the calls seen with the other library before and after ours."""
        for order, looks_up in itertools.product(((PRELOAD, shim), (shim, PRELOAD)), early):
            self.new_trace()
            env = {"SHIM_LOOKS_UP_EARLY": looks_up}
            alone = self.bare(*command, env={**env, "LD_PRELOAD": shim})
            both = self.traced(*command, env={**env, "LD_PRELOAD": "{} {}".format(*order)})
            self.assertIn("shim saw", alone.stdout)
            self.assertEqual((both.returncode, both.stdout, both.stderr), (0, alone.stdout, ""))
            yield f"{order[0].name} first, early: {looks_up}", self.calls()

    def test_both_see_each_linked_call_once(self):
        self.need_opencl(VENDOR)
        for program in ("loader_lazy", "loader_no_plt", "vendor_lazy", "vendor_no_plt"):
            for case, calls in self.each_order(LOADING / program, "call 1", "find default 2"):
                self.assertEqual(tags_of(calls), [1, 2], f"{program}, {case}")

    def test_both_see_a_library_that_is_loaded_later(self):
        self.need_opencl(VENDOR)
        for plugin in ("loader_lazy_plugin.so", "vendor_lazy_plugin.so"):
            command = (HOST, f"open {LOADING / plugin} global", "in call 1", "in call 2")
            for case, calls in self.each_order(*command, early=[None]):
                self.assertEqual(tags_of(calls), [1, 2], f"{plugin}, {case}")

    def test_both_may_replace_dlsym(self):
        command = (HOST, f"open {self.need_opencl(VENDOR)}", "find handle 1")
        for case, calls in self.each_order(*command, shim=LOADING / "dlsym_shim.so"):
            self.assertEqual(tags_of(calls), [1], case)

    def test_both_see_a_call_with_structs_by_value_once(self):
        for case, calls in self.each_order(PROGRAMS / "releases" / "launch_program"):
            launches = named(calls, "cudaLaunchKernel")
            self.assertEqual([call["args"]["sharedMem"] for call in launches], [7], case)
