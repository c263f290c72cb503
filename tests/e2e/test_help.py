"""What the program says of itself: help, guesses, completion, the man page, start-up and status."""

import re
import shlex
import subprocess
from functools import cache

import pytest

from support import web
from support.cluster import FREE_PORTS, TIMEOUT, Process, assert_refused, binary, run, serve


@cache
def helps(*path):
    """Of that command and all under it, by their paths."""
    result = run(*path, "--help")
    assert result.returncode == 0, result
    found = {path: result.stdout}
    for name in re.findall(r"^  ([a-z]+)  ", result.stdout, re.MULTILINE):
        found |= helps(*path, name)
    return found


def flags_in(text):
    labels = re.findall(r"^  (-\S+(?: -\S+)*)", text, re.MULTILINE)
    return set(re.findall(r"--[\w-]+", " ".join(labels)))


def test_help_is_grouped_and_fits_80_columns():
    assert {("bench", "serve"), ("manual",)} < set(helps())
    assert max(len(line) for text in helps().values() for line in text.splitlines()) <= 80
    text = helps()["serve",]
    assert re.search(r"\nSecurity:\n(  .*\n)*  --api-key-file FILE ", text)
    assert re.search(r"\n  --device auto\|cpu\|cuda\s+Where the kernels run[^-]+\[auto\]", text)
    assert "--ssl-ca-certs" not in helps()["worker",]


def test_the_examples_use_flags_that_exist():
    examples = re.findall(r"^  ringlet (.*)", "".join(helps().values()), re.MULTILINE)
    assert len(examples) > 20
    for words in (shlex.split(example.split("|")[0]) for example in examples):
        text = helps().get(tuple(words[:2])) or helps()[words[0],]
        assert {word for word in words if word.startswith("--")} <= flags_in(text), words


@pytest.mark.parametrize(
    ("line", "saying"),
    [
        ("serve m --wrokers 2", r"Did you mean --workers\? See `ringlet serve --help`"),
        ("serve m --tensor-paralel-size=2", r"Did you mean --tensor-parallel-size\?"),
        ("worker --jion a:1", r"Did you mean --join\?"),
        ("chat --temp 0", r"Did you mean --temperature\?"),
        ("status -json", r"Did you mean --json\?"),
        ("bench collective --size 1KiB", r"--sizes\? See `ringlet bench collective --help`"),
        (
            "stauts --api-key hush",
            r"^ringlet: `stauts` is not a command. Did you mean status\? See",
        ),
        ("status --banana", r"--banana\. See"),
        ("banana", r"command\. See"),
    ],
)
def test_a_slip_gets_a_guess(line, saying):
    assert_refused(*line.split(), saying=saying)


def complete(*words):
    script = 'source <("$0" completion); COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _ringlet'
    command = ["bash", "-uc", script + '; echo "${COMPREPLY[@]}"', binary(), "ringlet", *words]
    return set(subprocess.check_output(command, text=True, timeout=TIMEOUT).split())


def test_bash_completes_commands_flags_and_choices():
    for path, text in helps().items():
        assert complete(*path, "--") == flags_in(text), path
    assert complete("") == {path[0] for path in helps() if path}
    assert complete("bench", "c") == {"collective"}
    assert complete("serve", "bench", "--exa") == {"--exact"}
    assert complete("serve", "m", "--device", "c") == {"cpu", "cuda"}
    assert complete("serve", "--device", "=", "cu") == {"cuda"}
    assert complete("serve", "--device", "=") == {"auto", "cpu", "cuda"}
    assert complete("bench", "--trace", "") == complete("serve", "") == set()  # Bash offers files.


def test_the_man_page_has_every_flag_of_every_command():
    command = ["groff", "-man", "-Tascii", "-ww", "-P-cbou"]
    page = subprocess.run(
        command, input=run("manual").stdout, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert (page.returncode, page.stderr) == (0, "")
    _, *parts = re.split(r"^ringlet (.*)\n", page.stdout, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    for path, text in helps().items():
        assert not path or flags_in(text) <= set(re.findall(r"--[\w-]+", sections[" ".join(path)]))
    assert """'{"method": "ngram"}'""" in page.stdout


PLAIN = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"


@pytest.mark.parametrize(
    ("flags", "tools", "reasoning"),
    [
        ((), "understood, in the model's own", "understood"),
        (("--chat-template", PLAIN), "understood, in a generic", "the chat format has none"),
    ],
)
def test_start_up_names_the_ports_and_what_chats_understand(model, flags, tools, reasoning):
    with Process("serve", model, *FREE_PORTS, *flags) as process:
        process.wait_for_port()
        process.wait_for_line("  That is the gRPC port")
        port = process.wait_for_http_port()
        process.wait_for_line(rf"The status page is at http://127.0.0.1:{port}/\n")
        assert process.wait_for_line("Tool calls: (.*)")[1].startswith(tools)
        assert process.wait_for_line("Reasoning: (.*)")[1].startswith(reasoning)


def test_status_fits_80_columns_and_shows_tokens_a_second(model, tmp_path):
    long_path = tmp_path / ("a-model-with-a-long-name-" * 4)
    long_path.symlink_to(model)
    with serve(long_path, 3) as server:
        assert server.status()["generated_tokens_per_second"] == 0
        web.fetch(server, "/v1/completions", {"prompt": [1], "max_tokens": 20, "ignore_eos": True})
        text = server.run("status").stdout
        assert "Generation: 4.0 tokens/s" in text and "shm: every rank to every other" in text
        assert max(map(len, text.splitlines())) <= 80
        server.wait_for_status(lambda status: status["generated_tokens_per_second"] == 0)
