"""For tests that lay out the installs of a user's machine, from stand-ins or real libraries."""

import shutil

from support.harness import FAKES, PROGRAMS, TraceTest

FORUM_THREADS = PROGRAMS / "forum_threads"
DRIVER = FAKES / "driver"
TOOLKIT = PROGRAMS / "cuda_entry" / "toolkit"
NO_TOOLKIT = "the CUDA 13 toolkit or cuDNN is not installed"


def runtime(release):
    return FAKES / "runtime" / release


def library(name):
    return FAKES / "installs" / name


def search_path(*folders):
    return {"LD_LIBRARY_PATH": ":".join(map(str, folders))}


class InstallTest(TraceTest):
    def setUp(self):
        super().setUp()
        self.need(DRIVER, NO_TOOLKIT)

    def install(self, name, *sources):
        """A new folder with copies of these files, and of what is in these folders."""
        folder = self.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        for source in sources:
            if self.need(source, NO_TOOLKIT).is_dir():
                shutil.copytree(source, folder, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy(source, folder)
        return folder

    def driver(self, build, level, **settings):
        """The stand-in driver under the name of a real build, and the variables that go with it."""
        folder = self.folder / "driver"
        folder.mkdir()
        shutil.copy(DRIVER / "libcuda.so.1", folder / f"libcuda.so.{build}")
        (folder / "libcuda.so.1").symlink_to(f"libcuda.so.{build}")
        named = {f"FAKE_CUDA_{name.upper()}": value for name, value in settings.items()}
        return folder, {"FAKE_CUDA_DRIVER_VERSION": level, **named}

    def assert_says(self, text, *phrases):
        for phrase in phrases:
            self.assertIn(str(phrase), text)

    def assert_finding(self, rule, *phrases):
        """The report's first finding, which has this rule and each of these in its message."""
        report = self.report()
        self.assertEqual(report["verdict"], "fault", report["notes"])
        finding = report["findings"][0]
        self.assertEqual(finding["rule"], rule, finding["message"])
        self.assert_says(finding["message"], *phrases)
        return finding
