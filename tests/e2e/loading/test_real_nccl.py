"""NVIDIA's real NCCL with no driver, which gives its own errors for arguments and set-up."""

import sys

from support.frameworks import TOOLKIT
from support.harness import TraceTest

LOADING = """
import sys
from ctypes import *
nccl = CDLL(sys.argv[1])
nccl.ncclGetLastError.restype = c_char_p
class Id(Structure):
    _fields_ = [("bytes", c_char * 128)]
def check(status):
    if status != 0:
        sys.exit(f"NCCL error {status}: {nccl.ncclGetLastError(None).decode()}")
"""


class RealNccl(TraceTest):
    def finding_for(self, script, **env):
        path = self.need_nvidia(TOOLKIT / "libnccl.so.2")
        env = {"NCCL_SOCKET_IFNAME": "lo", **env}
        self.assertEqual(
            self.unharmed(sys.executable, "-c", LOADING + script, path, env=env).returncode, 1
        )
        return self.report()["findings"][0]

    def test_an_interface_that_does_not_exist_is_named(self):
        script = "check(nccl.ncclGetUniqueId(byref(Id())))"
        finding = self.finding_for(script, NCCL_SOCKET_IFNAME="nosuch0")
        self.assertEqual(finding["rule"], "nccl-no-interface")
        self.assertIn('NCCL_SOCKET_IFNAME is "nosuch0"', finding["message"])
        self.assertIn("no socket interface found", finding["excerpt"][0])

    def test_an_address_that_is_cut_short_is_refused(self):
        script = "check(nccl.ncclGetUniqueId(byref(Id())))"
        finding = self.finding_for(script, NCCL_COMM_ID="[::1")
        self.assertEqual(finding["rule"], "nccl-address-invalid")

    def test_a_group_that_was_never_started_cannot_end(self):
        self.assertEqual(
            self.finding_for("check(nccl.ncclGroupEnd())")["rule"], "nccl-group-not-open"
        )

    def test_a_communicator_cannot_start_without_a_driver(self):
        script = "check(nccl.ncclCommInitRank(byref(c_void_p()), 2, Id(), 1))"
        finding = self.finding_for(script)
        self.assertEqual(finding["call"]["args"]["nranks"], 2)
        self.assertIn("no NVIDIA driver", finding["message"])
