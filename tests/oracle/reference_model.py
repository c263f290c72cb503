"""Hugging Face transformers as the oracle: float32 arithmetic over the stored weights."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, DynamicCache

from block_fp8 import dequantize_folder, is_quantized
from support.cases import Case


class ReferenceModel:
    def __init__(self, folder: Path) -> None:
        if is_quantized(folder):
            with TemporaryDirectory() as plain:
                dequantize_folder(folder, Path(plain))
                self._model = load_in_float32(Path(plain))
        else:
            self._model = load_in_float32(folder)

    def logits(self, token_ids: list[int]) -> Any:
        """[len(token_ids), vocabulary]. Row i predicts token i + 1."""
        return self._model(torch.tensor([token_ids])).logits[0]

    def score(self, prompt: list[int], continuation: list[int]) -> Case:
        """Teacher-forces `continuation`, whether or not the model would have chosen it."""
        tokens = prompt + continuation
        logprobs = self.logits(tokens[:-1]).double().log_softmax(-1)
        taken = _rounded(logprobs[range(len(tokens) - 1), tokens[1:]])
        start = len(prompt) - 1
        best = logprobs[start:].topk(2).values
        margins = _rounded(best[:, 0] - best[:, 1])
        return Case(prompt, taken[:start], continuation, taken[start:], margins)

    def greedy(self, prompt: list[int], length: int) -> Case:
        """Runs past any end-of-sequence token, and ignores generation_config.json."""
        continuation: list[int] = []
        fresh, cache = prompt, DynamicCache(config=self._model.config)
        for _ in range(length):
            fresh = [int(self._model(torch.tensor([fresh]), cache=cache).logits[0, -1].argmax())]
            continuation += fresh
        return self.score(prompt, continuation)


def auto_class(config: Any) -> Any:
    sees = hasattr(config, "vision_config")
    return AutoModelForImageTextToText if sees else AutoModelForCausalLM


def load_in_float32(folder: Path) -> Any:
    model, report = auto_class(AutoConfig.from_pretrained(folder)).from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert not report["missing_keys"], report  # Those would be left random.
    return model.requires_grad_(False)


def _rounded(values: Any) -> list[float]:
    return [round(value, 6) for value in values.tolist()]
