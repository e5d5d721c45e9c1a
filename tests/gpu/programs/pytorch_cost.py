"""Times PyTorch's small operations, a graph's replay and a training step; prints JSON."""

import json
import statistics
import sys
import time

import torch
from torch import nn

sys.stdin.readline()  # Its turn on the GPU.


def microseconds(repeats, work):
    times = []
    for _ in range(9):
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / repeats * 1e6)
    return statistics.median(times)


values = torch.ones(1024, device="cuda")
figures = {"operation_us": microseconds(4000, lambda: values + 1)}

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(500):
        values += 1
figures["graph_us"] = microseconds(20, graph.replay)

layer = nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True, device="cuda")
network, batch = nn.TransformerEncoder(layer, 4), torch.ones(8, 256, 1024, device="cuda")
figures["training_us"] = microseconds(3, lambda: network(batch).sum().backward())

free, total = torch.cuda.mem_get_info()
print(json.dumps({**figures, "device_mib": (total - free) >> 20}))
