"""One target word in a sentence, by its index."""

import csv

import numpy as np
import pandas as pd
import pytest
import transformers
from cases import advised, folder, refusal
from made import invoke, read_corpus, real, value
from sklearn.metrics import accuracy_score
from small import WORDS, analyse, extract
from tiny import plain_states, sample_sentences

import probestore
from probestore import ProbestoreError, api

NAMES = {"corpus": "mine", "language": "swa"}
TARGETS = pd.DataFrame(
    {
        "text": ["The goats passed the hill", "A goat ate, then slept", "We saw two hills.", "Rain fell on the farm"],
        "target": ["goats", "goat", "hills", "Rain"],
        "target_index": [1, 1, 3, 0],
        "number": ["Plur", "Sing", "Plur", "Sing"],
    }
)


def assert_targets(table, column="number"):
    assert list(table["text"]) == list(TARGETS["target"])
    assert list(table["text_before"] + table["text"] + table["text_after"]) == list(TARGETS["text"])
    assert list(table[column]) == list(TARGETS["number"])


@pytest.mark.parametrize("first_index", [0, 1])
@pytest.mark.parametrize(
    ("name", "options", "column"),
    [
        ("test.csv", {}, "number"),
        ("test.csv", {"header": ["Sentence", "noun", "position", "number"], "sep": ";"}, "number"),
        ("test.tsv", {"header": False, "sep": "\t"}, "label"),
        ("test.tsv", {"header": False, "sep": "\t", "lineterminator": "\t\n"}, "label"),
        ("test.txt", {"header": False, "sep": "\t", "columns": ["number", "target_index", "target", "text"]}, "label"),
    ],
)
def test_a_word_at_its_index_needs_no_flag(name, options, column, first_index, tmp_path):
    frame = TARGETS.assign(target_index=TARGETS["target_index"] + first_index)
    assert_targets(read_corpus(folder(tmp_path, {name: frame.to_csv(index=False, **options)}))["hau", "test"], column)


def test_declared_columns_name_the_task(tmp_path, capsys):
    data = folder(tmp_path, {"test.tsv": TARGETS.to_csv(index=False, header=False, sep="\t")})
    assert_targets(read_corpus(data, columns="text,target,target_index,case")["hau", "test"], "case")
    assert "The [goats/Plur] passed the hill" in capsys.readouterr().err


def test_advice_keeps_the_target(tmp_path):
    wide = TARGETS.assign(source=["radio", "paper", "web", "book"])
    data = folder(tmp_path, {"test.csv": wide.to_csv(index=False, header=False)})
    assert_targets(read_corpus(data, **advised(refusal(data), "columns"))["hau", "test"], "label")
    folder(tmp_path, {"test.csv": TARGETS.drop(columns="target_index").to_csv(index=False, header=False)})
    assert "--columns" not in refusal(data) and "a word of its text with no index" in refusal(data)


def test_indices_as_floats_and_a_column_of_notes(tmp_path):
    data = folder(
        tmp_path, {"test.csv": TARGETS.astype({"target_index": float}).assign(notes="ok").to_csv(index=False)}
    )
    assert_targets(read_corpus(data)["hau", "test"])


def test_two_columns_that_could_label_the_target(tmp_path):
    data = folder(tmp_path, {"test.csv": TARGETS.assign(source=["radio", "paper", "web", "web"]).to_csv(index=False)})
    assert_targets(read_corpus(data, **advised(refusal(data), "task"))["hau", "test"])


def test_targets_with_no_labels_are_still_targets(tmp_path):
    data = folder(tmp_path, {"test.csv": TARGETS.drop(columns="number").to_csv(index=False)})
    assert list(read_corpus(data)["hau", "test"]["text"]) == list(TARGETS["target"])


def test_a_list_of_tokens_with_an_index():
    frame = TARGETS.drop(columns="text").assign(tokens=TARGETS["text"].str.split())
    assert_targets(read_corpus({"test": frame}, language="hau")["hau", "test"])


@pytest.mark.parametrize(
    "columns",
    [
        {"target_idx": [0, 1, 0, 1]},
        {"target": TARGETS["number"], "target_index": [0, 1, 0, 1]},
        {"opener": ["The", "A", "We", "Rain"], "version": 1},
    ],
)
def test_class_numbers_and_constants_are_no_indices(columns):
    frame = pd.concat([TARGETS[["text"]].assign(label=TARGETS["number"], **columns)] * 3)
    assert list(read_corpus({"test": frame}, language="hau")["hau", "test"]["text"]) == list(frame["text"])


def test_a_target_with_no_index_is_told_of(capsys):
    read_corpus({"test": TARGETS.drop(columns="target_index")}, language="hau")
    assert "add a column target_index" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("write", ["#".join, list])
def test_a_target_can_have_several_labels(write):
    random = np.random.default_rng(0)
    senses = [list(random.permutation(["a", "b", "c"])[: random.integers(1, 3)]) for _ in range(300)]
    frame = pd.DataFrame({"text": [f"{WORDS[row % 9]} is word {row}" for row in range(300)], "target_index": 0})
    vectors = np.array([[[name in own for name in "abc"] for own in senses]]) + random.normal(0, 0.1, (1, 300, 3))
    api.import_vectors("theirs", vectors, data=frame.assign(sense=list(map(write, senses))), task="sense", **NAMES)
    assert value(analyse("sense", probe="ridge")["sense"], "macro_f1") > 0.95
    assert api.report().exists()


def test_an_index_that_misses_its_word_stops_the_run(tmp_path):
    data = folder(tmp_path, {"test.csv": TARGETS.assign(target=["goats", "goat", "hills", "farm"]).to_csv(index=False)})
    message = refusal(data)
    assert "row 4" in message and "its word 0 is 'Rain', and not 'farm'" in message
    table = read_corpus(data, **advised(message.rstrip("."), "skip-columns"))["hau", "test"]
    assert list(table["text"]) == ["goats", "goat", "hills.", "Rain"]
    folder(tmp_path, {"test.csv": TARGETS.assign(target_index=[1, 1, 9, 0]).to_csv(index=False)})
    assert "'9' is not the index of one of its 4 words" in refusal(data)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["bert", "xlm-roberta", "gpt2"])
def test_only_the_targets_vector_is_stored_and_it_is_plain_transformers(architecture, tiny):
    random = np.random.default_rng(0)
    texts = [" ".join(word.strip(".,?!") for word in text.split()) for text in sample_sentences()[:30]] * 2
    indices = [int(random.integers(len(text.split()))) for text in texts]
    frame = pd.DataFrame({"text": texts, "target_index": indices, "case": np.resize(["Nom", "Acc"], 60)})
    source = tiny(architecture)
    extract(source, {"test": frame}, tasks=None, poolings="last", **NAMES)
    stored = probestore.open_store().words(model=architecture, split="test", pooling="last")
    assert stored.shape[1] == len(frame)

    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    for row, (text, index) in enumerate(zip(texts, indices, strict=True)):
        encoded = tokenizer(text)
        start_token = [0] * (architecture == "gpt2")
        last_character = len(" ".join(text.split()[: index + 1])) - 1
        position = len(start_token) + encoded.char_to_token(last_character)
        plain = plain_states(source, start_token + encoded["input_ids"])[:, position]
        np.testing.assert_allclose(stored[:, row], plain, atol=2e-3, rtol=2e-3)


@pytest.mark.slow
def test_target_words_are_probed_like_any_words(tiny):
    random = np.random.default_rng(0)
    words = np.repeat(random.choice(WORDS, (150, 6)), 2, axis=0)  # Each sentence has two targets.
    indices = random.integers(6, size=len(words))
    targets = words[np.arange(len(words)), indices]
    frame = pd.DataFrame({"text": map(" ".join, words), "word": targets, "index": indices})
    frame.assign(size=np.where(np.char.str_len(targets) > 2, "long", "short")).to_csv("swa.csv", index=False)
    flags = ["--data", "swa.csv", "--model", tiny(), "--model", tiny("albert"), "--layers", "0,2"]
    invoke("run", *flags, "--seeds", "1", "--workers", "0")

    store = probestore.open_store()
    assert set(store.catalog()["pooling"]) == {"first", "last"}
    best = api.results("size", best=True, model="bert")
    predictions = store.predictions("size", model="bert", split="test")
    assert value(best, "accuracy") == pytest.approx(accuracy_score(predictions["gold"], predictions["predicted"]))
    assert value(best, "accuracy") > 0.95 and value(best, "lookup_accuracy") == 1
    assert value(best, "selectivity") == pytest.approx(value(best, "accuracy") - value(best, "control_accuracy"))
    assert list(api.compare("size", models=["bert", "albert"])["metric"]) == ["accuracy", "selectivity"]
    assert "share a text were resampled together" in api.report().read_text("utf-8")

    analyse("size", folds=3, model="bert")
    in_folds = probestore.open_store().predictions("size", model="bert", split="test", folds=3)
    sentences = in_folds["text_before"] + in_folds["text"] + in_folds["text_after"]
    assert len(in_folds) == len(frame) and in_folds.groupby(sentences)["fold"].nunique().max() == 1
    with pytest.raises(ProbestoreError, match="needs whole labelled sentences"):
        api.finetune(data="swa.csv", model=tiny(), task="size")


def test_the_finnish_cases_read_as_published():
    data = real("morphology-probes/data/case_noun/Finnish")
    for (_, split), table in read_corpus(data).items():
        published = pd.read_csv(data / f"{split}.tsv", sep="\t", header=None, quoting=csv.QUOTE_NONE, na_filter=False)
        assert table[["text", "label"]].to_numpy().tolist() == published[[1, 3]].to_numpy().tolist()
        assert list(table["text_before"].str.count(" ")) == list(published[2])
