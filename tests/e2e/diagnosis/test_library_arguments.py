"""Arguments that NVIDIA's real cuDNN and cuBLAS refuse, which they can do with no driver."""

import sys

from support.harness import EXAMPLES, SOURCE, TraceTest, marked_line

LAYERS = 150


class Cudnn(TraceTest):
    def finding_of(self, name):
        self.unharmed(self.need_nvidia(EXAMPLES / name))
        report = self.report()
        self.assert_called_from(report["culprit"], f"examples/{name}.cpp")
        # cuDNN's parts call one another under the names that the program used.
        self.assertNotIn("cudnnSetTensor4dDescriptor", " ".join(report["not_seen"]))
        (finding,) = report["findings"]
        return finding

    def test_an_empty_batch(self):
        finding = self.finding_of("cudnn_bad_dimension")
        self.assertEqual(finding["rule"], "cudnn-dimension-not-positive")
        self.assertIn("{0, 3, 224, 224}", finding["message"])

    def test_a_mismatch_names_where_each_shape_was_set(self):
        finding = self.finding_of("cudnn_channels")
        line = marked_line("examples/cudnn_channels.cpp", "image")
        self.assertEqual(finding["rule"], "cudnn-channel-mismatch")
        self.assertRegex(
            finding["message"], rf"cudnn_channels.cpp:{line}\b.* 4 channels.*expects 3"
        )

    def test_every_refusal_of_a_random_layer_has_a_rule(self):
        self.need_nvidia(EXAMPLES / "cudnn_channels")
        script = SOURCE / "tests/programs/cuda_faults/descriptors.py"
        lines = self.traced(sys.executable, script, 1, LAYERS).stdout.splitlines()
        refused = {int(pid): function for pid, function in map(str.split, lines)}
        self.assertTrue(LAYERS / 4 < len(refused) < LAYERS, len(refused))
        findings = self.report()["findings"]
        self.assertEqual({each["pid"]: each["call"]["function"] for each in findings}, refused)
        unexplained = [each["message"] for each in findings if each["rule"].startswith("status-")]
        self.assertEqual(unexplained, [])


class Cublas(TraceTest):
    def test_the_sizes_of_a_copy(self):
        self.need_nvidia(EXAMPLES / "cublas_row_major")
        script = (
            "import ctypes; blas = ctypes.CDLL('libcublas.so.13'); data = bytes(64)\n"
            "blas.cublasSetMatrix(-4, 4, 4, data, 4, data, 4)\n"
            "blas.cublasGetMatrix(4, 4, 4, data, 0, data, 4)\n"
            "blas.cublasSetVector(4, 4, data, 0, data, 1)\n"
        )
        self.unharmed(sys.executable, "-c", script)
        self.assertEqual(
            [finding["rule"] for finding in self.report()["findings"]],
            [
                "cublas-dimension-negative",
                "cublas-leading-dimension-too-small",
                "cublas-step-invalid",
            ],
        )
