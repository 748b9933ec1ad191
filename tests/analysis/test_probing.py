import os
import statistics
import unicodedata

import distributed
import numpy as np
import pandas as pd
import pytest
from made import SIZES, plant, plant_tags, real, stamps, value, words_table, write
from nervaluate.utils import collect_named_entities
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.methods.controls import control_labels
from probestore.analysis.methods.training import Probe, train
from probestore.store.items import word_types


def test_scores_follow_from_the_kept_predictions(studied):
    store = probestore.open_store(studied)
    where = {"model": "bert", "language": "swa", "pooling": "first", "layer": 1, "split": "test"}
    rows, kept = store.results("pos", **where), store.predictions("pos", **where)
    right, control = kept["gold"] == kept["predicted"], kept["control_gold"] == kept["control_predicted"]
    train_words = store.words(**where | {"split": "train"})
    majority = pd.Series(train_words["pos"].to_numpy()).mode()[0]
    expected = {
        "accuracy": right.mean(),
        "control_accuracy": control.mean(),
        "selectivity": right.mean() - control.mean(),
        "unseen_accuracy": right[~kept["text"].isin(train_words["text"].to_numpy())].mean(),
        "majority_accuracy": (kept["gold"] == majority).mean(),
        "control_ceiling": (kept["seen"] | (kept["control_gold"] == majority)).mean(),
    }
    assert {metric: value(rows, metric) for metric in expected} == pytest.approx(expected)
    assert rows.query("metric == 'accuracy'")["seed_sd"].item() == pytest.approx(
        right.groupby(kept["seed"]).mean().std()
    )
    assert store.words(**where)["text"].to_numpy()[kept["row"]].tolist() == kept["text"].tolist()


def test_entity_f1_agrees_with_nervaluate_and_gain_is_the_difference(studied):
    store, scores = probestore.open_store(studied), []
    where = {"language": "swa", "pooling": "first", "layer": 2, "split": "dev"}
    for _, kept in store.predictions("ner", **where).groupby("seed"):
        gold, found = (
            {
                (n, *entity.values())
                for n, tags in kept.groupby("sentence")[name]
                for entity in collect_named_entities(list(tags))
            }
            for name in ("gold", "predicted")
        )
        scores.append(2 * len(gold & found) / (len(gold) + len(found)))
    rows = store.results("ner", **where)
    assert value(rows, "f1") == pytest.approx(np.mean(scores))
    assert value(rows, "f1") > 0
    assert value(rows, "gain") == pytest.approx(value(rows, "f1") - value(rows, "untrained_f1"))


@pytest.mark.parametrize(
    ("task", "score"), [("pos", "accuracy"), ("ner", "f1"), ("topic", "accuracy"), ("retrieval", "centred_accuracy")]
)
def test_the_layer_and_the_pooling_are_chosen_on_dev_by_the_task_s_own_score(studied, task, score):
    keys = ["model", "language"]
    dev = api.results(task, store=studied, split="dev", metric=score)
    dev = dev.query("layer > 0 or pooling == 'mean' or task != 'topic'")  # That first token is a constant.
    expected = {}
    for place, rows in dev.groupby(keys):
        tied = rows[rows["value"] == rows["value"].max()]
        pooling = "mean" if "mean" in set(tied["pooling"]) else "first"
        expected[place] = pooling, statistics.median_low(tied.loc[tied["pooling"] == pooling, "layer"])
    best = api.results(task, store=studied, best=True, metric=score)
    assert set(best["split"]) == {"test"}
    found = {(row.model, row.language): (row.pooling, row.layer) for row in best.itertuples()}
    assert (len(best), found) == (len(found), expected)


def test_results_are_tidy_and_baselines_have_no_rows(studied):
    store = probestore.open_store(studied)
    for task in store.tasks():
        rows = store.results(task)
        assert list(rows)[-5:] == ["metric", "value", "low", "high", "n"]
        assert not rows.duplicated(list(rows)[:-4]).any()
        assert set(rows["model"]) <= {"bert", "albert"}
    topics = store.results("topic", model="bert", pooling="first", layer=0)
    assert {"bilstm_accuracy", "truncated_rate"} <= set(topics["metric"])
    # The first token is the same for every sentence here, by construction.
    assert not topics["warning"].str.contains("are the same|not clearly better").any()


def test_control_labels_follow_the_type_and_the_training_distribution():
    words = [f"ọ{number}" for number in range(6000)]
    training = ["NOUN"] * 7 + ["VERB"] * 3
    labels = control_labels(word_types(pd.DataFrame({"text": words})), training, 0)
    assert (labels == "NOUN").mean() == pytest.approx(0.7, abs=0.02)
    decomposed = pd.DataFrame({"text": [unicodedata.normalize("NFD", word) for word in words[::-1]]})
    assert (control_labels(word_types(decomposed), training, 0)[::-1] == labels).all()
    for others in (
        control_labels(pd.Series(words), training, 1),
        control_labels(pd.Series(words).str.upper(), training, 0),
    ):
        assert (others == labels).mean() == pytest.approx(0.58, abs=0.03)


def test_workers_change_nothing_and_a_rerun_fits_only_what_is_missing(tmp_path, analyse, fresh_workers):
    for name in ("local", "remote"):
        plant_tags(tmp_path / name, noise=0.5)
    environment = dict(os.environ)
    local = api.analyse(store="local", workers=1, seeds=2)["pos"]
    assert dict(os.environ) == environment
    analyse(store="remote")
    first_seed = stamps(tmp_path / "remote", "results/pos/predictions/**/*")
    pd.testing.assert_frame_equal(analyse(store="remote", seeds=2)["pos"], local)
    assert first_seed.items() <= stamps(tmp_path / "remote").items()
    assert set(local["layer"]) == {1}


def test_linear_probes_settings_and_own_estimators_keep_their_results_apart(tmp_path, analyse):
    plant_tags(tmp_path / "features")
    for probe in ("linear", LogisticRegression(), {"max_epochs": 2, "name": "hasty"}):
        best = analyse(probe=probe, layers="1")["pos"].query("metric == 'accuracy'")
    assert len(best) == 3
    assert (best["value"] > 0.9).all()
    assert best.set_index("probe")["warning"].str.contains("did not converge").to_dict()["hasty"]


def test_ctrl_c_never_becomes_a_result(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPClassifier, "_backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(Probe(), 0, np.eye(4, dtype=np.float32), np.array([0, 1, 0, 1]), lambda classifier: 0)


def test_a_word_with_no_token_scores_as_wrong_and_new_labels_are_reported(tmp_path, analyse):
    for split in SIZES:
        tags = ["NOUN", "VERB"] * 47 + (["NOUN", "SYM"] if split == "test" else ["NOUN", "VERB"]) * 3
        vectors = np.eye(2)[np.arange(100) % 2][None]
        plant(tmp_path / "features", words_table(tags, pos=tags), vectors, split=split, empty=[0, 1, 2])
    best = analyse()["pos"]
    assert value(best, "accuracy") == pytest.approx(0.94)
    assert "labels absent from train: SYM" in best["warning"].iloc[0]


def test_one_failing_cell_keeps_the_others(tmp_path, analyse):
    plant_tags(tmp_path / "features")
    plant_tags(tmp_path / "features", language="xho", tags=["NOUN"])
    with pytest.raises(ProbestoreError, match="xho train has a single pos class"):
        analyse()
    assert set(api.results("pos")["language"]) == {"swa"}


def test_a_killed_worker_is_survived(tmp_path, own_cluster):
    address, workers = own_cluster
    plant_tags(tmp_path / "features")

    class Fatal(ClassifierMixin, BaseEstimator):
        def __init__(self, flag):
            self.flag = flag

        def fit(self, features, labels):
            try:
                os.close(os.open(self.flag, os.O_CREAT | os.O_EXCL))
            except FileExistsError:
                self.inner_ = LogisticRegression().fit(features, labels)
                return self
            os._exit(9)

        def predict(self, features):
            return self.inner_.predict(features)

    best = api.analyse(scheduler=address, probe=Fatal(str(tmp_path / "died")))["pos"]
    assert value(best, "accuracy") == 1
    assert [worker.exitcode for worker in workers].count(9) == 1


def test_the_loss_of_the_last_worker_is_told(tmp_path, own_cluster, monkeypatch, caplog):
    plant_tags(tmp_path / "features")

    class Fatal(LogisticRegression):
        def fit(self, features, labels):
            os._exit(9)

    with distributed.Client(own_cluster[0], set_as_default=False) as client:
        client.wait_for_workers(2)
    monkeypatch.setattr("probestore.analysis.engine.dask_workers._SECONDS_TO_WAIT_FOR_WORKERS", 1)
    with pytest.raises(ProbestoreError, match="No worker joined"):
        api.analyse(scheduler=own_cluster[0], probe=Fatal())
    assert "no worker left" in caplog.text


def test_a_worker_that_cannot_reach_the_store_is_named(tmp_path, own_cluster):
    plant_tags(tmp_path / "features")
    with distributed.Client(own_cluster[0], set_as_default=False) as client:
        client.wait_for_workers(2)
        shut_out = max(client.nthreads())
        # The workers share this disk, and file modes do not stop root.
        client.run(lambda: setattr(os, "access", lambda *_: False), workers=[shut_out])
    with pytest.raises(ProbestoreError, match=f"worker at {shut_out} cannot see the store"):
        api.analyse(scheduler=own_cluster[0])


def test_a_layer_too_large_for_a_worker_is_refused_at_the_start(tmp_path, monkeypatch):
    plant_tags(tmp_path / "features")
    monkeypatch.setattr("probestore.analysis.engine.dask_workers.MEMORY_LIMIT", 100_000_000)
    with pytest.raises(ProbestoreError, match=r"needs about 50\d.\d MB of memory"):
        api.analyse()


def test_models_are_compared_in_pairs(tmp_path, analyse):
    for model, noise in (("adapted", 0.3), ("base", 0.6), ("copy", 0.3)):
        plant_tags(tmp_path / "features", model, noise=noise)
    best = analyse(layers="1")["pos"]
    rows = api.compare("pos", ["adapted", "base", "copy"]).query("metric == 'accuracy'").set_index("other_model")
    assert rows["difference"]["base"] == pytest.approx(
        value(best, "accuracy", model="adapted") - value(best, "accuracy", model="base")
    )
    assert rows["low"]["base"] > 0
    assert rows["p_holm"].to_dict() == pytest.approx({"base": 2 * rows["p"]["base"], "copy": 1})


def test_a_study_s_own_task_on_a_real_treebank(tiny, tmp_path, analyse):
    folder = next(real("ud").glob("*Wolof*"))
    study = write(tmp_path / "study.toml", f"data = '{folder}'\ntasks = ['number']\n[task.number]\ncolumn = 'Number'\n")
    api.extract(models=[tiny()], layers="1")
    best = analyse(study)["number"]
    lines = next(folder.glob("*test.conllu")).read_text("utf-8").splitlines()
    labelled = [
        row for line in lines if len(row := line.split("\t")) == 10 and row[0].isdigit() and "Number=" in row[5]
    ]
    assert best.query("metric == 'selectivity'")["n"].item() == len(labelled)


def test_analysing_before_extracting():
    with pytest.raises(ProbestoreError, match="Run `probestore extract` first"):
        api.analyse(tasks=["pos"])


def test_the_transfer_diagonal_is_the_ordinary_probe(studied):
    where = {"store": studied, "model": "bert", "metric": "accuracy"}
    diagonal, ordinary = api.results("transfer", **where).query("source == language"), api.results("pos", **where)
    columns = ["language", "pooling", "layer", "split", "value", "low", "high"]
    assert diagonal[columns].to_numpy().tolist() == ordinary[columns].to_numpy().tolist()


def test_centring_undoes_a_shift_and_unknown_labels_are_reported(tmp_path, analyse):
    plant_tags(tmp_path / "features")
    plant_tags(tmp_path / "features", language="xho", shift=5)
    plant_tags(tmp_path / "features", language="ibo", tags=["NOUN", "VERB", "PART"])
    rows = analyse(tasks=["transfer"], layers="1")["transfer"].query("source == 'swa'")
    assert value(rows, "accuracy", language="xho") < 0.5 < 0.99 < value(rows, "centred_accuracy", language="xho")
    assert value(rows, "accuracy", language="ibo") == pytest.approx(
        1 - value(rows, "unknown_label_rate", language="ibo")
    )
    assert "PART" in rows.query("language == 'ibo'")["warning"].iloc[0]


def test_random_labels_do_not_compress_and_separable_ones_do(tmp_path, analyse):
    plant_tags(tmp_path / "features")
    analyse(tasks=["mdl"])
    rows = api.results("mdl")
    assert 0.93 < value(rows, "compression", layer=0) < 1.01
    assert value(rows, "compression", layer=1) > 8
    assert value(rows, "codelength", layer=1) * value(rows, "uniform_compression", layer=1) == pytest.approx(
        1500 * np.log2(3)
    )


def test_features_of_identity_alone_have_no_selectivity_on_seen_mentions(tmp_path, analyse):
    random = np.random.default_rng(0)
    kinds = random.choice(["PER", "LOC", "ORG"], 30)
    for split, size in SIZES.items():
        mentions = random.integers(30, size=size // 2)
        texts = [word for mention in mentions for word in (f"a{mention}", f"b{mention}", "na")]
        tags = [tag for mention in mentions for tag in (f"B-{kinds[mention]}", f"I-{kinds[mention]}", "O")]
        identity = np.eye(30)[mentions.repeat(3)]
        told = np.eye(30)[np.unique(kinds, return_inverse=True)[1][mentions].repeat(3)]
        plant(tmp_path / "features", words_table(texts, 6, ner=tags), [identity, told], split=split)
    analyse(tasks=["entity-type"])
    rows = api.results("entity-type", split="test")
    assert value(rows, "seen_selectivity", layer=0) == pytest.approx(0, abs=0.02)
    assert value(rows, "seen_selectivity", layer=1) > 0.3
    assert rows.query("metric == 'accuracy'")["n"].tolist() == [250, 250]


def test_poolings_differ_by_their_own_best_scores(studied):
    where = {"store": studied, "model": "bert", "language": "eng"}
    rows, best = api.results("pooling", **where), api.results("pos", by="accuracy", pooling=["first", "mean"], **where)
    difference = value(best, "accuracy", pooling="mean") - value(best, "accuracy", pooling="first")
    assert value(rows, "accuracy_difference") == pytest.approx(difference)


def test_a_probe_that_has_found_no_entity_yet_trains_on(tmp_path, analyse):
    tags = (["O"] * 19 + ["B-PER"]) * 4
    vectors = [[[tag != "O", 0] for tag in tags]]
    for split in ("train", "dev", "test"):
        plant(tmp_path / "features", words_table(["a"] * 80, ner=tags), vectors, split=split)
    slow = {"kind": "linear", "patience": 1, "scaling": "none", "learning_rate_init": 0.02}
    assert value(analyse(tasks=["ner"], probe=slow, seeds=3)["ner"], "recall") > 0.6


@pytest.mark.slow
def test_noise_does_not_compress_uneven_labels(tmp_path):
    random = np.random.default_rng(0)
    for split, size in SIZES.items():
        tags = random.choice(["NOUN", "VERB", "ADJ", "ADP"], size, p=[0.91, 0.03, 0.03, 0.03])
        plant(tmp_path / "features", words_table(tags, pos=tags), random.normal(size=(1, size, 16)), split=split)
    rows = api.analyse(tasks="mdl", seeds=2, workers=0)["mdl"]
    assert 0.93 < value(rows, "compression") < 1.01
    assert value(rows, "uniform_compression") > 2.5
