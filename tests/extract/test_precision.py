"""`auto` takes the fastest type that changes no result."""

from pathlib import Path

import numpy as np
import pytest
import torch
from erasing import corpus as erasure_corpus
from erasing import erase, language_model, losses
from families import save
from made import stamps
from small import corpus, extract
from training import adapter, run_folder

import probestore
from probestore import api
from probestore.extract.models import hardware
from probestore.extract.models.runtime.precision import measure_disagreement

BOTH = {"tasks": ["pos", "language"], "twin": False}


@pytest.fixture
def narrow_types(monkeypatch):
    """The types that `auto` may try, whatever this machine has. It starts as a CPU with fast bf16."""
    types = ["bf16"]
    monkeypatch.setattr(hardware, "list_narrow_precisions", lambda device: types)
    return types


@pytest.fixture
def data(narrow_types):
    return corpus("data", languages=["swa"])


def auto(model, data, **given):
    return extract(model, data, **{"precision": "auto"} | given)


def precisions(by="model"):
    return api.info().query("precision != '' and model != 'random-bilstm'").groupby(by)["precision"].agg(set).to_dict()


def with_a_long_constant(size):
    """Make an edit that adds one long vector to a product of a BERT's last layer. Rounding it hides what varies."""

    def edit(network):
        last = network.bert.encoder.layer[-1]
        last.intermediate.dense.bias.fill_(size)
        last.output.dense.weight.mul_(size)

    return edit


def test_disagreement_is_measured_against_spread_and_not_length():
    reference = np.random.default_rng(0).normal(size=(200, 64))
    moved = reference + 0.1 * np.random.default_rng(1).normal(size=reference.shape)
    assert measure_disagreement(moved, reference) == pytest.approx(0.1, rel=0.1)
    assert measure_disagreement(moved + 1000, reference + 1000) == pytest.approx(measure_disagreement(moved, reference))
    reference[:3], moved[:3] = 1000 * reference[:3], 1000 * reference[:3]  # Huge rows hide nothing.
    assert measure_disagreement(moved, reference) == pytest.approx(0.1, rel=0.1)


@pytest.mark.slow
def test_words_and_sentences_each_get_the_fastest_type_that_agrees(data, capsys):
    source = save(Path("model"), "bert", with_a_long_constant(3))
    auto(source, data, **BOTH)
    assert precisions("unit") == {"word": {"bf16"}, "sentence": {"fp32"}}
    (line,) = (line for line in capsys.readouterr().err.splitlines() if " runs in " in line)
    assert "bf16 for words (a sample is within" in line
    assert "fp32 for sentences (bf16 moves the `first` vectors of layer" in line
    extract(source, data, store="fp32", **BOTH)
    stores = [probestore.open_store(name) for name in ("features", "fp32")]
    np.testing.assert_array_equal(*(store.sentences(model="model", split="test") for store in stores))
    assert api.info().groupby("unit")["dtype"].agg(set).to_dict() == {"word": {"float16"}, "sentence": {"float32"}}


@pytest.mark.parametrize(("layers", "expected"), [("0-2", "bf16"), ("3", "fp32")])
def test_only_the_wanted_layers_count(layers, expected, data):
    auto(save(Path("model"), "bert", with_a_long_constant(30)), data, layers=layers)
    assert precisions() == {"model": {expected}}


@pytest.mark.parametrize(("bf16", "expected"), [(True, ["fp16", "bf16"]), (False, ["fp16"])])
def test_a_gpu_tries_fp16_before_bf16(bf16, expected, monkeypatch):
    monkeypatch.setattr(hardware, "_has_fast_bf16", lambda device: bf16)
    assert hardware.list_narrow_precisions(torch.device("cuda:0")) == expected


@pytest.mark.slow
def test_a_series_runs_in_fp32_unless_a_type_is_named(data, capsys):
    run_folder("run", [1, 2])
    auto("run", data)
    assert list(precisions().values()) == [{"fp32"}] * 2
    assert "runs in fp32, since rounding would blur the small steps" in capsys.readouterr().err
    auto("run", data, precision="bf16")
    assert list(precisions().values()) == [{"bf16"}] * 2


@pytest.mark.slow
def test_an_adapter_and_its_base_run_in_fp32_even_if_the_base_was_stored_first(data, tiny, caplog):
    adapter("lora", tiny())
    auto(tiny(), data)
    assert precisions() == {"bert": {"bf16"}}
    auto("lora", data)
    assert "bert, the base of lora, is stored in bf16. Extract it too" in caplog.text
    auto(["lora", tiny()], data)
    assert precisions() == {"bert": {"fp32"}, "lora": {"fp32"}}


def test_a_base_runs_in_fp32_in_a_shard_that_lacks_its_adapter(data, tiny):
    adapter("lora", tiny())
    auto([tiny(), "lora"], data, shard="1/6")
    assert precisions() == {"bert": {"fp32"}}


@pytest.mark.slow
def test_what_auto_makes_again_has_every_layer_of_what_it_replaces(data, tiny):
    adapter("lora", tiny())
    auto(tiny(), data)
    auto([tiny(), "lora"], data, layers="1")
    assert precisions()["bert"] == {"fp32"}
    assert probestore.open_store().words(model="bert", split="test")["layer"].values.tolist() == [0, 1, 2]


@pytest.mark.slow
def test_a_check_does_not_vouch_for_layers_that_a_named_type_adds_later(data):
    source = save(Path("model"), "bert", with_a_long_constant(30))
    extract(source, data, precision="bf16", layers="0-2")
    auto(source, data, layers="0-2")
    assert precisions() == {"model": {"bf16"}}
    extract(source, data, precision="bf16", layers="3")
    auto(source, data)
    assert precisions() == {"model": {"fp32"}}


@pytest.mark.slow
def test_auto_keeps_stored_narrow_vectors_only_where_they_agree(data):
    source = save(Path("model"), "bert", with_a_long_constant(3))
    extract(source, data, precision="bf16", **BOTH)
    shards = stamps(Path(), "features/vectors/**/vectors/c/*/*/0")
    assert "to check" in set(auto(source, data, dry_run=True, **BOTH)["state"])
    auto(source, data, **BOTH)
    assert precisions(["unit", "pooling"]) == {
        ("word", "first"): {"bf16"},
        ("sentence", "first"): {"fp32"},
        ("sentence", "mean"): {"bf16"},
    }
    assert shards.items() < stamps(Path(), "features/vectors/**/vectors/c/*/*/0").items()
    assert set(auto(source, data, dry_run=True, **BOTH)["state"]) == {"stored"}


def test_a_laptop_does_not_redo_what_a_gpu_checked(data, tiny, narrow_types, no_model_runs):
    narrow_types[:] = ["fp16"]
    auto(tiny(), data)
    narrow_types.clear()
    no_model_runs()
    assert set(auto(tiny(), data)["state"]) == {"stored"}
    assert precisions() == {"bert": {"fp16"}}


@pytest.mark.slow
@pytest.mark.parametrize(("size", "expected"), [(0, "bf16"), (30, "fp32")])
def test_erasure_follows_the_same_rule(size, expected, narrow_types, capsys):
    source = language_model(edit=with_a_long_constant(size), initializer_range=0.05)
    frame = erasure_corpus({"train": 30, "dev": 5, "test": 5})
    erase(source, frame, layers=1, precision="auto")
    assert f"runs in {expected} for erasure" in capsys.readouterr().err
    erase(source, frame, layers=1, precision=expected, store="named")
    assert losses().equals(losses("named"))
