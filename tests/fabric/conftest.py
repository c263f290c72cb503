import pytest

from fabric.namespaces import lay_cables, make_nodes
from support.cluster import serve
from support.nodes import LONG_PROMPT, MODEL_FLAGS, SHORT_PROMPT, answer
from support.synthetic import edit_config, synthesize

pytest.register_assert_rewrite("fabric.checks")


@pytest.fixture
def uncabled():
    with make_nodes() as nodes:
        yield nodes


@pytest.fixture
def ring(uncabled):
    lay_cables()
    return uncabled


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """With one layer, since emulated arithmetic is hundreds of times slower."""
    folder = synthesize(tmp_path_factory.mktemp("one-layer"))
    edit_config(folder, num_hidden_layers=1)
    return folder


@pytest.fixture(scope="session")
def expected(model):
    """The answers over shared memory."""
    with serve(model, 4, "--transport", "shm", *MODEL_FLAGS) as server:
        return {"short": answer(server, SHORT_PROMPT), "long": answer(server, LONG_PROMPT)}
