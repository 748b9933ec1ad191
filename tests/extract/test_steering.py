"""Steering adds the right vector in the right place, and finds what was planted, and nothing where nothing was."""

import re
import shutil
from pathlib import Path

import killing
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from chatting import chat_model, in_chat
from families import save
from made import invoke, stamps, value, write
from small import analyse
from tiny import build
from two_languages import ENGLISH, FRENCH, parallel_corpus, two_language_model

import probestore
from probestore import ProbestoreError, api
from probestore.extract.models import seeded_sampling
from probestore.extract.steering import steerable_model
from probestore.extract.steering.parallel_text import read_parallel_text

SMALL = {"language": "eng", "to": "fra", "layers": 1, "strength": 1, "max_new_tokens": 12}


def steer(model, data=None, **settings):
    return api.steer(model=model, data=data, **SMALL | settings)


def texts(condition="steered", store="features", **where):
    table = probestore.open_store(store).table("steering", "continuations", condition=condition, **where)
    return table.set_index("prompt")["text"]


def random_model():
    return build(Path("model").resolve(), "llama", initializer_range=0.2)


@pytest.mark.slow
def test_a_planted_language_is_found_and_a_setting_that_wins_by_repeating_is_not_chosen():
    model, data = two_language_model(), parallel_corpus()
    best = steer(model, data, to="fra,spa", strength="0.1,1,3")
    french = best[best["language"] == "fra"]
    assert set(zip(french["strength"], french["split"], french["warning"], strict=True)) == {(1, "test", "")}
    assert value(french, "target_language") > 0.9
    assert value(french, "random_target_language") < 0.1
    assert value(french, "unsteered_target_language") == value(french, "repetitive") == 0
    looping = api.results("steering", language="fra", strength=3, split="dev")
    assert (value(looping, "target_language"), value(looping, "repetitive")) == (1, 1)

    no_effect = best[best["language"] == "spa"]
    assert value(no_effect, "target_language") == 0
    assert "not clearly" in no_effect["warning"].iloc[0]
    likelihood = api.likelihood(model=model, data=data, language="fra")
    assert value(french, "real_bits_per_byte") == pytest.approx(value(likelihood, "bits_per_byte", language="fra"))
    written = probestore.open_store().table("steering", "continuations", condition="steered", language="fra")
    written = written.query("strength == 1 and split == 'test'")[["text"]]
    likelihood = api.likelihood(model=model, data=written, corpus="written", language="fra")
    assert value(french, "bits_per_byte") == pytest.approx(value(likelihood, "bits_per_byte"))


@pytest.mark.slow
def test_models_with_other_strengths_are_compared_reported_and_made_again():
    models = [two_language_model("fluent"), two_language_model("loops", french_loops=True)]
    data = parallel_corpus()
    given = ["--data", data, "--language", "English", "--to", "fr", "--layers", "0,1", "--strength", "0.1,1"]
    printed = invoke("steer", "--model", models[0], "--model", models[1], *given, "--max-new-tokens", 12)
    assert "None of this measures meaning" in " ".join(printed.split())
    best = api.results("steering", best=True)
    assert best.groupby("model")["strength"].first().tolist() == [1, 0.1]
    assert api.compare("steering", ["fluent", "loops"])["difference"].item() > 0.9
    for baseline in ("random", "unsteered"):
        assert api.compare("steering", "fluent", against=baseline)["difference"].item() > 0.9

    page = api.report().read_text("utf-8")
    assert "fluent leads in French" in re.sub("<.*?>", "", page)
    for words in ("By layer and strength", "Sample continuations", "voudraient", "None of this measures meaning"):
        assert words in page
    assert "voudraient" not in api.report(text=False).read_text("utf-8")
    (study,) = Path("reports/out").rglob("study.toml")
    api.run(study, store="again", out="again-report")
    pd.testing.assert_frame_equal(api.results("steering", store="again"), api.results("steering"))
    api.copy(to="copy", language="fra", vectors=False)
    pd.testing.assert_frame_equal(api.results("steering", store="copy"), api.results("steering"))


def greedy_by_hand(source, prompt_ids, layer, vector, length):
    """Each step runs the whole text again, with no cache and no padding."""
    network = transformers.AutoModelForCausalLM.from_pretrained(source).eval()
    body = network.base_model
    blocks = body.layers if hasattr(body, "layers") else body.h
    final_norm = body.norm if hasattr(body, "norm") else body.ln_f

    def add(states):
        return torch.cat([states[:, :1], states[:, 1:] + torch.tensor(vector)], 1)

    if layer == len(blocks):
        final_norm.register_forward_hook(lambda module, inputs, output: add(output))
    else:
        blocks[layer].register_forward_pre_hook(lambda module, inputs: (add(inputs[0]), *inputs[1:]))
    ids = list(prompt_ids)
    while len(ids) < len(prompt_ids) + length and ids[-1] != 2:
        with torch.no_grad():
            ids.append(int(network(torch.tensor([ids]), use_cache=False).logits[0, -1].argmax()))
    return ids[len(prompt_ids) :]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama", "gpt2", "bloom", "chat", "streamed", "gemma2"])
def test_the_difference_of_the_stored_means_is_added_at_every_position_but_the_first(family, monkeypatch):
    monkeypatch.setattr(seeded_sampling, "TOP_K", 1)
    if family == "chat":
        source, settings = chat_model(), {"template": "chat"}
    elif family == "streamed":
        source, settings = (
            save(Path("model"), "mistral", initializer_range=0.2, num_key_value_heads=1),
            {"max_memory": "40kB"},
        )
    elif family == "gemma2":
        source, settings = save(Path("model"), family, initializer_range=0.2, num_attention_heads=4), {}
    else:
        source, settings = build(Path("model"), family, initializer_range=0.2), {}
    depth = transformers.AutoConfig.from_pretrained(source).num_hidden_layers
    steer(source, layers=[0, 1, depth], strength=2, max_new_tokens=5, max_test_sentences=3, **settings)

    store, tokens = probestore.open_store(), transformers.AutoTokenizer.from_pretrained(source)
    vectors = store.language_vectors()
    assert vectors.dims == ("layer", "language", "dim")
    for language in ("eng", "fra"):
        means = store.sentences(language=language, split="train", pooling="mean").mean("sentence")
        np.testing.assert_allclose(vectors.sel(language=language), means, atol=1e-5)
    for layer in (0, 1, depth):
        vector = 2 * (vectors.sel(layer=layer, language="fra") - vectors.sel(layer=layer, language="eng")).to_numpy()
        for prompt, text in texts(layer=layer, split="test").items():
            in_template = tokens.encode(in_chat(source, prompt)) if family == "chat" else None
            prompt_ids = in_template or [0, *tokens.encode(prompt, add_special_tokens=False)]
            expected = greedy_by_hand(source, prompt_ids, layer, vector, 5)
            assert text == tokens.decode(expected, skip_special_tokens=True)


def test_strength_0_gives_the_unsteered_text_which_is_what_generate_writes():
    model = random_model()
    steer(model, strength=[0, 2], max_test_sentences=6)
    unsteered = texts("unsteered")
    pd.testing.assert_series_equal(texts(strength=0), unsteered)
    pd.testing.assert_series_equal(texts("random", strength=0), unsteered)
    assert (texts(strength=2) != unsteered).any()
    assert (texts("random", strength=2) != unsteered).any()

    pd.DataFrame({"prompt": unsteered.index, "language": "eng"}).to_csv("p.csv", index=False)
    api.generate(model=model, prompts="p.csv", samples=1, max_new_tokens=12, precision="fp32")
    generated = probestore.open_store().table("generation", "generations").set_index("prompt")["text"]
    assert generated.to_dict() == unsteered.to_dict()


def test_a_random_direction_is_as_long_as_the_real_one(monkeypatch):
    added, write_rows = [], steerable_model.SteerableModel.write

    def noting(model, rows, layer, vectors, advance):
        added.append(vectors)
        return write_rows(model, rows, layer, vectors, advance)

    monkeypatch.setattr(steerable_model.SteerableModel, "write", noting)
    steer(random_model(), strength=3, max_test_sentences=4, max_new_tokens=2)
    _, steered, random = added[:3]
    np.testing.assert_allclose(np.linalg.norm(random, axis=1), np.linalg.norm(steered, axis=1), rtol=1e-5)
    assert np.linalg.matrix_rank(np.concatenate([steered, random])) == 1 + len(random)


def test_a_continuation_does_not_depend_on_its_batch(monkeypatch):
    model = random_model()
    steer(model, max_test_sentences=12)
    monkeypatch.setattr(steerable_model, "_BATCH_SIZE", 1)
    steer(model, max_test_sentences=4, store="alone")
    for condition in ("steered", "random", "unsteered"):
        assert texts(condition, "alone").to_dict().items() <= texts(condition).to_dict().items()


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_result():
    given = SMALL | {"model": random_model(), "layers": [1, 2], "strength": [1, 2], "max_test_sentences": 10}
    process = killing.start("steer", **given)
    killing.wait_for(process, Path("features/results/steering/samples"))
    killing.kill(process)
    assert not Path("features/results/steering/scores").exists()
    api.steer(**given)
    api.steer(**given, store="whole")
    pd.testing.assert_frame_equal(api.results("steering"), api.results("steering", store="whole"))
    pd.testing.assert_series_equal(texts(), texts(store="whole"))
    assert api.verify().empty


@pytest.mark.parametrize("splits", [["test"], ["train"], ["dev", "test"], ["train", "test"], ["train", "dev"]])
def test_whatever_splits_a_corpus_has_no_test_sentence_is_in_a_vector(splits):
    data = parallel_corpus(**dict.fromkeys(splits, 20))
    assert value(steer(two_language_model(), data), "target_language") > 0.8
    assert texts(split="dev").index.intersection(texts(split="test").index).empty

    study = probestore.Study(data=data, language="eng")
    text = read_parallel_text(study, study.chosen_corpora()[0], ["fra"])
    for part in (text.source, *text.targets):
        assert set(part.vector_rows["text"]).isdisjoint(part.texts["test"])
    assert text.source.vector_rows["id"].tolist() == text.targets[0].vector_rows["id"].tolist()


def test_steering_reuses_stored_vectors_and_leaves_other_analyses_as_they_were():
    model = random_model()
    given = {"model": model, "task": "topic", "max_test_sentences": 10}
    api.extract(**given, language=["eng", "swa"])
    before = stamps(Path("features"), "vectors/**/c/*/*/0")
    scores = analyse(["topic", "retrieval"], layers=1)
    steer(model, max_test_sentences=3, max_new_tokens=2)
    assert stamps(Path("features"), "vectors/*/*/eng/**/c/*/*/0").items() <= before.items()
    for task, rows in analyse(["topic", "retrieval"], layers=1).items():
        pd.testing.assert_frame_equal(rows, scores[task])
    assert probestore.open_store().set_aside().empty

    with pytest.raises(ProbestoreError, match="Give the same --max-train-sentences"):
        steer(model, max_train_sentences=10)

    api.extract(**given, language="fra")
    steer(model, max_test_sentences=3, max_new_tokens=2)
    assert set(analyse("topic", layers=1)["topic"]["language"]) == {"eng", "fra", "swa"}


def test_the_layer_and_the_strength_are_chosen_on_dev(monkeypatch):
    """Only layer 1 at strength 1 writes French on dev, and only layer 2 at strength 2 on test."""
    model = two_language_model()
    tokens = transformers.AutoTokenizer.from_pretrained(model)

    def write_rows(model, rows, layer, vectors, advance):
        strength = 0 if vectors is None else round(float(vectors[0, 1]) / 2, 1)
        is_dev = tokens.decode(rows[0].prompt_ids).endswith("walk")
        is_french = (layer, strength) == ((1, 1) if is_dev else (2, 2))
        return [tokens.encode(" ".join(FRENCH if is_french else ENGLISH))] * len(rows)

    monkeypatch.setattr(steerable_model.SteerableModel, "write", write_rows)
    prompts = write(Path("p.csv"), "prompt,split\nthey walk,dev\nthe mother,test\n")
    best = steer(model, parallel_corpus(), prompts=prompts, layers=[0, 1, 2], strength=[0.5, 1, 2])
    assert value(best, "target_language", layer=1, strength=1) == 0
    assert value(api.results("steering"), "target_language", layer=2, strength=2, split="test") == 1


def test_strengths_and_sources_add_up_over_runs():
    model, data = two_language_model(), parallel_corpus()
    steer(model, data)
    assert value(steer(model, data, strength=0), "target_language", strength=0) == 0
    steer(model, data, language="spa", max_test_sentences=20)
    assert set(api.results("steering", source="eng")["strength"]) == {0, 1}
    best = api.results("steering", best=True)
    assert set(zip(best["source"], best["strength"], best["warning"], strict=True)) == {("eng", 1, ""), ("spa", 1, "")}

    steer(model, data, layers=2, max_train_sentences=5)
    assert "train" in api.results("steering", source="eng")["warning"].iloc[0]


def test_another_target_on_other_prompts_sets_nothing_aside_and_empty_text_has_no_bits(capsys, monkeypatch):
    model, data = two_language_model(), parallel_corpus()
    steer(model, data)
    monkeypatch.setattr(steerable_model.SteerableModel, "write", lambda model, rows, *_: [[0]] * len(rows))
    assert np.isnan(value(steer(model, data, to="spa", max_test_sentences=5), "bits_per_byte"))
    assert "sets aside" not in capsys.readouterr().err
    assert set(api.results("steering")["language"]) == {"fra", "spa"}


@pytest.mark.parametrize(
    ("table", "test_prompts"),
    [
        ("Prompt;Split\nthe mother;Test\nthey walk;dev\n", ["the mother"]),
        ("prompt,lang,split\nthe mother,en,test\nthey walk,English,val\nles enfants,fr,test\n", ["the mother"]),
        ("prompt\nthe mother\nthey walk\nthe mother\n", 1),
    ],
)
def test_a_user_s_prompts_are_divided_into_dev_and_test(table, test_prompts):
    rows = steer(two_language_model(), parallel_corpus(), prompts=write(Path("mine.csv"), table))
    assert set(rows["prompts"]) == {"mine"}
    assert sorted(texts().index) == ["the mother", "they walk"]
    assert test_prompts in (list(texts(split="test").index), len(texts(split="test")))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"to": "bam"}, "cld2 does not know Bambara"),
        ({"language": "bam"}, "cld2 does not know Bambara"),
        ({"to": "deu"}, "deu"),
        ({"to": None}, "with --to"),
        ({"to": "English"}, "in eng already"),
        ({"language": ["eng", "spa"]}, "Give one --language"),
        ({"strength": "1,nan"}, "give numbers"),
        ({"layers": 3}, "has no layer 3"),
        ({"model": "openai:chatter"}, "layers cannot be changed"),
        ({"model": "encoder"}, "is an encoder"),
        ({"prompts": "one.csv"}, "gives no prompt of its own to dev"),
        ({"prompts": "train.csv"}, "has the split 'train'"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_loads(settings, message, no_model_runs):
    data, model = parallel_corpus(), two_language_model()
    shutil.copytree(data / "fra", data / "bam")
    build(Path("encoder"))
    write(Path("one.csv"), "prompt\nthe mother\n")
    write(Path("train.csv"), "prompt,split\nthe mother,train\n")
    no_model_runs()
    with pytest.raises(ProbestoreError, match=message):
        steer(**{"model": model, "data": data} | settings)
    assert not Path("features").exists()
