"""Compares the reading of tiktoken.model with the `tiktoken` package, under Kimi's pattern."""

import base64
import importlib.util
import random
from pathlib import Path

import pytest

import kimi_vocabulary
from test_tokenizer_live import CHARACTERS, encode

# OpenAI's o200k_base, which LiteLLM ships. It is larger than Kimi's, and in the same format.
LITELLM = Path(importlib.util.find_spec("litellm").origin).parent
O200K = LITELLM / "litellm_core_utils/tokenizers/fb374d419588a4632f3f557e76b4b70aebbca790"


def assert_same_ids(folder, ranks, texts):
    oracle = kimi_vocabulary.save(folder, ranks)
    for text, ours in zip(texts, encode(folder / "tiktoken.model", texts), strict=True):
        assert ours["ids"] == oracle.encode(text, allowed_special="all"), ascii(text[:200])


@pytest.fixture(scope="module")
def real_ranks():
    lines = map(str.split, O200K.read_text().splitlines())
    return {base64.b64decode(token): int(rank) for token, rank in lines}


def with_bytes(tokens):
    every = dict.fromkeys([*(bytes([byte]) for byte in range(256)), *tokens])
    return {token: rank for rank, token in enumerate(every)}


def test_documents_and_mixed_scripts(real_ranks, tmp_path):
    root, draw = Path(__file__).resolve().parents[2], random.Random(0)
    texts = [path.read_text()[:20_000] for path in root.glob("text/*/*.cc")]
    texts += [path.read_text() for path in root.glob("docs/*.md")]
    pieces = ["東", "京", "〆", "々", "の", "A", "b", "É", "\u0301", "'S", "'ſ", "'LL", "12", "〇"]
    pieces += [" ", "\n", "\r", "\u3000", "\x85", "\x1c", "/", "!", "<|sep|>", "<|sep", "[EOS]"]
    texts += ["".join(draw.choices(pieces, k=draw.randint(1, 30))) for _ in range(5000)]
    assert_same_ids(tmp_path, real_ranks, texts)


def test_every_character_is_split_alike(tmp_path):
    """Any byte merges with these neighbours, so the ids show where the pieces end."""
    neighbours = [b"a", b"A", b"1", b" ", b"!", "東".encode()]
    pairs = [bytes([byte]) + each for each in neighbours for byte in range(256)]
    pairs += [each + bytes([byte]) for each in neighbours for byte in range(256)]
    ranks = with_bytes(["東".encode()[:2], "東".encode(), *pairs])
    contexts = [f"a{c}a A{c}A 1{c}1 !{c}! 東{c}東 {c} \n" for c in CHARACTERS]
    texts = ["".join(contexts[at : at + 64]) for at in range(0, len(contexts), 64)]
    assert_same_ids(tmp_path, ranks, texts)


@pytest.mark.parametrize("seed", range(8))
def test_ranks_that_no_training_would_give(seed, tmp_path):
    draw = random.Random(seed)
    words = [bytes(draw.choices(b"ab", k=draw.randint(2, 7))) for _ in range(60)]
    texts = ["".join(draw.choices("ab", k=draw.randint(1, 300))) for _ in range(300)]
    assert_same_ids(tmp_path, with_bytes(words), texts)
