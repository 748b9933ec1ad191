"""Several labels for one text."""

import json

import frames
import numpy as np
import pandas as pd
import pytest
from cases import advised, folder, refusal
from made import invoke, read_corpus, real, value
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from small import analyse, extract

import probestore
from probestore import ProbestoreError, api

NAMES = {"corpus": "mine", "language": "swa"}
EMOTIONS = ["anger", "fear", "joy"]
TEXTS = ["They took our goats", "The river is rising", "We won the match", "Thieves came at night", "It is Monday"]
SETS = [["anger"], ["fear"], ["joy"], ["anger", "fear"], ["fear", "joy"]]
INDICATORS = {name: [int(name in own) for own in SETS] for name in EMOTIONS}


def sets_in(labels):
    return [json.loads(label) for label in labels]


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"labels": SETS}, {}),
        ({"label": [own[::-1] for own in SETS]}, {}),
        *(({"label": [separator.join(own) for own in SETS]}, {}) for separator in ("#", ",", ", ", ";", " | ")),
        ({"label": ["anger", "fear", "joy", "Fear#anger", "joy#fear#"]}, {}),
        ({"label": [own[0] if len(own) == 1 else {"choices": own} for own in SETS]}, {}),
        (INDICATORS, {}),
        (INDICATORS | {"is_checked": 1}, {"label_column": "anger,fear,joy"}),
        ({name: [bool(flag) for flag in flags] for name, flags in INDICATORS.items()}, {"label_column": EMOTIONS}),
        ({name: ["x" * flag for flag in flags] for name, flags in INDICATORS.items()}, {"label_column": EMOTIONS}),
    ],
)
@pytest.mark.parametrize("name", ["test.csv", "test.jsonl"])
def test_every_way_to_write_them_gives_the_same_sets(columns, settings, name, tmp_path):
    frame = pd.DataFrame({"text": TEXTS, **columns})
    text = frame.to_csv(index=False) if name.endswith("csv") else frame.to_json(orient="records", lines=True)
    assert sets_in(read_corpus(folder(tmp_path, {name: text}), **settings)["hau", "test"]["topic"]) == SETS


@pytest.mark.parametrize(
    "labels",
    [
        ["arts, culture", "sport", "arts, culture", "sport", "farming"],
        ["FOOD#PRICE", "FOOD#QUALITY", "DRINK#PRICE", "DRINK#QUALITY", "FOOD#PRICE"],
        ["3,5", "3", "5", "1,5", "NA"],
        ["0,25", "0,5", "0,75", "1", "0"],
        ["Yes", "No", "Yes, partly", "Not sure", "No"],
    ],
)
def test_a_separator_within_a_name_makes_no_set(labels):
    tables = read_corpus({"test": pd.DataFrame({"text": TEXTS, "label": labels})}, language="hau")
    assert list(tables["hau", "test"]["topic"]) == labels


def test_joined_class_numbers_and_pythons_sets():
    def read(labels, **settings):
        frame = pd.DataFrame({"text": np.resize(TEXTS, len(labels)), "label": labels})
        return sets_in(read_corpus({"test": frame}, language="hau", **settings)["hau", "test"]["topic"])

    numbers = ["14", "17", "25", "27", "17,25", "14,17", "25,27"]
    assert read(numbers) == [label.split(",") for label in numbers]
    assert read(["3,5", "3", "5"], task="topic", task_metric="multilabel-f1") == [["3", "5"], ["3"], ["5"]]
    assert read(list(map(set, SETS))) == read([str(set(own)) for own in SETS]) == SETS


def test_exact_labels_keeps_each_cell_whole():
    frame = pd.DataFrame({"text": TEXTS, "label": map("#".join, SETS)})
    tables = read_corpus({"test": frame}, language="hau", exact_labels=True)
    assert list(tables["hau", "test"]["topic"]) == list(frame["label"])


def test_no_label_differs_from_no_annotation(tmp_path):
    text = "text,anger,fear,joy\nThey took our goats,1,1,0\nIt is Monday,0,0,0\nNobody read this,,,\n"
    assert list(read_corpus(folder(tmp_path, {"test.csv": text}))["hau", "test"]["topic"]) == [
        '["anger", "fear"]',
        "[]",
        "",
    ]
    data = folder(tmp_path, {"test.csv": text.replace("1,1,0", "1,3,0")})
    assert "row 1: 'fear' holds '3'" in refusal(data, label_column=EMOTIONS)
    folder(tmp_path, {"test.csv": text.replace(",,,", ",-1,-1,-1")})
    assert read_corpus(data, label_column=EMOTIONS)["hau", "test"]["topic"].iloc[-1] == ""
    assert "has no column 'grief'" in refusal(data, label_column="anger,grief")


def test_an_odd_cell_never_drops_its_column(tmp_path):
    frame = pd.DataFrame({"text": TEXTS, **INDICATORS})
    for fear in ([0.0, 1.0, 0.0, 1.0, 1.0], ["NaN", 1, "n/a", 1, 1], [f"{flag:e}" for flag in INDICATORS["fear"]]):
        data = folder(tmp_path, {"test.csv": frame.assign(fear=fear).to_csv(index=False)})
        assert sets_in(read_corpus(data)["hau", "test"]["topic"]) == SETS
    folder(tmp_path, {"test.csv": frame.assign(likes=[0, 1, 0, "#DIV/0!", 0]).to_csv(index=False)})
    message = refusal(data)
    assert "row 4: 'likes' holds '#DIV/0!'" in message
    assert sets_in(read_corpus(data, **advised(message, "label-column"))["hau", "test"]["topic"]) == SETS


def test_counts_that_are_often_zero_are_no_labels():
    counts = np.resize([0, 0, 1, 0, 7], 30)
    frame = pd.DataFrame({"text": TEXTS * 6, "likes": counts, "replies": counts, "shares": counts})
    assert "topic" not in read_corpus({"test": frame}, language="hau")["hau", "test"]


def emotions(count=900, noise=0.4, seed=0):
    """Texts with each emotion at its own rate. Layer 0 is noise, and layer 1 holds the emotions too."""
    random = np.random.default_rng(seed)
    flags = (random.random((count, 3)) < [0.5, 0.25, 0.1]).astype(int)
    frame = frames.texts(count)[["text", "split"]].assign(**dict(zip(EMOTIONS, flags.T, strict=True)))
    vectors = noise * random.standard_normal((2, count, 8))
    vectors[1, :, :3] += flags
    return frame, vectors


def scikit_learn_f1(predictions, average):
    binarizer = MultiLabelBinarizer(classes=EMOTIONS)
    gold, predicted = (binarizer.fit_transform(sets_in(predictions[name])) for name in ("gold", "predicted"))
    return f1_score(gold, predicted, average=average)


@pytest.mark.slow
@pytest.mark.parametrize("probe", ["mlp", "linear", "ridge", LogisticRegression()], ids=str)
def test_scores_equal_scikit_learns(probe):
    frame, vectors = emotions()
    api.import_vectors("theirs", vectors, data=frame, task="emotion", label_column=EMOTIONS, **NAMES)
    best = api.analyse(tasks="emotion", probe=probe, seeds=2, workers=0)["emotion"]
    assert set(best["layer"]) == {1}
    predictions = probestore.open_store().predictions("emotion", split="test")
    seeds = [own for _, own in predictions.groupby("seed")]
    for average in ("macro", "micro"):
        row = best.set_index("metric").loc[f"{average}_f1"]
        assert row["value"] == pytest.approx(np.mean([scikit_learn_f1(own, average) for own in seeds]))
        assert 0.55 < row["low"] < row["value"] < row["high"] < 1
        everything = seeds[0].assign(predicted=json.dumps(EMOTIONS))
        assert value(best, f"every_label_{average}_f1") == pytest.approx(scikit_learn_f1(everything, average))
    by_label = np.mean([scikit_learn_f1(own, None) for own in seeds], axis=0)
    assert [value(best, "label_f1", label=name) for name in EMOTIONS] == pytest.approx(by_label)
    assert "not clearly better than" in api.results("emotion", layer=0)["warning"].iloc[0]


@pytest.mark.slow
def test_transfer_to_a_language_whose_texts_have_one_label_each():
    frame, vectors = emotions(noise=0.1)
    api.import_vectors("theirs", vectors, data=frame, corpus="mine", language="swa")
    has_one = (frame[EMOTIONS].sum(axis=1) == 1).to_numpy()
    single = frame[["text", "split"]].assign(label=frame[EMOTIONS].idxmax(axis=1))[has_one]
    api.import_vectors("theirs", vectors[:, has_one], data=single, corpus="mine", language="xho")
    found = analyse("transfer", of="topic", probe="ridge")["transfer"]
    assert value(found, "macro_f1", source="swa", language="xho") > 0.95

    joyful = probestore.open_store().frame("theirs", layer=1, language="swa", topic="joy").compute()
    assert len(joyful) == frame["joy"].sum()


@pytest.mark.slow
def test_compare_folds_transfer_a_fitted_probe_and_the_report():
    for model, noise in (("clear", 0.3), ("noisy", 1.0)):
        frame, vectors = emotions(noise=noise)
        for language in ("swa", "xho"):
            api.import_vectors(model, vectors, data=frame, corpus="mine", language=language)
    found = analyse(["topic", "transfer"], of="topic", probe="ridge")
    best = found["topic"].query("language == 'swa'")
    compared = api.compare("topic", models=["clear", "noisy"], language="swa")
    lead = value(best, "macro_f1", model="clear") - value(best, "macro_f1", model="noisy")
    assert compared["difference"].item() == pytest.approx(lead) and compared["p"].item() < 0.001
    transferred = value(found["transfer"], "macro_f1", model="clear", source="swa", language="xho")
    assert transferred == pytest.approx(value(best, "macro_f1", model="clear"))

    store = probestore.open_store()
    place = {"model": "clear", "language": "swa"}
    test_vectors = store.sentences(split="test", **place).sel(layer=1)
    stored = store.predictions("topic", split="test", **place)
    assert list(store.probe("topic", **place).predict(test_vectors)) == list(stored["predicted"])

    page = api.report().read_text("utf-8")
    assert "Micro-F1" in page and "confusion matrix" not in page
    for analysis in ("mdl", "conditional"):
        with pytest.raises(ProbestoreError, match="needs one label for each item"):
            analyse(analysis, of="topic")

    in_folds = analyse("topic", folds=3, probe="ridge", **place)["topic"]
    predictions = probestore.open_store().predictions("topic", split="test", folds=3, **place)
    assert len(predictions) == len(frame)
    assert value(in_folds, "macro_f1") == pytest.approx(scikit_learn_f1(predictions, "macro"))


@pytest.mark.slow
def test_a_study_file_makes_the_same_task_again(tiny):
    emotions(150)[0].to_csv("swa.csv", index=False)
    extract(tiny(), "swa.csv", tasks="emotion", label_column="anger,joy", layers=2)
    first = analyse("emotion")["emotion"]
    assert set(first["label"].dropna()) - {""} == {"anger", "joy"}
    invoke(
        "run",
        "--study",
        api.report().parent / "data/study.toml",
        "--store",
        "again",
        "--out",
        "second",
        "--workers",
        "0",
    )
    assert value(api.results("emotion", best=True, store="again"), "macro_f1") == value(first, "macro_f1")


@pytest.mark.slow
def test_the_interval_covers_the_true_macro_f1():
    from probestore.core.tasks.label_set_scores import LabelSetScorer

    rates = np.array([0.5, 0.25, 0.15])
    truth = np.mean(2 * 0.8 * rates / (rates + 0.8 * rates + 0.2 * (1 - rates)))  # A fifth of the answers are flipped.
    random = np.random.default_rng(0)
    covered = []
    for _ in range(200):
        gold = random.random((200, 3)) < rates
        gold_sets, predicted_sets = (
            np.array([json.dumps(np.array(EMOTIONS)[row].tolist()) for row in flags], object)
            for flags in (gold, gold ^ (random.random(gold.shape) < 0.2))
        )
        low, high = LabelSetScorer(np.arange(200), gold_sets, predicted_sets[None]).macro_f1().interval
        covered.append(low <= truth <= high)
    assert 0.91 <= np.mean(covered) < 1


def test_the_hausa_emotions_read_as_published():
    tables = read_corpus(real("brighter/track_a"))
    for split in ("train", "dev", "test"):
        published = pd.read_csv(real(f"brighter/track_a/{split}/hau.csv"))
        flags = published.drop(columns=["id", "text"]).astype(bool)
        assert sets_in(tables["hau", split]["topic"]) == [sorted(flags.columns[row]) for row in flags.to_numpy()]
