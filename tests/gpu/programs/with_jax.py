"""JAX on a GPU: with_jax.py FUNCTION [LIBRARY OF CUSTOM CALLS]"""

import ctypes
import sys

import jax
import jax.numpy as jnp

sys.stdin.readline()  # Its turn on the GPU.


def train():
    def loss(weights, inputs):
        for layer in weights:
            inputs = jnp.tanh(inputs @ layer)
        return jnp.mean(inputs**2)

    @jax.jit
    def step(weights, inputs):
        return [w - 0.1 * g for w, g in zip(weights, jax.grad(loss)(weights, inputs), strict=True)]

    weights = list(jax.random.normal(jax.random.key(0), (4, 64, 64)) / 8)
    for _ in range(20):
        weights = step(weights, jnp.ones((8, 64)))
    return round(float(loss(weights, jnp.ones((8, 64)))), 3)


def custom_call(name):
    function = jax.ffi.pycapsule(getattr(ctypes.CDLL(sys.argv[2]), name))
    jax.ffi.register_ffi_target(name, function, platform="CUDA", api_version=0)
    values = jnp.exp(jnp.ones(4))
    call = jax.ffi.ffi_call(name, values, custom_call_api_version=1, legacy_backend_config="")
    return float(jnp.sum(call(values)))


def address():
    return custom_call("address")


def assertion():
    return custom_call("assertion")


def exhaust():
    tenth = jax.devices()[0].memory_stats()["bytes_limit"] // 40
    return [jnp.full(tenth, index, jnp.float32).block_until_ready() for index in range(20)]


print(globals()[sys.argv[1]]())
