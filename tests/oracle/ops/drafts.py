"""Prompt lookup, the confidence head, the rows of MTP and Engram's addresses."""

import torch
from transformers.generation.candidate_generator import PromptLookupCandidateGenerator

from ops.operands import Cases, int32, token_rows, uniform
from ops.rows import IDLE

DRAFTS = 4


def look_up() -> Cases:
    """Each length of match occurs once: transformers takes the earliest, and Ringlet the latest."""
    filler = list(range(100, 160))  # The match then lies across two pages.
    texts = {
        "longest": [2, 3, 30, 31, *filler[:58], 1, 2, 3, 10, 11, 12, 13, 14, 1, 2, 3],
        "shorter": [*filler, 7, 2, 3, 20, 21, 22, 23, 9, 2, 3],
        "none": [*filler, 4, 5, 6, 7, 8],
    }
    lookup = PromptLookupCandidateGenerator(
        num_output_tokens=DRAFTS, max_matching_ngram_size=3, max_length=1000
    )
    for name, text in texts.items():
        found = lookup.get_candidates(torch.tensor([text]))[0][0, len(text) :].tolist()
        rows = token_rows(0, torch.arange(len(text) - 1), text[:-1])
        drafts = int32(found or [IDLE] * DRAFTS)
        yield f"LookUpDrafts/{name}", {"rows": rows, "last": int32(text[-1:]), "drafts": drafts}


def keep_confident() -> Cases:
    sequences, places, least_chance = 3, DRAFTS - 1, 0.3
    hidden, previous = uniform(places * sequences, 21), uniform(places * sequences, 5)
    projection, tokens = uniform(26), torch.randint(1000, (places, sequences))
    confidences = torch.cat((hidden, previous), 1) @ projection
    chances = confidences.view(places, sequences).sigmoid().cumprod(0)
    drafts = torch.full((sequences, DRAFTS), IDLE)
    slots = torch.tensor([2, 0, 1])
    drafts[slots, :places] = torch.where(chances >= least_chance, tokens, IDLE).T
    operands = {"hidden": hidden, "previous": previous, "projection": projection}
    choice = {"slots": int32(slots), "tokens": int32(tokens), "least_chance": least_chance}
    expected = {"confidences": confidences[None], "drafts": int32(drafts)}
    yield "KeepConfident/three", operands | choice | expected


def follow_rows() -> Cases:
    """A next token of ~i is sample i, and a negative sample does not count."""
    rows = token_rows([2, 2, 2, 0, 0, 1], [4, 5, 6, 30, 31, 9], [7, 8, 9, 10, 11, IDLE])
    following, chosen = int32([8, 9, ~2, ~0, ~1, ~3]), int32([40, -1, 41, -1])
    tokens = torch.where(following >= 0, following, chosen[(~following).clamp(min=0)])
    y = token_rows(rows[:, 0], rows[:, 2], tokens.where(tokens >= 0, IDLE))
    yield "FollowRows/mixed", {"rows": rows, "next": following, "chosen": chosen, "y": y}

    x, before, lengths = uniform(len(rows), 21), uniform(4, 21), int32([31, 10, 7, 5])
    kept = before.index_copy(0, torch.tensor([2, 0]), x[[2, 3]])
    operands = {"x": x, "rows": rows, "lengths": lengths}
    yield "KeepLastRows/mixed", operands | {"before": before, "kept": kept}


def address_engram() -> Cases:
    """Two of the published sub-tables, for a sequence that comes in two steps."""
    multipliers = torch.tensor([76632096046245, 4839876093313, 35959672319349, 73987337458391])
    sub_tables = torch.tensor([[112000756, 16000183, 2], [256003402, 16000339, 4]])
    token_map, tokens, pad_token = torch.randint(99092, (50,)), torch.randint(50, (40,)), 2
    padded = token_map[torch.cat((torch.full((3,), pad_token), tokens))]
    terms = padded.unfold(0, 4, 1).flip(1) * multipliers
    hashes = {2: terms[:, 0] ^ terms[:, 1]}
    hashes[4] = hashes[2] ^ terms[:, 2] ^ terms[:, 3]
    addresses = [first + hashes[ngram] % rows for first, rows, ngram in sub_tables.tolist()]
    operands = {"multipliers": multipliers, "sub_tables": sub_tables, "token_map": int32(token_map)}
    step = {"rows": token_rows(1, torch.arange(40), tokens), "pad_token": pad_token, "cut": 37}
    yield "AddressEngram/two_steps", operands | step | {"addresses": torch.stack(addresses, 1)}


MAKERS = (look_up, keep_confident, follow_rows, address_engram)
