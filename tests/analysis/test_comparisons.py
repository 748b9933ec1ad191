"""`compare`, and the choice of layer, on vectors whose truth is planted."""

import io

import numpy as np
import pandas as pd
import pytest
from made import (
    SIZES,
    cell_stamps,
    first_finding,
    invoke,
    plant,
    plant_layers,
    said,
    value,
    words_table,
    write,
)
from sklearn.linear_model import RidgeClassifier

import probestore
from probestore import ProbestoreError, api
from probestore.core.tasks.metrics import holm
from probestore.reports.tables import summary_table

ROOT = "features"


@pytest.fixture
def root(tmp_path):
    return tmp_path / ROOT


def analyse(**settings):
    return api.analyse(**{"probe": RidgeClassifier(), "seeds": 2, "workers": 0} | settings)


def plant_memorable(root, model="m", pooling="first", order=(0, 1)):
    """At one layer the tag is blurred. At the other it is clear, and so is the word, which lifts the control."""
    random = np.random.default_rng(0)
    for split, size in SIZES.items():
        words = random.integers(30, size=size)
        tags = np.eye(40)[30 + words % 3]
        layers = np.array([tags + 0.5 * random.normal(size=tags.shape), tags + np.eye(40)[words]])
        table = words_table(words.astype(str), pos=np.array(["NOUN", "VERB", "ADJ"])[words % 3])
        plant(root, table, layers[list(order)], model=model, split=split, pooling=pooling)


@pytest.mark.slow
def test_models_meet_at_their_best_layers_and_a_metric_that_is_named_chooses_its_own(root):
    plant_memorable(root, "a")
    plant_memorable(root, "b", order=(1, 0))
    analyse()
    rows = api.compare("pos", ["a", "b"]).set_index("metric")
    assert rows[["layer", "other_layer"]].T.to_dict("list") == {"accuracy": [1, 0], "selectivity": [1, 0]}
    assert api.compare("pos", ["a", "b"], metric="selectivity")[["layer", "other_layer"]].to_numpy().tolist() == [
        [0, 1]
    ]
    assert rows["score"]["accuracy"] == 1
    (row,) = api.compare("pos", ["a", "b"], metric="Seen-Accuracy").to_dict("records")
    assert (row["metric"], row["layer"], row["train_sentences"], row["other_seeds"]) == ("seen_accuracy", 1, 300, 2)


@pytest.mark.slow
def test_poolings_are_compared_at_each_metric_s_own_best_layer(root):
    plant_memorable(root)
    plant_memorable(root, pooling="mean", order=(1, 1))
    rows = analyse(task="pooling")["pooling"]
    assert value(rows, "accuracy_difference") == 0
    assert value(rows, "selectivity_difference") < -0.2
    table = summary_table(rows).map(str).set_index("Pooling")
    assert table["Accuracy"]["first"] == "1.000 [0.983, 1.000] layer 1"
    assert table["Selectivity"]["first"].endswith("layer 0")
    assert value(rows, "selectivity", pooling="first", layer=0) == pytest.approx(
        value(api.results("pos", split="test"), "accuracy", pooling="first", layer=0)
        - value(rows, "control_accuracy", pooling="first", layer=0)
    )


def test_the_most_accurate_layer_is_shown_with_the_best_selectivity_beside_it(root):
    plant_memorable(root)
    best = analyse()["pos"]
    assert set(best["layer"]) == {1}
    every = api.results("pos", split="test")
    (row,) = best.dropna(subset="peak").to_dict("records")
    assert (row["metric"], row["value"]) == ("selectivity", value(every, "selectivity", layer=1))
    assert (row["peak_layer"], row["peak"]) == (0, value(every, "selectivity", layer=0))
    assert f"{row['peak']:.3f} layer 0" in invoke("results", "--task", "pos", "--best")
    chosen = pd.read_csv(io.StringIO(invoke("results", "--task", "pos", "--by", "selectivity", "--format", "csv")))
    assert (set(chosen["layer"]), set(chosen["split"]), "peak" in chosen) == ({0}, {"test"}, False)
    with pytest.raises(ProbestoreError, match=r"no label_f1 on dev .* one of: accuracy"):
        api.results("pos", by="label_f1")


@pytest.mark.slow
def test_a_study_can_choose_by_selectivity_and_the_last_choice_stands_with_no_refit(root):
    plant_memorable(root, "a")
    plant_memorable(root, "b", order=(1, 0))
    analyse()
    cells = cell_stamps(root, "pos/*")
    for best_by, layer, leading in [("selectivity", 0, ": selectivity is"), ("score", 1, "tags are right at")] * 2:
        analyse(best_by=best_by)
        assert set(api.results("pos", best=True, model="a")["layer"]) == {layer}
        assert set(api.compare("pos", ["a", "b"])["layer"]) == {layer}
        assert probestore.open_store().probe("pos", "a").origin_["layer"] == layer
        assert leading in first_finding(root)
    assert cell_stamps(root, "pos/*") == cells
    plant_memorable(root, "a", pooling="mean")
    analyse(task=["pos", "pooling"], best_by="selectivity", layers=0)
    analyse(task="pooling")
    assert set(api.results("pos", best=True, model="a")["layer"]) == {0}


@pytest.mark.slow
def test_results_compare_the_report_and_the_probe_agree_on_the_layer_and_the_pooling(root):
    noises = {"a": {"first": [2, 0.3, 1], "mean": [1, 1, 0.8]}, "b": {"first": [2, 2, 1.5], "mean": [2, 1.5, 0.7]}}
    for model, by_pooling in noises.items():
        for pooling, own in by_pooling.items():
            plant_layers(root, own, model, train=300, pooling=pooling)
    analyse()
    best = api.results("pos", best=True, metric="accuracy")
    assert best[["model", "layer", "pooling"]].to_numpy().tolist() == [["a", 1, "first"], ["b", 2, "mean"]]
    sides = ["layer", "pooling", "score", "other_layer", "other_pooling", "other_score"]
    expected = best[["layer", "pooling", "value"]].to_numpy().ravel().tolist()
    assert api.compare("pos", ["a", "b"]).loc[0, sides].tolist() == expected
    tested = pd.read_csv(api.report().parent / "data/comparisons.csv")
    assert tested.loc[0, sides].tolist() == pytest.approx(expected)
    assert first_finding(root).startswith("a leads")
    assert api.compare("pos", "b", against="layer:0").loc[0, ["pooling", "other_pooling"]].tolist() == ["mean"] * 2

    store = probestore.open_store()
    probe = store.probe("pos", "b")
    assert (probe.origin_["layer"], probe.origin_["pooling"]) == (2, "mean")
    assert set(store.predictions("pos", model="b")["pooling"]) == {"mean"}
    with pytest.raises(ProbestoreError, match="Get them with pooling='mean'"):
        probe.predict(store.words("b", split="test"))
    assert len(api.results("pos", best=True, metric="accuracy", pooling=["first", "mean"])) == 4


@pytest.mark.slow
def test_a_layer_is_chosen_on_dev_even_where_test_prefers_another(root):
    for model in "ab":
        for split, size in SIZES.items():
            codes = np.arange(size) % 2
            good, useless = np.eye(2)[codes], np.eye(2)[1 - codes]
            layers = {"train": [good, good], "dev": [useless, good], "test": [good, useless]}[split]
            table = words_table([f"{split}{n}" for n in range(size)], pos=np.array(["NOUN", "VERB"])[codes])
            plant(root, table, layers, model=model, split=split)
    analyse()
    assert value(api.results("pos", by="macro_f1", model="a"), "accuracy") == 0
    assert api.compare("pos", ["a", "b"], metric="unseen_accuracy")["score"].item() == 0


@pytest.mark.slow
def test_all_layers_are_corrected_together_and_a_layer_meets_another_or_a_baseline(root):
    plant_layers(root, [50, 0.5, 0.3], "a")
    plant_layers(root, [50, 0.5, 0.8, 0.1], "b", seed=1)
    analyse()
    rows = api.compare("pos", ["a", "b"], layers="all", metric="accuracy")
    assert rows["layer"].tolist() == rows["other_layer"].tolist() == [0, 1, 2]
    assert rows["p_holm"].tolist() == holm(rows["p"]).tolist()
    assert (rows["p_holm"] < 0.05).tolist() == [False, False, True]
    assert rows["p_holm"].min() < 1e-6

    scores = api.results("pos", model="a", split="test")
    rows = api.compare("pos", "a", against="layer:0", layers="all", metric="accuracy")
    assert rows[["layer", "other_layer"]].to_numpy().tolist() == [[1, 0], [2, 0]]
    assert rows["difference"].tolist() == pytest.approx(
        [value(scores, "accuracy", layer=layer) - value(scores, "accuracy", layer=0) for layer in (1, 2)]
    )
    for baseline in ("majority", "lookup"):
        rows = api.compare("pos", against=baseline, layers=[0, 2]).query("model == 'a'")
        assert rows["other_score"].tolist() == [value(scores, f"{baseline}_accuracy", layer=0)] * 2
        assert (rows["p"] < 0.01).tolist() == [False, True]
    assert "layer:0" in invoke("compare", "--task", "pos", "--against", "layer:0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"models": "a"}, "two models"),
        ({"against": "bag-of-words"}, "no baseline 'bag-of-words' .* layer:N, control, majority, lookup"),
        ({"against": "lookup", "metric": "selectivity"}, "no baseline 'lookup' for selectivity"),
        ({"against": "unseen"}, "no baseline 'unseen'"),
        ({"models": ["a", "A"]}, "two models"),
        ({"against": "0"}, "layer:N"),
        ({"against": "layer:0", "layers": [0]}, "Layer 0 would meet itself"),
        ({"against": "layer:7"}, "layer '7'"),
        ({"against": "layer:0", "metric": "label_f1"}, "label_f1 keeps no resamples"),
        ({"against": "layer:0", "metric": "acuracy"}, "metric 'acuracy'"),
        ({"models": ["community", "general"]}, "no pos results of a community model"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(asked, message, root):
    plant_layers(root, [0.5], "a", train=100)
    analyse(seeds=1)
    with pytest.raises(ProbestoreError, match=message):
        api.compare("pos", **asked)


def test_a_best_layer_is_not_tested_against_itself(root):
    plant_layers(root, [50, 0.5], "a")
    analyse()
    (row,) = api.compare("pos", against="layer:1", metric="accuracy").to_dict("records")
    assert (row["difference"], np.isnan([row["p"], row["p_holm"], row["low"]]).all()) == (0, True)
    assert "layer 1 is itself the best" in row["warning"]
    assert "a (layer 0): accuracy is not clearly better" in said("compare", "--task", "pos", "--against", "layer:0")


def test_a_trivial_baseline_has_no_layer_and_no_seeds(root):
    plant_layers(root, [0.5], "a")
    analyse()
    assert not {"other_layer", "other_seeds"} & set(api.compare("pos", against="lookup"))
    assert api.compare("pos", against="control")["other_seeds"].item() == 2


def test_selectivities_in_different_metrics_are_not_subtracted(root, tmp_path):
    for model in "ab":
        plant_layers(root, [0.5], model)
    analyse(model="a")
    analyse(model="b", study=write(tmp_path / "study.toml", "[task.pos]\nmetric = 'macro_f1'"))
    with pytest.raises(ProbestoreError, match="selectivity is a difference in accuracy on one side and in macro_f1"):
        api.compare("pos", ["a", "b"])
    assert len(api.compare("pos", ["a", "b"], metric="macro_f1")) == 1


@pytest.mark.slow
def test_one_seed_is_said_beside_the_p_value(root):
    for seed, model in enumerate("ab"):
        plant_layers(root, [0.5], model, seed=seed)
    asked = ["compare", "--task", "pos", "--model", "a", "--model", "b", "--format", "latex"]
    analyse(seeds=1)
    assert api.compare("pos", ["a", "b"])["warning"].str.contains("seeds are not covered").all()
    assert invoke(*asked).count("(seeds not covered)") == 2
    assert "seeds are not covered" in invoke("results", "--task", "pos")
    analyse(seeds=2)
    assert "not covered" not in said(*asked) + said("results", "--task", "pos")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train", "settings", "message"),
    [
        (25, {}, r"training text \(\d+ sentences\) differs"),
        (1500, {"seeds": 3}, r"made with seeds=\d"),
        (1500, {"probe": {"name": "mine", "hidden_layer_sizes": [2], "max_epochs": 2}}, "made with probe parameters"),
        (1500, {}, None),
    ],
)
def test_unlike_runs_are_flagged_wherever_they_meet(train, settings, message, root):
    plant_layers(root, [0.5], "a")
    plant_layers(root, [0.5], "b", train=train)
    probe = {"name": "mine", "hidden_layer_sizes": [20], "max_epochs": 2}
    analyse(model="a", probe=probe)
    analyse(model="b", **{"probe": probe} | settings)
    page = pd.Series([api.report().read_text("utf-8")])
    for texts in (api.compare("pos", ["a", "b"])["warning"], api.results("pos")["warning"], page):
        assert texts.str.contains(message).all() if message else not texts.str.contains("differs from|made with").any()
    assert not api.results("pos", model="b")["warning"].str.contains("differs from|made with").any()
    assert api.results("pos").groupby("model")["train_sentences"].first().tolist() == [300, train // 5]


def test_compression_of_unequal_trains_is_flagged(root):
    plant_layers(root, [0.5], train=200)
    plant_layers(root, [0.5], train=400, language="xho")
    rows = api.analyse(task="mdl", seeds=1, workers=0, probe={"max_epochs": 2})["mdl"]
    assert rows["warning"].str.contains("compression grows with the size of train").all()
    assert not api.results("mdl", language="xho")["warning"].any()


@pytest.mark.slow
def test_a_layer_chosen_on_the_score_that_is_tested_is_flagged(root):
    plant_layers(root, [3, 0.5], train=200)
    api.analyse(task="mdl", seeds=2, workers=0, probe={"max_epochs": 20})
    assert "chosen on the very score" in api.compare("mdl", against="layer:0")["warning"].item()
    assert "chosen" not in api.compare("mdl", against="layer:0", layers="all")["warning"].item()


@pytest.mark.slow
def test_a_decoder_s_last_is_ranked_beside_an_encoder_s_first_but_no_pooling_that_the_other_lacks(root):
    plant_layers(root, [1, 1], "encoder")
    plant_layers(root, [3, 3], "decoder", decoder=True)
    plant_layers(root, [0.3, 0.3], "decoder", decoder=True, pooling="last")
    assert not analyse()["pos"]["warning"].str.contains("decoder's first subword").any()
    (row,) = api.compare("pos", ["decoder", "encoder"], metric="accuracy").to_dict("records")
    assert (row["pooling"], row["other_pooling"], row["warning"]) == ("last", "first", "")
    assert "last, first" in invoke("compare", "--task", "pos", "--model", "decoder", "--model", "encoder")
    assert first_finding(root).startswith("decoder leads")
    (told,) = api.compare("pos", ["decoder", "encoder"], metric="accuracy", pooling="first").to_dict("records")
    assert told["difference"] < -0.1
    assert "decoder's first subword" in told["warning"]
    plant_layers(root, [0.1, 0.1], "encoder", pooling="mean")
    analyse()
    assert "differ in pooling" in first_finding(root)


def plant_translations(root, model, noise, splits=("dev", "test"), **facts):
    """At layer 1 meaning is under `noise`. At layer 2, the last, languages stand apart by its inverse."""
    for number, split in enumerate(splits):
        random = np.random.default_rng(number)
        meaning = random.normal(size=(60, 16))
        for code, language in enumerate(["eng", "swa"]):
            blur = random.normal(size=(3, 60, 16))
            layers = [blur[0], meaning + noise * blur[1], blur[2] + np.eye(16)[code] / noise]
            ids = [f"{split}{n}" for n in range(60)]
            table = pd.DataFrame({"sentence": range(60), "id": ids, "text": [f"{language} {own}" for own in ids]})
            plant(root, table, layers, model=model, language=language, split=split, unit="sentence", **facts)


@pytest.mark.slow
def test_clusterings_retrieval_and_kinds_of_model_are_compared(root):
    plant_translations(root, "home", 0.1, model_kind="community", trained_on=["swa"])
    plant_translations(root, "abroad", 5, model_kind="community", trained_on=["hin"])
    plant_translations(root, "big", 2, model_kind="general")
    plant_translations(root, "bigger", 3, model_kind="general")
    best = api.analyse(workers=0, umap_layers="none")
    for task, metric, layer in (("language", "f1", 2), ("retrieval", "accuracy", 1)):
        scores = {model: value(best[task], metric, model=model) for model in ("home", "big", "bigger")}
        (row,) = api.compare(task, ["home", "big"], metric=metric).to_dict("records")
        assert (row["layer"], row["difference"]) == (layer, pytest.approx(scores["home"] - scores["big"]))
        (row,) = api.compare(task, ["community", "general"], metric=metric).to_dict("records")
        assert row["members"] == f"home (layer {layer})"
        assert row["difference"] == pytest.approx(scores["home"] - (scores["big"] + scores["bigger"]) / 2)
        assert row["p"] < 0.01
        assert "big (layer" in invoke("compare", "--task", task, "--model", "community", "--model", "general")
    row = api.compare("language", "big", against="ngram")
    assert row["other_score"].item() == value(best["language"], "ngram_f1", model="big")


@pytest.mark.slow
def test_of_several_layers_that_tie_on_dev_the_middle_one_is_shown(root):
    """A small dev is perfect at the edges of a plateau too, where a larger test is not."""
    for model, noises in {"sloped": [0.9, 0.6, 0.1, 0.6, 0.9], "flat": [0.1] * 5}.items():
        for split, size in {"dev": 5, "test": 300}.items():
            random = np.random.default_rng(0)
            meaning, blur = random.normal(size=(2, size, 16))
            ids = [f"{split}{n}" for n in range(size)]
            for language, layers in {"eng": [meaning] * 5, "swa": [meaning + n * blur for n in noises]}.items():
                table = pd.DataFrame({"sentence": range(size), "id": ids, "text": [language + name for name in ids]})
                plant(root, table, layers, model=model, language=language, split=split, unit="sentence")
    best = api.analyse(tasks="retrieval", workers=0)["retrieval"]
    every = api.results("retrieval", metric="centred_accuracy", model="sloped")
    assert (every.loc[every["split"] == "dev", "value"] == 1).all() and every["value"].min() < 0.9
    assert set(best["layer"]) == {2}
    (row,) = api.compare("retrieval", ["sloped", "flat"], metric="centred_accuracy").to_dict("records")
    assert (row["layer"], row["difference"]) == (2, 0)


@pytest.mark.slow
def test_a_fallback_layer_is_called_what_it_is(root):
    plant_translations(root, "m", 0.5, splits=["test"])
    best = api.analyse(workers=0, umap_layers="none", layers="0,1")
    assert best["retrieval"]["warning"].str.contains("so the last analysed is shown (1)", regex=False).all()
    assert best["language"]["warning"].str.contains("the model's last is 2").all()
    assert "All languages: m: layer 1" in said("compare", "--task", "language", "--against", "ngram")
    assert "At the best layer" not in api.report().read_text("utf-8")
    with pytest.raises(ProbestoreError, match="takes scores on both dev and test"):
        api.results("retrieval", by="mexa")
    plant_translations(root, "m", 0.5)
    assert not any(rows["warning"].any() for rows in api.analyse(workers=0, umap_layers="none").values())


@pytest.mark.slow
def test_fine_tuning_meets_another_model_and_its_own_probe(tiny):
    shared = {"language": "swa", "task": "pos", "precision": "fp32"}
    api.extract(model=tiny(), layers=1, **shared)
    probe = analyse()["pos"]
    tuned = api.finetune(models=[tiny(), tiny("albert")], epochs=1, max_train_sentences=20, **shared)
    scores = {model: value(tuned, "accuracy", model=model) for model in ("bert", "albert")}
    (row,) = api.compare("finetune", ["bert", "albert"]).to_dict("records")
    assert (row["difference"], row["train_sentences"]) == (pytest.approx(scores["bert"] - scores["albert"]), 20)
    assert "seeds are not covered" in row["warning"]
    (row,) = api.compare("finetune", "bert", against="probe").to_dict("records")
    assert row["other_score"] == pytest.approx(value(probe, "accuracy"))
    assert "the probe's training text" in row["warning"]
    assert row["other_seeds"] == 2
    row = api.compare("finetune", "bert", against="probe", metric="macro_f1")
    assert row["other_score"].item() == pytest.approx(value(probe, "macro_f1"))


def test_a_first_token_s_constant_embedding_is_shown_only_when_asked_for_and_then_with_a_warning(root):
    for seed, (split, topics) in enumerate({"train": "aaab" * 10, "dev": "aaa", "test": "ab" * 10}.items()):
        table = words_table([f"{split} {n}" for n in range(len(topics))], 1, topic=list(topics))
        noise = np.random.default_rng(seed).normal(size=(len(topics), 30))
        plant(root, table, [np.ones_like(noise), noise], split=split, unit="sentence")
    assert set(analyse()["topic"]["layer"]) == {1}
    assert value(api.results("topic", split="dev", layer=0), "accuracy") == 1
    assert "are the same" in api.results("topic", best=True, layer=0)["warning"].iloc[0]
    assert "are the same" in api.compare("topic", against="layer:0")["warning"].iloc[0]
