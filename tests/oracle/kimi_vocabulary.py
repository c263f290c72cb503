"""Kimi's tokenizer as the `tiktoken` package runs it, over any vocabulary."""

import base64
import json
from pathlib import Path

import tiktoken

CAPITAL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
SMALL = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LEAD, ENDING = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = (
    rf"[\p{{Han}}]+|{LEAD}{CAPITAL}*{SMALL}+{ENDING}|{LEAD}{CAPITAL}+{SMALL}*{ENDING}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# With whether each is special.
ADDED = {
    "[BOS]": True,
    "[EOS]": True,
    "<|end_of_msg|>": True,
    "<|open|>": False,
    "<|close|>": False,
    "<|sep|>": False,
}


def save(folder: Path, ranks: dict[bytes, int]) -> tiktoken.Encoding:
    """Writes the text files of a checkpoint of Kimi K3."""
    folder.mkdir(exist_ok=True)
    lines = [f"{base64.b64encode(token).decode()} {rank}\n" for token, rank in ranks.items()]
    (folder / "tiktoken.model").write_text("".join(lines))
    ids = {token: len(ranks) + place for place, token in enumerate(ADDED)}
    added = {ids[token]: {"content": token, "special": ADDED[token]} for token in ADDED}
    config = {"added_tokens_decoder": added, "eos_token": "[EOS]"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config) + "\n")
    (folder / "config.json").write_text('{"model_type": "kimi_k3"}\n')
    return tiktoken.Encoding("kimi", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens=ids)
