"""However a program reaches a library, its calls are recorded once and behave as before."""

import itertools
import shutil

from support.harness import PRELOAD, named
from support.loading import HOST, LOADING, VENDOR, LoadingTest, tags_of

# The loader's symbols have versions and the vendor's have none, so each takes its own path.
LIBRARIES = {"loader": "libOpenCL.so.1", "vendor": VENDOR}
PLUGINS = [
    LOADING / f"{library}_{binding}_plugin.so"
    for library in LIBRARIES
    for binding in ("lazy", "no_plt")
]
UNLINKED = LOADING / "unlinked_plugin.so"


class OpenCLTest(LoadingTest):
    def setUp(self):
        super().setUp()
        self.need_opencl(VENDOR)


class Linked(OpenCLTest):
    def assert_sees_both_libraries(self, binding):
        for library in LIBRARIES:
            with self.subTest(library):
                self.assert_sees([1, 2], LOADING / f"{library}_{binding}", "call 1", "call 2")

    def test_sees_lazily_bound_calls(self):
        self.assert_sees_both_libraries("lazy")

    def test_sees_calls_under_full_relro(self):
        self.assert_sees_both_libraries("relro")

    def test_sees_calls_without_a_plt(self):
        self.assert_sees_both_libraries("no_plt")

    def test_sees_calls_from_a_program_at_a_fixed_address(self):
        self.assert_sees_both_libraries("no_pie")

    def test_sees_a_vendor_library_installed_in_place_of_the_loader(self):
        shutil.copy(VENDOR, self.folder / "libOpenCL.so.1")
        env = {"LD_LIBRARY_PATH": self.folder}
        self.assert_sees([1], LOADING / "loader_lazy", "call 1", env=env)

    def test_sees_calls_through_a_variable_named_like_the_function(self):
        self.assert_sees([1], LOADING / "wrangler_user", VENDOR)


class LookedUp(OpenCLTest):
    def test_sees_dlsym_on_a_handle(self):
        for library in LIBRARIES.values():
            with self.subTest(library):
                self.assert_sees([1], HOST, f"open {library}", "find handle 1")

    def test_sees_dlsym_in_the_global_scope(self):
        for library, where in itertools.product(LIBRARIES.values(), ("default", "next")):
            with self.subTest(library=library, where=where):
                self.assert_sees([1], HOST, f"open {library} global", f"find {where} 1")

    def test_sees_dlsym_of_a_linked_library(self):
        for library in LIBRARIES:
            with self.subTest(library):
                program = LOADING / f"{library}_lazy"
                self.assert_sees([1, 2], program, "find default 1", "find next 2")

    def test_sees_dlvsym(self):
        steps = [
            f"find {where} {tag} OPENCL_1.0"
            for tag, where in enumerate(("handle", "default", "next"), 1)
        ]
        self.assert_sees([1, 2, 3], HOST, "open libOpenCL.so.1 global", *steps)

    def test_sees_a_plugins_dlsym_in_its_own_scope(self):
        for plugin, flags in itertools.product(PLUGINS[::2], ("", "deep")):
            with self.subTest(plugin=plugin.name, flags=flags):
                steps = ("in find default 1", "in find next 2")
                self.assert_sees([1, 2], HOST, f"open {plugin} {flags}", *steps)

    def test_sees_a_plugins_dlvsym_in_its_own_scope(self):
        steps = ("in find default 1 OPENCL_1.0", "in find next 2 OPENCL_1.0")
        self.assert_sees([1, 2], HOST, f"open {PLUGINS[0]}", *steps)

    def test_sees_what_a_deeply_bound_plugin_opens_itself(self):
        steps = (f"open {UNLINKED} deep", f"in open {VENDOR}", "in find handle 1")
        self.assert_sees([1], HOST, *steps)

    def test_sees_a_function_looked_up_inside_a_callback(self):
        self.unharmed(LOADING / "loader_extensions", "callback")
        self.assertEqual(tags_of(self.calls()), [1, 7])


class Plugins(OpenCLTest):
    def assert_sees_each_plugin(self, tags, flags, *steps, env=None):
        for plugin in PLUGINS:
            with self.subTest(plugin.name):
                opening = f"open {plugin} {flags}"
                all_steps = [opening if step == "reopen" else step for step in steps]
                self.assert_sees(tags, HOST, opening, *all_steps, env=env)

    def test_sees_a_local_plugin(self):
        self.assert_sees_each_plugin([1], "lazy", "in call 1")

    def test_sees_a_deeply_bound_plugin(self):
        self.assert_sees_each_plugin([1], "lazy deep", "in call 1")
        self.assert_sees_each_plugin([1], "deep", "in call 1")

    def test_sees_constructors_and_destructors(self):
        env = {"STEP_AT_LOAD": "call 1", "STEP_AT_UNLOAD": "call 2"}
        self.assert_sees_each_plugin([1, 2], "lazy", "close", env=env)
        self.assert_sees_each_plugin([1, 2], "deep", env=env)

    def test_sees_the_constructor_of_a_library_that_starts_before_the_tracer(self):
        env = {"LD_PRELOAD": f"{PRELOAD} {PLUGINS[2]}", "STEP_AT_LOAD": "call 1"}
        self.assertEqual(self.traced(HOST, env=env).stdout, "call 1: status 0, 1 platforms\n")
        self.assertEqual(tags_of(self.calls()), [1])

    def test_sees_a_plugin_again_after_dlclose(self):
        self.assert_sees_each_plugin([1, 2], "lazy", "in call 1", "close", "reopen", "in call 2")

    def test_sees_a_deeply_bound_plugin_while_another_thread_loads_libraries(self):
        # The stand-in under the loader's name has no driver to start 200 times.
        shutil.copy(VENDOR, self.folder / "libOpenCL.so.1")
        env = {"LD_LIBRARY_PATH": self.folder}
        self.assert_sees([1] * 200, LOADING / "busy_host", PLUGINS[0], env=env)

    def test_dlclose_still_unloads(self):
        steps = (f"open {PLUGINS[2]} global", "in call 1", "close", "find default 2")
        self.assertIn("call 2: absent", self.assert_sees([1], HOST, *steps).stdout)

    def test_another_library_can_take_the_place_of_an_unloaded_one(self):
        other = shutil.copy(VENDOR, self.folder / "libother.so")
        steps = (f"open {VENDOR}", "find handle 1", "close", f"open {other}", "find handle 2")
        self.assert_sees([1, 2], HOST, *steps, "owner handle")

    def test_sees_a_plugin_whose_library_is_loaded_after_it(self):
        steps = ("open libOpenCL.so.1", f"open {LOADING / 'underlinked_plugin.so'} lazy")
        steps += (f"open {VENDOR} global", "use 2", "in call 1")
        # With no drivers the loader's answer is a failure, which shows if the call goes astray.
        result = self.assert_sees([1], HOST, *steps, env={"OCL_ICD_VENDORS": self.folder})
        self.assertIn("call 1: status 0", result.stdout)


class Extensions(OpenCLTest):
    def test_sees_an_extension_from_the_loader(self):
        result = self.unharmed(LOADING / "loader_extensions", "clRetainCommandBufferKHR")
        (call,) = named(self.calls(), "clRetainCommandBufferKHR")
        self.assertEqual(call["status"], int(result.stdout))

    def test_sees_an_extension_that_the_vendor_does_not_export(self):
        self.unharmed(LOADING / "vendor_extensions", "clTerminateContextKHR")
        (call,) = named(self.calls(), "clTerminateContextKHR")
        self.assertEqual(call["status"], 0)

    def test_passes_an_unknown_extension_through_and_says_so(self):
        result = self.unharmed(LOADING / "vendor_extensions", "clGetAnswerVENDOR")
        self.assertEqual(result.stdout, "42\n")
        self.assertIn("clGetAnswerVENDOR", " ".join(self.report()["not_seen"]))

    def test_an_absent_extension_stays_absent(self):
        result = self.unharmed(LOADING / "vendor_extensions", "clRetainCommandBufferKHR")
        self.assertEqual(result.stdout, "absent\n")
