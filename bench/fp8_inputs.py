"""What it costs a model in perplexity to round its GEMMs' inputs as the block-scaled prefill does.

The rule is E4M3, under the least power of two that keeps each 32 values in range. TunedGemmTest
shows that the kernels follow it. Usage: .venv-oracle/bin/python bench/fp8_inputs.py MODEL
"""

import math
import sys
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PASSAGES, LENGTH = 8, 500


def to_fp8(_: Any, inputs: tuple[Any]) -> Any:
    groups = inputs[0].bfloat16().float().unflatten(-1, (-1, 32))
    scales = (groups.abs().amax(-1, keepdim=True) / 448).clamp(min=2.0**-126).log2().ceil().exp2()
    return ((groups / scales).to(torch.float8_e4m3fn).float() * scales).flatten(-2)


def main(name: str) -> None:
    text = "\n".join(topics[topic] for topic in sorted(topics))
    ids = AutoTokenizer.from_pretrained(name).encode(text)
    passages = torch.tensor(ids[: PASSAGES * 4 * LENGTH]).view(PASSAGES, 1, -1)[..., :LENGTH]
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)

    def perplexity() -> float:
        return math.exp(sum(model(one, labels=one).loss for one in passages) / PASSAGES)

    before = perplexity()
    for path, module in model.named_modules():
        if path.endswith("_proj"):
            module.register_forward_pre_hook(to_fp8)
    after = perplexity()
    print(f"Perplexity {before:.3f}, and {after:.3f} with FP8 inputs: {after / before - 1:+.2%}")


if __name__ == "__main__":
    main(sys.argv[1])
