"""The MTP drafter's logits against transformers' `MtpModel`, which loads the same checkpoint."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import DynamicCache
from transformers.modeling_layers import MtpModel

from model_prompts import random_prompts
from random_models import VOCABULARY
from reference_model import load_in_float32
from support.accuracy import FLOAT32, in_process_at
from support.cases import MODELS

HIDDEN, STREAMS, EXPERTS, DRAFTS = 40, 4, 5, 3


def norm(width=HIDDEN):
    return 1 + 0.3 * torch.randn(width)


def projection(inputs):
    return torch.randn(HIDDEN, inputs) / inputs**0.5


def shuffled(tensors, old, new):
    """Other weights of the same shapes and sizes, for the names that begin with `old`."""
    return {
        new + name.removeprefix(old): each.flatten()[torch.randperm(each.numel())].view_as(each)
        for name, each in tensors.items()
        if name.startswith(old)
    }


def deepseek_drafter(tensors, config):
    config["num_nextn_predict_layers"] = 1
    depth = config["num_hidden_layers"]
    at = f"model.layers.{depth}."
    own = {f"{at}{name}.weight": norm() for name in ("enorm", "hnorm", "shared_head.norm")}
    own[at + "eh_proj.weight"] = projection(2 * HIDDEN)
    return own | shuffled(tensors, f"model.layers.{min(2, depth - 1)}.", at)


def stacked_experts(tensors, at):
    """As Qwen publishes them, and as `MtpModel` needs them."""
    if f"{at}0.up_proj.weight" not in tensors:
        return tensors
    gate, up, down = (
        torch.stack([tensors.pop(f"{at}{expert}.{name}_proj.weight") for expert in range(EXPERTS)])
        for name in ("gate", "up", "down")
    )
    return tensors | {at + "gate_up_proj": torch.cat((gate, up), 1), at + "down_proj": down}


def qwen_drafter(tensors, config):
    root = "model.language_model." if "text_config" in config else "model."
    config.get("text_config", config)["mtp_num_hidden_layers"] = 1
    own = {"pre_fc_norm_embedding": norm() - 1}
    block = shuffled(tensors, root + "layers.2.", "mtp.layers.0.")
    block = stacked_experts(block, "mtp.layers.0.mlp.experts.")
    if mixer := shuffled(tensors, root + "hyper_connection_mixer.", "mtp.hyper_connection_mixer."):
        own["pre_fc_norm_hidden"] = norm(STREAMS * HIDDEN) - 1
        own |= {"fc_embedding": projection(HIDDEN), "fc_hidden": projection(HIDDEN)}
    else:
        own |= {"pre_fc_norm_hidden": norm() - 1, "norm": norm() - 1, "fc": projection(2 * HIDDEN)}
    return block | mixer | {f"mtp.{name}.weight": each for name, each in own.items()}


DRAFTERS = {
    "deepseek_v3": deepseek_drafter,
    "deepseek_v32": deepseek_drafter,
    "glm_moe_dsa": deepseek_drafter,
    "qwen3_5": qwen_drafter,
    "qwen3_5_moe": qwen_drafter,
    "qwen4_exp": qwen_drafter,
}


def write_with_drafter(family, folder):
    shutil.copytree(MODELS / family, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    tensors = load_file(MODELS / family / "model.safetensors")
    torch.manual_seed(1)
    tensors |= DRAFTERS[family](tensors, config)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))


class Reference:
    def __init__(self, folder):
        self.model = load_in_float32(folder)
        self.decoder = self.model.get_decoder()
        # The published configs say less than `MtpModel` needs.
        config = self.decoder.config
        config.num_mtp_layers, config.mtp_mlp_layer_types = 1, ["sparse"]
        kinds = getattr(config, "layer_types", None) or []
        config.mtp_layer_types = [kind for kind in kinds if kind != "linear_attention"][:1] or None
        if hasattr(config, "num_nextn_predict_layers"):
            self.model._keys_to_ignore_on_load_unexpected = [rf"layers\.{len(self.decoder.layers)}"]
        # It takes its class of norm from the last layer, which is full attention when published.
        layers = self.decoder.layers
        self.decoder.layers = layers[:3]
        self.drafter = MtpModel.from_pretrained(self.model).requires_grad_(False)
        self.decoder.layers = layers
        # GLM's layer also returns its picks, which `MtpLayer` does not expect.
        self.drafter.layers[0].mtp_block.register_forward_hook(
            lambda module, inputs, output: output[0] if isinstance(output, tuple) else output
        )
        self.mixer = getattr(self.decoder, "hyper_connection_mixer", None)

    def hidden(self, tokens):
        if self.mixer is None:
            return self.decoder(torch.tensor([tokens])).last_hidden_state
        seen = []
        with self.mixer.register_forward_pre_hook(lambda module, inputs: seen.extend(inputs)):
            self.decoder(torch.tensor([tokens]))
        return seen[0]

    def guesses(self, tokens):
        """With streams, transformers returns too little to feed back: it has one guess only."""
        hidden, following, found = self.hidden(tokens[:-1]), tokens[1:], []
        for _ in range(1 if self.mixer else DRAFTS):
            positions = torch.arange(len(following))[None]
            cache = DynamicCache(config=self.drafter.config)
            output = self.drafter.forward_layer(
                0, hidden, positions, cache, input_ids=torch.tensor([following])
            )[:, -1:]
            found.append(self.model.lm_head(output)[0, 0])
            following = [*following, int(found[-1].argmax())]
            hidden = hidden if self.mixer else torch.cat((hidden, output), 1)
        return found


@pytest.mark.parametrize(("workers", "chunk"), [(1, 512), (3, 13)])
@pytest.mark.parametrize("family", DRAFTERS)
def test_guesses_agree(family, workers, chunk, tmp_path):
    write_with_drafter(family, tmp_path)
    reference = Reference(tmp_path)
    prompt = random_prompts(VOCABULARY, 1)[2]
    flags = ("--mtp", DRAFTS, "--max-num-batched-tokens", chunk)
    with in_process_at(FLOAT32, tmp_path, workers, *flags) as server:
        answer = server.generate(prompt, max_tokens=8, temperature=0)
    tokens = prompt + answer["token_ids"]
    errors = {}
    for guess in answer["guesses"]:
        expected = reference.guesses(tokens[: guess["known"]])
        if guess["place"] < len(expected):
            error = (torch.tensor(guess["logits"]) - expected[guess["place"]]).abs().max()
            errors[guess["known"], guess["place"]] = float(error)
    print(f"largest error of a logit: {max(errors.values()):.2g} in {len(errors)} guesses")
    assert len({known for known, _ in errors}) > 2
    assert {place for _, place in errors} == set(range(len(expected)))
    assert max(errors.values()) < FLOAT32.median_error, errors
