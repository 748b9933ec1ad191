"""CKA, against the estimator as Song et al. write it, and on vectors whose similarity is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import invoke, plant, put_in_series, sections_of, stamps, value, words_table
from scipy.stats import ortho_group
from small import corpus, extract

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.methods.cka import LayerComparer

ROOT = Path("features")


def hsic(one, other):
    n = len(one)
    ours, theirs = (x @ x.T - np.diag((x**2).sum(1)) for x in (one, other))
    across = ours.sum(0) @ theirs.sum(0)
    return (np.sum(ours * theirs) + ours.sum() * theirs.sum() / (n - 1) / (n - 2) - 2 * across / (n - 2)) / n / (n - 3)


def expected(one, other, standardise=False):
    """For the vectors as a store keeps them."""
    one, other = (np.asarray(x).astype(np.float16).astype(float) for x in (one, other))
    if standardise:
        one, other = ((x - x.mean(0)) / np.where(x.std(0), x.std(0), 1) for x in (one, other))
    return hsic(one, other) / np.sqrt(hsic(one, one) * hsic(other, other))


def planted(**models):
    for model, vectors in models.items():
        plant(ROOT, words_table([f"w{row}" for row in range(np.shape(vectors)[1])]), vectors, model=model)


def similarity(models=None, **given):
    api.analyse(tasks="similarity", models=models, workers=0, **given)
    return api.results("similarity")


def pairs(rows):
    return set(rows.loc[rows["between"] == "models", ["model", "other_model"]].itertuples(index=False))


@pytest.mark.slow
def test_it_equals_the_estimator_for_every_pair_of_layers():
    random = np.random.default_rng(0)
    shared = random.normal(size=(1100, 6))
    a, b = (
        shared @ random.normal(size=(n, 6, d)) + 2 * random.normal(size=(n, 1100, d)) for n, d in [(2, 12), (3, 20)]
    )
    a[:, :, 0], a[:, :, 1] = 40 * a[:, :, 0] + 500, 3  # A huge dimension, and a constant one.
    b[1, 7] *= 3000  # A decoder's first token can be like this.
    table = words_table([f"w{row}" for row in range(1100)], words_a_sentence=7)
    plant(ROOT, table, a, model="a", empty=[3, 1050])
    plant(ROOT, table, b, model="b", empty=[4], block_rows=512)
    rows = similarity(["a", "b"])
    sides = {"a": a, "b": b}
    empty = {("a", "b"): [3, 4, 1050], ("a", "a"): [3, 1050], ("b", "b"): [4]}
    assert len(rows) == 2 * (6 + 4 + 9)
    for row in rows.itertuples():
        gone = empty[row.model, row.other_model]
        both = (np.delete(x, gone, 0) for x in (sides[row.model][row.layer], sides[row.other_model][row.other_layer]))
        assert row.value == pytest.approx(expected(*both, standardise=row.metric != "cka"), abs=1e-6)
        assert row.low <= row.value <= row.high
        assert row.n == 1100 - len(gone)
    best = api.results("similarity", best=True, metric="cka")[["model", "other_model", "layer", "other_layer"]]
    assert best.to_numpy().tolist() == [["a", "b", 1, 2], ["a", "a", 1, 0], ["b", "b", 2, 1]]


def test_it_is_one_under_rotation_and_scaling_and_near_zero_for_noise_with_few_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 1, 100, 400))
    planted(
        x=x,
        turned=7 * x @ ortho_group.rvs(400, random_state=0) + 3,
        stretched=x * np.geomspace(0.01, 100, 400),
        noise=noise,
    )
    rows = similarity(["x", "turned", "stretched", "noise"]).query("model == 'x'")
    assert value(rows, "cka", other_model="turned") == pytest.approx(1, abs=1e-4)
    assert value(rows, "standardised_cka", other_model="stretched") == pytest.approx(1, abs=1e-4)
    assert value(rows, "cka", other_model="stretched") < 0.5
    unrelated = rows[rows["other_model"] == "noise"]
    assert (unrelated["value"].abs() < 0.04).all()  # The biased estimator gives 0.8.
    assert ((unrelated["low"] < 0) & (unrelated["high"] > 0)).all()


@pytest.mark.parametrize("shared", [0, 0.5, 0.9])
def test_intervals_hold_the_truth_where_a_sentence_s_words_are_alike(shared):
    """With y = √s·x + √(1−s)·noise and like dimensions, CKA is s."""
    random, sentences, held, widths, values = np.random.default_rng(1), np.repeat(np.arange(150), 4), [], [], []
    for _ in range(150):
        x, noise = random.normal(size=(2, 600, 5)) + 0.7 * random.normal(size=(2, 150, 5))[:, sentences]
        y = np.sqrt(shared) * x + np.sqrt(1 - shared) * noise
        found, _ = LayerComparer(lambda key, _, both=(x, y): both[key], [sentences]).cka(0, 1)
        held.append(found.low <= shared <= found.high)
        widths.append(found.high - found.low)
        values.append(found.value)
    assert np.mean(held) >= 0.9
    assert np.mean(widths) < (1.3 if shared else 2.5) * 2 * 1.96 * np.std(values)


def test_relatives_are_compared_by_default_and_others_only_when_named():
    vectors = np.random.default_rng(0).normal(size=(6, 1, 40, 4))
    planted(**dict(zip(["r1", "r2", "r10", "base", "other", "s2"], vectors, strict=True)))
    put_in_series(ROOT, {"r1": 1, "r2": 2, "r10": 10}, base="base")
    put_in_series(ROOT, {"s2": 2}, "s")
    relatives = {("r2", "r1"), ("r10", "r1"), ("r1", "base"), ("r2", "base"), ("r10", "base")}
    assert pairs(api.analyse(workers=0)["similarity"]) == relatives
    assert pairs(similarity(["other", "run"])) - relatives == {("r1", "other"), ("r2", "other"), ("r10", "other")}


def test_translations_meet_by_id_whatever_their_order():
    random = np.random.default_rng(0)
    english = random.normal(size=(2, 1200, 8))
    order = random.permutation(1200)[:1100]
    swahili = english[:, order] + random.normal(size=(2, 1100, 8)) * [[[9]], [[0.5]]]
    for language, ids, vectors, empty in [("eng", range(1200), english, [int(order[0])]), ("swa", order, swahili, [5])]:
        table = pd.DataFrame({"sentence": range(len(ids)), "text": "t", "id": [f"id{n}" for n in ids]})
        plant(ROOT, table, vectors, language=language, unit="sentence", empty=empty)
    rows = similarity(languages="swa").query("between == 'translations'")
    assert set(zip(rows["language"], rows["other_language"], rows["layer"] - rows["other_layer"], strict=True)) == {
        ("swa", "eng", 0)
    }
    for layer in (0, 1):
        both = (np.delete(x, [0, 5], 0) for x in (swahili[layer], english[layer, order]))
        assert value(rows, "cka", layer=layer) == pytest.approx(expected(*both), abs=1e-6)
    with pytest.raises(ProbestoreError, match="pivot French is not stored"):
        similarity(pivot="fra")


def test_a_layer_with_no_spread_has_no_score_and_says_so():
    planted(m=[np.ones((20, 4)), np.random.default_rng(0).normal(size=(20, 4))])
    rows = similarity()
    assert rows["value"].notna().tolist() == ((rows["layer"] == 1) & (rows["other_layer"] == 1)).tolist()
    assert rows["warning"].str.contains("no CKA").tolist() == rows["value"].isna().tolist()


def test_a_narrower_run_hides_nothing():
    planted(m=np.random.default_rng(0).normal(size=(3, 20, 4)))
    whole, before = similarity(), stamps(ROOT)
    pd.testing.assert_frame_equal(similarity(layers=1), whole)
    assert stamps(ROOT) == before


@pytest.mark.slow
def test_models_with_other_tokenizers_meet_on_words_above_the_twin(tiny):
    extract([tiny("bert"), tiny("gpt2")], corpus("data", languages=["swa"]), twin=True, poolings="last")
    rows = similarity(["bert", "gpt2"]).query("between == 'models' and layer == 2 and other_layer == 2")
    twin = next(name for name in api.info()["model"] if name.startswith("untrained-gpt2"))
    bert, *others = (probestore.open_store().words(model=name, split="test")[2] for name in ("bert", "gpt2", twin))
    for metric, other in zip(["cka", "untrained_cka"], others, strict=True):
        assert value(rows, metric) == pytest.approx(expected(bert, other), abs=1e-6)


def test_a_layer_s_counterpart_is_at_its_depth_whichever_layers_are_named():
    vectors = np.random.default_rng(0).normal(size=(5, 20, 4))
    planted(shallow=vectors[::2], deep=vectors)
    best = api.analyse(tasks="similarity", models=["shallow", "deep"], layers=2, workers=0)["similarity"]
    rows = best.query("metric == 'cka'")[["model", "other_model", "other_layer"]]
    assert rows.to_numpy().tolist() == [["shallow", "deep", 4], ["deep", "deep", 1], ["shallow", "shallow", 1]]
    assert "deep" in invoke("results", "--task", "similarity", "--best", "--where", "between=models")


@pytest.mark.slow
def test_two_series_at_equal_steps_make_one_curve():
    planted(
        **dict(
            zip(["a1", "a2", "a3", "b1", "b2", "b3"], np.random.default_rng(0).normal(size=(6, 1, 20, 4)), strict=True)
        )
    )
    for series in "ab":
        put_in_series(ROOT, {f"{series}{step}": step for step in (1, 2, 3)}, series)
    assert pairs(similarity(["a", "b"])) >= {("a1", "b1"), ("a2", "b2"), ("a3", "b3")}
    section = sections_of(ROOT)[-2]
    drawn = {}
    for panel in section.blocks[0].panels:
        (points,) = panel.chart().to_dict()["datasets"].values()
        drawn[panel.options["Other model"]] = [(point["model"], point["x"]) for point in points]
    assert drawn["b, at the same step"] == [("a", 1), ("a", 2), ("a", 3)]
    assert drawn["Its own step 1"] == [("a", 2), ("a", 3), ("b", 2), ("b", 3)]
