"""The operations' committed cases are what PyTorch and transformers give."""

import torch
from safetensors.torch import load_file

from make_op_cases import FILE, make_tensors


def test_recorded_cases_are_those_of_pytorch():
    """Integers and packed bytes are equal. A float's last bits depend on torch's vector width."""
    recorded, made = load_file(FILE), make_tensors()
    assert recorded.keys() == made.keys()
    for name, tensor in made.items():
        allowed = 1e-6 if tensor.is_floating_point() else 0
        torch.testing.assert_close(
            recorded[name], tensor, rtol=allowed, atol=allowed, equal_nan=True, msg=name
        )
