"""`ringlet chat` on a terminal. Most tests have a stand-in server, which notes what it is asked."""

import contextlib
import os
import queue
import signal
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pb2, message_factory

from support import web
from support.cluster import ROOT, STOP_TIMEOUT, TIMEOUT, binary, serve, wait_until
from support.terminal import Terminal

UP, LEFT, ALT_ENTER = "\x1b[A", "\x1b[D", "\x1b\r"
CTRL_A, CTRL_C, CTRL_D, CTRL_R, CTRL_Z = "\x01\x03\x04\x12\x1a"
PROMPT = r"\n> "
BRACKETS_ON, BRACKETS_OFF = r"\x1b\[\?2004h", r"\x1b\[\?2004l"


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    file = tmp_path_factory.mktemp("proto") / "set"
    command = ["protoc", f"-I{ROOT}/proto", f"-o{file}", "ringlet/v1/inference.proto"]
    subprocess.run(command, check=True, timeout=TIMEOUT)
    described = descriptor_pb2.FileDescriptorSet.FromString(file.read_bytes())
    return {
        name.split(".")[-1]: each
        for name, each in message_factory.GetMessages(described.file).items()
    }


class StandIn:
    """Answers "ok", but never finishes its answers to "stall" and "mute"."""

    def __init__(self, messages, home):
        self.home, self._messages, self._asked = home, messages, queue.Queue()
        self.history = home / ".local/state/ringlet/chat_history"
        model = messages["ModelResponse"](names=["stand-in"]).SerializeToString()
        handlers = {
            "Model": grpc.unary_unary_rpc_method_handler(lambda *_: model),
            "Generate": grpc.unary_stream_rpc_method_handler(self._generate),
        }
        self.server = grpc.server(ThreadPoolExecutor(4))
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("ringlet.v1.Inference", handlers)]
        )
        self._port = self.server.add_insecure_port("127.0.0.1:0")
        self.server.start()

    def _generate(self, payload, context):
        chat = self._messages["GenerateRequest"].FromString(payload).chat
        said, ended = [message.content for message in chat.messages], threading.Event()
        context.add_callback(ended.set)
        self._asked.put(said)
        if said[-1] == "fail":
            context.abort(grpc.StatusCode.UNAVAILABLE, "The ring is down.")
        if said[-1] != "mute":
            part = {"text": "half"} if said[-1] == "stall" else {"text": "ok", "finish_reason": 1}
            yield self._messages["GenerateResponse"](**part).SerializeToString()
        if said[-1] in ("stall", "mute"):
            ended.wait(STOP_TIMEOUT)

    def asked(self):
        return self._asked.get(timeout=STOP_TIMEOUT)

    def command(self, *flags):
        return [binary(), "chat", "--grpc-port", str(self._port), *flags]

    @contextlib.contextmanager
    def chat(self, *flags, **env):
        with Terminal(self.command(*flags), {"HOME": str(self.home), **env}) as terminal:
            terminal.expect(PROMPT)
            yield terminal
            terminal.type(CTRL_D)
            assert terminal.process.wait(STOP_TIMEOUT) == 0
            assert terminal.settings() == terminal.first_settings
        assert self._asked.empty()

    def say(self, terminal, keys):
        """Returns the conversation that was sent."""
        terminal.type(keys + "\r")
        terminal.expect(r"(?s)\nok\r\n.*?" + PROMPT)
        return self.asked()


@pytest.fixture
def stand_in(messages, tmp_path):
    server = StandIn(messages, tmp_path)
    yield server
    server.server.stop(0).wait(STOP_TIMEOUT)


@pytest.mark.parametrize("env", [{}, {"LC_ALL": "C"}, {"TERM": "dumb"}], ids=str)
def test_a_line_is_edited_by_characters(stand_in, env):
    with stand_in.chat(**env) as terminal:
        assert stand_in.say(terminal, f"世界é\x7f!{LEFT}{LEFT}-{CTRL_A}¡") == ["¡世-界!"]
        assert stand_in.say(terminal, f"one{ALT_ENTER}two") == ["¡世-界!", "ok", "one\ntwo"]


@pytest.mark.parametrize("newline", ["\r", "\n", "\r\n"])
def test_a_paste_is_one_message(stand_in, newline):
    text = "def f():\n\treturn '😀'\n\n/new\n" + "a long line " * 700 + "\nend"
    with stand_in.chat() as terminal:
        keys = "See: " + pasted(text.replace("\n", newline)) + "?"
        assert stand_in.say(terminal, keys) == [f"See: {text}?"]


def test_ctrl_c_stops_only_the_answer_and_what_was_pasted_meanwhile_is_kept(stand_in):
    with stand_in.chat() as terminal:
        terminal.type("mute\r")
        assert stand_in.asked() == ["mute"]
        terminal.type(CTRL_C)
        terminal.expect(r"\[Stopped.\]\s*" + PROMPT)
        terminal.type("stall\r")
        terminal.expect("half")
        assert stand_in.asked() == ["stall"]
        terminal.type(pasted("a\rb"))
        terminal.process.send_signal(signal.SIGINT)  # The key would also flush the input.
        terminal.expect(r"\[Stopped.\]\s*" + PROMPT)
        assert stand_in.say(terminal, "") == ["stall", "half", "a\nb"]
        terminal.type("never mind")
        terminal.expect("mind")
        terminal.type(CTRL_C)
        terminal.expect(PROMPT)
        assert stand_in.say(terminal, "c") == ["stall", "half", "a\nb", "ok", "c"]


def test_commands_and_failures_leave_it_running(stand_in):
    with stand_in.chat() as terminal:
        assert stand_in.say(terminal, "/no_think") == ["/no_think"]
        for keys, saying in [
            ("/help", "Ctrl-C +Stop the answer"),
            ("/hlep", "Did you mean /help"),
            ("/new", "A new conversation"),
            ("fail", "The ring is down"),
        ]:
            terminal.type(keys + "\r")
            terminal.expect(f"(?s){saying}.*{PROMPT}")
        assert stand_in.asked() == ["fail"]
        assert stand_in.say(terminal, "/etc/hosts is") == ["/etc/hosts is"]


def test_history_is_private_and_outlasts_a_chat(stand_in):
    first = "two \\n 行\n\tlines"
    with stand_in.chat() as terminal, stand_in.chat() as other:
        stand_in.say(terminal, pasted(first))
        stand_in.say(other, "other")
        stand_in.say(terminal, pasted("x" * 17000))
    with stand_in.chat("--no-history") as terminal:
        assert stand_in.say(terminal, f"{UP}secret") == ["secret"]
    with stand_in.chat() as terminal:
        assert stand_in.say(terminal, UP + UP) == [first]
        assert stand_in.say(terminal, f"{CTRL_R}oth")[-1] == "other"
    assert stat.S_IMODE(stand_in.history.stat().st_mode) == 0o600
    assert list(stand_in.history.parent.iterdir()) == [stand_in.history]


def test_history_is_bounded(stand_in):
    stand_in.history.parent.mkdir(parents=True)
    stand_in.history.write_text("_HiStOrY_V2_\n" + "".join(f"{n}\n" for n in range(600)))
    with stand_in.chat() as terminal:
        assert stand_in.say(terminal, f"{UP}!") == ["599!"]
    assert stand_in.history.read_text().split()[1:] == [*map(str, range(101, 600)), "599!"]


def test_it_goes_on_where_no_history_can_be_saved(stand_in):
    with stand_in.chat(XDG_STATE_HOME="/dev/null") as terminal:
        terminal.type("a\r")
        terminal.expect(f"(?s)No history is kept in /dev/null/ringlet.*{PROMPT}")
        assert (stand_in.asked(), stand_in.say(terminal, UP)) == (["a"], ["a", "ok", "a"])


def test_a_signal_gives_the_terminal_back(stand_in):
    with Terminal(stand_in.command(), {}) as terminal:
        terminal.expect(f"(?s){BRACKETS_ON}.*{PROMPT}")
        terminal.type("be")
        terminal.expect("be")
        editing, status = terminal.settings(), Path(f"/proc/{terminal.process.pid}/status")
        terminal.type(CTRL_Z)
        terminal.expect(BRACKETS_OFF)
        wait_until(lambda: "stopped" in status.read_text(), status.read_text)
        assert terminal.settings() == terminal.first_settings != editing
        terminal.process.send_signal(signal.SIGCONT)
        terminal.expect(f"{BRACKETS_ON}.*> be")
        assert (terminal.settings(), stand_in.say(terminal, "fore")) == (editing, ["before"])
        terminal.process.terminate()
        assert terminal.process.wait(STOP_TIMEOUT) == -signal.SIGTERM
        terminal.expect(BRACKETS_OFF)
        assert terminal.settings() == terminal.first_settings


def test_piped_lines_are_messages_and_leave_no_history(stand_in):
    env = {"HOME": str(stand_in.home)}
    result = subprocess.run(
        stand_in.command(), input=b"/help\nb", env=env, capture_output=True, timeout=TIMEOUT
    )
    assert (result.stdout, stand_in.asked()) == (b"ok\nok\n", ["/help"])
    assert not stand_in.history.exists()


def test_a_real_server_drops_the_answer_that_is_stopped(model):
    with serve(model, 1, "--stall-timeout", 60) as server:
        (worker,) = server.status()["workers"]
        with Terminal([binary(), "chat", "--grpc-port", server.port], {}) as terminal:
            terminal.expect(PROMPT)
            os.kill(worker["pid"], signal.SIGSTOP)
            terminal.type("Hello\r")
            server.wait_for_status(lambda status: status["running_requests"])
            terminal.type(CTRL_C)
            terminal.expect(r"\[Stopped.\]\s*" + PROMPT)
            os.kill(worker["pid"], signal.SIGCONT)
            server.wait_until_idle()
            assert web.metrics(server)['request_failure_total{cause="abandoned"}'] == 1
            assert terminal.process.poll() is None
