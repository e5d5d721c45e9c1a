"""Shows that the project's own lints fail when they should, on small made-up source trees."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def lint(tool: str, path: str, text: str) -> tuple[int, str]:
    """Runs the tool on a tree with the real tables and this one file."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / path).parent.mkdir(parents=True)
        (root / path).write_text(text + "\n")
        (root / "src/api").mkdir(parents=True)
        (root / "src/api/tables").symlink_to(ROOT / "src/api/tables")
        command = [sys.executable, "-B", ROOT / "tools/lint" / tool, root]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return done.returncode, done.stdout


class VendorNames(unittest.TestCase):
    def assert_caught(self, text: str, message: str, path: str = "src/model/a.cpp") -> None:
        status, output = lint("vendor_names.py", path, text)
        self.assertIn(f"{path}:1: {message}", output)
        self.assertEqual(status, 1)

    def test_catches_a_function(self) -> None:
        self.assert_caught('if (name == "clFinish") return;', "`clFinish` is a vendor's name")

    def test_catches_a_status_in_a_comment_in_a_subfolder(self) -> None:
        self.assert_caught("// As CUFFT_EXEC_FAILED.", "`CUFFT_EXEC_FAILED`", "src/diagnose/b/a.h")

    def test_catches_the_name_that_a_macro_gives(self) -> None:
        self.assert_caught("// See cublasSetStream.", "`cublasSetStream`")

    def test_catches_a_name_after_an_escape(self) -> None:
        self.assert_caught(r'text = "try\ncudaFree";', "`cudaFree`")

    def test_catches_parts_of_names(self) -> None:
        for part in ("cudaMemc", "CL_", "CUDA_ERROR_", "llocPitch", "toH", "OUT_OF_MEM", "_ptsz"):
            with self.subTest(part):
                self.assert_caught(f"""has('"', "{part}")""", f'"{part}" is part of')

    def test_catches_a_test_for_a_bare_prefix(self) -> None:
        self.assert_caught('name.starts_with("cl")', '"cl" is part of')

    def test_passes_prose_variables_and_rule_ids(self) -> None:
        text = '"cuda", "cuDNN", "CUDA_VISIBLE_DEVICES", "cl-build-failed", "Device", "clear", "_"'
        self.assertEqual(lint("vendor_names.py", "src/model/a.cpp", text), (0, ""))

    def test_passes_a_parameter_and_a_python_exception_that_lie_within_names(self) -> None:
        text = '"wDesc", "RuntimeError"'
        self.assertEqual(lint("vendor_names.py", "src/model/a.cpp", text), (0, ""))

    def test_passes_a_name_in_a_family(self) -> None:
        self.assertEqual(lint("vendor_names.py", "src/families/cuda/a.cpp", '"cudaFree"'), (0, ""))


class Layers(unittest.TestCase):
    def test_catches_each_way_to_include_the_preload(self) -> None:
        for path, text in (
            ("cupti/a.cpp", '#include "preload/settings.h"'),
            ("viewer/commands/a.h", "#include <preload/settings.h>"),
            ("viewer/a.cpp", '# include "../preload/settings.h"'),
        ):
            with self.subTest(path):
                status, output = lint("layers.py", path, text)
                self.assertIn(f"{path}:1: {path.split('/')[0]}/ must not include preload/", output)
                self.assertEqual(status, 1)

    def test_passes_the_other_direction_and_lower_layers(self) -> None:
        self.assertEqual(lint("layers.py", "preload/a.cpp", '#include "cupti/client.h"'), (0, ""))
        self.assertEqual(lint("layers.py", "cupti/a.cpp", '#include "record/call.h"'), (0, ""))


if __name__ == "__main__":
    unittest.main()
