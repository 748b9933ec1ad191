"""A loaded model gives the vectors of its folder, is known by its weights, and is left as it was."""

import tempfile
from pathlib import Path

import accelerate
import frames
import numpy as np
import pytest
import torch
import transformers
from made import vectors_in
from small import analyse, extract

import probestore
from probestore import ProbestoreError, api

pytestmark = pytest.mark.slow

DATA = frames.words(20)
NAMES = {"corpus": "mine", "languages": "swa"}


def loaded(folder, loader=transformers.AutoModel, **options):
    return loader.from_pretrained(folder, **options), transformers.AutoTokenizer.from_pretrained(folder)


def state_of(network, tokenizer):
    """All that a caller could see change."""
    modules = [
        (name, id(own), own.training, len(own._forward_hooks), len(own._forward_pre_hooks))
        for name, own in network.named_modules()
    ]
    weights = [
        (name, id(own), own.device, own.dtype, own.requires_grad, own.flatten().tolist())
        for name, own in network.named_parameters()
    ]
    return modules, weights, network.config.to_dict(), tokenizer.backend_tokenizer.to_str()


def own_output(network):
    with torch.random.fork_rng():
        torch.manual_seed(0)  # In training mode, it drops out at random.
        return network(torch.arange(5, 11)[None])[0]


@pytest.mark.parametrize(
    ("architecture", "loader", "dtype"),
    [
        ("bert", transformers.AutoModelForTokenClassification, torch.float32),
        ("gpt2", transformers.AutoModelForCausalLM, torch.bfloat16),
    ],
)
def test_it_gives_the_vectors_of_its_folder_and_is_left_as_it_was(tiny, monkeypatch, architecture, loader, dtype):
    network, tokenizer = loaded(tiny(architecture), loader)
    network.to(dtype).train().get_input_embeddings().weight.data *= 1.5
    output, before = own_output(network), state_of(network, tokenizer)
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "scratch")
    extract({"tuned": (network, tokenizer)}, DATA, layers="0,2", twin=True, **NAMES)
    assert state_of(network, tokenizer) == before
    assert torch.equal(own_output(network), output)
    assert not list(Path("scratch").glob("probestore*"))

    network.save_pretrained("tuned")
    tokenizer.save_pretrained("tuned")
    extract("tuned", DATA, layers="0,2", twin=True, store="from-folder", **NAMES)
    found, expected = (list(vectors_in(Path(store)).values()) for store in ("features", "from-folder"))
    assert len(found) >= 6
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(own, other)


def test_it_is_known_by_its_weights(tiny, no_model_runs, capsys):
    network, tokenizer = loaded(tiny())

    def states(model, store="features"):
        return set(extract(model, DATA, layers=1, store=store, **NAMES)["state"])

    states({"tuned": (network, tokenizer)})
    states({"tuned": tiny()}, "from-folder")
    first = analyse(model={"tuned": (network, tokenizer)})["pos"]
    trained = loaded(tiny())[0]
    trained.encoder.layer[0].output.dense.bias.data[0] += 1
    assert states({"tuned": (trained, tokenizer)}) == {"to do"}
    assert "tuned now means other weights (a model in memory" in capsys.readouterr().err

    no_model_runs()
    # Neither the tokenizer's last call nor a pooler that was drawn anew makes it another model.
    tokenizer(["na", "na kwa"], truncation=True, max_length=4, padding=True)
    network.pooler.dense.reset_parameters()
    assert states({"tuned": (tokenizer, network)}) == {"stored"}
    assert api.results("pos", best=True).equals(first)
    assert states({"tuned": tiny()}) == {"stored"}
    assert states({"tuned": (network, tokenizer)}, "from-folder") == {"stored"}


def test_the_other_calls_take_it_too(tiny):
    pair = loaded(tiny())
    before = state_of(*pair)
    given = {"data": DATA, "tasks": "pos", **NAMES}
    assert api.audit(model={"bert": pair}, **given).equals(api.audit(model=tiny(), **given))
    assert set(api.finetune(models=[{"tuned": pair}], epochs=1, **given)["model"]) == {"tuned"}
    assert state_of(*pair) == before


def test_what_cannot_be_copied_is_refused_and_code_that_is_left_out_is_named(tiny, capsys):
    network, tokenizer = loaded(tiny())
    for model, message in [
        ({"tuned": network}, "with its transformers tokenizer"),
        (network, "with its transformers tokenizer"),
        ({"tuned": (torch.nn.Sequential(network), tokenizer)}, "is a Sequential.*import_vectors"),
        ([(network, tokenizer), loaded(tiny())], "Two models would be stored as 'in-memory'"),
    ]:
        with pytest.raises(ProbestoreError, match=message):
            extract(model, DATA, **NAMES)

    for change, message in [
        (lambda own: setattr(own.encoder.layer[1], "forward", lambda states, *_, **__: states), "encoder.layer.1 of"),
        (lambda own: setattr(own.encoder.layer[0].intermediate, "intermediate_act_fn", torch.nn.Tanh()), "act_fn of"),
        (lambda own: setattr(own.encoder, "layer", own.encoder.layer[:1]), "set config.num_hidden_layers"),
    ]:
        change(ablated := loaded(tiny())[0])
        with pytest.raises(ProbestoreError, match=message):
            extract({"ablated": (ablated, tokenizer)}, DATA, **NAMES)
    ablated.config.num_hidden_layers = 1
    accelerate.hooks.add_hook_to_module(ablated.encoder, accelerate.hooks.AlignDevicesHook("cpu"))
    assert set(extract({"shorter": (ablated, tokenizer)}, DATA, **NAMES)["layers"]) == {2}

    def steer(module, inputs, output):
        return output + 1

    network.embeddings.register_forward_hook(steer)
    extract({"tuned": (torch.nn.DataParallel(network), tokenizer)}, DATA, layers=0, **NAMES)
    assert "without your own code (steer)" in capsys.readouterr().err


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_embed_gives_what_the_store_holds_for_the_same_text(tiny, architecture):
    extract({"mine": tiny(architecture)}, DATA, tasks=["pos", "language"], layers="0,2", **NAMES)
    store, settings = probestore.open_store(), {"layers": [0, 2], "precision": "fp32"}
    words, sentences = store.words(split="test"), store.sentences(split="test")
    listed = [text.split() for text in sentences["text"].to_numpy()]
    for given, stored in [(listed, words), (sentences["text"], sentences)]:
        found = api.embed(given, model="mine", **settings)
        assert (found.dims, found.dtype, found.pooling) == (stored.dims, stored.dtype, stored.pooling)
        for name in ("layer", "text", "sentence", "empty"):
            assert found[name].to_numpy().tolist() == stored[name].to_numpy().tolist()
        np.testing.assert_array_equal(found, stored)
    np.testing.assert_array_equal(api.embed(listed, model=loaded(tiny(architecture)), store="none", **settings), words)
    assert not Path("none").exists()


def test_embed_normalises_text_as_the_stored_text_was(tiny):
    decomposed = DATA.assign(word=DATA["word"].str.replace("e", "e\u0301"))
    extract(tiny("gpt2"), decomposed, normalise=True, layers=1, **NAMES)
    test = decomposed[decomposed["split"] == "test"].groupby("sentence_id")["word"].agg(list)
    np.testing.assert_array_equal(
        api.embed(test, layers=1, precision="fp32"), probestore.open_store().words(split="test")
    )


def test_embed_says_what_it_cannot_do(tiny, capsys):
    network, tokenizer = loaded(tiny())
    extract({"tuned": (network, tokenizer)}, DATA, layers=1, **NAMES)
    for texts, settings, message in [
        ([], {"model": tiny()}, "Give texts"),
        (["na", ["na"]], {"model": tiny()}, "Give texts"),
        ([["na"], []], {"model": tiny()}, "Give texts"),
        ("na", {"model": tiny(), "layers": 9}, "has no layer 9"),
        ("na", {"model": tiny(), "pooling": "first-piece"}, "one pooling for sentences"),
        ("na", {"models": [tiny(), "tuned"]}, "Say which model"),
        ("na", {"model": "tuned"}, "given in memory. Give it again"),
    ]:
        with pytest.raises(ProbestoreError, match=message):
            api.embed(texts, **settings)
    network.embeddings.LayerNorm.bias.data += 1
    found = api.embed([["na", " ", "kwa"]], model={"tuned": (network, tokenizer)})
    assert "has other weights" in capsys.readouterr().err
    assert found["empty"].to_numpy().tolist() == [False, True, False]
