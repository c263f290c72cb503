"""Whatever random weights would like to say, a finished answer meets its constraint."""

import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import grpc
import jsonschema
import pydantic
import pytest

from grpc_chat import method
from support import web
from support.cluster import serve
from support.rpc import dial
from support.schemas import ENDING_BIAS, byte_token, random_schema
from support.synthetic import synthesize

ROUTE = "/v1/completions"
SCHEMAS = [random_schema(seed) for seed in range(500)]
NGRAM = ("--speculative-config", '{"method": "ngram", "prompt_lookup_min": 1}')


@pytest.fixture(scope="module")
def server(model):
    with serve(model, 2) as running:
        yield running


def ask(server, status=200, **fields):
    body = {"prompt": "Go", "max_tokens": 300, "temperature": 1, "logit_bias": ENDING_BIAS}
    return web.fetch(server, ROUTE, body | {"seed": 1} | fields, status)


def answer_all(server, schemas, meanwhile=lambda futures: None, **fields):
    """Each answer is checked if it has finished, as nearly all must."""

    def answer(seed):
        form = {"type": "json_schema", "json_schema": {"name": "s", "schema": schemas[seed]}}
        return ask(server, response_format=form, seed=seed, **fields)["choices"]

    with ThreadPoolExecutor(12) as pool:
        futures = [pool.submit(answer, seed) for seed in range(len(schemas))]
        meanwhile(futures)
        answers = [future.result() for future in futures]
    checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
    finished = [
        (schema, choice["text"])
        for schema, choices in zip(schemas, answers, strict=True)
        for choice in choices
        if choice["finish_reason"] == "stop"
    ]
    for schema, text in finished:
        jsonschema.Draft202012Validator(schema, format_checker=checker).validate(json.loads(text))
    print(f"{len(finished)} of {sum(map(len, answers))} answers finished.")
    assert len(finished) >= 0.9 * sum(map(len, answers))
    return answers


@pytest.mark.xdist_group("500 schemas")
def test_500_schemas_on_one_rank_and_on_three_with_drafts_preemption_and_a_killed_worker(model):
    with serve(model, 1, "--exact") as alone:
        expected = answer_all(alone, SCHEMAS)
    small = ("--max-model-len", 320, "--kv-cache-tokens", 384, "--decode-burst", 20)
    with serve(model, 3, "--exact", *NGRAM, *small) as ring:

        def kill_a_worker(futures):
            futures[150].result()
            os.kill(ring.status()["workers"][1]["pid"], signal.SIGKILL)

        assert answer_all(ring, SCHEMAS, kill_a_worker) == expected
        ring.wait_until_idle()
        metrics = web.metrics(ring)
        assert ring.status()["epoch"] > 1
    assert metrics["num_preemptions_total"] > 0
    accepted = metrics["spec_decode_num_accepted_tokens_total"]
    assert 0 < accepted < metrics["spec_decode_num_draft_tokens_total"]


def test_filters_and_several_choices(server):
    answers = answer_all(server, SCHEMAS[:40], n=3, top_k=40, top_p=0.95, presence_penalty=0.1)
    assert any(len({choice["text"] for choice in choices}) == 3 for choices in answers)


def test_on_gpus_with_passes_launched_ahead(tmp_path, emulated):
    model = synthesize(tmp_path, preset="tiny-dspark")
    flags = ("--device", "cuda", "--exact", "--speculative-config", '{"method": "dspark"}')
    pattern = r"[a-c]{3}-\d{4}"
    with serve(model, 2, *flags, "--stall-timeout", 600, "--link-timeout", 600) as gpus:
        choices = ask(gpus, guided_regex=pattern, n=2)["choices"]
    assert all(re.fullmatch(pattern, choice["text"]) for choice in choices), choices


EBNF = 'root ::= item ("+" item){0,3}\nitem ::= "(" [0-9] ")" | [^a]'
LARK = 'start: WORD "=" NUMBER\nWORD: /[a-z]{2,4}/\nNUMBER: /[0-9]{1,3}/'


@pytest.mark.parametrize(
    ("name", "constraint", "pattern"),
    [
        ("regex", r"(é|名){2}[^\s,]{3}\.\d\d", None),
        ("choice", ["yes", 'say "no"\n', "名"], 'yes|say "no"\n|名'),
        ("grammar", EBNF, r"(\(\d\)|[^a])(\+(\(\d\)|[^a])){0,3}"),
        ("grammar", LARK, r"[a-z]{2,4}=\d{1,3}"),
        ("json", '{"enum": [1, "a"]}', '1|"a"'),
    ],
)
def test_each_kind_in_both_spellings(server, name, constraint, pattern):
    choices = ask(server, structured_outputs={name: constraint}, n=8)["choices"]
    assert ask(server, **{f"guided_{name}": constraint}, n=8)["choices"] == choices
    for choice in choices:
        assert choice["finish_reason"] == "stop"
        assert re.fullmatch(pattern or constraint, choice["text"]), choice


def test_json_object_and_compact_json(server):
    for choice in ask(server, response_format={"type": "json_object"}, n=8)["choices"]:
        assert choice["finish_reason"] == "length" or isinstance(json.loads(choice["text"]), dict)
    schema = {"prefixItems": [{"const": 1}, {"const": {"a": 2}}], "minItems": 2, "items": False}
    compact = {"json": schema, "disable_any_whitespace": True}
    assert ask(server, structured_outputs=compact)["choices"][0]["text"] == '[1, {"a": 2}]'


def test_a_long_limit_on_a_string_holds(server):
    endless = {byte_token('"'): -100, byte_token("\\"): 4}
    schema = {"type": "string", "minLength": 5, "maxLength": 300}
    for choice in ask(server, guided_json=schema, logit_bias=endless, max_tokens=999, n=4)[
        "choices"
    ]:
        assert 150 < len(json.loads(choice["text"])) <= 300


def test_logprobs_are_the_models_own(server):
    free = ask(server, logprobs=3, max_tokens=1)["choices"][0]["logprobs"]["top_logprobs"][0]
    held = ask(server, logprobs=3, max_tokens=1, guided_choice=["~"])["choices"][0]["logprobs"]
    assert held["tokens"] == ["~"]
    assert list(held["top_logprobs"][0].items())[:3] == list(free.items())[:3]


@pytest.mark.parametrize(
    ("schema", "saying"),
    [
        ({"type": "array", "uniqueItems": True}, "`uniqueItems`"),
        ({"properties": {"a": {"not": {"const": 1}}}}, "`not`"),
        ({"if": {}, "then": {}}, "`if`"),
        ({"patternProperties": {"a": {}}}, "`patternProperties`"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "`oneOf`"),
        ({"type": "number", "multipleOf": 0.1}, "`multipleOf`"),
        ({"type": "object", "minProperties": 2}, "`minProperties`"),
        ({"type": "string", "format": "regex"}, "`format`"),
        ({"pattern": "(?=a)b"}, "`pattern`.*lookaround"),
        ({"pattern": "a^b"}, "`pattern`.*in its middle"),
        ({"pattern": "^(ab)+$", "maxLength": 5}, "`maxLength`"),
        ({"enum": ["a"], "pattern": "b"}, "`pattern`"),
        ({"$ref": "other.json#/a"}, r"`\$ref`"),
        ({"type": "text"}, "`type`"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "allows no value"),
        ({"description": "x" * 300_000}, "more than 256.0 KiB"),
        ({"pattern": "(a{999}){999}"}, "Simplify"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_not_be_enforced_is_refused_by_name(server, schema, saying):
    error = ask(server, 400, guided_json=schema)["error"]
    assert error["param"] == "guided_json" and re.search(saying, error["message"]), error


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"guided_grammar": "root ::= missing"}, "guided_grammar"),
        ({"guided_grammar": 'root ::= Regex("(?=a)b")'}, "guided_grammar"),
        ({"guided_grammar": "root ::= " + "(" * 100_000}, "guided_grammar"),
        ({"guided_regex": "("}, "guided_regex"),
        ({"guided_regex": "a", "response_format": {"type": "json_object"}}, "guided_regex"),
        ({"guided_regex": "a", "ignore_eos": True}, "ignore_eos"),
        ({"guided_regex": "a", "min_tokens": 5}, "min_tokens"),
        ({"structured_outputs": {"structural_tag": "{}"}}, "structured_outputs.structural_tag"),
        ({"response_format": {"type": "yaml"}}, "response_format.type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_constraint_is_refused(server, fields, param):
    assert ask(server, 400, **fields)["error"]["param"] == param


def test_a_dead_end_fails_its_request_alone(server):
    stuck = {"guided_choice": ["~~"], "stop_token_ids": [int(byte_token("~"))]}
    assert "allows no token" in ask(server, 400, **stuck)["error"]["message"]
    assert server.status()["epoch"] == 1


def test_a_grammar_that_is_too_complex_holds_up_nobody(server):
    slow = "root ::= " + " ".join(f"[^{chr(0x100 + i)}]{{0,100}}" for i in range(3000))
    with ThreadPoolExecutor(1) as pool:
        refusal = pool.submit(ask, server, 400, guided_grammar=slow)
        answered = 0
        while not refusal.done():
            ask(server, max_tokens=2)
            answered += 1
            time.sleep(0.05)
    assert "too complex" in refusal.result()["error"]["message"] and answered > 3


def test_a_grammar_that_is_slow_to_follow_fails_its_request_alone(server):
    ambiguous = 'root ::= s "\\u0001"\ns ::= s s | [^\\u0001]'
    endless = {"logit_bias": {byte_token("\1"): -100}, "max_tokens": 5000}
    assert "too slow" in ask(server, 400, guided_grammar=ambiguous, **endless)["error"]["message"]
    assert ask(server, guided_choice=["a"])["choices"][0]["text"] == "a"
    assert server.status()["epoch"] == 1


def test_schemas_as_pydantic_and_zod_write_them(server):
    class Cat(pydantic.BaseModel):
        kind: Literal["cat"] = "cat"
        chip: pydantic.UUID4

    class Dog(pydantic.BaseModel):
        kind: Literal["dog"] = "dog"
        name: str = pydantic.Field(pattern=r"\S", min_length=3)
        home: pydantic.HttpUrl | None = None

    class Owner(pydantic.BaseModel):
        pet: Cat | Dog = pydantic.Field(discriminator="kind")

    schema = Owner.model_json_schema()
    for choice in answer_all(server, [schema], n=12)[0]:
        assert json.loads(choice["text"])["pet"]["kind"] in ("cat", "dog")
    pair = {"type": "array", "items": [{"const": 1}, {"type": "null"}], "minItems": 2}
    optional = {"anyOf": [{"not": {}}, pair | {"additionalItems": False}]}
    assert json.loads(ask(server, guided_json=optional)["choices"][0]["text"]) == [1, None]


def test_over_grpc(server):
    with dial(server.port) as channel:
        generate = method(channel, "Generate")
        replies = list(generate(text="Go", constraint={"regex": r"\d{3}"}))
        assert re.fullmatch(r"\d{3}", "".join(reply.text for reply in replies))
        with pytest.raises(grpc.RpcError, match="constraint has `not`"):
            list(generate(text="Go", constraint={"json_schema": '{"not": {"const": 1}}'}))
