"""What is done for speed gives what the plain way gives."""

import gc
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from made import SIZES, plant, plant_layers, plant_tags, value
from sklearn.neural_network import MLPClassifier

from probestore import api
from probestore.analysis.inputs import transfer_target
from probestore.analysis.methods import Probe, epochs, train_probe
from probestore.analysis.supervised.trainer import Trainer
from probestore.store.results.result import Result
from probestore.store.vectors import arrays

ROOT = Path("features")


@pytest.mark.parametrize("settings", [{}, {"shuffle": False}, {"solver": "sgd", "batch_size": "auto"}])
def test_the_mlp_gets_the_same_weights_however_many_rows_are_shuffled_at_once(monkeypatch, settings):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=600)
    vectors = (np.eye(10)[labels] + random.normal(size=(600, 10))).astype(np.float32)
    probe, weights = Probe(scaling="none", max_epochs=3, parameters=settings), []
    for bytes_at_once in (1, 9000, 10**9):
        monkeypatch.setattr(epochs, "_BYTES_SHUFFLED_AT_ONCE", bytes_at_once)
        trained = train_probe(vectors[:201], labels[:201], vectors[201:], labels[201:], probe=probe, seed=4)
        assert type(trained.classifier) is MLPClassifier
        weights.append(trained.classifier.coefs_[0])
    assert all(np.array_equal(own, weights[0]) for own in weights)


@pytest.mark.slow
def test_workers_that_share_out_a_layers_seeds_give_what_one_process_gives():
    plant_layers(ROOT, [1, 0.5, 2], train=300)
    found = []
    for workers in (0, 2):
        api.analyse(tasks="pos", probe={"max_epochs": 3}, workers=workers, force=True)
        found.append(api.results("pos"))
    assert found[0].equals(found[1])


@pytest.mark.slow
def test_transfer_reads_a_target_once_for_all_sources_and_scores_as_if_it_read_it_each_time(monkeypatch):
    asked = ["swa", "xho", "ibo"]
    for shift, language in enumerate(["amh", *asked]):
        plant_tags(ROOT, language=language, noise=0.5, shift=shift)
    reads, read_layer, found = [], arrays.read_layer, []
    monkeypatch.setattr(arrays, "read_layer", lambda *given: reads.append(1) or read_layer(*given))
    room_for_three = 3 * (SIZES["dev"] + SIZES["test"]) * 450
    for room in (0, room_for_three):
        monkeypatch.setattr(transfer_target, "_MOST_BYTES_KEPT", room)
        reads.clear()
        api.analyse(tasks="transfer", languages=asked, probe={"max_epochs": 2}, seeds=1, workers=0, force=True)
        found.append(api.results("transfer"))
    assert found[0].equals(found[1])
    # Each layer, language and split, as a source and as a target; and the start of dev and test, for their warnings.
    assert len(reads) == 2 * 3 * (3 * 2 + 2)


def test_an_interrupted_transfer_lets_go_of_its_targets(monkeypatch):
    for language in ("swa", "xho"):
        plant_tags(ROOT, language=language)
    monkeypatch.setattr(Result, "write", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        api.analyse(tasks="transfer", probe="ridge", workers=0)
    gc.collect()
    assert not [own for own in gc.get_objects() if type(own) is transfer_target.Target]


@pytest.mark.slow
@pytest.mark.parametrize("differ", [True, False])
def test_a_large_group_of_languages_is_told_apart_only_if_they_differ(differ):
    random, count = np.random.default_rng(0), 40
    for number in range(count):
        letters = [chr(0x4E00 + 3 * number * differ + own) for own in range(3)]
        texts = ["".join(random.choice(letters if differ else list("abcdefgh"), 200)) for _ in range(10)]
        table = pd.DataFrame({"sentence": range(10), "text": texts, "id": list("abcdefghij")})
        vectors = differ * np.eye(count)[number] + 0.02 * random.normal(size=(1, 10, count))
        plant(ROOT, table, vectors, language=f"language-{number}", unit="sentence")
    api.analyse(tasks="language", umap_layers="none", seeds=2, workers=0)
    rows = api.results("language")
    expected = 1 if differ else value(rows, "chance_f1")
    assert [value(rows, "f1"), value(rows, "ngram_f1")] == pytest.approx([expected] * 2, abs=0.05)
    assert "truncated SVD" in api.report().read_text("utf-8")


def test_an_interrupted_cross_validation_keeps_the_seeds_that_it_finished(monkeypatch):
    plant_layers(ROOT, [1], train=300)
    fits, fit = [], Trainer.fit

    def counted(*arguments):
        fits.append(1)
        if len(fits) == 7:  # The first seed has a task and a control in each of three folds.
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(Trainer, "fit", counted)
    settings = {"tasks": "pos", "probe": {"max_epochs": 1}, "folds": 3, "seeds": 2, "workers": 0}
    with pytest.raises(KeyboardInterrupt):
        api.analyse(**settings)
    api.analyse(**settings)
    assert len(fits) == 7 + 6
