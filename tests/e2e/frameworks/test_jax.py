"""Real JAX on the stand-ins. XLA compiles its kernels, builds graphs and keeps its own pool."""

from support.frameworks import STAND_INS, FrameworkTest
from support.harness import CACHE, FAKES, named

QUIETLY_ON_CUDA = {"JAX_PLATFORMS": "cuda", "TF_CPP_MIN_LOG_LEVEL": 3}
STEPS = """
    @jax.jit
    def step(x):
        for _ in range(8):
            x = jnp.tanh(x) - x.sum()
        return x

    x = jnp.ones(1 << 16)
    for _ in range(3):
        x = step(x)
    # Only the shape: the stand-in may copy before the host function that stages the data has run.
    print(jax.device_get(x).shape, jax.device_put(numpy.arange(3)).block_until_ready().shape)
    """


class Jax(FrameworkTest):
    venv = CACHE / "jax"
    is_always_fetched = False
    machine = {
        **STAND_INS,
        **QUIETLY_ON_CUDA,
        "LD_LIBRARY_PATH": f"{FAKES / 'dnn'}:{STAND_INS['LD_LIBRARY_PATH']}",
    }
    # With no device node, JAX would not even try.
    imports = """import jax, jax.numpy as jnp, numpy
jax._src.hardware_utils.has_visible_nvidia_gpu = lambda: True"""

    def test_a_job_runs_as_it_does_untraced_and_cupti_records_it(self):
        self.assertEqual(self.play(STEPS, compare=True).stdout, "(65536,) (3,)\n")
        self.assertTrue(self.assert_healthy()["gpu_activity"]["recorded"])
        calls = self.calls()
        self.assertTrue(named(calls, "cuGraphLaunch") and named(calls, "cuLaunchHostFunc"))

    def test_a_fault_in_a_graph_that_was_built_node_by_node_names_its_kernel(self):
        self.play(STEPS, status=1, FAKE_CUDA_FAULTING_KERNEL="subtract")
        suspects = self.assert_fault("cuda-kernel-illegal-address")["suspects"]
        self.assertIn("loop_subtract_fusion", [suspect["kernel"] for suspect in suspects])

    def test_a_full_pool_is_out_of_memory_though_no_call_fails(self):
        self.play("jnp.zeros(7 << 28).block_until_ready()", status=1)
        report = self.report()
        self.assertEqual(report["verdict"], "fault")
        self.assertRegex(report["findings"][0]["rule"], "out-of-memory|memory-limit")
        self.assertIn("RESOURCE_EXHAUSTED", self.text_report())

    def test_the_real_driver_finds_no_gpu(self):
        self.play("jnp.ones(2)", status=1, on=self.real_driver(), compare=True, **QUIETLY_ON_CUDA)
        self.assert_fault("cuda-no-device")
