"""What the makers of operation cases share."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

Tensor = Any
# A case's name and its fields: operands, and the results that are expected of them. The name begins
# with that of the check in tests/kernels/pytorch that reads those fields.
Cases = Iterator[tuple[str, dict[str, Any]]]

EPSILON = 1e-3  # Large, so that a norm that drops it is off by far more than rounding.


def uniform(*shape: int, reach: float = 1) -> Tensor:
    """Unlike `randn`, it gives the same bits on every processor."""
    return (2 * torch.rand(shape) - 1) * reach


def int32(values: Any) -> Tensor:
    return torch.as_tensor(values).to(torch.int32)


def token_rows(slots: Any, positions: Any, tokens: Any = 0) -> Tensor:
    """The fields of `TokenRow`, which broadcast."""
    return torch.stack(torch.broadcast_tensors(int32(slots), int32(tokens), int32(positions)), 1)


def runs(*each: tuple[int, int, int]) -> Tensor:
    """The rows of runs of tokens, each given as a slot and a range of positions."""
    return torch.cat([token_rows(slot, torch.arange(begin, end)) for slot, begin, end in each])


def filled(module: Any, reach: float = 1) -> Any:
    for parameter in module.requires_grad_(False).parameters():
        parameter.copy_(uniform(*parameter.shape, reach=reach))
    return module


def as_bytes(parts: Sequence[Tensor]) -> Tensor:
    """The bytes of each row of the parts, side by side."""
    return torch.cat([part.contiguous().view(torch.uint8) for part in parts], dim=-1)
