"""What the user of real wheels is told: by doctor, by the report and by share."""

import json

from support.frameworks import NO_DRIVER, STAND_IN_DRIVER, FrameworkTest
from support.harness import CACHE

OLD_DRIVER = {**STAND_IN_DRIVER, "FAKE_CUDA_DRIVER_VERSION": 12040}


class PyTorch(FrameworkTest):
    def torch_in_doctor(self, status, **variables):
        env = {**STAND_IN_DRIVER, "OCL_ICD_VENDORS": self.folder, **variables}
        arguments = "doctor", "--check", "--format", "json", self.venv
        files = json.loads(self.viewer(*arguments, env=env, status=status).stdout)["files"]
        (torch,) = [file for file in files if file["package"]["name"] == "torch"]
        return torch

    def test_doctor_judges_the_environment_against_the_driver_and_the_gpu(self):
        self.assertEqual(self.torch_in_doctor(0)["verdicts"][0]["can_run"], "yes")
        (problem,) = self.torch_in_doctor(1, **OLD_DRIVER)["problems"]
        self.assertIn("a build of torch for CUDA 12.x", problem["help"])
        (verdict,) = self.torch_in_doctor(1, FAKE_CUDA_CAPABILITY="6.1")["verdicts"]
        self.assertIn("with code for sm_61", verdict["help"])

    def test_a_missing_driver_takes_a_screen_and_so_does_what_share_lists(self):
        result = self.play("print(torch.__version__); torch.ones(2).cuda()", on=NO_DRIVER, status=1)
        report = self.viewer("report", self.trace).stdout
        self.assertLessEqual(len(report.splitlines()), 24, report)
        self.assertNotIn("closed", report)
        shared = self.viewer("share", self.trace, "-o", self.folder / "shared.zip")
        version = result.stdout.strip().partition("+")[0]
        self.assertRegex(shared.stdout, rf"Python 3\.\d+\.\d+, torch {version}")
        self.assertLessEqual(len(shared.stderr.splitlines()), 20, shared.stderr)


class OnnxRuntime(FrameworkTest):
    venv = CACHE / "onnxruntime"
    is_always_fetched = False

    def test_a_provider_that_lacks_its_toolkit_has_one_problem(self):
        env = {**STAND_IN_DRIVER, "OCL_ICD_VENDORS": self.folder}
        result = self.viewer("doctor", "--format", "json", self.venv, env=env)
        ((problem,),) = [file["problems"] for file in json.loads(result.stdout)["files"]]
        self.assertEqual(problem["rule"], "library-wrong-version")
        self.assertIn("libraries for CUDA 12.x", problem["help"])

    def test_its_version_is_known_although_it_made_no_call(self):
        self.imports = "import ctypes, onnxruntime"
        source = """
            try:
                ctypes.CDLL(onnxruntime.__path__[0] + "/capi/libonnxruntime_providers_cuda.so")
            except OSError:
                print(onnxruntime.__version__, end="")
            """
        version = self.play(source, on=STAND_IN_DRIVER).stdout
        packages = self.report()["environment"]["python"]["packages"]
        self.assertEqual(packages, {"onnxruntime_gpu": version})


class CuPy(FrameworkTest):
    """Its runtime is linked in, so only its exception says why CUDA did not start."""

    venv = CACHE / "cupy"
    imports = "import cupy"
    is_always_fetched = False

    def test_the_driver_is_too_old(self):
        for machine in (OLD_DRIVER, self.real_driver(575)):
            self.play("cupy.arange(10)", on=machine, status=1)
            finding = self.assert_fault("cuda-driver-too-old")
            self.assertIn("cupy-cuda12x", finding["help"])
            self.assertIsNone(finding["call"])
