"""A checkpoint that answers every prompt with the same tokens, for tests of what follows them."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from support import tensors
from support.synthetic import edit_config, synthesize

WIDTH = 64
STOP = 0
# The synthetic tokenizer's ids from here on are words, which can be given other bytes.
FIRST_WORD = 257


def spell(text: bytes) -> str:
    """In the alphabet of byte-level tokenizers."""
    plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in plain]
    return "".join(chr(byte if byte in plain else 256 + others.index(byte)) for byte in text)


def make_reciter(folder: Path, script: Sequence[bytes]) -> Path:
    """Each entry is a token; they differ, and have two bytes or more. The layer adds nothing, so a
    token alone decides the next. No text encodes to the script's tokens."""
    synthesize(folder)
    file = folder / "tokenizer.json"
    tokenizer = json.loads(file.read_text())
    vocabulary = {
        word: token for word, token in tokenizer["model"]["vocab"].items() if token < FIRST_WORD
    }
    ids = list(range(FIRST_WORD, FIRST_WORD + len(script)))
    vocabulary |= {spell(text): token for text, token in zip(script, ids, strict=True)}
    assert len(vocabulary) == FIRST_WORD + len(script) and len(script) < WIDTH
    tokenizer["model"] |= {"vocab": vocabulary, "merges": [], "ignore_merges": False}
    file.write_text(json.dumps(tokenizer))
    return _write_model(folder, len(vocabulary), ids)


def make_mute(folder: Path, tokenizer_json: bytes) -> Path:
    """One that has a real model's tokenizer, and ends every answer at once."""
    synthesize(folder)
    (folder / "tokenizer.json").write_bytes(tokenizer_json)
    last = max(token["id"] for token in json.loads(tokenizer_json)["added_tokens"])
    return _write_model(folder, last + 1, [])


def _write_model(folder: Path, size: int, ids: list[int]) -> Path:
    place = np.zeros(size, int)
    place[ids] = range(1, len(ids) + 1)
    head = np.zeros((size, WIDTH))
    head[[*ids, STOP], range(len(ids) + 1)] = 10
    layer, square = "model.layers.0", np.zeros((WIDTH, WIDTH))
    weights = {
        "model.embed_tokens": np.eye(WIDTH)[place],
        "lm_head": head,
        "model.norm": np.ones(WIDTH),
        **{f"{layer}.{name}_layernorm": np.ones(WIDTH) for name in ("input", "post_attention")},
        **{f"{layer}.self_attn.{name}_proj": square for name in "qkvo"},
        **{f"{layer}.mlp.{name}_proj": square for name in ("gate", "up", "down")},
    }
    for stale in (*folder.glob("model*.safetensors*"), *folder.glob("generation_config.json")):
        stale.unlink()
    tensors.save(
        folder / "model.safetensors",
        {
            f"{name}.weight": tensors.Tensor("F32", [*values.shape], values.astype("<f4").tobytes())
            for name, values in weights.items()
        },
    )
    (folder / "config.json").write_text("{}")
    edit_config(
        folder,
        model_type="llama",
        vocab_size=size,
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        max_position_embeddings=4096,
        rms_norm_eps=1e-6,
        rope_theta=10000,
        hidden_act="silu",
        tie_word_embeddings=False,
        eos_token_id=STOP,
    )
    return folder
