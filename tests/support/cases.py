"""The models under test, and the form in which log-probabilities are kept and compared."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

MODELS = Path(__file__).resolve().parents[1] / "data" / "models"
# Large models in miniature. A name is a `model_type`, and may go on to say how weights are stored.
LARGE_FAMILIES = (
    *("minimax_m2", "minimax_m2_fp8", "deepseek_v3", "deepseek_v32", "deepseek_v4"),
    *("glm_moe_dsa", "glm5_next", "qwen3_5_moe", "qwen4_exp"),
)
FAMILIES = ("llama", "qwen2", "qwen3", "qwen3_moe", "qwen3_5", "granitemoe", *LARGE_FAMILIES)
INDEXED_FAMILIES = ("deepseek_v32", "glm_moe_dsa", "glm5_next", "qwen4_exp")
KIMI_K3 = Path(__file__).resolve().parents[3] / "shared/vectors/kimi-k3-tiny"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
SMOLLM2_CASES = MODELS / "smollm2"  # Expected values only: the weights are downloaded.


@dataclass(frozen=True)
class Completion:
    """Fields are named as in `ringlet generate --json`."""

    prompt_token_ids: list[int]
    prompt_logprobs: list[float]  # Entry i is that of prompt token i + 1.
    token_ids: list[int]
    logprobs: list[float]


@dataclass(frozen=True)
class Case(Completion):
    """A completion as transformers scores it."""

    margins: list[float]  # Of the likeliest token over the second, at each of `token_ids`.
    # There too, the least lead of a choice of expert or cache entry that may decide the token. It
    # is recorded for the large families, whose last pick weighs as much as their first.
    leads: list[float] = field(default_factory=list)


def read_cases(folder: Path) -> list[Case]:
    return [Case(**case) for case in json.loads((folder / "expected.json").read_text())]


def write_cases(folder: Path, cases: list[Case]) -> None:
    rows = ",\n".join(json.dumps(asdict(case)) for case in cases)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "expected.json").write_text(f"[\n{rows}\n]\n")


def copy_keeping_every_token(model: Path, folder: Path) -> Path:
    """The model, with an indexer that leaves out no token of these cases."""
    shutil.copytree(model, folder)
    config = json.loads((folder / "config.json").read_text())
    text = config.get("text_config", config)
    text["index_topk" if "index_topk" in text else "indexer_budget"] = 512
    (folder / "config.json").write_text(json.dumps(config))
    return folder
