"""DeepSeek's KV cache roundings, by torch's own 8-bit floats. transformers leaves them out."""

from dataclasses import dataclass

import torch
from transformers.integrations.mxfp4 import FP4_VALUES

from ops.operands import Tensor, as_bytes

_CODES = ("e4m3", "e2m1", "fine_e2m1")  # In the order of RowFormat::Code,
_DTYPES = (torch.float32, torch.bfloat16, torch.float16)  # and of DType.
_EVEN_FIRST = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])  # `argmin` takes the first of two that tie.


@dataclass(frozen=True)
class RowFormat:
    """As in quant/row_format.h. An E2M1 format has an even number of coded channels here."""

    width: int
    coded: int = 0
    code: str = "e4m3"
    block: int = 32
    dtype: torch.dtype = torch.float32

    def fields(self) -> list[int]:
        kinds = _DTYPES.index(self.dtype), _CODES.index(self.code)
        return [self.width, kinds[0], self.coded, kinds[1], self.block]

    def quantize(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The packed rows, and the values that they stand for."""
        blocks = x[:, : self.coded].split(self.block, 1) if self.coded else ()
        scales = [self._scale(block.abs().amax(1, keepdim=True)) for block in blocks]
        coded = [self._round(b / scale.float()) for b, scale in zip(blocks, scales, strict=True)]
        plain = x[:, self.coded :].to(self.dtype)
        values = [steps * scale.float() for (_, steps), scale in zip(coded, scales, strict=True)]
        parts = [*(codes for codes, _ in coded), *scales, *([plain] if plain.numel() else [])]
        return as_bytes(parts), torch.cat((*values, plain.float()), 1)

    def _scale(self, largest: Tensor) -> Tensor:
        if self.code == "fine_e2m1":
            return (largest.clamp(min=6 * 2**-9) / 6).clamp(max=448).to(torch.float8_e4m3fn)
        least, top = (1e-4, 448) if self.code == "e4m3" else (6 * 2**-126, 6)
        exponent = (largest.clamp(min=least) / top).double().log2().ceil()
        return exponent.exp2().float().to(torch.float8_e8m0fnu)

    def _round(self, scaled: Tensor) -> tuple[Tensor, Tensor]:
        if self.code == "e4m3":
            codes = scaled.to(torch.float8_e4m3fn)
            return codes, codes.float()
        values = torch.tensor(FP4_VALUES)
        distances = (scaled.abs().double()[..., None] - values[_EVEN_FIRST]).abs()
        codes = _EVEN_FIRST[distances.argmin(-1)] + 8 * scaled.signbit()
        return (codes[:, 0::2] | codes[:, 1::2] << 4).to(torch.uint8), values[codes]
