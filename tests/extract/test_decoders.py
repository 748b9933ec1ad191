"""A causal model's text follows a start token, which belongs to no word and no pooling."""

import copy
from pathlib import Path

import numpy as np
import pytest
import transformers
from families import DECODER, SENTENCES, assert_close, mean_states, plain, save, stored_means
from made import conll, plant, value, words_table, write
from small import analyse, corpus, extract
from tiny import build, plain_states, tokenizer

import probestore
from probestore import api

BOS = 0


def with_tokens(bos_token=None, eos_token=None, **config):
    """Save a decoder whose tokenizer adds no special token to a text."""
    source, tokens = build(Path("model"), "llama", **config), copy.deepcopy(tokenizer("bytes"))
    tokens.bos_token, tokens.eos_token = bos_token, eos_token
    tokens.save_pretrained(source)
    return source


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({"bos_token": "<s>", "eos_token": "</s>"}, "<s>"),
        ({"eos_token": "</s>"}, "<s>"),  # As in Qwen, only the configuration names it.
        ({"eos_token": "</s>", "bos_token_id": None}, "</s>"),
        ({"eos_token": "</s>", "bos_token_id": 100}, "</s>"),  # A default that is an ordinary token here.
        ({"bos_token_id": None, "eos_token_id": None}, "Ċ"),  # A line break.
    ],
)
def test_the_start_token_is_its_bos_or_else_what_separates_documents(settings, start):
    source, tokens = with_tokens(**settings), tokenizer("bytes")
    inputs = [[tokens.convert_tokens_to_ids(start), *tokens.encode(text)] for text in SENTENCES]
    expected = np.stack([plain_states(str(Path(source).resolve()), ids)[:, 1:].mean(1) for ids in inputs], 1)
    assert_close(*stored_means(source), expected, share=1e-4)


def test_every_window_of_a_long_sentence_follows_the_start_token(tmp_path):
    source, tokens = build(tmp_path / "short", "gpt2", n_positions=8), tokenizer("bytes")
    (na,), (spaced_na,) = tokens.encode("a"), tokens.encode(" na")
    write(Path("swa", "test.txt"), conll([["a"] + ["na"] * 9]))
    extract(source, "swa")
    windows = [[BOS, na, *[spaced_na] * 6], [BOS, *[spaced_na] * 3]]
    expected = np.concatenate([plain_states(source, ids)[:, 1:] for ids in windows], 1)
    assert_close(probestore.open_store().words().to_numpy(), expected)


@pytest.mark.slow
def test_words_are_stored_probed_and_returned_under_last(tiny):
    data = corpus("data", languages=["swa"])
    extract(tiny("gpt2"), data, layers="2")
    assert set(api.info()["pooling"]) == set(analyse()["pos"]["pooling"]) == {"last"}
    extract(tiny("gpt2"), data, layers="2", poolings=["first", "mean"])
    store = probestore.open_store()
    np.testing.assert_array_equal(store.words(split="dev"), store.words(split="dev", pooling="last"))
    assert not np.array_equal(store.words(split="dev"), store.words(split="dev", pooling="first"))
    assert api.embed([["na", "market"]], model=tiny("gpt2")).attrs["pooling"] == "last"


@pytest.mark.slow
def test_a_decoder_s_words_are_compared_with_an_encoder_s(tiny):
    extract([tiny("bert"), tiny("gpt2")], corpus("data", languages=["swa"]), layers="2", twin=False)
    rows = analyse("similarity", models=["bert", "gpt2"])["similarity"].query("between == 'models'")
    assert {*rows["model"], *rows["other_model"]} == {"bert", "gpt2"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "setting"),
    [
        (("Gemma3TextModel", DECODER), {"use_bidirectional_attention": True}),
        (("LlamaModel", DECODER), {"is_causal": False}),
    ],
)
def test_a_decoder_s_architecture_that_looks_both_ways_is_an_encoder(family, setting):
    source = save(Path("model"), family, **setting)
    assert_close(*stored_means(source), mean_states(plain(source), SENTENCES))
    extract(source, corpus("data"), tasks=["pos", "language"], store="defaults", twin=False)
    poolings = api.info(store="defaults").query("model == 'model'").groupby("unit")["pooling"].agg(set)
    assert poolings.to_dict() == {"word": {"first"}, "sentence": {"first", "mean"}}


def test_fine_tuning_labels_the_subword_that_has_seen_the_whole_word(tiny):
    words = {"qqqx": "NOUN", "qqqz": "VERB"}
    assert tokenizer("bytes").encode("qqqx")[:-1] == tokenizer("bytes").encode("qqqz")[:-1] != []
    for split in ("train", "dev", "test"):
        write(Path("swa", f"{split}.txt"), conll([[word] for word in words] * 32, words.get))
    rows = api.finetune(models=tiny("llama"), data="swa", tasks="pos", epochs=4, learning_rate=1e-2, precision="fp32")
    assert value(rows, "accuracy") == 1


@pytest.mark.parametrize("kind", ["bytes", "unigram"])
def test_a_prompt_follows_the_start_token_and_gets_no_end_token(kind, tiny, monkeypatch):
    source = tiny("llama") if kind == "bytes" else save(Path("model"), "llama")
    forward, inputs = transformers.LlamaModel.forward, []

    def noting(network, input_ids=None, **rest):
        inputs.append(input_ids[0].tolist())
        return forward(network, input_ids, **rest)

    monkeypatch.setattr(transformers.LlamaModel, "forward", noting)
    write(Path("p.csv"), "prompt,language\nThe market,eng\n")
    api.generate(models=source, prompts="p.csv", samples=1, max_new_tokens=1, precision="fp32")
    assert inputs == [[BOS, *tokenizer(kind).encode("The market", add_special_tokens=False)]]


@pytest.mark.slow
def test_scores_say_where_a_few_rows_or_one_direction_hold_most_of_a_layer():
    random = np.random.default_rng(0)
    for language in ("eng", "swa"):
        for split in ("train", "dev", "test"):
            vectors = random.normal(size=(3, 80, 24))  # Layer 0 stays even.
            vectors[1, :3] *= 100
            vectors[2, :, 0] *= 20
            texts = [f"{language} {split} {number}" for number in range(80)]
            table = words_table(texts, 1, id=[f"{split}{number}" for number in range(80)], topic=["farm", "sport"] * 40)
            plant(Path("features"), table, vectors, language=language, split=split, unit="sentence", pooling="mean")
    results = analyse(["topic", "retrieval", "language"], umap_layers="none")
    for task in results:
        rows = api.results(task).query("model == 'm'")

        def layers_with(words, rows=rows):
            return set(rows["layer"][rows["warning"].str.contains(words, na=False)])

        assert layers_with("puts a few items far from the rest") == {1}, task
        # A probe can scale a direction down.
        assert layers_with("variance in one direction") == (set() if task == "topic" else {2}), task
    assert len(results) == 3


@pytest.mark.slow
def test_a_score_of_two_sides_names_the_other_side_if_its_variance_is_concentrated():
    random = np.random.default_rng(0)
    for model, language in [("even", "eng"), ("even", "swa"), ("uneven", "eng"), ("uneven", "swa")]:
        vectors = random.normal(size=(1, 80, 24))
        if (model, language) == ("uneven", "eng"):
            vectors[0, :3] *= 100
        table = words_table([f"{language} {number}" for number in range(80)], 1, id=list(map(str, range(80))))
        place = {"model": model, "language": language, "split": "test", "unit": "sentence", "pooling": "mean"}
        plant(Path("features"), table, vectors, **place)
    analyse(["retrieval", "similarity"], models=["even", "uneven"])
    warning = "the model puts a few items far from the rest"
    assert api.results("retrieval", model="uneven")["warning"].str.contains(f"English: {warning}").all()
    between_models = api.results("similarity", between="models", model="even", language="eng")
    assert between_models["warning"].str.contains(f"uneven: {warning}").all()


@pytest.mark.slow
def test_the_report_says_how_each_model_was_read(tiny):
    data = corpus(Path("data"))
    extract(tiny("llama"), data, tasks="pos", precision="fp32")
    extract(tiny(), data, tasks="pos", precision="bf16")
    analyse("pos", layers="1")
    decoder, encoder = (Path(source).name for source in (tiny("llama"), tiny()))
    page = api.report().read_text("utf-8")
    assert f"The text of a decoder ({decoder}) followed a start token" in page
    assert f"for words: first ({encoder}), last ({decoder})." in page
    assert f"at bf16 ({encoder}), fp32 ({decoder}) precision" in page


@pytest.mark.slow
def test_asking_for_a_pooling_that_was_not_stored_names_the_flag(tiny):
    extract(tiny("llama"), corpus(Path("data")), tasks="pos")
    with pytest.raises(probestore.ProbestoreError, match="extract --pooling"):
        probestore.open_store().words(language="swa", split="test", pooling="first")
