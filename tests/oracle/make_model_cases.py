"""Rewrites tests/data/models from transformers: `make model-cases`, with `ONLY="FAMILY ..."`."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

from huggingface_hub import snapshot_download

from model_prompts import random_prompts, text_prompts
from near_ties import NEAR_TIE, closest_choice, deciding_leads
from random_models import VOCABULARY, write_random_model
from reference_model import ReferenceModel
from support.accuracy import DEFAULT
from support.cases import (
    FAMILIES,
    LARGE_FAMILIES,
    MODELS,
    SMOLLM2,
    SMOLLM2_CASES,
    Case,
    write_cases,
)

SEED = 1
NEW_TOKENS = 16


def greedy_cases(model: Path, prompts: list[list[int]]) -> list[Case]:
    reference = ReferenceModel(model)
    return [reference.greedy(prompt, NEW_TOKENS) for prompt in prompts]


def with_leads(model: Path, case: Case) -> Case:
    leads = deciding_leads(ReferenceModel(model), case, under=DEFAULT.tie_lead)
    return replace(case, leads=[round(lead, 6) for lead in leads])


def main(only: list[str]) -> None:
    for family in only or FAMILIES:
        folder = MODELS / family
        shutil.rmtree(folder, ignore_errors=True)
        write_random_model(family, folder, SEED)
        cases = greedy_cases(folder, random_prompts(VOCABULARY, SEED))
        if (gap := closest_choice(folder, cases)) < NEAR_TIE:
            raise SystemExit(f"{family} makes a choice by only {gap:.2g}. Raise its `redraw`.")
        if family in LARGE_FAMILIES:
            cases = [with_leads(folder, case) for case in cases]
        write_cases(folder, cases)
    if only:
        return
    smollm2 = Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors"]))
    write_cases(SMOLLM2_CASES, greedy_cases(smollm2, text_prompts(smollm2)))


if __name__ == "__main__":
    main(sys.argv[1:])
