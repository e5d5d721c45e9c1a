"""Real torchrun on loopback: PyTorch's own NCCL back end on the stand-ins, and Gloo."""

import os
import shutil
import socket
import textwrap

from support.frameworks import NO_DRIVER, STAND_INS, FrameworkTest
from support.harness import CACHE, FAKES, VIEWER

ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
WITH_NCCL = {
    **STAND_INS,
    "LD_PRELOAD": f"{STAND_INS['LD_PRELOAD']}:{FAKES / 'nccl/libnccl_front.so'}",
    "FAKE_CUDA_DEVICES": 3,
    "FAKE_CUDA_PCI_BUS": 16,
}


class Torchrun(FrameworkTest):
    def torchrun(self, ranks, source, on):
        self.script.write_text(self.imports + "\n" + textwrap.dedent(source))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        options = f"--nproc-per-node {ranks} --master-port {port}"
        options += " --master-addr 127.0.0.1 --local-addr 127.0.0.1"
        launcher = self.python, "-m", "torch.distributed.run", *options.split()
        self.launch(*launcher, self.script, status=1, on=on, **ON_LOOPBACK)

    def test_a_collective_on_one_ranks_branch_is_shown_beside_the_others(self):
        source = """
            import datetime, os, torch.distributed as dist
            rank = int(os.environ["RANK"])
            torch.cuda.set_device(rank)
            dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=10))
            loss = torch.ones(1024, device="cuda")
            for step in range(5):
                if rank == 1 and step == 3:
                    dist.broadcast(loss, 0)  # odd
                dist.all_reduce(loss)  # usual
                torch.cuda.synchronize()
            """
        self.torchrun(3, source, WITH_NCCL)
        finding = self.assert_fault("job-collective-differs")
        self.assertEqual((finding["ranks"], finding["victims"]), ([1], [0, 2]))
        self.assertRegex(finding["message"], f"{self.place('odd')}.*{self.place('usual')}")

    def test_a_rank_that_is_killed_leads_and_the_launcher_is_no_suspect(self):
        source = """
            import os, signal, torch.distributed as dist
            torch.cuda.is_available()
            dist.init_process_group("gloo")
            for step in range(5):
                if dist.get_rank() == 1 and step == 3:
                    os.kill(os.getpid(), signal.SIGKILL)
                dist.all_reduce(torch.ones(4))
            """
        self.torchrun(2, source, NO_DRIVER)
        report = self.assert_healthy()
        self.assertRegex(report["ending"]["message"], "^rank 1 ")
        self.assertRegex(self.text_report(), "^no GPU fault: rank 1 was killed; rank 0 ")


class LiveProcess(FrameworkTest):
    def test_py_spy_gives_each_threads_line_and_else_the_last_call_does(self):
        spy = self.need(CACHE / "py-spy/bin", "tests/fetch_frameworks has not been run")
        source = """
            import subprocess, sys, threading
            torch.cuda.synchronize()  # last
            never = threading.Event()
            def load():
                never.wait()  # loader
            threading.Thread(target=load, name="loader", daemon=True).start()
            for path in sys.argv[3:]:
                subprocess.run([sys.argv[1], "report", sys.argv[2]], env={"PATH": path})  # now
            """
        usual = os.path.dirname(shutil.which("sh"))
        reports = self.play(source, VIEWER, self.folder / "trace0", usual, f"{spy}:{usual}").stdout
        reports = " ".join(reports.split())
        self.assertRegex(reports, f"last seen in cudaDeviceSynchronize at {self.place('last')}")
        if "py-spy could not read" in reports:
            self.skipTest("this account may not read another process's memory")
        self.assertIn(f'"MainThread" is at {self.place("now")}', reports)
        self.assertIn(f'"loader" is at {self.place("loader")} in load, inside wait', reports)
