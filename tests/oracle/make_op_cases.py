"""Rewrites tests/data/ops/cases.safetensors, for the operations that the reference and the CPU back
end share, and so cannot check in each other. Run it with the Python of .venv-oracle."""

from pathlib import Path

import torch
from safetensors.torch import save_file

from ops import drafts, hyper_connections, kv_cache, routing, rows, sampling, streams
from ops.operands import Tensor

FILE = Path(__file__).resolve().parents[1] / "data/ops/cases.safetensors"
FORMAT_VERSION = 2  # Raise it, and kCaseFormat in tests/kernels/pytorch, when a field changes.
SEED = 1


def make_tensors() -> dict[str, Tensor]:
    """Each is named CHECK/CASE/FIELD. Python's ints and bools become I64, and its floats F32."""
    tensors = {"format_version": torch.tensor(FORMAT_VERSION)}
    for group in (rows, kv_cache, hyper_connections, streams, routing, sampling, drafts):
        for maker in group.MAKERS:
            torch.manual_seed(SEED)
            for case, fields in maker():
                for field, value in fields.items():
                    tensor = torch.as_tensor(int(value) if isinstance(value, bool) else value)
                    tensors[f"{case}/{field}"] = tensor.detach().contiguous().clone()
    return tensors


if __name__ == "__main__":
    FILE.parent.mkdir(exist_ok=True)
    save_file(make_tensors(), FILE)
