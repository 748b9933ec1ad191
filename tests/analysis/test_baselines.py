"""What keeps a score that means nothing from looking good."""

import numpy as np
import pandas as pd
import pytest
from made import SIZES, invoke, plant, plant_tags, value, words_table, write
from sklearn.metrics import f1_score

import probestore
from probestore import ProbestoreError, api


def plant_rare_class(root, signal):
    random = np.random.default_rng(0)
    for split, size in SIZES.items():
        rare = random.random(size) < 0.05
        vectors = random.normal(size=(1, size, 8)) + signal * rare[:, None]
        words = [f"{split}{n}" for n in range(size)]
        plant(root, words_table(words, pos=np.where(rare, "VERB", "NOUN")), vectors, split=split)


@pytest.mark.parametrize(("signal", "flagged"), [(0, True), (3, False)])
def test_noise_with_a_rare_class_is_flagged(signal, flagged, tmp_path):
    plant_rare_class(tmp_path / "features", signal)
    best = api.analyse(workers=0)["pos"]
    assert value(best, "accuracy") > 0.93
    assert (value(best, "macro_f1") < 0.55) == flagged
    assert set(best["warning"].str.contains("accuracy is not clearly better than the majority")) == {flagged}
    assert f"{value(best, 'majority_accuracy'):.3f} majority" in invoke("results", "--task", "pos", "--best")


@pytest.mark.slow
@pytest.mark.parametrize("table", ["[task.pos]\nmetric='macro_f1'", "[task.tag]\ncolumn='pos'\nmetric='Macro-F1'"])
def test_a_study_makes_macro_f1_the_task_s_metric(table, tmp_path):
    plant_rare_class(tmp_path / "features", 0.7)
    name = table[6:9]
    best = api.analyse(write(tmp_path / "mine.toml", table), task=name, workers=0, seeds=1)[name]
    kept = probestore.open_store().predictions(name, split="test")
    own, control = (f1_score(kept[f"{p}gold"], kept[f"{p}predicted"], average="macro") for p in ("", "control_"))
    assert (value(best, "macro_f1"), value(best, "selectivity")) == pytest.approx((own, own - control))
    assert value(best, "accuracy") == pytest.approx((kept["gold"] == kept["predicted"]).mean())
    assert api.compare(name, against="majority")["metric"].tolist() == ["macro_f1"]
    assert "scored by macro-F1" in api.report().read_text("utf-8")


def test_entities_get_the_macro_f1_of_their_types(tmp_path):
    """The probe can find every person, and no place."""
    tags = (["B-PER", "I-PER", "O", "O", "O"] * 3 + ["B-LOC", "O", "O", "O", "O"]) * 20
    vectors = [[[tag == "B-PER", tag == "I-PER"] for tag in tags]]
    for split in SIZES:
        plant(tmp_path / "features", words_table(["a"] * len(tags), ner=tags), vectors, split=split)
    study = probestore.Study(task={"ner": {"metric": "macro_f1"}}, twin=False)
    best = api.analyse(study, task="ner", workers=0, seeds=1)["ner"]
    assert (value(best, "macro_f1"), value(best, "f1")) == pytest.approx((0.5, 6 / 7))
    assert api.compare("ner", against="lookup")[["metric", "difference"]].to_numpy().tolist() == [["macro_f1", 0.5]]


def test_a_built_in_task_takes_only_a_metric_that_suits_it():
    with pytest.raises(ProbestoreError, match="ner cannot be scored by accuracy"):
        probestore.Study(task={"ner": {"metric": "accuracy"}})
    with pytest.raises(ProbestoreError, match="'pos' is built in"):
        probestore.Study(task={"pos": {"column": "xpos"}})


def test_the_bag_of_words_finds_topics_that_the_vectors_lack(tmp_path):
    """The two telling words differ only in a combining tone mark."""
    random = np.random.default_rng(0)
    for split in SIZES:
        codes = random.integers(2, size=100)
        telling = np.array(["ọ\u0300kọ\u0300", "ọ\u0301kọ\u0301"])[codes]
        texts = [f"{split}{n} «{word}», ni" for n, word in enumerate(telling)]
        table = pd.DataFrame({"sentence": range(100), "text": texts, "topic": np.array(["farm", "road"])[codes]})
        plant(tmp_path / "features", table, random.normal(size=(1, 100, 8)), split=split, unit="sentence")
    best = api.analyse(task="topic", workers=0, seeds=2)["topic"]
    assert (value(best, "bag_of_words_accuracy"), value(best, "bag_of_words_macro_f1")) == (1, 1)
    assert best["warning"].str.contains("not clearly better than the bag of words").all()
    assert "1.000 bag of words" in invoke("results", "--task", "topic", "--best")
    assert api.compare("topic", against="bag-of-words")["high"].item() < 0


@pytest.mark.parametrize(("tags", "flagged"), [(["0.5", "1.5", "2"], True), (["0", "1", "2"], False)])
def test_a_quantity_that_is_read_as_classes_is_flagged(tags, flagged, tmp_path):
    plant_tags(tmp_path / "features", tags=tags)
    best = api.analyse(workers=0, seeds=1, layers=1)["pos"]
    assert set(best["warning"].str.contains("read as 3 classes")) == {flagged}
