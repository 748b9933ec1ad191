import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nervaluate.utils import collect_named_entities

from probestore.core.tasks import metrics
from probestore.core.tasks.entity_tags import entities
from probestore.core.tasks.estimates import RESAMPLES


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER B-PER O B-LOC B-ORG I-ORG",
        "I-PER I-PER B-PER O I-LOC I-ORG I-ORG",
        "B-PER E-PER S-PER O S-LOC B-ORG E-ORG",
        "B-PER L-PER U-PER O U-LOC B-ORG L-ORG",
    ],
)
def test_every_scheme_reads_to_the_same_entities(tags):
    assert entities(tags.split(), [0] * 7) == [(0, 2, "PER"), (2, 3, "PER"), (4, 5, "LOC"), (5, 7, "ORG")]


def test_no_entity_crosses_a_sentence():
    assert entities(["B-PER", "I-PER"], [0, 1]) == [(0, 1, "PER"), (1, 2, "PER")]


@given(st.lists(st.sampled_from(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]), min_size=1, max_size=20))
def test_entities_agree_with_nervaluate(tags):
    theirs = [(entity["start"], entity["end"] + 1, entity["label"]) for entity in collect_named_entities(tags)]
    assert entities(tags, [0] * len(tags)) == theirs


def test_holm_by_hand():
    assert metrics.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.slow
def test_intervals_cover_a_known_truth():
    """Words of one sentence share its difficulty, and the two systems share it too."""
    random, sentences, covered = np.random.default_rng(0), 150, []
    for _ in range(1000):
        clusters = np.repeat(np.arange(sentences), random.integers(3, 30, sentences))
        ease = random.beta(8, 2, sentences)[clusters]
        task, control = (random.random((3, len(clusters))) < ease * skill for skill in (1, 0.75))
        accuracy = metrics.share(clusters, task)
        # Each entity is found with the sentence's ease, and one word in twenty is a false alarm.
        gold = random.random(len(clusters)) < 0.2
        found = np.where(gold, task, random.random(task.shape) < 0.05)
        truths = [
            (accuracy, 0.8),
            (accuracy - metrics.share(clusters, control), 0.2),
            (metrics.f1(clusters, gold, found, found & gold), 2 * 0.16 / (0.2 + 0.16 + 0.04)),
        ]
        covered.append([estimate.interval[0] <= truth <= estimate.interval[1] for estimate, truth in truths])
    rates = np.mean(covered, 0)
    print("Coverage of accuracy, selectivity and F1:", rates)
    assert ((rates >= 0.92) & (rates <= 0.98)).all()


def test_a_paired_difference_of_equals_is_exactly_zero():
    hits = np.random.default_rng(0).random(200) < 0.5
    difference = metrics.share(np.arange(200) // 4, hits) - metrics.share(np.arange(200) // 4, hits)
    assert (difference.interval, difference.p_value) == ((0, 0), 1)


@pytest.mark.parametrize("sentences", [700, 17_000])
def test_the_resamples_are_those_that_stored_results_were_drawn_with(sentences):
    """Or an old result could not be compared in pairs with a new one."""
    hits, step = np.random.default_rng(1).integers(2, size=sentences), 8_000_000 // sentences
    starts = range(0, RESAMPLES, step)
    picks = [np.random.default_rng(at).integers(sentences, size=(min(step, 2000 - at), sentences)) for at in starts]
    expected = np.concatenate([hits[own].mean(1) for own in picks])
    np.testing.assert_allclose(metrics.share(np.arange(sentences), hits).draws, expected, rtol=1e-12)
