import json
import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from made import conll, stamps, write
from servers import embedding
from tiny import build

import probestore
from probestore import ProbestoreError, api
from probestore.extract.models.loading import checkpoints

SMALL = {"tasks": ["pos"], "languages": ["swa"], "splits": ["dev"]}


@pytest.mark.slow
def test_a_rerun_loads_no_model_and_writes_nothing(tiny, tmp_path, monkeypatch):
    api.extract(models=[tiny()], languages=["swa"], precision="fp32")
    before = stamps(tmp_path)
    monkeypatch.setattr(checkpoints, "load_config", None)
    # `auto` is content with what another machine stored.
    assert set(api.extract(models=[tiny()], languages=["swa"])["state"]) == {"stored"}
    assert stamps(tmp_path) == before


def test_new_labels_need_no_model_but_new_text_or_weights_do(tmp_path, analyse):
    source, sentences = build(tmp_path / "mine"), [["na", "ya", "kwa", f"w{number}"] for number in range(30)]
    given = {"models": [source], "data": write(tmp_path / "swa.txt", conll(sentences))}
    api.extract(**given)
    analyse(tasks=["pos"])
    write(given["data"], conll(sentences, lambda word: "ADP" if word == "na" else "NOUN"))
    assert set(api.extract(**given)["state"]) == {"stored"}
    assert set(probestore.open_store().words(split="test")["pos"].to_numpy()) == {"ADP", "NOUN"}
    with pytest.raises(ProbestoreError, match="no current pos results"):
        api.results("pos")
    analyse(tasks=["pos"])
    old = probestore.open_store().words(split="test").to_numpy()
    build(tmp_path / "mine", seed=2)
    assert set(api.extract(**given)["state"]) == {"to do"}
    assert not np.allclose(probestore.open_store().words(split="test"), old)
    with pytest.raises(ProbestoreError, match="no current pos results"):
        api.results("pos")
    write(given["data"], conll([[*words, "tena"] for words in sentences]))
    assert set(api.extract(**given)["state"]) == {"to do"}
    assert len(api.info()) == 3


@pytest.mark.slow
def test_models_of_one_architecture_share_a_seeded_twin_with_other_weights(tiny, tmp_path):
    given = {"tasks": ["ner"], "languages": ["swa"], "splits": ["dev"]}
    api.extract(models=[tiny(), build(tmp_path / "adapted", seed=5)], **given)
    api.extract(models=[tiny()], store="again", **given)
    store = probestore.open_store()
    (twin,) = store.catalog().query("baseline == 'twin'")["model"]
    np.testing.assert_array_equal(store.words(model=twin), probestore.open_store("again").words(model=twin))
    assert not np.allclose(store.words(model=twin), store.words(model="bert"), atol=0.1)
    assert len(api.extract(models=[tiny()], twin=False, dry_run=True, **given)) == 1
    assert len(api.extract(models=[tiny()], twin=True, dry_run=True, **SMALL)) == 2


def test_a_dry_run_writes_nothing_and_tells_the_true_size(tiny, tmp_path):
    plan = api.extract(models=[tiny()], dry_run=True, **SMALL)
    assert not (tmp_path / "features").exists()
    api.extract(models=[tiny()], **SMALL)
    assert plan["bytes"].sum() == sum(path.stat().st_size for path in tmp_path.glob("features/**/vectors/c/*/*/0"))


def test_a_run_that_would_not_fit_the_disk_is_refused(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1000))
    with pytest.raises(ProbestoreError, match="--max-train-sentences"):
        api.extract(models=[tiny()], **SMALL)
    assert not (tmp_path / "features").exists()


@pytest.mark.slow
def test_max_train_sentences_keeps_a_seeded_sample(tiny):
    for store in ("one", "two"):
        api.extract(models=[tiny()], tasks=["pos"], languages=["swa"], max_train_sentences=7, store=store)
    one, two = (probestore.open_store(store).words(split="train") for store in ("one", "two"))
    assert len(set(one["sentence"].to_numpy())) == 7
    assert one["text"].equals(two["text"])


def test_one_bad_model_does_not_stop_the_others(tiny, tmp_path):
    holed = Path(shutil.copytree(tiny(), tmp_path / "holed"), "model.safetensors")
    weights = safetensors.torch.load_file(holed)
    safetensors.torch.save_file({name: w.clone() for name, w in weights.items() if "layer.1." not in name}, holed)
    write(
        tmp_path / "lora" / "adapter_config.json", json.dumps({"peft_type": "LORA", "base_model_name_or_path": tiny()})
    )
    with pytest.raises(
        ProbestoreError, match=r"(?s)lora is a LoRA adapter with no adapter_model.*holed lacks 16 weights"
    ):
        api.extract(models=["./holed", "./lora", tiny()], **SMALL)
    assert api.info()["model"].tolist() == ["bert"]


def test_a_model_s_own_code_does_not_run_unasked(tiny, tmp_path):
    folder = Path(shutil.copytree(tiny(), tmp_path / "custom"))
    write(folder / "config.json", json.dumps({"model_type": "odd", "auto_map": {"AutoConfig": "odd.Config"}}))
    write(folder / "odd.py", "open('ran', 'w').close()")
    with pytest.raises(ProbestoreError, match="--trust-remote-code"):
        api.extract(models=[folder], **SMALL)
    assert not (tmp_path / "ran").exists()


def test_a_study_sets_a_model_s_limit_and_tokenizer_options(tiny, tmp_path):
    study = f"[model.mine]\npath = '{tiny('gpt2')}'\nmax_length = 8\n"
    study += "tokenizer = { add_eos_token = true }"
    api.extract(write(tmp_path / "s.toml", study), tasks=["language"], splits=["dev"], poolings=["last"])
    store = probestore.open_store()
    assert set(store.results("audit", metric="over_limit_rate", model="mine")["value"]) == {1}
    # With the added token, every sentence ends alike.
    assert np.ptp(store.sentences(language="swa", layer=0).to_numpy(), axis=-2).max() < 1e-2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"languages": ["klingon"]}, "no language 'klingon'.*swa"),
        ({"tasks": ["parse"]}, "no task 'parse'.*pos"),
        ({"models": ["./absent"]}, "does not exist"),
        ({"layers": "9"}, "no layer 9"),
        ({"layers": "3-1"}, "not a list of layers"),
        ({"device": "cuda:99"}, "no device"),
        ({"data": "absent"}, "no corpus 'absent'"),
        ({"shard": "5/4"}, "not a shard"),
        ({"tasks": ["topic"], "poolings": ["first-piece"]}, "is for words"),
    ],
)
def test_mistakes_name_their_cause_and_store_nothing(given, message, tiny, tmp_path):
    with pytest.raises(ProbestoreError, match=message):
        api.extract(**{"models": [tiny()]} | given)
    assert not (tmp_path / "features").exists()


def test_a_folder_that_holds_other_things_is_left_alone(tiny, tmp_path):
    thesis = write(tmp_path / "features" / "thesis.tex", "mine")
    with pytest.raises(ProbestoreError, match="holds other things"):
        api.extract(models=[tiny()])
    assert list(thesis.parent.iterdir()) == [thesis]


@pytest.mark.slow
def test_a_service_is_retried_and_resumed_and_its_key_is_never_kept(service, tmp_path, capsys):
    texts = {code: [f"{code} sentence {number}" for number in range(300)] for code in ("amh", "tir")}
    for code, lines in texts.items():
        write(tmp_path / "data" / f"{code}.txt", "\n".join(lines))
    given = {"models": ["openai:embedder"], "data": "data", "tasks": ["language"]}
    service.fail = {2: 429, 3: 500, 5: 400}.get
    with pytest.raises(ProbestoreError, match="finished work is kept") as failure:
        api.extract(**given)
    service.requests, service.fail = [], {}.get
    api.extract(**given)
    assert sum(len(request["input"]) for request in service.requests) == 1 + 600 - 256
    stored = probestore.open_store().sentences(language="amh")
    np.testing.assert_allclose(stored[0], [embedding(text) for text in texts["amh"]], atol=2e-3)
    kept = b"".join(path.read_bytes() for path in stamps(tmp_path)).decode("latin-1")
    assert "key-for-tests-only" not in kept + str(failure.value) + capsys.readouterr().err


@pytest.mark.slow
def test_requests_stay_within_a_service_s_limits(service, tmp_path):
    for code in ("amh", "tir"):
        write(tmp_path / "data" / f"{code}.txt", "\n".join(f"{number} " + "ሰ" * 5000 for number in range(60)))
    api.extract(models=["openai:embedder"], data="data", tasks=["language"])
    sizes = [[len(text.encode()) for text in request["input"]] for request in service.requests]
    assert max(map(max, sizes)) <= 8192
    assert max(map(sum, sizes)) <= 300_000
