"""Hub models: new weights in the middle of a study, and revisions by name."""

import json
from pathlib import Path

import numpy as np
import pytest
import transformers
from hub import Hub, environment
from made import command, conll, write
from servers import serving
from tiny import build, plain_states
from training import adapter, assert_holds, checkpoint

import probestore
from probestore import api

pytestmark = pytest.mark.slow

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


def test_revisions_make_a_series_and_stay_at_their_commits(hub, tmp_path):
    write(tmp_path / "corpus" / "swa" / "test.txt", conll([SENTENCES["swa"]] * 4))
    main = build(tmp_path / "main", seed=9)
    steps = {step: checkpoint(tmp_path / str(step), seed=step, with_tokenizer=step == 0) for step in (0, 1000)}
    adapted = adapter("lora", main)
    config = json.loads(Path("lora/adapter_config.json").read_text()) | {"base_model_name_or_path": MODEL}
    Path("lora/adapter_config.json").write_text(json.dumps(config))
    hub.push(main)
    hub.push("lora", "lora")
    commits = {step: hub.push(folder, f"step{step}") for step, folder in steps.items()}
    write(tmp_path / "study.toml", f'[model.mine]\npath = "{MODEL}@step{{step}}"\nsteps = [0, 1000]')

    def extract(flags, machine):
        arguments = f"extract --model mine --model {MODEL}@lora --data corpus --task language --precision fp32 {flags}"
        return command(*arguments.split(), env=environment(address, tmp_path / machine))

    with serving(hub.handler()) as address:
        finished = extract(f"--pooling first --model {MODEL}@step7", "laptop")
        assert f"Check that {MODEL} has the revision step7" in finished.stderr
        assert f"{MODEL}@step1000 has no tokenizer, so it takes that of its run" in finished.stderr
        # Every branch moves on, and a machine with an empty cache still gets what the store began with.
        for branch in ("main", "step1000"):
            hub.push(build(tmp_path / "later", seed=5), branch)
        finished = extract("--pooling mean", "server")
        assert finished.returncode == 0, finished.stderr

    assert probestore.open_store().set_aside().empty
    assert_holds(f"{MODEL}@lora", adapted)
    for step, folder in steps.items():
        assert_holds(f"{MODEL}@step{step}", folder)
        assert set(api.info().query(f"model == '{MODEL}@step{step}'")["revision"]) == {commits[step]}
    rows = api.analyse(tasks="similarity", models="mine", workers=0)["similarity"]
    assert set(zip(rows["series"], rows["step"], strict=True)) == {("mine", 0), ("mine", 1000)}
