"""Flags from a file."""

import json

import pytest

from support import web
from support.cluster import Process, Server, assert_refused, run

# Never rewrite it: it stands for the files that users have saved.
SAVED = """\
# A comment.
model: {model}
workers: 2
grpc-port: 0
port: 0
max_model_len: 128
max-num-seqs: 1000000
served-model-name: [first, "second one"]
enable-prefix-caching: false
api-key-file: /nowhere
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_file_gives_any_flag_and_the_command_line_wins(model, tmp_path, encoding, newline):
    path = tmp_path / "ringlet.yaml"
    path.write_text(SAVED.format(model=model), encoding=encoding, newline=newline)
    with Process("serve", "--config", path, "--max-num-seqs", 2, "--api-key", "unused") as process:
        server = Server(process, process.wait_for_port(), (), process.wait_for_http_port())
        process.wait_for_line("Ready")
        assert [each.id for each in web.client(server).models.list()] == ["first", "second one"]
        (tmp_path / "client.yaml").write_text(
            f"grpc-port: {server.port}\napi-key: unused\njson: yes"
        )
        assert '"max_model_len":128' in run(
            "status", "--config", tmp_path / "client.yaml"
        ).stdout.replace(" ", "")
        scrape = web.client(server).get(f"http://127.0.0.1:{server.http_port}/metrics", cast_to=str)
        assert 'enable_prefix_caching="False"' in scrape
        assert process.stop() == 0


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("model: m\nwokers: 2", "line 2: `wokers` is not a setting"),
        ("workers: 0", "line 1: --workers: .*range"),
        ("workers: [1, 2]", "line 1: --workers"),
        ("allow-unauthenticated: perhaps", "line 1: .*perhaps"),
        ("port: 1\nport: 2", "line 2: port is given twice"),
        ("api-key:", "line 1: api-key needs a value"),
        ("ring:\n  workers: 2", "line 1: ring needs a value"),
        ("workers = 2", "is not a YAML map"),
        ("model: [a\nport: 1", "is not YAML"),
        ("config: other.yaml", "is not a setting"),
        ("", "MODEL is required"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, saying):
    (tmp_path / "bad.yaml").write_text(text)
    assert_refused("serve", "--config", tmp_path / "bad.yaml", saying=saying)


def test_plan_takes_a_file_of_serve_and_passes_over_what_does_not_bear_on_it(model, tmp_path):
    path = tmp_path / "serve.yaml"
    text = SAVED.format(model=model).replace("workers: 2", "tensor_parallel_size: 3")
    path.write_text(
        text + "cluster-token: ${NOT_SET}\nshutdown-timeout: 5\ntrust-remote-code: true\n"
    )
    common = ("--max-num-seqs", 2, "--memory", "1GiB", "--json")
    from_file = run("plan", "--config", path, *common)
    flags = ("--workers", 3, "--max-model-len", 128, "--no-enable-prefix-caching")
    assert (from_file.returncode, from_file.stdout) == (
        0,
        run("plan", model, *flags, *common).stdout,
    )

    path.write_text("hosts: [spark-b, spark-c]\nshard-cache-size: 1GiB\n")
    assert len(json.loads(run("plan", model, "--config", path, *common).stdout)["ranks"]) == 3

    path.write_text("prot: 8000\n")
    assert_refused("plan", model, "--config", path, saying=r"line 1: `prot`.*Did you mean port\?")
