"""Triton on a GPU: with_triton.py train | address | assertion"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def double(data, stride: tl.constexpr):
    places = data + tl.arange(0, 4).to(tl.int64) * stride
    tl.store(places, tl.load(places) * 2)


@triton.jit(debug=True)
def check_signs(data, stride: tl.constexpr):
    tl.device_assert(tl.load(data + tl.arange(0, 4) * stride) < 0, "a value is not negative")


kernel, stride = {
    "train": (double, 1),
    "address": (double, 1 << 34),
    "assertion": (check_signs, 1),
}[sys.argv[1]]
values = torch.ones(4, device="cuda").exp()
kernel[(1,)](values, stride)  # launch
print(values.sum().item())
