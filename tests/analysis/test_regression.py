"""Labels that are numbers, and columns that are tasks."""

from pathlib import Path

import frames
import numpy as np
import pandas as pd
import pytest
from made import invoke, real, value, write
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from small import analyse, extract

import probestore
from probestore import ProbestoreError, api
from probestore.core.tasks.metrics import _resample_counts
from probestore.core.tasks.number_scores import R2Scorer
from probestore.reports import tables

pytestmark = pytest.mark.slow

NAMES = {"corpus": "mine", "language": "swa"}
SCORES = {"r2": r2_score, "spearman": lambda *pair, **_: spearmanr(*pair)[0]}


def imported(frame, column, **settings):
    vectors = frames.holding(frame[column])
    api.import_vectors("theirs", vectors, data=frame, **NAMES, **settings)
    return vectors


def test_a_column_of_quantities_is_a_regression_beside_the_same_baselines(capsys):
    frame = frames.texts(1200).drop(columns="split")
    frame.loc[::50, "score"] = np.nan
    imported(frame.assign(text=frame["text"].str[:14] + frame.index.astype(str)), "score")
    best = api.analyse(tasks="score", seeds=2, workers=0)["score"]
    assert "distinct numbers, so score is a regression" in capsys.readouterr().err
    assert set(best["layer"]) == {1} and set(best["warning"]) == {""}
    # The noise has 0.09 of the signal's variance.
    assert value(best, "r2") == pytest.approx(1 / 1.09, abs=0.03)
    assert max(value(best, f"{name}_r2") for name in ("bilstm", "mean", "bag_of_words")) < 0.03
    seeds = probestore.open_store().predictions("score", split="test").groupby("seed")
    for metric, score in SCORES.items():
        row = best.set_index("metric").loc[metric]
        assert row["value"] == pytest.approx(np.mean([score(own["gold"], own["predicted"]) for _, own in seeds]))
        assert row["low"] < row["value"] < row["high"] < 1
    assert "not clearly better than the mean baseline" in api.results("score", layer=0)["warning"].iloc[0]
    assert api.compare("score", against="bilstm")["p"].item() < 0.001
    assert "BiLSTM R²" in invoke("results", "--task", "score", "--best")
    assert list(tables.summary_table(best))[-4:] == ["R²", "BiLSTM R²", "Spearman", "Trivial baseline"]
    assert tables.summary_table(best).columns.is_unique
    page = api.report().read_text("utf-8")
    assert "MLPRegressor" in page and "the largest errors" in page and "confusion matrix" not in page


def test_a_users_regressor_on_words_matches_scikit_learn_and_gets_a_control():
    frame = frames.words()
    vectors = imported(frame, "duration")[1]
    api.import_vectors("theirs", frames.holding(frame["duration"], seed=1), data=frame, corpus="mine", language="xho")
    found = analyse(["duration", "transfer"], of="duration", probe=Ridge(1e-6))
    best = found["duration"].query("language == 'swa'")
    train, test = (frame[frame["split"] == name] for name in ("train", "test"))
    expected = Ridge(1e-6).fit(vectors[train.index], train["duration"]).score(vectors[test.index], test["duration"])
    assert value(best, "r2") == pytest.approx(expected, abs=1e-4)
    by_word = test["word"].map(train.groupby("word")["duration"].mean())
    assert value(best, "lookup_r2") == pytest.approx(r2_score(test["duration"], by_word))
    assert value(best, "selectivity") == pytest.approx(expected - value(best, "control_r2"), abs=1e-4)
    drawn = probestore.open_store().predictions("duration", language="swa")
    assert drawn.groupby("text")["control_gold"].nunique().max() == 1 < drawn["control_gold"].nunique()
    assert value(found["transfer"], "r2", source="swa", language="swa") == value(best, "r2")
    assert value(found["transfer"], "r2", source="swa", language="xho") > 0.8

    for settings, message in [
        ({"tasks": "duration", "probe": LogisticRegression()}, "is a classifier, and duration is a regression"),
        ({"tasks": "pos", "probe": make_pipeline(Ridge())}, "is a regressor"),
        ({"tasks": "mdl", "of": "duration"}, "needs classes"),
        ({"tasks": "entity-type", "task_metric": "r2"}, "labels entities"),
        ({"tasks": "pos", "task_metric": "r2"}, "read as numbers, but holds '"),
        ({"tasks": None, "task_metric": "r2"}, "give one with --task"),
    ]:
        with pytest.raises(ProbestoreError, match=message):
            analyse(**settings)


def test_few_whole_numbers_are_classes_with_a_warning_until_a_metric_says_otherwise(tiny, capsys):
    frame = frames.texts().assign(stars=np.resize([1, 2, 3, 4, 5, 5, 5], 200))
    extract(tiny(), frame, tasks="stars", layers=1, poolings=["first", "mean"], **NAMES)
    assert "read as 5 classes with no order" in capsys.readouterr().err
    assert "accuracy" in set(analyse("stars")["stars"]["metric"])
    found = analyse(["stars", "pooling"], of="stars", task_metric="spearman")
    assert {"spearman", "bilstm_spearman", "r2"} <= set(found["stars"]["metric"])
    assert "spearman_difference" in set(found["pooling"]["metric"])
    assert analyse("stars")["stars"].equals(found["stars"]), "the store remembers the metric"


def test_many_numbers_under_a_task_of_classes_are_never_silent(tiny, capsys):
    frame = frames.texts(2000).rename(columns={"score": "label"})
    api.audit(data=frame[:200], model=tiny(), language="swa")
    assert "--task-metric r2 makes it a regression" in capsys.readouterr().err
    with pytest.raises(ProbestoreError, match="They are numbers: --task topic --task-metric r2"):
        api.audit(data=frame, model=tiny(), language="swa")
    rows = api.audit(data=frame, model=tiny(), language="swa", task="topic", task_metric="r2")
    assert value(rows, "label_shift", split="test") < 0.1
    shifted = frame.assign(label=frame["label"] + 300 * (frame["split"] == "test"))
    rows = api.audit(data=shifted, model=tiny(), language="swa", task="label")
    assert value(rows, "label_shift", split="test") == pytest.approx(0.38, abs=0.06)  # Of normals one deviation apart.


def test_numbers_as_people_write_them(tiny):
    frame = frames.texts().assign(score=lambda own: (own["score"] / 100 - 50).round(2))
    frame.loc[::9, "score"] = np.nan
    write(Path("typed.csv"), frame.to_csv(index=False, sep=";", decimal=",", na_rep="NA").replace(";-", ";−"))
    for name, data in [("clean", frame), ("typed", "typed.csv")]:
        api.import_vectors("theirs", frames.holding(frame["score"]), data=data, corpus=name, language="swa")
    best = analyse("score")["score"]
    assert value(best, "r2", corpus="typed") == value(best, "r2", corpus="clean")
    for odd, message in [("high", "holds 'high'"), ("inf", "holds 'inf'"), ("1,250", "could be a decimal mark")]:
        with pytest.raises(ProbestoreError, match=message):
            api.audit(data=frame.assign(score=[odd, *frame["score"][1:]]), model=tiny(), task="score")
    imported(frame.assign(score=frame["score"].where(frame["split"] != "dev", 2.5)), "score")
    with pytest.raises(ProbestoreError, match=r"dev has a single score value \(2.5\)"):
        analyse("score", corpus="mine")


def test_any_column_is_a_task_with_no_study_file(tiny):
    frame = frames.words().rename(columns={"pos": "NounClass", "ner": "places"})
    frame.to_csv("swa.csv", index=False)
    invoke(
        "extract", "--data", "swa.csv", "--model", tiny(), "--task", "nounclass", "--task", "places", "--layers", "0"
    )
    found = analyse(None)
    assert value(found["nounclass"], "lookup_accuracy") == 1 and "selectivity" in set(found["nounclass"]["metric"])
    assert value(found["places"], "lookup_f1") == 1 and "gain" in set(found["places"]["metric"])
    assert analyse("NounClass")["nounclass"].equals(found["nounclass"])
    for call in (lambda: extract(tiny(), "swa.csv", tasks="nounclas"), lambda: analyse("nounclas")):
        with pytest.raises(ProbestoreError, match=r"no task 'nounclas'.* \(pos, ner.* or a column \(.*NounClass"):
            call()


def test_each_corpus_decides_for_its_own_column(capsys):
    frame = frames.texts()
    for name, own in [("mine", frame), ("rated", frame.assign(score=np.resize([0, 1, 2], 200)))]:
        api.import_vectors("theirs", frames.holding(own["score"]), data=own, corpus=name, language="swa")
        analyse("score", corpus=name)
    assert "rated swa train: the labels are numbers, read as 3 classes" in capsys.readouterr().err
    metrics = analyse(None)["score"].groupby("corpus")["metric"].agg(set)
    assert "r2" in metrics["mine"] - metrics["rated"] and "accuracy" in metrics["rated"] - metrics["mine"]
    assert "Accuracy" in (table := invoke("results", "--task", "score", "--best")) and "R²" in table


def test_a_column_that_cannot_be_probed_spoils_no_later_command(tiny, capsys):
    frame = frames.words(300).assign(Poss="Yes", lemma=[f"l{n}" for n in range(1800)], share=np.resize(range(30), 1800))
    frame["share"] = frame["share"].astype(str) + "%"
    imported(frame, "pos")
    with pytest.raises(ProbestoreError, match="fewer than two classes in the column 'Poss'"):
        extract(tiny(), frame, tasks="poss", **NAMES)
    analyse("share", layers=0)
    assert "%', which are read as 30 classes" in capsys.readouterr().err
    for settings, message in [
        ({"tasks": "poss"}, "a single poss class"),
        ({"tasks": "lemma"}, "1,080 'lemma' classes, over the limit"),
        ({"tasks": "share", "task_metric": "r2"}, "read as numbers, but holds"),
    ]:
        with pytest.raises(ProbestoreError, match=message):
            analyse(**settings)
    assert set(analyse(None, layers=0)) == {"pos", "ner", "share"}
    imported(frame, "pos", task="duration")
    api.remove(task="duration")
    assert "duration" not in analyse(None, layers=0)


def test_a_run_that_discards_its_vectors_takes_a_column_too(tiny):
    settings = {"layers": 1, "seeds": 1, "workers": 0, "probe": Ridge(), "discard_vectors": True}
    api.run(data=frames.texts(), model=tiny(), task="score", **settings, **NAMES)
    assert "r2" in set(api.results("score")["metric"]) and api.info().empty


def test_a_feature_of_a_treebank_is_a_task(tiny):
    rows = api.audit(data=real("ud/UD_Wolof-WTB"), model=tiny(), task="NounClass")
    assert 0 < value(rows, "label_shift", split="test") < 0.2


def drawn(random, sentences, strength, words=1):
    """Predictions whose true correlation with the labels is `strength`. A sentence's words share much of their luck."""
    numbers = np.repeat(np.arange(sentences), words)
    signal, noise = (random.standard_normal(sentences)[numbers] + random.standard_normal(len(numbers)) for _ in "ab")
    return R2Scorer(numbers, strength * signal + np.sqrt(1 - strength**2) * noise, max(strength, 0.3) * signal[None])


@pytest.mark.parametrize("metric", SCORES)
def test_the_resamples_are_those_of_a_plain_bootstrap(metric):
    scorer = drawn(np.random.default_rng(0), 150, 0.7, words=3)
    gold, predicted = scorer.gold.round() * 1e6 + 1e9, scorer.predicted * 1e6 + 1e9  # With ties, and far from zero.
    among = np.arange(450) % 5 > 0
    estimate = getattr(R2Scorer(scorer.sentences, gold, predicted), metric)(among)
    resamples = (
        np.repeat(np.arange(450), weights[scorer.sentences] * among) for weights in _resample_counts(150)[:200]
    )
    plain = [SCORES[metric](gold[rows], predicted[0, rows]) for rows in resamples]
    assert estimate.value == pytest.approx(SCORES[metric](gold[among], predicted[0, among]))
    assert np.std(estimate.draws[:200] - plain) < (1e-5 if metric == "r2" else 0.15 * np.std(plain))


@pytest.mark.parametrize(("sentences", "words", "strength"), [(60, 1, 0), (60, 1, 0.9), (60, 6, 0), (60, 6, 0.6)])
def test_intervals_cover_the_truth_with_and_without_an_effect(sentences, words, strength):
    random, slope = np.random.default_rng(0), max(strength, 0.3)
    truth = {"r2": 2 * slope * strength - slope**2, "spearman": 6 / np.pi * np.arcsin(strength / 2)}
    trials = pd.DataFrame(
        score.row(name)
        for _ in range(400)
        for name, score in drawn(random, sentences, strength, words).scores().items()
    )
    wanted = trials["metric"].map(truth)
    covered = ((trials["low"] <= wanted) & (wanted <= trials["high"])).groupby(trials["metric"]).mean()
    print(covered.to_dict())
    assert covered.between(0.92, 0.98).all()


def test_with_extreme_labels_equal_probes_seldom_differ_and_r2_is_covered():
    random, variance, trials = np.random.default_rng(0), (np.e - 1) * np.e, []
    for _ in range(400):
        signal, noises = random.lognormal(size=100), random.standard_normal((3, 100))
        exact, one, other = (
            R2Scorer(np.arange(100), signal + noises[0], signal[None] + own) for own in (0, *noises[1:])
        )
        low, high = exact.r2().interval
        differ = {name: (score - other.scores()[name]).p_value < 0.05 for name, score in one.scores().items()}
        trials.append(differ | {"covered": low <= variance / (variance + 1) <= high})
    shares = pd.DataFrame(trials).mean()
    print(shares.to_dict())
    assert max(shares["r2"], shares["spearman"]) < 0.07
    assert 0.9 <= shares["covered"] <= 0.98
