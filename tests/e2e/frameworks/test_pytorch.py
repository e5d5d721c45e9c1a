"""Real PyTorch on the stand-ins: a healthy job is left alone, and a kernel's fault is traced."""

from support.frameworks import FrameworkTest
from support.harness import named

# The stand-in driver makes the kernel of torch.sigmoid fault.
FAULTY_SIGMOID = {"FAKE_CUDA_FAULTING_KERNEL": "sigmoid"}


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
