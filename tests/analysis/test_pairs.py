"""A pair of texts with a class or a number, beside probes on each text alone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from cases import advised, folder, refusal
from made import invoke, plant, read_corpus, real, value
from sklearn.metrics import accuracy_score, r2_score
from small import WORDS, analyse, extract
from tiny import build, sample_sentences
from tokenizers import processors

import probestore
from probestore import api

PAIRS = pd.DataFrame(
    {
        "premise": ["The goat ate the maize", "The goat ate the maize", "Our team lost the match"],
        "hypothesis": ["An animal was fed", "Nothing was eaten", "Our team was tired"],
        "label": ["entailment", "contradiction", "neutral"],
    }
)
NAMES = {"corpus": "mine", "language": "swa"}


def rows_of(table):
    return table[["text", "second_text", "topic"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "names",
    [("premise", "hypothesis"), ("Sentence1", "Sentence2"), ("question", "sentence"), ("text_a", "text_b")],
)
@pytest.mark.parametrize("separator", [",", "\t"])
def test_usual_names_need_no_flag(names, separator, tmp_path):
    text = PAIRS.set_axis([*names, "label"], axis=1).iloc[:, ::-1].to_csv(index=False, sep=separator)
    data = folder(tmp_path, {"test.csv" if separator == "," else "test.txt": text})
    assert rows_of(read_corpus(data)["hau", "test"]) == PAIRS.to_numpy().tolist()


@pytest.mark.parametrize(("header", "flag"), [(["claim", "evidence", "label"], "text-column"), (False, "columns")])
def test_advice_keeps_both_texts(header, flag, tmp_path):
    data = folder(tmp_path, {"test.csv": PAIRS.to_csv(index=False, header=header)})
    assert rows_of(read_corpus(data, **advised(refusal(data), flag))["hau", "test"]) == PAIRS.to_numpy().tolist()


def test_three_texts_get_no_advice_that_would_lose_one(tmp_path):
    choices = PAIRS.rename(columns={"premise": "story", "hypothesis": "choice1"}).assign(
        choice2=PAIRS["hypothesis"] + " at all"
    )
    message = refusal(folder(tmp_path, {"test.csv": choices.to_csv(index=False)}))
    assert "Each row has 3 texts" in message and "--columns" not in message


def test_corpora_of_pairs_as_they_are_published(tmp_path):
    def read(name, text):
        return read_corpus(folder(tmp_path / name, {name: text}))["hau", "test"]

    undecided = PAIRS.assign(label=["entailment", "-", "neutral"])
    assert list(read("test.txt", undecided.to_csv(index=False, sep="\t"))["topic"]) == ["entailment", "", "neutral"]

    joined = pd.DataFrame({"PairID": range(3), "Text": PAIRS["premise"] + "\n" + PAIRS["hypothesis"]})
    table = read("test.csv", joined.assign(label=PAIRS["label"]).to_csv(index=False))
    assert rows_of(table) == PAIRS.to_numpy().tolist()

    records = [{"data": {"premise": a, "hypothesis": b}, "label": label} for a, b, label in PAIRS.to_numpy()]
    assert rows_of(read("test.json", json.dumps(records))) == PAIRS.to_numpy().tolist()


def test_the_name_of_a_question_is_no_text():
    frame = pd.DataFrame({"question": ["Q1", "Q2"] * 10, "sentence": sample_sentences()[:20], "label": ["a", "b"] * 10})
    table = read_corpus({"test": frame}, language="hau")["hau", "test"]
    assert list(table["text"]) == list(frame["sentence"])


def test_a_pair_with_no_rows_or_an_empty_column_is_told_so(tmp_path):
    assert "is empty: it holds no" in refusal(folder(tmp_path, {"test.csv": PAIRS[:0].to_csv(index=False)}))
    halves = pd.concat([PAIRS] * 2).assign(hypothesis="")
    assert "column of second text is empty" in refusal(folder(tmp_path, {"test.csv": halves.to_csv(index=False)}))


def test_a_pairs_text_is_never_its_label():
    with pytest.raises(probestore.ProbestoreError, match="a name for text"):
        read_corpus({"test": PAIRS}, language="hau", tasks="mine", task={"mine": {"column": "second_text"}})


def test_advice_keeps_a_pairs_score(tmp_path):
    frame = pd.concat([PAIRS.assign(label=[0.5, 1.25, 4], genre=genre) for genre in ("news", "web")])
    data = folder(tmp_path, {"test.csv": frame.to_csv(index=False, header=False)})
    assert list(read_corpus(data, **advised(refusal(data), "columns"))["hau", "test"]["score"][:2]) == ["0.5", "1.25"]


def with_pair_template(source):
    """BERT's way: `<s> A </s> B </s>`, with the second text of type 1."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    names = ["input_ids", "token_type_ids", "attention_mask"]
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer, model_input_names=names, **tokenizer.special_tokens_map
    ).save_pretrained(source)
    return source


@pytest.mark.slow
@pytest.mark.parametrize(("architecture", "pooling"), [("bert", "mean"), ("bert", "first"), ("llama", "last")])
def test_a_model_reads_a_pair_as_its_tokenizer_joins_one(architecture, pooling):
    source = build(Path("model"), architecture)
    if architecture == "bert":
        with_pair_template(source)
    sentences = sample_sentences()
    long_text = " ".join(sentences[:40])
    first = [*sentences[:6], long_text, sentences[0], long_text]
    second = [*sentences[6:12], sentences[0], long_text, " ".join(sentences[40:90])]
    frame = pd.DataFrame({"premise": first, "hypothesis": second, "label": np.resize(["yes", "no"], 9)})
    extract(source, {"test": frame}, tasks="topic", poolings=pooling, **NAMES)

    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    network = transformers.AutoModel.from_pretrained(source).eval()
    is_decoder = architecture == "llama"

    def plain(*texts):
        inputs = tokenizer(*texts, truncation=True, max_length=network.config.max_position_embeddings - is_decoder)
        if is_decoder:  # Its text follows a start token.
            inputs = {"input_ids": [network.config.bos_token_id, *inputs["input_ids"]]}
        assert is_decoder or max(inputs["token_type_ids"]) == len(texts) - 1
        with torch.no_grad():
            states = network(**{name: torch.tensor([ids]) for name, ids in inputs.items()}).last_hidden_state[0]
        return {"mean": states.mean(0), "first": states[0], "last": states[-1]}[pooling].numpy()

    store = probestore.open_store()
    for unit, texts in [("sentence", (first, second)), ("first_text", (first,)), ("second_text", (second,))]:
        stored = store.frame("model", layer=2, unit=unit, pooling=pooling).compute().filter(like="dim_")
        np.testing.assert_allclose(stored, [plain(*row) for row in zip(*texts, strict=True)], atol=1e-4)


def agreeing_pairs(count, seed=0):
    """Each text starts with one of two words, and the label says whether those are the same. Neither text shows it."""
    random = np.random.default_rng(seed)
    starts = random.choice(["market", "school"], (2, count))
    first, second = ([" ".join([start, *random.choice(WORDS[:9], 4)]) for start in own] for own in starts)
    label = np.where(starts[0] == starts[1], "same", "different")
    return pd.DataFrame({"sentence1": first, "sentence2": second, "label": label})


@pytest.mark.slow
def test_a_label_that_depends_on_both_texts_is_found_only_in_the_pair(tiny):
    extract(tiny(), agreeing_pairs(3000), tasks=None, layers=2, **NAMES)
    best = api.analyse(seeds=1, workers=0)["topic"].set_index("metric")
    assert best.loc["accuracy", "low"] > 0.9
    for metric in ("first_text_accuracy", "second_text_accuracy", "bag_of_words_accuracy"):
        assert best.loc[metric, "low"] < 0.5 < best.loc[metric, "high"]
    predictions = probestore.open_store().predictions("topic", split="test")
    assert best.loc["accuracy", "value"] == pytest.approx(accuracy_score(predictions["gold"], predictions["predicted"]))
    for baseline in ("first_text", "second_text"):
        compared = api.compare("topic", against=baseline)
        assert compared["p"].item() < 0.001
        assert compared["difference"].item() == pytest.approx(best.loc[f"{baseline}_gain", "value"])
    assert "First text" in invoke("results", "--task", "topic", "--best")
    page = api.report().read_text("utf-8")
    assert "as its tokenizer joins one" in page and "each text alone" in page


@pytest.mark.slow
def test_a_label_that_one_text_gives_away_is_warned_of(tiny):
    frame = agreeing_pairs(600)
    frame["label"] = frame["sentence2"].str.split().str[0]
    extract(tiny(), frame, tasks=None, layers=2, **NAMES)
    best = api.analyse(seeds=1, workers=0)["topic"]
    assert value(best, "second_text_accuracy") > 0.95 and value(best, "first_text_accuracy") < 0.65
    assert "second text" in best["warning"].iloc[0]


@pytest.mark.slow
def test_a_number_for_each_pair_is_a_regression_that_survives_upkeep(tiny):
    frame = agreeing_pairs(300).drop(columns="label")
    frame["score"] = frame["sentence1"].str.len() / 7 + frame["sentence2"].str.len() / 3
    frame.to_csv("swa.csv", index=False)
    invoke("run", "--data", "swa.csv", "--model", tiny(), "--layers", "2", "--seeds", "1", "--workers", "0")
    best = api.results("score", best=True)
    predictions = probestore.open_store().predictions("score", split="test")
    assert value(best, "r2", split="test") == pytest.approx(r2_score(predictions["gold"], predictions["predicted"]))
    assert {"first_text_r2", "second_text_r2"} <= set(best["metric"])

    invoke("copy", "--to", "copied")
    shutil.rmtree("features")
    invoke("verify", "--store", "copied")
    pd.testing.assert_frame_equal(api.results("score", best=True, store="copied"), best)
    again = api.analyse(store="copied", seeds=2, workers=0)["score"]
    assert "second_text_r2" in set(again["metric"])


@pytest.mark.slow
def test_discarding_vectors_keeps_the_single_text_baselines(tiny):
    agreeing_pairs(200).to_csv("swa.csv", index=False)
    flags = ["--data", "swa.csv", "--model", tiny(), "--layers", "2", "--seeds", "1", "--workers", "0"]
    invoke("run", *flags)
    invoke("run", *flags, "--store", "lean", "--discard-vectors")
    pd.testing.assert_frame_equal(api.results("topic", store="lean"), api.results("topic"))
    assert not list(Path("lean").glob("vectors/*/*/*/*.zarr/vectors/c"))


def shared_premises(premise_count, seed=0):
    """Ten hypotheses for each premise, in a shuffled order."""
    random = np.random.default_rng(seed)
    premise = random.permutation(np.repeat(np.arange(premise_count), 10))
    return pd.DataFrame(
        {
            "text": [f"Premise number {number}" for number in premise],
            "second_text": [f"Hypothesis number {row}" for row in range(len(premise))],
            "topic": np.array(["yes", "no"])[premise % 2],
        }
    )


def test_pairs_that_share_a_first_text_stay_in_one_split():
    tables = read_corpus(shared_premises(60), language="swa")
    premises = [set(table["text"]) for table in tables.values()]
    assert len(premises) == 3 and sum(map(len, premises)) == 60


@pytest.mark.slow
def test_pairs_that_share_a_first_text_stay_in_one_fold_and_one_resample():
    """A premise's vector is noise that its pairs share, so only a leak beats chance."""
    table = shared_premises(100)
    premise = pd.factorize(table["text"])[0]
    vectors = np.random.default_rng(0).normal(size=(1, 100, 128))[:, premise]
    table.insert(0, "sentence", table.index)
    plant(Path("features"), table, vectors, unit="sentence", pooling="mean")
    best = analyse("topic", folds=5, probe="ridge")["topic"].set_index("metric").loc["accuracy"]
    predictions = probestore.open_store().predictions("topic", split="test")
    assert predictions.groupby("text")["fold"].nunique().max() == 1
    assert best["low"] < 0.5 < best["high"]
    # An interval over 100 premises is about 0.2 wide, and one over 1,000 pairs would be 0.06.
    assert best["high"] - best["low"] > 0.17


@pytest.mark.slow
def test_few_first_texts_keep_their_intervals_and_the_overlap_is_told():
    table = shared_premises(20).assign(text=np.resize(["Is the road good", "Is the water clean"], 200))
    table["split"] = np.repeat(["train", "train", "dev", "test"], 50)
    api.import_vectors("theirs", np.random.default_rng(0).normal(size=(1, 200, 8)), data=table, **NAMES)
    best = analyse("topic", probe="ridge")["topic"].set_index("metric").loc["accuracy"]
    assert best["low"] < best["value"] < best["high"]
    assert "hold for these texts alone" in best["warning"] and "100% of the texts" in best["warning"]
    with pytest.raises(probestore.ProbestoreError, match="2 distinct first texts"):
        analyse("topic", probe="ridge", folds=3)


@pytest.mark.slow
def test_a_stored_label_named_second_text_is_no_text(monkeypatch):
    """Release 0.2.0 stored such a column as labels, outside the hash of the text."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"sentence": range(200), "text": [f"Text number {row}" for row in range(200)]})
    table["second_text"] = random.choice(["yes", "no"], 200)
    table["topic"] = table["second_text"]
    with monkeypatch.context() as earlier:
        earlier.setattr("probestore.store.items._TEXT_COLUMNS", ("sentence", "text"))
        plant(Path("features"), table, random.normal(size=(1, 200, 8)), unit="sentence", pooling="mean")
    for task in ("topic", "second_text"):
        assert value(analyse(task, folds=3, probe="ridge")[task], "bag_of_words_accuracy") < 0.7


def test_afrixnli_reads_as_published():
    tables = read_corpus(real("afrixnli"), language="eng")
    for split in ("dev", "test"):
        published = pd.read_csv(real(f"afrixnli/eng/{split}.csv")).map(str.strip)
        assert rows_of(tables["eng", split]) == published[["premise", "hypothesis", "label"]].to_numpy().tolist()
