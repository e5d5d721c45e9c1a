"""Real PyTorch on the stand-ins: a healthy job is left alone, and a kernel's fault is traced."""

from support.frameworks import FrameworkTest
from support.harness import VIEWER, named

# The stand-in driver makes the kernel of torch.sigmoid fault.
FAULTY_SIGMOID = {"FAKE_CUDA_FAULTING_KERNEL": "sigmoid"}
C_PLACE = r"\w\.[ch]:\d"


class Healthy(FrameworkTest):
    def test_a_training_job_runs_as_it_does_untraced(self):
        result = self.play(
            """
            from torch.utils.data import DataLoader, TensorDataset

            layers = torch.nn.Linear(8, 16), torch.nn.Sigmoid(), torch.nn.Linear(16, 2)
            model = torch.nn.Sequential(*layers).cuda()
            samples = TensorDataset(torch.ones(16, 8), torch.ones(16, 2))
            for x, y in DataLoader(samples, batch_size=4, num_workers=1, pin_memory=True):
                loss = (model(x.cuda(non_blocking=True)) - y.cuda()).square().mean()
                loss.backward()
                with torch.no_grad():
                    for weight in model.parameters():
                        weight -= weight.grad
            x = torch.arange(4.0).cuda()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = x.clone()
            graph.replay()
            print(y.tolist(), torch.cuda.memory_allocated(), torch.cuda.memory_reserved())
            """,
            compare=True,
            PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True",
        )
        self.assertIn("[0.0, 1.0, 2.0, 3.0]", result.stdout)
        self.assertEqual(self.assert_healthy()["leads"], [])
        self.assertTrue(named(self.calls(), "cuMemMap"))

    def test_a_job_that_is_still_running_is_not_placed_in_the_source_of_python(self):
        source = """
            import subprocess, sys
            a, b = torch.empty(64, device="cuda"), torch.empty(64, device="cuda")
            for tensors in (a + b, a, b), (a.mul_(b), a, b), (a.double(), a):
                print("tensors", *(hex(each.data_ptr()) for each in tensors), flush=True)
            torch.cuda.synchronize()
            subprocess.run(sys.argv[1:], env={})
            """
        # The report is asked for from outside, while the job waits.
        report = self.play(source, VIEWER, "report", self.folder / "trace0").stdout
        self.assertRegex(report, "no GPU fault(?s:.*)still running")
        self.assertNotRegex(report, C_PLACE)
        # An import takes seconds, so this job also shows that kernels give all their tensors.
        self.assertEqual(
            [
                launch["notes"]["kernel_arguments"][2]
                for launch in named(self.calls(), "cudaLaunchKernel")
            ],
            [line.split()[1:] for line in report.splitlines() if line.startswith("tensors")],
        )


class KernelFaults(FrameworkTest):
    FORWARD = """
        x = torch.ones(64, device="cuda")
        x = x * 2  # before
        x = torch.sigmoid(x)  # faults
        x = x + 1  # after
        print(x.cpu())
        """

    def test_the_suspects_are_placed_at_python_lines_or_nowhere(self):
        self.play(self.FORWARD, status=1, GPUTRACE_CUPTI="off", **FAULTY_SIGMOID)
        finding = self.assert_fault("cuda-kernel-illegal-address")
        self.assertIn("sigmoid", str([suspect["kernel"] for suspect in finding["suspects"]]))
        self.assertNotRegex(self.text_report(), C_PLACE)

    def test_a_blocking_launch_that_is_asked_for_after_the_import_names_its_line(self):
        blocking = """
        import os
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        """
        self.play(blocking + self.FORWARD, status=1, FAKE_CUDA_FAULT_STATUS=710, **FAULTY_SIGMOID)
        finding = self.assert_fault("cuda-kernel-assertion")
        self.assertEqual(finding["confidence"], "confirmed")
        self.assertIn("sigmoid", finding["call"]["kernel"])
        self.assert_made_at(finding["call"], "faults")

    def test_a_fault_on_the_thread_of_the_backward_pass_is_not_put_on_the_forward_pass(self):
        source = """
            weights = torch.ones(8, 8, device="cuda", requires_grad=True)
            torch.sigmoid(weights @ weights).sum().backward()
            torch.cuda.synchronize()
            """
        self.play(source, status=1, FAKE_CUDA_FAULTING_KERNEL="sigmoid_backward")
        finding = self.assert_fault("cuda-kernel-illegal-address")
        self.assertIn("sigmoid_backward", finding["call"]["kernel"])

    def test_a_replayed_graph_lists_its_kernels_where_they_were_captured(self):
        source = """
            x = torch.ones(64, device="cuda")
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = torch.tanh(x)
                y = torch.sigmoid(y)  # captured
            graph.replay()
            torch.cuda.synchronize()
            """
        self.play(source, status=1, **FAULTY_SIGMOID)
        self.assert_fault("cuda-kernel-illegal-address")
        report = self.text_report()
        self.assertIn("sigmoid", report)
        self.assertIn(self.place("captured"), report)


class Mistakes(FrameworkTest):
    def test_cuda_in_a_forked_worker_of_a_data_loader(self):
        source = """
            class Samples(list):
                def __getitem__(self, index):
                    return torch.ones(2).cuda()

            torch.ones(1, device="cuda")
            options = {"num_workers": 1, "multiprocessing_context": "fork"}
            list(torch.utils.data.DataLoader(Samples([0]), **options))
            """
        self.play(source, status=1)
        self.assertIn("spawn", self.assert_fault("cuda-fork-after-init")["help"])

    def test_a_second_gpu_that_is_not_there(self):
        self.play('torch.ones(4).to("cuda:1")  # moves', status=1)
        self.assert_made_at(self.assert_fault("cuda-device-ordinal-invalid")["call"], "moves")

    def test_a_wheel_with_no_code_for_the_gpu_is_not_to_be_rebuilt(self):
        self.play('torch.ones(4, device="cuda").cpu()', status=1, FAKE_CUDA_CAPABILITY="6.1")
        finding = self.assert_fault("cuda-no-code-for-gpu", "cuda-toolkit-dropped-gpu")
        self.assertIn("install", finding["help"])
        self.assertNotRegex(finding["help"], "nvcc|-gencode")

    def test_nccl_with_no_network_is_not_put_down_to_its_optional_plugins(self):
        source = """
            torch.ones(1, device="cuda")
            store = torch.distributed.HashStore()
            torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
            torch.distributed.all_reduce(torch.ones(4, device="cuda"))
            """
        self.play(source, status=1, NCCL_SOCKET_IFNAME="nosuch0")
        report = self.report()
        self.assertEqual([finding["rule"] for finding in report["findings"]], ["nccl-no-interface"])
        self.assertIn("NCCL", report["ending"]["exception"]["text"])
