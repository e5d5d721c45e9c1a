"""Real llama.cpp on the stand-ins. It maps its pool piece by piece, and replays a graph a token."""

import math
import struct

from support.frameworks import FrameworkTest
from support.harness import CACHE, named

WIDTH, LAYERS, WORDS = 512, 24, 256
# GGUF's number for a type, and its bytes for 32 values.
FLOATS, QUANTISED = (0, 128), (8, 34)


def text(words):
    return struct.pack("<Q", len(words)) + words.encode()


def write_model_of_zeros(path):
    counts = {"vocab_size": WORDS, "context_length": 4096, "block_count": LAYERS}
    counts |= {"embedding_length": WIDTH, "feed_forward_length": WIDTH, "attention.head_count": 4}
    facts = [text(f"llama.{key}") + struct.pack("<II", 4, count) for key, count in counts.items()]
    facts.append(text("llama.attention.layer_norm_rms_epsilon") + struct.pack("<If", 6, 1e-5))
    for key, value in (("general.architecture", "llama"), ("tokenizer.ggml.model", "no_vocab")):
        facts.append(text(key) + struct.pack("<I", 8) + text(value))
    shapes = {"token_embd": [WIDTH, WORDS], "output": [WIDTH, WORDS], "output_norm": [WIDTH]}
    for layer in range(LAYERS):
        shapes |= {f"blk.{layer}.{part}_norm": [WIDTH] for part in ("attn", "ffn")}
        for part in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            shapes[f"blk.{layer}.{part}"] = [WIDTH, WIDTH]
    header = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(facts)) + b"".join(facts)
    offset = 0
    for name, shape in shapes.items():
        kind, block_bytes = FLOATS if len(shape) == 1 else QUANTISED
        header += text(f"{name}.weight")
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)
        offset += math.prod(shape) // 32 * block_bytes
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + 32 + offset)


class LlamaCpp(FrameworkTest):
    venv = CACHE / "llama.cpp"
    is_always_fetched = False

    def generate(self, **settings):
        model = self.folder / "model.gguf"
        write_model_of_zeros(model)
        options = ["-m", model, "-p", 0, "-n", 16, "-r", 1, "-t", 1, "-fa", 1, "-o", "none"]
        return self.launch(self.venv / "bin" / "llama-bench", *options, **settings)

    def test_it_runs_as_it_does_untraced(self):
        self.generate(compare=True)
        self.assert_healthy()
        calls = self.calls()
        self.assertTrue(named(calls, "cuMemMap") and named(calls, "cudaGraphLaunch"))

    def test_a_fault_in_a_replayed_graph_lists_its_kernels(self):
        self.generate(status=-6, FAKE_CUDA_FAULTING_KERNEL="rope_norm", GGML_NO_BACKTRACE=1)
        self.assert_fault("cuda-kernel-illegal-address")
        self.assertIn("rope_norm", self.text_report())

    def test_a_model_that_does_not_fit(self):
        self.generate(status=1, FAKE_CUDA_MEMORY=32 << 20)
        self.assert_fault("cuda-allocation-exceeds-device")

    def test_a_cache_that_does_not_fit_beside_the_model(self):
        self.generate(status=1, FAKE_CUDA_MEMORY=52 << 20)
        self.assert_fault("cuda-out-of-memory")
