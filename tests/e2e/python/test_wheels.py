"""What the user of a framework from pip is told. The framework and the driver are stand-ins."""

import json
import re
import shutil
import zipfile

from support import schemas
from support.harness import VIEWER
from support.installs import DRIVER, TOOLKIT, runtime, search_path
from support.pythons import conda_python
from support.wheels import OPS, WheelTest

LATE_FAULT = """\
import torch
torch.call("multiply", 32)
torch.call("gather", 32)
torch.call("finish")
"""
REFUSED = 'import torch\ntorch.call("multiply", 4096)\n'
LAUNCH = 'import torch\ntorch.call("multiply", 32)\n'
STARTED = 'import torch\ntorch.call("start")\n'
MACHINERY = r"\w\.(c|h|pyx|pxd)\b|callproc|_ctypes\.\S*:\d"


class Framework(WheelTest):
    def setUp(self):
        super().setUp()
        self.add_framework()


class Places(Framework):
    python = conda_python("3.12")  # It has the source lines of the interpreter and of ctypes.

    def assert_no_machinery(self, trace):
        for command in (
            ["report"],
            ["report", "--format", "markdown"],
            ["calls"],
            ["calls", "--stacks"],
            ["stats"],
        ):
            with self.subTest(command=command):
                self.assertNotRegex(self.viewer(*command, trace).stdout, MACHINERY)
        calls = [*self.calls(trace=trace), self.report(trace=trace)["ending"]]
        frames = [frame for call in calls for frame in call["stack"]]
        placed = [each for each in frames if each["file"] and "libc.so" not in str(each["module"])]
        self.assertEqual([each for each in placed if "python" in (each["module"] or "")], [])

    def test_a_launch_with_no_python_line_has_no_place(self):
        self.play(LATE_FAULT)
        text = self.text_report()
        self.assertRegex(text, r"suspect: vectorized_kernel<Multiply, float> at call \d+ on")
        self.assertIn("cudaDeviceSynchronize at train.py:4 in <module>", text)
        self.assert_no_machinery(self.trace)
        self.assert_no_machinery(self.share()[0])

    def test_the_stack_starts_with_the_package_and_not_with_its_library(self):
        self.play('import torch\ndef step():\n    torch.call("multiply", 4096)\nstep()\n')
        self.assertRegex(self.text_report(), r"stack: \(\d+ frames in torch\) train.py:3 in step")

    def test_an_exit_has_no_place_in_the_interpreter(self):
        self.play(STARTED + "raise SystemExit(3)")
        self.assertEqual(self.report()["ending"]["message"], "the program exited with status 3")

    def test_cythons_frames_in_a_traceback_are_no_place(self):
        self.play(STARTED + 'exec(compile("1 / 0", "torch/memory.pyx", "exec"))')
        ending = self.report()["ending"]
        self.assertIn("at train.py:3 in <module>", ending["message"])
        self.assertNotIn(".pyx", str(ending))

    def test_share_does_not_list_the_interpreters_functions(self):
        self.play(REFUSED)
        bundle, result = self.share()
        self.assertNotRegex(result.stderr, r"_Py|pymain|vectorcall|importlib|ceval")
        self.assertNotIn("warning", result.stderr)
        self.assertIn("--> train.py:2 in <module>", self.text_report(trace=bundle))


class Workers(Framework):
    def test_an_error_that_every_worker_meets_is_told_once(self):
        advice = "CUDA error. " + "So much is known. " * 15 + "Try a flag."
        (self.folder / "worker.py").write_text(
            f"import torch\nif torch.ops.multiply(4096): raise RuntimeError({advice!r})"
        )
        self.play(
            "import subprocess, sys\nfor _ in 'ab': subprocess.run([sys.executable, 'worker.py'])"
        )
        text = self.text_report()
        self.assertEqual((text.count("Try a flag."), text.count("also: the same in")), (1, 1))
        self.assertEqual(len(self.report()["findings"]), 2)


class KernelNames(Framework):
    def test_people_get_the_short_name_and_programs_the_whole(self):
        self.play(REFUSED)
        short = "vectorized_kernel<Multiply, float>"
        whole = "elementwise_operations::Multiply<float>"
        for command in ("report", "calls", "stats"):
            text = self.viewer(command, self.trace).stdout
            self.assertIn(short, re.sub(r"\s+", " ", text))
            self.assertNotIn(whole, text)
        for trace in (self.trace, self.share()[0]):
            self.assertIn(whole, self.report(trace=trace)["culprit"]["kernel"])
        self.assertIn(whole, self.viewer("stats", self.trace, "--format", "json").stdout)


class Versions(WheelTest):
    def test_the_report_the_post_and_the_zip_have_those_in_use_and_no_others(self):
        self.add_framework("vendor_sdk", "vendor_sdk_cu13-1.4.2")
        (self.site / "trainer.py").write_text(
            'import vendor_sdk\ndef fit(): vendor_sdk.call("multiply", 4096)\n'
        )
        self.add_metadata("trainer-0.3", "merger_plans-7.0", "torch-2.11.0")
        self.play("import trainer\ntrainer.fit()\n")
        # What pip does after the run changes nothing.
        (self.site / "trainer-0.3.dist-info").rename(self.site / "trainer-0.4.dist-info")
        bundle, result = self.share()
        self.assertRegex(
            result.stdout, r"Python 3\.\d+\.\d+, trainer 0\.3, vendor_sdk_cu13 1\.4\.2\n"
        )
        for trace in (self.trace, bundle):
            report = self.report(trace=trace)
            schemas.check("report", report)
            self.assertEqual(
                report["environment"]["python"]["packages"],
                {"trainer": "0.3", "vendor_sdk_cu13": "1.4.2"},
            )
        with zipfile.ZipFile(bundle) as archive:
            self.assertNotIn(b"merger", b"".join(map(archive.read, archive.namelist())))

    def test_diff_names_a_framework_that_was_upgraded(self):
        self.add_framework()
        self.play(STARTED)
        before = self.trace
        (self.site / "torch-2.11.0.dist-info").rename(self.site / "torch-2.12.0.dist-info")
        self.play(STARTED)
        result = self.bare(VIEWER, "diff", before, self.trace)
        self.assertRegex(result.stdout, r"(?s)torch.*2\.11\.0.*2\.12\.0")


class WhichBuild(WheelTest):
    def assert_help(self, rule, *phrases):
        for trace in (self.trace, self.share()[0]):
            finding = self.report(trace=trace)["findings"][0]
            self.assertEqual(finding["rule"], rule)
            self.assert_says(finding["help"], *phrases)
            self.assertNotIn("nvcc", finding["help"])
            self.assertNotRegex(finding["message"], "closed|source lines")

    def test_a_wheel_with_no_code_for_this_gpu(self):
        self.add_framework()
        self.play(LAUNCH, FAKE_CUDA_CAPABILITY="6.1")
        self.assert_help("cuda-no-code-for-gpu", "torch for CUDA 12.x with code for sm_61", "cu126")

    def test_the_programs_own_extension_is_still_rebuilt(self):
        self.add_framework()
        shutil.copy(OPS, self.folder / "libmine.so")
        script = "import ctypes, torch\ntorch.ops = ctypes.CDLL('./libmine.so')\n" + LAUNCH
        self.play(script, FAKE_CUDA_CAPABILITY="7.5")
        self.assertIn("nvcc", self.assert_finding("cuda-no-code-for-gpu")["help"])

    def test_a_wheel_for_a_newer_cuda_than_the_driver(self):
        self.add_framework("cupy", "cupy_cuda13x-14.2.0")
        self.play('import cupy\ncupy.call("start")', FAKE_CUDA_DRIVER_VERSION=12040)
        self.assert_help("cuda-driver-too-old", "cupy for CUDA 12.x, such as cupy-cuda12x")

    def test_a_kernel_that_is_not_found_for_lack_of_code(self):
        self.add_framework()
        self.play(STARTED + 'torch.call("look_up")', FAKE_CUDA_CAPABILITY="12.0")
        self.assert_help("cuda-no-code-for-gpu", "code for sm_120")
        self.play(STARTED + 'torch.call("look_up")', FAKE_CUDA_CAPABILITY="8.6")
        self.assert_finding("cuda-kernel-not-found")

    def test_a_runtime_that_is_linked_in_speaks_only_through_the_exception(self):
        self.add_metadata("cupy_cuda13x-14.2.0")
        (self.site / "cupy.py").write_text(
            "import contextlib, ctypes\n"
            "with contextlib.suppress(OSError):\n"
            "    ctypes.CDLL('libcuda.so.1').cuDriverGetVersion(ctypes.byref(ctypes.c_int()))\n"
            "raise RuntimeError('cudaErrorInsufficientDriver')\n"
        )
        self.play("import cupy", FAKE_CUDA_DRIVER_VERSION=12040)
        self.assert_help("cuda-driver-too-old", "cupy-cuda12x")
        self.need_nvidia(OPS)
        self.play("import cupy", LD_LIBRARY_PATH=None)
        self.assert_help("cuda-no-driver", "install NVIDIA's driver")


class LastWords(Framework):
    def raising(self, text):
        self.play(f"{STARTED}raise RuntimeError({text!r})")

    def worker_says(self, words):
        frames = "".join(
            f'  File "{self.site}/torch/utils/data/{"deep/" * 20}worker.py", line {n}, in fetch\n'
            "    data = fetcher.fetch(index)\n"
            for n in range(20)
        )
        self.raising(
            "Caught RuntimeError in DataLoader worker process 0.\n"
            f"Original Traceback (most recent call last):\n{frames}"
            f'  File "{self.folder}/data.py", line 12, in __getitem__\n'
            f"    return sample.cuda()\nRuntimeError: {words}\n"
        )

    def test_the_frameworks_advice_is_given_whole(self):
        first = "CUDA out of memory. " + "So much is reserved. " * 30 + "Try expandable_segments."
        self.raising(f"{first}\n\nFor debugging consider passing a flag.\n")
        bundle, result = self.share()
        whole = f"{first} For debugging consider passing a flag."
        self.assertTrue(self.report(trace=bundle)["ending"]["message"].endswith(whole))
        self.assertIn(whole, self.text_report())
        self.assertIn(whole, re.sub(r"\s+", " ", result.stdout))

    def test_so_is_what_a_library_that_is_not_traced_said(self):
        self.raising("NCCL error: invalid usage\nLast error:\nNo socket interface found")
        self.assertIn("invalid usage. Last error: No socket interface found", self.text_report())

    def test_a_quoted_backend_names_its_api_and_a_quoted_key_does_not(self):
        start = "import ctypes\ndef start():\n    ctypes.CDLL('libcuda.so.1').cuInit(0)\nstart()\n"
        for words, verdict in (("No backend 'cuda'", "fault"), ("No key 'cuda'", "no_gpu_fault")):
            self.play(f"{start}raise ValueError({words!r})", FAKE_CUDA_DEVICES=0)
            self.assertEqual(self.report()["verdict"], verdict)

    def test_an_exception_about_something_else_is_only_begun(self):
        self.raising("bad row 7\nname: Ada")
        self.assertTrue(self.report()["ending"]["message"].endswith("bad row 7 ..."))

    def test_a_forked_worker_that_the_framework_stops(self):
        advice = "Cannot re-initialize CUDA in forked subprocess. Use the 'spawn' start method"
        self.worker_says(advice)
        for trace in (self.trace, self.share()[0]):
            (finding,) = self.report(trace=trace)["findings"]
            self.assertEqual(finding["rule"], "cuda-fork-after-init")
            self.assertIn("data.py:12 in __getitem__", finding["message"])
            self.assertIn('multiprocessing_context="spawn"', finding["help"])
            self.assertTrue(finding["consequences"][-1].endswith(advice))

    def test_a_forked_worker_that_cuda_stops(self):
        self.worker_says("CUDA error: initialization error")
        self.assertEqual(self.assert_finding("cuda-fork-after-init")["confidence"], "likely")

    def test_a_workers_other_errors_are_no_fault(self):
        self.worker_says("Cannot pin a CUDA tensor, or a fork.jpg")
        self.assertEqual(self.report()["verdict"], "no_gpu_fault")

    def test_a_one_line_error_takes_less_than_a_screen(self):
        self.need_nvidia(TOOLKIT)
        names = ["cublas", "cublasLt", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl"]
        for name in names:
            folder = self.install(self.site / "nvidia" / name / "lib")
            shutil.copy(OPS, folder / f"lib{name}.so.1")
        loads = f"for each in glob.glob('{self.site}/nvidia/*/lib/*'): ctypes.CDLL(each)\n"
        self.play("import ctypes, glob\n" + loads + STARTED, **search_path(TOOLKIT))
        self.assert_finding("cuda-no-driver")
        lines = self.viewer("report", self.trace).stdout.splitlines()
        self.assertLessEqual(len(lines), 24, "\n".join(lines))
        self.assertIn("libcusolver.so.1", self.text_report("--all"))


class Doctor(WheelTest):
    def setUp(self):
        super().setUp()
        self.install(self.site / "nvidia" / "cu13" / "lib", runtime("13.0"))

    def examine(self, *arguments, level=13000, gpu="8.6", status=0, **variables):
        env = search_path(DRIVER)
        env |= {"FAKE_CUDA_DRIVER_VERSION": level, "FAKE_CUDA_CAPABILITY": gpu}
        env |= {"OCL_ICD_VENDORS": self.install("vendors"), "CONDA_PREFIX": None, **variables}
        arguments = ["doctor", "--check", "--format", "json", *arguments]
        examination = json.loads(self.viewer(*arguments, env=env, status=status).stdout)
        schemas.check("doctor", examination)
        return examination["files"]

    def test_wheels_that_suit_the_machine_pass(self):
        self.add_framework()
        (file,) = self.examine(self.environment)
        self.assertEqual(file["package"], {"name": "torch", "version": "2.11.0", "cuda": "13.x"})
        self.assertEqual((file["problems"], file["verdicts"][0]["can_run"]), ([], "yes"))

    def test_cuda_13_wheels_fail_on_a_12_4_driver_however_they_are_named(self):
        self.add_framework()
        (self.install("venv/bin") / "python").symlink_to("/usr/bin/python3")
        python = self.environment / "bin" / "python"
        for arguments in ([self.environment], [self.site], [self.site / "torch"], [python], []):
            with self.subTest(arguments=arguments):
                active = None if arguments else self.environment
                (file,) = self.examine(*arguments, level=12040, status=1, VIRTUAL_ENV=active)
                (problem,) = file["problems"]
                self.assertEqual(problem["rule"], "cuda-driver-too-old")
                self.assertIn("a build of torch for CUDA 12.x", problem["help"])

    def test_cuda_13_wheels_fail_on_pascal(self):
        self.add_framework()
        for arguments, gpu in (([], "6.1"), (["--gpu", "6.1"], "8.6")):
            (file,) = self.examine(*arguments, self.environment, gpu=gpu, status=1)
            (verdict,) = file["verdicts"]
            self.assertEqual(verdict["can_run"], "no")
            self.assertIn("torch for CUDA 12.x with code for sm_61", verdict["help"])

    def test_a_wheel_that_loads_cuda_by_hand_is_judged_by_its_name(self):
        self.add_metadata("jax_cuda13_plugin-0.11.2")
        (self.install(self.site / "jax_cuda13_plugin") / "_linalg.so").symlink_to("/bin/true")
        (file,) = self.examine(self.environment, level=12040, status=1)
        self.assertIn("jax[cuda12]", file["problems"][0]["help"])
        self.examine(self.environment, gpu="6.1", status=1)

    def test_nvidias_wheels_alone_are_judged_too(self):
        for folder in (self.environment, self.site / "nvidia"):
            self.examine(folder)
            self.examine(folder, level=12040, status=1)

    def test_an_environment_with_nothing_for_cuda_says_so(self):
        shutil.rmtree(self.site / "nvidia")
        (file,) = self.examine(self.environment, level=12040)
        self.assertIn("nothing in it was built for CUDA", file["notes"][0])
