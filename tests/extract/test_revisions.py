"""A hub model whose authors publish new weights in the middle of a study."""

import numpy as np
import pytest
import transformers
from hub import Hub, environment
from made import command, conll, write
from servers import serving
from tiny import build, plain_states

import probestore
from probestore import api

MODEL = "someone/tiny"
SENTENCES = {"swa": ["Habari", "ya", "asubuhi"], "fra": ["Le", "marché", "est", "ouvert"]}


@pytest.fixture
def hub():
    return Hub(MODEL)


@pytest.fixture
def extract(hub, tmp_path):
    """Runs the command against `hub`, with the download cache of the machine that is named."""
    for language, words in SENTENCES.items():
        write(tmp_path / "corpus" / language / "test.txt", conll([words]))

    def run(flags, machine):
        arguments = f"extract --model {MODEL} --data corpus --task language --pooling mean --precision fp32 {flags}"
        finished = command(*arguments.split(), env=environment(address, tmp_path / machine))
        assert finished.returncode == 0, finished.stderr

    with serving(hub.handler()) as address:
        yield run


def assert_the_store_holds(revision, weights, layers):
    assert set(api.info()["revision"]) == {revision}
    tokens = transformers.AutoTokenizer.from_pretrained(weights)
    for language, words in SENTENCES.items():
        expected = plain_states(weights, tokens(" ".join(words))["input_ids"]).mean(1, keepdims=True)
        stored = probestore.open_store().sentences(language=language)
        np.testing.assert_allclose(stored, expected[layers], atol=2e-3, rtol=2e-3)


def test_a_store_keeps_its_first_revision_until_the_model_is_removed(hub, extract, tmp_path):
    old, new = build(tmp_path / "old", seed=1), build(tmp_path / "new", seed=2)
    first = hub.push(old)
    extract("--language swa --layers 1", machine="laptop")

    second = hub.push(new)
    # With an empty cache, only the store can tell which commit to ask for.
    extract("--language swa --language fra --layers 1,2", machine="server")
    assert_the_store_holds(first, old, layers=[1, 2])

    api.remove(model=MODEL)
    # This cache still has the first commit as `main`.
    extract("--layers 2", machine="laptop")
    assert_the_store_holds(second, new, layers=[2])
