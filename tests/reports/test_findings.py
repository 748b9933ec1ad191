"""The report's first sentences, on made-up results where the truth is known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import plant, plant_layers, sections_of, words_table

import probestore
from probestore import api
from probestore.analysis import Needs
from probestore.core.tasks import metrics
from probestore.reports.findings.rankings import SIGNIFICANCE_LEVEL

ROOT = Path("features")
QUICK = {"tasks": "pos", "seeds": 3, "workers": 0, "probe": {"max_epochs": 3, "learning_rate_init": 0.05}}


def said():
    findings = sections_of(ROOT)[0]
    (statement,) = findings.statements
    (tiles,) = findings.lead.panels[0].chart().to_dict()["datasets"].values()
    return statement.text, [(tile["model"], tile["place"]) for tile in tiles if tile["leads"]]


@pytest.mark.slow
def test_a_clear_winner_is_named_with_its_lead_and_how_sure_that_is():
    for seed, (model, noise) in enumerate({"weak": 2.0, "strong": 0.2, "middling": 0.8}.items()):
        plant_layers(ROOT, [noise], model, train=400, seed=seed)
    api.analyse(**QUICK)
    text, framed = said()
    pair = api.compare("pos", ["strong", "middling"], metric="accuracy").iloc[0]
    lead = r"strong leads in Swahili, by (\S+) points over middling \(95% interval (\S+) to (\S+), p [<≤] (0.\d+)\)\."
    *numbers, p = map(float, re.match(lead, text).groups())
    assert numbers == pytest.approx((100 * pair[["difference", "low", "high"]]).tolist(), abs=0.051)
    assert framed == [("strong", "Swahili")]
    tests = pd.read_csv(api.report().parent / "data/comparisons.csv")
    assert len(tests) == 3
    assert pair["p"] <= tests.query("model == 'strong'")["p_holm"].max() <= p < SIGNIFICANCE_LEVEL


def test_a_tie_has_no_winner_even_above_a_clear_loser():
    for seed, (model, noise) in enumerate({"one": 0.6, "other": 0.6, "weak": 1.2}.items()):
        plant_layers(ROOT, [noise], model, train=400, seed=seed)
    api.analyse(**QUICK)
    text, framed = said()
    assert re.fullmatch(r"(one|other) scores best in Swahili, but cannot be told apart from (one|other)\.", text)
    assert framed == []


@pytest.mark.slow
def test_unequal_training_sets_rank_no_model_however_wide_the_gap():
    for model, (noise, train) in {"much": (0.2, 400), "little": (3.0, 50)}.items():
        plant_layers(ROOT, [noise], model, train=train)
    api.analyse(**QUICK)
    assert api.compare("pos", ["much", "little"], metric="selectivity")["p"].item() < 0.01
    text, framed = said()
    assert text.startswith(
        "The scores in Swahili do not rank the models, which differ in training sets (10 and 80 sentences)."
    )
    assert "lead" not in text
    assert framed == []


def test_a_model_that_was_probed_at_fewer_layers_is_not_said_to_lose():
    plant_layers(ROOT, [3.0, 0.2], "whole", train=200)
    plant_layers(ROOT, [3.0, 0.2], "part", train=200, seed=1)
    api.analyse(**QUICK, model="whole")
    api.analyse(**QUICK, model="part", layers=0)
    assert "do not rank the models, which differ in the layers that were analysed." in said()[0]


@pytest.mark.slow
def test_a_model_with_another_probe_is_neither_left_out_nor_ranked():
    for seed, (model, noise) in enumerate({"best": 0.1, "middling": 0.6, "weak": 3.0}.items()):
        plant_layers(ROOT, [noise], model, train=200, seed=seed)
    api.analyse(**QUICK, models=["middling", "weak"])
    api.analyse(**QUICK | {"probe": QUICK["probe"] | {"kind": "linear"}}, model="best")
    text, framed = said()
    assert "do not rank the models, which differ in probe." in text
    assert framed == []


def test_equal_scores_have_no_best_model():
    for model in ("one", "same"):
        plant_layers(ROOT, [0.5], model, train=200)
    api.analyse(**QUICK)
    assert said()[0].startswith("one shares the best score in Swahili, and cannot be told apart from same.")


@pytest.mark.slow
def test_a_lone_model_meets_its_baseline():
    plant_layers(ROOT, [0.2], train=400)
    plant_layers(ROOT, [1000.0], train=400, language="xho")
    api.analyse(**QUICK)
    text = said()[0]
    assert "Its accuracy is above the control accuracy in Swahili (p" in text
    assert "Its accuracy cannot be told apart from the control accuracy in isiXhosa." in text


class Hits(probestore.Analysis):
    """How often a layer's first value is above zero."""

    needs = Needs("word")

    def measure(self, layer, split):
        return {"accuracy": metrics.share(layer.items(split)["sentence"], layer.vectors(split)[:, 0] > 0)}


@pytest.mark.slow
def test_among_many_models_only_the_best_meets_the_others_and_every_pair_counts():
    random, table = np.random.default_rng(0), words_table([f"w{n}" for n in range(200)])
    for number in range(13):
        plant(ROOT, table, random.normal(1.0 * (number == 5), size=(1, 200, 2)), model=f"m{number}")
    api.analyse(tasks=[Hits()], workers=0)
    tests = pd.read_csv(api.report().parent / "data/comparisons.csv")
    assert tests["model"].tolist() == ["m5"] * 12
    assert tests["p_holm"].min() == pytest.approx(tests["p"].min() * 13 * 12 / 2, rel=1e-6, abs=0)
    assert said()[1] == [("m5", "Swahili")]


@pytest.mark.slow
def test_equal_models_have_no_leader_though_some_pairs_differ_by_chance():
    random, table = np.random.default_rng(0), words_table([f"w{n}" for n in range(200)])
    for language in ("swa", "xho", "zul", "hau", "yor", "ibo"):
        for model in "abcd":
            plant(ROOT, table, random.normal(size=(1, 200, 2)), model=model, language=language)
    api.analyse(tasks=[Hits()], workers=0)
    tests = pd.read_csv(api.report().parent / "data/comparisons.csv")
    assert len(tests) == 6 * 6
    assert (tests["p"] < SIGNIFICANCE_LEVEL).any()
    text, framed = said()
    assert framed == []
    assert "leads in" not in text.replace("No model leads in", "")
