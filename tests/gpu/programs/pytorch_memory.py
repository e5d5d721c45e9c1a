"""PyTorch filling the GPU: pytorch_memory.py FUNCTION

The line that holds most ends in a comment that names its case.
"""

import subprocess
import sys

import torch
from torch import nn

sys.stdin.readline()  # Its turn on the GPU.
TOTAL = torch.cuda.get_device_properties(0).total_memory
WIDTH = 1024


def share(fraction):
    return torch.empty(int(TOTAL * fraction), dtype=torch.uint8, device="cuda")


def network(layers):
    return nn.Sequential(
        *(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU()) for _ in range(layers))
    )


def batch_of(fraction):
    return torch.ones(int(TOTAL * fraction) // (4 * WIDTH), WIDTH, device="cuda")


def batch():
    model = network(40).cuda()
    model(batch_of(0.02)).sum().backward()  # batch


def model():
    rows = TOTAL // 50 // (4 * WIDTH)
    return [nn.Embedding(rows, WIDTH, device="cuda") for _ in range(60)]  # model


def leak():
    scratch = share(0.6)
    del scratch
    model, history = network(2).cuda(), []
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-9)
    for _ in range(200):
        outputs = model(batch_of(0.01))  # leak
        outputs.mean().backward()
        optimiser.step()
        history.append(outputs.detach())


def fragments():
    large = share(0.6)
    del large
    pin = share(0.001)
    return pin, share(0.7)


def limit():
    torch.cuda.set_per_process_memory_fraction(0.1)
    return share(0.06), share(0.06)


def neighbour():
    holds = (
        f"import torch; x = torch.empty({TOTAL // 5}, device='cuda'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        ["env", "-u", "LD_PRELOAD", sys.executable, "-c", holds], **pipes
    ) as other:
        other.stdout.readline()
        try:
            return share(0.05), share(0.3)
        finally:
            other.communicate(b"\n")


def finder():
    model, fraction = network(6).cuda(), 0.4
    while True:
        try:
            model(batch_of(fraction)).sum().backward()
            break
        except torch.OutOfMemoryError:
            fraction /= 2
    torch.cuda.synchronize()
    print(fraction)


globals()[sys.argv[1]]()
