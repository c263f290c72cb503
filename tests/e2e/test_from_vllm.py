"""vLLM's command lines, its request fields, and its lines in the log."""

import http.client
import json
import re
import shlex

import pytest

from support import web
from support.cluster import FREE_PORTS, ROOT, Process, Server, reserved_port, run, serve, wait_until
from support.synthetic import synthesize

CASES = ROOT.parent / "shared/cases.md"
ROUTE = "/v1/completions"
TEMPLATE = "{{ messages[-1].content }} {{ thinking }} {{ style | tojson if style }}"
SECRET = "the user's own words"


@pytest.fixture(scope="module")
def server(model):
    flags = shlex.split(
        "--max_model_len=0.2k --enable-log-requests --hf-overrides.max_position_embeddings 300 "
        """--override-generation-config '{"max_new_tokens": 3, "temperature": 0}' """
        """--default-chat-template-kwargs '{"thinking": true}' --no-enable-chunked-prefill -O3 """
        "--default-chat-template-kwargs.style.tags+=a --default_chat_template_kwargs.style.n_x 2"
    )
    with serve(model, 2, *flags, "--chat-template", TEMPLATE) as running:
        yield running


def flags_named(message):
    return set(re.findall(r"(--[a-z-]+) (?:\S+ )?is not supported", message))


@pytest.mark.skipif(not CASES.exists(), reason=f"{CASES} is absent")
@pytest.mark.parametrize(
    ("index", "preset", "lacking"),
    [
        (0, "tiny-minimax", set()),
        (1, "tiny-deepseek-v4-mtp", set()),
        (2, "tiny-dspark", {"--limit-mm-per-prompt"}),
    ],
)
def test_a_recipe_starts_once_what_one_message_names_is_left_out(index, preset, lacking, tmp_path):
    recipes = CASES.read_text().split("## Command lines from vLLM recipes")[1].split("```")[1]
    words = shlex.split(recipes.strip().split("\n\n")[index])
    model = synthesize(tmp_path, preset=preset)
    if lacking:
        refusal = run("serve", model, *words)
        assert refusal.returncode == 2 and refusal.stderr.count("\n") == 1
        assert flags_named(refusal.stderr) == lacking
    for flag in lacking:
        del words[words.index(flag) : words.index(flag) + 2]
    longer = ("--hf-overrides", '{"max_position_embeddings": 500000}')
    with Process("serve", model, *words, *longer, *FREE_PORTS) as process:
        server = Server(process, process.wait_for_port())
        process.wait_for_line("Ready")
        status = server.status()
        assert server.generate("Hi", max_tokens=2, ignore_eos=True)["token_ids"]
        assert process.stderr.count("are not needed") == 1 and "--load-format" in process.stderr
    assert status["world_size"] == (4, 2, 3)[index]


def test_all_that_would_change_the_result_is_refused_at_once(model, tmp_path):
    (tmp_path / "vllm.yaml").write_text("enable_lora: true\nenable-sleep-mode: false\n")
    flags = (
        "-pp",
        2,
        "--hf-token",
        "hf_secret",
        "--dtype=half",
        "--config",
        tmp_path / "vllm.yaml",
    )
    result = run("serve", model, *flags, "--lora-modules", "a=b", "c=d", "--load-format", "dummy")
    assert result.returncode == 2 and "-pp is not supported" in result.stderr
    expected = {"--hf-token", "--dtype", "--enable-lora", "--lora-modules", "--load-format"}
    assert flags_named(result.stderr) == expected and "hf_secret" not in result.stderr


def test_a_config_file_of_vllms(model, tmp_path):
    (tmp_path / "vllm.yaml").write_text(
        f"model: {model}\ntensor-parallel-size: 2\nmax-model-len: 1K\ntrust-remote-code: true\n"
        "default-chat-template-kwargs:\n  thinking: false\n  style: {tags: [a, 1]}\n"
    )
    flags = ("--config", tmp_path / "vllm.yaml", "--chat-template", TEMPLATE, *FREE_PORTS)
    with Process("serve", *flags) as process:
        server = Server(process, process.wait_for_port(), (), process.wait_for_http_port())
        process.wait_for_line("Ready")
        assert (server.status()["world_size"], server.status()["max_model_len"]) == (2, 1024)
        assert prompt_of(server) == 'Hi False {"tags": ["a", 1]}'


def test_the_word_after_a_key_is_another_key_or_the_model(model, tmp_path):
    (tmp_path / "vllm.yaml").write_text(f"model: {model}\n")
    for flags in (
        ("--config", tmp_path / "vllm.yaml", "--api-key", "one", "two"),
        ("--api-key", "two", model),
    ):
        with Process("serve", *flags, *FREE_PORTS) as process:
            assert Server(
                process, process.wait_for_port(), client_flags=("--api-key", "two")
            ).status()


def test_each_node_runs_the_same_line_but_for_its_rank(model):
    with reserved_port() as port:
        line = (
            "serve",
            "--model",
            model,
            "-tp",
            3,
            "--nnodes",
            2,
            "--master-port",
            port,
            "--port",
            0,
        )
        env = {"VLLM_API_KEY": "key"}
        with (
            Process(*line, "--node-rank", 1, "--headless", env=env) as second,
            Process(*line, "--node-rank", 0, env=env) as first,
        ):
            server = Server(first, first.wait_for_port(), client_flags=("--api-key", "key"))
            first.wait_for_line("Ready")
            pids = {worker["pid"] for worker in server.status()["workers"]}
            assert [len(pids & set(node.still_running())) for node in (first, second)] == [2, 1]
            assert run("status", "--grpc-port", port).returncode != 0
            assert second.stop() == 0 and not second.still_running()


def prompt_of(server, **fields):
    body = {"messages": [{"role": "user", "content": "Hi"}]} | fields
    return web.fetch(server, "/detokenize", web.fetch(server, "/tokenize", body))["prompt"]


def test_defaults_from_flags_give_way_to_a_request(server):
    assert prompt_of(server) == 'Hi True {"tags": ["a"], "n_x": 2}'
    assert (
        prompt_of(server, reasoning_effort="none", chat_template_kwargs={"style": 1})
        == "Hi False 1"
    )
    replies = [web.fetch(server, ROUTE, {"prompt": "Hi", "max_tokens": None}) for _ in range(2)]
    assert replies[0]["choices"] == replies[1]["choices"]
    assert replies[0]["usage"]["completion_tokens"] == 3
    assert server.status()["max_model_len"] == 200


def test_max_new_tokens_is_a_cap_if_the_operator_gives_it(server, tmp_path):
    body = {"prompt": "Hi", "max_tokens": 6, "ignore_eos": True}
    assert web.fetch(server, ROUTE, body)["usage"]["completion_tokens"] == 3
    assert web.fetch(server, ROUTE, body | {"min_tokens": 4}, 400)["error"]["param"] == "min_tokens"
    model = synthesize(tmp_path)
    (model / "generation_config.json").write_text('{"max_new_tokens": 4}')
    for source, tokens in (("auto", 6), (model, 4)):
        with serve(model, 1, "--generation-config", source) as other:
            assert web.fetch(other, ROUTE, body)["usage"]["completion_tokens"] == tokens


def test_prompt_logprobs_are_those_of_echo(server):
    body = {"prompt": [5, 300, 7, 900], "max_tokens": 1, "return_tokens_as_token_ids": True}
    echo = web.fetch(server, ROUTE, body | {"echo": True, "logprobs": 2})["choices"][0]["logprobs"]
    (choice,) = web.fetch(server, ROUTE, body | {"prompt_logprobs": 2, "logprobs": 0})["choices"]
    assert choice["prompt_logprobs"][0] is None and len(choice["logprobs"]["top_logprobs"][0]) == 1
    for place, expected in zip(
        choice["prompt_logprobs"][1:], echo["top_logprobs"][1:4], strict=True
    ):
        assert {each["decoded_token"]: each["logprob"] for each in place.values()} == expected
        assert sorted(each["rank"] for each in place.values() if each["rank"]) == [1, 2]
    chat = {"messages": [{"role": "user", "content": "Hi"}], "prompt_logprobs": 0}
    reply = web.fetch(server, "/v1/chat/completions", chat)
    assert len(reply["prompt_logprobs"]) == reply["usage"]["prompt_tokens"]
    assert web.fetch(server, ROUTE, body | {"prompt_logprobs": 1, "stream": True}, 400)


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({"truncate_prompt_tokens": 3}, range(297, 300)),
        ({"truncate_prompt_tokens": 3, "truncation_side": "right"}, range(3)),
        ({"truncate_prompt_tokens": -1, "max_tokens": 10}, range(110, 300)),
    ],
)
def test_truncation(server, fields, kept):
    body = {"prompt": list(range(300)), "return_token_ids": True} | fields
    assert web.fetch(server, ROUTE, body)["choices"][0]["prompt_token_ids"] == list(kept)


@pytest.mark.parametrize(
    "field",
    [
        "logprob_token_ids",
        "kv_transfer_params",
        "vllm_xargs",
        "repetition_detection",
        "watermarking",
        "return_prompt_text",
        "return_token_offsets",
        "mm_processor_kwargs",
    ],
)
def test_a_field_that_ringlet_lacks_is_refused_by_name(server, field):
    assert web.fetch(server, ROUTE, {"prompt": "Hi", field: [1]}, 400)["error"]["param"] == field


def test_version_unknown_routes_and_the_longest_choice(server):
    assert f"ringlet {web.fetch(server, '/version')['version']}\n" == run("--version").stdout
    for path, blames in (
        ("/v1/embeddings", False),
        ("/completions", True),
        ("/v1/v1/messages", True),
    ):
        assert ("base URL" in web.fetch(server, path, {}, 404)["error"]["message"]) == blames
    name = "request_max_num_generation_tokens_sum"
    before = web.metrics(server)[name]
    web.fetch(server, ROUTE, {"prompt": "Hi", "n": 3, "max_tokens": 2, "ignore_eos": True})
    assert web.metrics(server)[name] - before == 2


def test_a_request_has_one_id_in_its_header_its_body_and_the_log_which_holds_no_prompt(server):
    def post(name, body):
        connection = http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=60)
        connection.request("POST", ROUTE, json.dumps(body), {"X-Request-Id": name})
        with connection.getresponse() as response:
            found = response.getheader("X-Request-Id"), json.load(response).get("id")
        connection.close()
        return found

    assert post("trace-1", {"prompt": SECRET}) == ("trace-1", "cmpl-trace-1")
    made_up, reply_id = post("no\tspaces", {"prompt": SECRET})
    assert reply_id == f"cmpl-{made_up}" and re.fullmatch("[0-9a-f]{16}", made_up)
    post("trace-2", {"prompt": "Hi", "temperature": SECRET})
    wait_until(lambda: "Generation: " in server.process.stderr, lambda: server.process.stderr)
    log = server.process.stderr
    assert log.count("Request cmpl-trace-1 has") == 2 and "own words" not in log
    assert "Request trace-2 has failed (invalid). The fault is in `temperature`." in log
