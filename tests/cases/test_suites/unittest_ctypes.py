# A binding's tests provoke errors, by exception and by status, and pass.
#
# uses: stand-ins
# verdict: no_gpu_fault
# findings: 0
# run has: Ran 3 tests
# run lacks: cause:
import unittest

import minitorch


class Errors(unittest.TestCase):
    def test_a_small_tensor_fits(self):
        self.assertTrue(minitorch.Tensor(8, 8, "cuda").data)

    def test_an_unknown_device_is_refused(self):
        self.assertEqual(minitorch.runtime.cudaSetDevice(99), 101)

    def test_running_out_of_memory_raises(self):
        with self.assertRaisesRegex(RuntimeError, "out of memory"):
            minitorch.Tensor(1 << 20, 1 << 20, "cuda")


unittest.main()
