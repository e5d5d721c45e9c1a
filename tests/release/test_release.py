"""The files of a release, tried as their users would try them. tools/release/check runs this."""

import json
import re
import unittest
from pathlib import Path

from support.harness import SOURCE, TraceTest
from support.installing import Installing

DIST = SOURCE / "build-release" / "dist"
GLIBC = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"}
EXAMPLE = "examples/cl_work_group.cpp"


def released(pattern):
    (file,) = DIST.glob(pattern)
    return file


class ReleaseTest(Installing, TraceTest):
    def toolchain(self, arch):
        return Path(self.succeeds(SOURCE / "tools/release/toolchain", arch).strip())

    def broken_program(self, arch="x86_64"):
        """An example, on the stand-in vendor library, for that architecture's glibc."""
        (self.folder / "CL").symlink_to("/usr/include/CL")
        compiler = (self.toolchain(arch) / "c++", "-I.", "-DCL_TARGET_OPENCL_VERSION=110")
        compiler += ("-std=c++20", "-g", "-fno-exceptions", "-Wl,--as-needed")
        vendor = sorted((SOURCE / "tests/fakes/vendor_cl").glob("*.cpp"))
        self.succeeds(
            *compiler, "-shared", "-fPIC", "-Wl,-Bsymbolic", *vendor, "-o", "libvendor.so"
        )
        link = ("-no-pie", "-L.", "-lvendor", f"-Wl,-rpath,{self.folder}")
        self.succeeds(*compiler, SOURCE / EXAMPLE, *link, "-o", "broken")
        return self.folder / "broken"

    def assert_explains(self, *viewer):
        report = json.loads(self.succeeds(*viewer, "report", self.trace, "--format", "json"))
        self.assertEqual(report["findings"][0]["rule"], "cl-work-group-too-large")
        self.assert_called_from(report["culprit"], EXAMPLE)
        self.assertEqual(report["culprit"]["stack"][1]["function"], "main")
        return report


class Tarballs(ReleaseTest):
    def tree(self, arch):
        return self.unpack(released(f"*-{arch}.tar.gz"))

    def test_every_binary_needs_only_glibc_2_17(self):
        for arch, count in (("x86_64", 4), ("aarch64", 4), ("armhf", 1)):
            tree = self.tree(arch)
            binaries = [*tree.glob("bin/*"), *tree.glob("lib/**/*.so*")]
            self.assertEqual(len(binaries), count)
            for binary in binaries:
                with self.subTest(arch=arch, binary=binary.name):
                    text = self.succeeds("readelf", "--dynamic", "--version-info", binary)
                    needed = set(re.findall(r"NEEDED.*\[(?!ld-linux)(.*)\]", text))
                    self.assertLessEqual(needed, GLIBC | {file.name for file in binaries})
                    self.assertLessEqual(max(map(int, re.findall(r"GLIBC_2\.(\d+)", text))), 17)
                    paths = re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.*)\]", text)
                    self.assertLessEqual(set(paths), {"$ORIGIN/../lib/gputrace"})

    def test_tracing_and_reporting_under_the_loader_of_glibc_2_17(self):
        libc = (self.toolchain("x86_64") / "root/lib64").resolve()
        loader = (libc / "ld-2.17.so", "--inhibit-cache", "--library-path", libc)
        tree = self.tree("x86_64")
        viewer = (*loader, tree / "bin/gputrace")
        loaded = re.findall(r"=> (/.*) \(", self.succeeds(*loader, "--list", viewer[-1]))
        self.assertEqual([p for p in loaded if not p.startswith((str(libc), str(tree)))], [])

        result = self.bare(*viewer, "run", "-o", self.trace, "--", *loader, self.broken_program())
        self.assertIn("cl-work-group-too-large", result.stderr)
        stack = self.assert_explains(*viewer)["culprit"]["stack"]
        self.assertEqual(stack[2]["module"], str(libc / "libc-2.17.so"))
        self.succeeds(*viewer, "share", self.trace, "-o", "shared.zip")
        self.trace = self.folder / "shared.zip"
        self.assert_explains(*viewer)

    def trace_under_qemu(self, arch, qemu):
        emulator = (qemu, "-L", self.toolchain(arch) / "root")
        tree = self.tree(arch)
        (self.folder / "lib").symlink_to(tree / "lib")  # LD_PRELOAD splits at spaces.
        preload = ("-E", f"LD_PRELOAD={self.folder}/lib/libgputrace.so")
        self.bare(
            *emulator, *preload, self.broken_program(arch), env={"GPUTRACE_OUTPUT": self.trace}
        )
        self.assert_explains(self.tree("x86_64") / "bin/gputrace")
        return (*emulator, tree / "bin/gputrace")

    def test_aarch64_traces_and_reports(self):
        self.assert_explains(*self.trace_under_qemu("aarch64", "qemu-aarch64"))

    def test_armhf_traces(self):
        self.trace_under_qemu("armhf", "qemu-arm")

    def test_what_is_bundled_has_its_licence(self):
        bundled = (
            "elfutils fmtlib gcc-runtime libcli11 libiberty libkainjow-mustache libzip "
            "nlohmann-json3 zlib"
        )
        for arch in ("x86_64", "aarch64"):
            notices = self.tree(arch) / "share/doc/gputrace/licenses"
            self.assertLessEqual(set(bundled.split()), {file.name for file in notices.iterdir()})


class Installers(ReleaseTest):
    def assert_works(self, command):
        library = self.succeeds(command, "path").strip()
        self.traced(self.broken_program(), env={"LD_PRELOAD": library})
        self.assert_explains(command)

    def test_the_deb(self):
        self.assert_deb_preloads_by_name(released("*_amd64.deb"))

    def test_the_wheel(self):
        self.assert_works(self.pip_install(released("*x86_64.whl")) / "gputrace")

    def test_a_git_url(self):
        self.assert_works(self.pip_install(f"git+{SOURCE.as_uri()}") / "gputrace")


if __name__ == "__main__":
    unittest.main()
