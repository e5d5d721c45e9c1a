"""An installation and the packages made of it, from the binaries that are built already."""

import functools
import html
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
import zipfile
from pathlib import Path

from support.harness import BUILD, EXAMPLES, SOURCE, VIEWER, TraceTest
from support.installing import Installing
from support.pythons import DEBIAN_MODULES, DEBIAN_PYTHON, SCRIPTS


@functools.cache
def packages():
    folder = Path(tempfile.mkdtemp(prefix="e2e-"))
    unittest.addModuleCleanup(shutil.rmtree, folder)
    for command in (
        ("cmake", "--install", BUILD, "--prefix", folder / "tree", "--strip"),
        (SOURCE / "tools/release/package", folder / "tree", "x86_64", folder),
    ):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


class Packages(Installing, TraceTest):
    def package(self, pattern):
        self.need(shutil.which("dpkg-deb"), "dpkg is not installed")
        (file,) = packages().glob(pattern)
        return file

    def assert_traces(self, command):
        program = self.need_opencl(EXAMPLES / "cl_work_group")
        self.traced(program, env={"LD_PRELOAD": self.succeeds(command, "path").strip()})
        self.assertIn("cl-work-group-too-large", self.succeeds(command, "report", self.trace))
        self.assertIn("cl-work-group-too-large", self.bare(command, "run", "--", program).stderr)

    def test_the_tarball_runs_from_a_folder_with_a_space_in_its_name(self):
        command = self.unpack(self.package("*.tar.gz")) / "bin/gputrace"
        self.addCleanup(shutil.rmtree, Path(self.succeeds(command, "path").strip()).parent)
        self.assert_traces(command)

    def test_after_the_deb_the_library_needs_no_path(self):
        root = self.assert_deb_preloads_by_name(self.package("*.deb"))
        for file in ("man/man1/gputrace.1.gz", "bash-completion/completions/gputrace"):
            self.assertGreater((root / "usr/share" / file).stat().st_size, 0)
        self.assertTrue((root / "usr/share/gputrace/schema/report.json").is_file())
        self.assertIn("MIT", (root / "usr/share/doc/gputrace/copyright").read_text())

    def test_the_wheel_gives_the_command(self):
        self.assert_traces(self.pip_install(self.package("*.whl")) / "gputrace")

    def test_the_colab_notebook_shows_the_page(self):
        self.need_nvidia(shutil.which("nvcc"))
        self.need(DEBIAN_MODULES / "ipykernel", "Debian's ipykernel is not installed")
        shutil.copy(self.package("*.whl"), self.folder)
        self.succeeds(DEBIAN_PYTHON, "-m", "venv", "--system-site-packages", "python")
        python = self.folder / "python/bin/python"
        env = {"JUPYTER_DATA_DIR": self.folder, "IPYTHONDIR": self.folder}
        env["PATH"] = f"{python.parent}:{os.environ['PATH']}"
        self.succeeds(python, "-m", "ipykernel", "install", "--user", "--name", "colab", env=env)
        notebook = json.loads((SOURCE / "examples/colab.ipynb").read_text())
        cells = ["".join(c["source"]) for c in notebook["cells"] if c["cell_type"] == "code"]
        client = (python, SCRIPTS / "notebook_client.py", "colab")
        seen = json.loads(self.succeeds(*client, env=env, input=json.dumps(cells)))
        self.assertEqual([cell["error"] for cell in seen], [""] * len(cells))
        self.assertIn("<h1>cudaMalloc returned", html.unescape(seen[-2]["shown"]["text/html"]))
        self.assertIn("train.cpp:6", seen[-2]["shown"]["text/plain"])
        with zipfile.ZipFile(self.folder / "report.zip") as archive:
            self.assertIn(b"cudaMalloc(&memory, 1099511627776)", archive.read("repro/repro.c"))


class FromSource(TraceTest):
    def test_missing_libraries_are_named_in_one_line(self):
        hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "nlohmann_json")]
        result = self.bare("cmake", "-S", SOURCE, "-B", "build", "-G", "Ninja", *hidden)
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stderr, "needs .*: apt-get install libfmt-dev nlohmann-json3-dev\n")


class Help(Installing, TraceTest):
    def commands(self):
        listed = self.viewer("--help").stdout.split("Subcommands:")[1].split("Example:")[0]
        return re.findall(r"^  (\w+) ", listed, re.MULTILINE)

    def complete(self, *words):
        script = """source <("$0" completion); COMP_WORDS=(gputrace "$@"); COMP_CWORD=$#
                    _gputrace; echo "${COMPREPLY[@]}" """
        return self.succeeds("bash", "-c", script, VIEWER, *words).split()

    def test_completion_offers_commands_options_and_their_values(self):
        self.assertEqual(self.complete(""), [*self.commands(), "--help", "--version"])
        self.assertEqual(self.complete("report", "trace", "--ch"), ["--check"])
        self.assertEqual(self.complete("calls", "--format", "j"), ["jsonl"])

    def test_completion_leaves_files_and_the_traced_programs_options_to_the_shell(self):
        self.assertEqual(self.complete("report", ""), [])
        self.assertEqual(self.complete("run", "--", "./program", "--s"), [])

    def test_the_man_page_has_every_command_and_option(self):
        self.need(shutil.which("groff"), "groff is not installed")
        groff = ("groff", "-man", "-Tascii", "-P-cbou", "-ww", "-rLL=300n")
        page = self.bare(*groff, input=self.viewer("manual").stdout)
        self.assertEqual(page.stderr, "")
        sections = {text.split()[0]: text for text in re.split(r"\n   (?=\w)", page.stdout)}
        self.assertGreater(len(self.commands()), 9)
        for command in self.commands():
            options = re.findall(r"^  (?:-\w,)?(--[\w-]+)", self.viewer(command, "-h").stdout, re.M)
            self.assertEqual([o for o in options if o not in sections[command]], ["--help"])
