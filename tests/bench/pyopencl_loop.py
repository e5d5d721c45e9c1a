"""Uploads, scales and downloads an array, over and over: pyopencl_loop.py COUNT"""

import sys

import numpy as np
import pyopencl as cl

SOURCE = "__kernel void halve(__global float* data) { data[get_global_id(0)] *= 0.5f; }"

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
halve = cl.Program(context, SOURCE).build().halve
data = np.zeros(65536, np.float32)

for _ in range(int(sys.argv[1])):
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
    halve(queue, data.shape, None, buffer)
    cl.enqueue_copy(queue, data, buffer)
