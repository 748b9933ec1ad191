"""Intervals and p-values on simulated scores, whose truth is known. `pytest -s` prints the rates."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from probestore.analysis import ratio, share
from probestore.core.tasks.metrics import holm, macro_f1

TRIALS = 1000


def coverage(name, estimates, truth):
    rate = np.mean([low <= truth <= high for low, high in (estimate.interval for estimate in estimates)])
    print(f"{name}: {rate:.1%}")
    return rate


def system(random, ease, sentences, seeds=3, seed_sd=0.0):
    """The accuracy of a system whose seeds differ in skill."""
    skill = ease[sentences] + random.normal(0, seed_sd, (seeds, 1))
    return share(sentences, random.random(skill.shape) < skill)


@pytest.mark.slow
@pytest.mark.parametrize("seed_sd", [0.01, 0.03, 0.1])
def test_intervals_cover_the_seeds(seed_sd):
    random, sentences = np.random.default_rng(0), np.repeat(np.arange(100), 10)
    found = [system(random, random.uniform(0.35, 0.65, 100), sentences, 3, seed_sd) for _ in range(TRIALS)]
    assert 0.9 <= coverage(f"Seeds that differ by {seed_sd}", found, 0.5) <= 0.99


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "seed_sd"), [((3, 3), 0), ((3, 3), 0.02), ((3, 5), 0.02), ((10, 10), 0.05)])
def test_equally_good_systems_are_seldom_told_apart(seeds, seed_sd):
    random, sentences, found = np.random.default_rng(0), np.repeat(np.arange(100), 10), []
    for _ in range(TRIALS):
        ease = random.uniform(0.35, 0.65, 100)
        one, other = (system(random, ease, sentences, count, seed_sd) for count in seeds)
        found.append(one - other)
    assert coverage(f"No difference, {seeds} seeds that differ by {seed_sd}", found, 0) >= 0.92
    assert [gap.p_value < 0.05 for gap in found] == [not gap.interval[0] <= 0 <= gap.interval[1] for gap in found]


@pytest.mark.slow
@pytest.mark.parametrize(("prompts", "truth"), [(5, 0.5), (5, 0.9), (15, 0.97), (15, 0.1), (200, 0.995)])
def test_shares_near_the_ends_and_of_few_clusters_are_covered(prompts, truth):
    """Prompts differ so much that most either always or never succeed."""
    random, ids = np.random.default_rng(0), np.repeat(np.arange(prompts), 8)
    rates = random.beta(truth, 1 - truth, (TRIALS, prompts))
    found = [share(ids, random.random(len(ids)) < own[ids]) for own in rates]
    assert coverage(f"{prompts} prompts at {truth}", found, truth) >= 0.93
    assert all(0 <= estimate.interval[0] < estimate.interval[1] <= 1 for estimate in found)


@pytest.mark.parametrize("hits", [0, 1, 102, 204])
def test_independent_items_get_the_exact_binomial_interval(hits):
    exact = stats.binomtest(hits, 204).proportion_ci()
    assert share(np.arange(204), np.arange(204) < hits).interval == pytest.approx(tuple(exact), abs=0.002)


def test_two_seeds_that_score_other_items_get_at_least_one_degree_of_freedom():
    random, found = np.random.default_rng(0), []
    for _ in range(TRIALS):
        counts = random.poisson(1.5, (2, 25))
        found.append(ratio(random.normal(0, np.sqrt(counts)), counts))
    assert coverage("Two seeds with a mask each", found, 0) >= 0.93
    errors = [np.hypot(own.draws.std() * 25 / 24, own.seed_sd / 2**0.5) for own in found]
    arms = [own.interval[1] - own.value for own in found]
    assert max(np.divide(arms, errors)) < stats.t.ppf(0.975, 1)


def test_too_few_clusters_get_no_interval_and_no_p_value():
    ids = np.repeat(np.arange(3), 8)
    few = share(ids, ids > 0)
    assert few.value == pytest.approx(2 / 3)
    assert np.isnan([*few.interval, (few - share(ids, ids > 1)).p_value]).all()
    rare = share(np.arange(100), np.arange(100) % 2 == 0, among=np.arange(100) < 4)
    assert np.isnan(rare.interval).all()


def test_two_perfect_scores_are_not_known_to_be_equal():
    perfect = share(np.arange(30), np.ones(30, bool))
    low, high = (perfect - perfect).interval
    assert low < -0.03 and high > 0.03


def test_p_values_are_a_t_test_s_and_survive_a_correction_over_many_rows():
    values = np.random.default_rng(0).normal(0.3, 1, 100)
    assert np.log(ratio(values, 1).p_value) == pytest.approx(np.log(stats.ttest_1samp(values, 0).pvalue), rel=0.05)
    assert holm([ratio(values + 0.5, 1).p_value] * 1000).max() < 0.001
    assert holm([0.01, np.nan, 0.04]) == pytest.approx([0.02, np.nan, 0.04], nan_ok=True)


def test_macro_f1_is_scikit_learn_s_and_is_covered():
    random, shares, found = np.random.default_rng(0), np.array([0.7, 0.25, 0.05]), []
    for _ in range(300):
        gold = random.choice(3, 600, p=shares)
        predicted = np.where(random.random((2, 600)) < 0.8, gold, random.choice(3, (2, 600), p=shares))
        found.append(macro_f1(np.arange(600) // 4, gold, predicted, gold == predicted))
    assert found[-1].by_seed == pytest.approx([f1_score(gold, own, average="macro") for own in predicted])
    assert coverage("Macro-F1", found, np.mean(0.8 + 0.2 * shares)) >= 0.93


@pytest.mark.parametrize(
    ("shares", "recalls", "size"),
    [([0.95, 0.05], [1, 0.3], 60), ([0.5, 0.3, 0.1, 0.04, 0.03, 0.02, 0.01], [1, 0.9, 0.8, 0.4, 0.3, 0.2, 0.1], 100)],
)
def test_macro_f1_is_covered_where_a_class_has_a_few_items(shares, recalls, size):
    """A miss goes to the commonest class."""
    random, shares, recalls, found, gaps = np.random.default_rng(0), np.array(shares), np.array(recalls), [], []
    hits = shares * recalls
    predicted = hits + np.eye(len(shares))[0] * (1 - hits.sum())
    for _ in range(400):
        gold = random.choice(len(shares), size, p=shares)
        guesses = np.where(random.random((2, 1, size)) < recalls[gold], gold, 0)
        one, other = (macro_f1(np.arange(size), gold, own, own == gold) for own in guesses)
        found.append(one)
        gaps.append(one - other)
    assert coverage(f"Macro-F1 of {size} items", found, np.mean(2 * hits / (shares + predicted))) >= 0.9
    assert coverage("No difference in it", gaps, 0) >= 0.92


@pytest.mark.parametrize(("classes", "size"), [(2, 60), (4, 204), (7, 20)])
def test_a_perfect_macro_f1_is_no_more_in_doubt_than_one_with_errors(classes, size):
    gold, sentences = np.repeat(np.arange(classes), size), np.tile(np.arange(size), classes)
    lows = []
    for errors in range(4):
        predicted = gold[None].copy()
        predicted[0, :errors] = 1
        lows.append(macro_f1(sentences, gold, predicted, predicted == gold).interval[0])
    assert lows[0] >= max(lows) - 0.005
    assert lows[0] <= stats.binomtest(len(gold), len(gold)).proportion_ci().low


def test_four_disagreements_prove_nothing():
    """The exact sign test gives 0.125."""
    items = np.arange(200)
    assert (share(items, items >= 0) - share(items, items >= 4)).p_value > 0.05


@pytest.mark.parametrize("sizes", [[100] * 12, [170, 87, 213, 80, 273, 878, 55, 134, 162, 356, 121, 145]])
def test_a_dozen_documents_that_differ_are_covered_whether_even_or_not(sizes):
    random, documents = np.random.default_rng(0), np.repeat(np.arange(12), sizes)
    found = [share(documents, random.random(len(documents)) < random.beta(8, 2, 12)[documents]) for _ in range(TRIALS)]
    assert 0.93 <= coverage(f"Documents of {min(sizes)} to {max(sizes)} items", found, 0.8) <= 0.98


@pytest.mark.parametrize(("sentences", "truth"), [(30, 0.9), (100, 0.98)])
def test_the_interval_of_many_words_in_few_sentences_is_hardly_wider_than_it_must_be(sentences, truth):
    random, ids = np.random.default_rng(0), np.repeat(np.arange(sentences), 20)
    found = [share(ids, random.random(len(ids)) < truth) for _ in range(300)]
    assert coverage(f"{sentences} sentences of 20 words", found, truth) >= 0.93
    needed = 2 * 1.96 * np.sqrt(truth * (1 - truth) / len(ids))
    assert np.mean([np.ptp(own.interval) for own in found]) < 1.25 * needed
