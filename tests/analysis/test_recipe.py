"""The default probe learns from little data."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from probestore.analysis.methods import train_probe
from probestore.analysis.methods.estimators import ProbeRegressor


def accuracies(probe, width, distance, shares=(1, 1, 1), train=42, dev=6):
    """Of the probe and of a standardised logistic regression, as means over several samples."""
    found = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        labels = random.choice(len(shares), train + dev + 300, p=np.divide(shares, sum(shares)))
        centres = distance * np.linalg.qr(random.normal(size=(width, len(shares))))[0].T
        vectors = (centres[labels] + random.normal(size=(len(labels), width))) * random.lognormal(size=width)
        parts = [np.split(own, [train, train + dev]) for own in (vectors, labels)]
        (known, held, new), (known_labels, held_labels, new_labels) = parts
        ours = train_probe(known, known_labels, held, held_labels, probe=probe, seed=seed)
        plain = make_pipeline(StandardScaler(), LogisticRegression()).fit(known, known_labels)
        found.append([np.mean(model.predict(new) == new_labels) for model in (ours, plain)])
    return np.mean(found, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("probe", ["mlp", "linear"])
@pytest.mark.parametrize(("width", "distance"), [(8, 6), (64, 6), (768, 12)])
def test_a_few_dozen_well_separated_items_are_learnt(probe, width, distance):
    ours, _ = accuracies(probe, width, distance)
    assert ours >= 0.97


@pytest.mark.slow
@pytest.mark.parametrize("probe", ["mlp", "linear"])
@pytest.mark.parametrize(("width", "shares"), [(256, (1, 1, 1)), (16, (17, 2, 1))])
def test_it_is_about_as_good_as_a_logistic_regression_on_a_weak_signal(probe, width, shares):
    ours, plain = accuracies(probe, width, 3, shares, train=150, dev=30)
    assert ours > plain - 0.02


def test_a_regression_on_noise_stays_near_the_mean():
    random = np.random.default_rng(0)
    vectors, numbers = random.normal(size=(900, 64)), random.normal(size=900)
    assert ProbeRegressor().fit(vectors[:400], numbers[:400]).score(vectors[400:], numbers[400:]) > -0.1


def test_a_tiny_dev_that_is_all_wrong_ends_training_soon():
    vectors = np.random.default_rng(0).normal(size=(21, 4))
    trained = train_probe(vectors[:20], ["a", "b"] * 10, vectors[20:], ["c"])
    assert trained.converged and trained.epochs <= 20
