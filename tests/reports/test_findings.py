"""The report's first sentences, on made-up results where the truth is known."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fact_checking import check_findings
from made import plant, plant_layers, put_in_series, report_of, words_table

import probestore
from probestore import api
from probestore.analysis import Needs
from probestore.analysis.comparison.findings_tests import compare_all_models
from probestore.api.store import open_repository
from probestore.core.tasks import metrics
from probestore.reports.findings.leaderboards import build_leaderboards
from probestore.reports.findings.rankings import SIGNIFICANCE_LEVEL
from probestore.reports.findings.series_sentences import describe_series
from probestore.reports.narrowing import NarrowedRepository, ReportFilter
from probestore.reports.task_results import read_all_results

ROOT = Path("features")
QUICK = {"tasks": "pos", "seeds": 3, "workers": 0, "probe": {"max_epochs": 3, "learning_rate_init": 0.05}}


@cache
def report():
    """The store's report, which a test reads only after its last analysis."""
    return report_of(ROOT)


@pytest.fixture(autouse=True)
def _a_report_of_its_own():
    report.cache_clear()


def said():
    """The first finding, once each of its sentences is checked, and its framed tiles."""
    (sentences,) = check_findings(ROOT, report()).values()
    (answer,) = report().sections[0].answers
    tiles = drawn(answer, "grid")
    return " ".join(sentences), [(tile["model"], tile["place"]) for tile in tiles if tile["leads"]]


def drawn(answer, kind):
    """The data of an answer's chart of one kind, or [] if it has none."""
    charts = [panel.chart().to_dict(validate=True) for panel in answer.panels if panel.file_suffix == kind]
    return [row for chart in charts for rows in chart["datasets"].values() for row in rows]


def model_tests():
    return report().data["comparisons"].query("test == 'models'")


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
    tests = model_tests()
    assert len(tests) == 3
    assert pair["p"] <= tests.query("model == 'strong'")["p_holm"].max() <= p < SIGNIFICANCE_LEVEL


def test_a_tie_has_no_winner_even_above_a_clear_loser():
    for seed, (model, noise) in enumerate({"one": 0.6, "other": 0.6, "weak": 1.2}.items()):
        plant_layers(ROOT, [noise], model, train=400, seed=seed)
    api.analyse(**QUICK)
    text, framed = said()
    assert re.match(r"(one|other) scores best in Swahili, but cannot be told apart from (one|other)\.", text)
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
def test_a_lone_model_meets_its_baselines_in_words_and_curves():
    plant_layers(ROOT, [3.0, 0.2, 1.0], train=400)
    plant_layers(ROOT, [1000.0] * 3, train=400, language="xho")
    api.analyse(**QUICK)
    text, _ = said()
    assert re.match(r"For m in Swahili, \S+% of tags are right at layer 1; the control gets \S+%", text)
    assert re.search(r"For m in isiXhosa, the score is (no|not clearly) better than .+ Every other score .*beats", text)

    (answer,) = report().sections[0].answers
    points = pd.DataFrame(drawn(answer, "layers"))
    swahili = points[points["panel"].str.startswith("Swahili")]
    on_test = api.results("pos", language="swa", split="test")
    for measure, metric in {"Accuracy": "accuracy", "The control": "control_accuracy"}.items():
        expected = on_test.loc[on_test["metric"] == metric, "value"].tolist()
        assert swahili.loc[swahili["measure"] == measure, "value"].tolist() == expected
    assert swahili.loc[swahili["ringed"].isin([True]), "layer"].tolist() == [1]
    # One model has no grid, so the key explains none.
    assert drawn(answer, "grid") == []
    assert re.fullmatch(r"A ring marks the layer that was best[^.]*\. Each [^.]*\. Bands [^.]*\.", answer.caption)

    glossary = " ".join(Path(probestore.__file__).with_name("docs").joinpath("glossary.md").read_text("utf-8").split())
    findings, section, _ = report().sections
    assert {"Probe", "Control"} <= set(answer.terms) - set(section.terms) - set(findings.terms)
    assert f"**Selectivity:** {section.terms['Selectivity']} - " in glossary
    assert "Twin" not in answer.terms | section.terms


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
    tests = model_tests()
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
    tests = model_tests()
    assert len(tests) == 6 * 6
    assert (tests["p"] < SIGNIFICANCE_LEVEL).any()
    text, framed = said()
    assert framed == []
    assert "leads in" not in text.replace("No model leads in", "")


def plant_hits(shares, model, language="swa"):
    """Plant a model whose layers have exactly these shares of `Hits` among 200 words."""
    signs = np.where(np.arange(200) < 200 * np.reshape(shares, (-1, 1)), 1.0, -1.0)
    plant(ROOT, words_table([f"w{n}" for n in range(200)]), signs[..., None], model=model, language=language)


def plant_series(shares_by_step, language="swa"):
    for step, shares in shares_by_step.items():
        plant_hits(shares, f"run/checkpoint-{step}", language)
    put_in_series(ROOT, {f"run/checkpoint-{step}": step for step in shares_by_step})


def test_a_tie_with_every_model_is_claimed_only_where_it_holds():
    for language in ("swa", "xho"):
        for model, share in {"a": 0.505, "b": 0.5, "c": 0.5}.items():
            plant_hits([share], model, language)
    plant_hits([0.1], "d", "xho")
    api.analyse(tasks=[Hits()], workers=0)
    assert "a scores best in isiXhosa, but cannot be told apart from b or c." in said()[0]


@pytest.mark.slow
def test_the_best_of_fifty_steps_is_named_whichever_it_is():
    steps = range(100, 5100, 100)
    plant_series({step: [0.4 if step == 4000 else 0.3] for step in steps})
    api.analyse(tasks=[Hits()], workers=0)
    assert "run peaks in Swahili at step 4,000: accuracy is 40.0%" in said()[0]

    # Storing fifty series would take minutes, so the other peaks are put into the rows that the report has read.
    repository = NarrowedRepository(open_repository(ROOT).freeze(), ReportFilter())
    (analysis,) = read_all_results(repository, shows_text=False)
    best = analysis.all_checkpoints.overall_best
    (board,) = build_leaderboards(best, analysis.declaration, repository, compare_all_models)
    for step in steps:
        peaked = replace(board, best=best.assign(value=best["value"].mask(best["step"] == step, 0.455)))
        assert describe_series(peaked)[0][0].startswith(f"run peaks in Swahili at step {step:,}: accuracy is 45.5%")


@pytest.mark.slow
def test_a_series_says_where_it_peaked_how_it_ended_and_which_layers_moved():
    # Step 20 is not among the four checkpoints that the other figures show.
    rising = {step: [0.5, 0.3, 0.3, 0.6] for step in range(0, 100, 10)} | {20: [0.5, 0.3, 0.3, 0.95]}
    plant_series(rising | {90: [0.3, 0.3, 0.6, 0.8]})
    # A Trainer's folder can also hold a model, which then has the series's name.
    plant_hits([0.2] * 4, "run")
    api.analyse(tasks=[Hits()], workers=0)
    text, framed = said()
    assert text.startswith("run (series) leads in Swahili, by 75.0 points over run (")
    assert framed == [("run (series)", "Swahili")]
    assert "run (series) peaks in Swahili at step 20: accuracy is 95.0% at layer 3." in text
    assert "step 90 (80.0%), beats its first, step 0 (60.0%)" in text
    assert "rose at layers 2–3, and most at layer 2, by 30.0 points." in text
    assert "fell at layer 0, by 20.0 points." in text
    # The best step was picked on test, so every pair that could have been picked counts.
    (test,) = model_tests().itertuples()
    assert test.p_holm == pytest.approx(test.p * 11 * 10 / 2, rel=1e-6, abs=0)
    (answer,) = report().sections[0].answers
    assert [point["x"] for point in drawn(answer, "steps") if point["ringed"]] == [20]


@pytest.mark.slow
def test_a_series_in_many_languages_is_summed_up_from_them_all():
    for language, last in {"swa": 0.9, "xho": 0.1, "zul": 0.505}.items():
        plant_series({0: [0.5, 0.5], 10: [0.6, 0.6], 20: [0.5, last]}, language)
    api.analyse(tasks=[Hits()], workers=0)
    assert said()[0].startswith(
        "run peaks between steps 10 and 20 in Swahili, isiXhosa and isiZulu. Its last checkpoint beats its first "
        "in Swahili. Its last checkpoint is worse than its first in isiXhosa. Its last checkpoint cannot be told apart "
        "from its first in isiZulu."
    )


@pytest.mark.slow
def test_a_series_that_learns_nothing_moves_no_layer_though_some_differ_by_chance():
    random, table = np.random.default_rng(0), words_table([f"w{n}" for n in range(200)])
    steps = {"run/checkpoint-0": 0, "run/checkpoint-10": 10}
    for model in steps:
        plant(ROOT, table, random.normal(size=(30, 200, 1)), model=model)
    put_in_series(ROOT, steps)
    api.analyse(tasks=[Hits()], workers=0)
    assert report().data["comparisons"].query("test == 'layers'")["p"].min() < SIGNIFICANCE_LEVEL
    assert "cannot be told apart from its first" in said()[0]
    assert "no layer's score changed clearly" in said()[0]


@pytest.mark.slow
def test_a_learning_curve_on_any_checkpoint_is_shown():
    steps = {f"run/checkpoint-{step}": step for step in range(7)}
    for model in steps:
        plant_layers(ROOT, [0.5], model, train=100)
    put_in_series(ROOT, steps)
    api.analyse(**QUICK | {"seeds": 1, "probe": "ridge"})
    api.analyse(**QUICK | {"seeds": 1, "probe": "ridge"}, model="run/checkpoint-1", train_sentences=[10])
    (table,) = (block.panels[0].table for block in report().sections[1].blocks if block.title == "Every size of train")
    assert table[["Model", "Train sentences"]].to_numpy().tolist() == [
        ["run/checkpoint-1", "10"],
        ["run/checkpoint-1", "All"],
    ]


def test_every_sentence_on_real_models_is_true(studied):
    assert set(check_findings(studied)) >= {"pos", "ner", "topic", "language", "retrieval"}
