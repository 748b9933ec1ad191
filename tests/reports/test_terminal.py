"""The terminal gives a task's answer in one table that fits, and names the command for more."""

import re
import shlex
from itertools import product
from pathlib import Path

import frames
import numpy as np
import pandas as pd
import pytest
from made import invoke, said

from probestore import api
from probestore.core.settings import registry
from probestore.declarations.score_warnings import CautionKind
from probestore.reports import terminal
from probestore.reports.terminal.answers import format_answer
from probestore.reports.terminal.printing import print_warnings
from probestore.reports.warning_groups import LocatedWarning

LONG_NAMES = ["distilbert-base-multilingual-cased", "SmolLM2-135M-Instruct-finetuned-on-news+chat"]
LANGUAGES = {"swa": "Swahili", "xho": "isiXhosa", "hau": "Hausa", "amh": "Amharic", "wol": "Wolof"}
METRICS = ["accuracy", "control_accuracy", "selectivity", "macro_f1", "lookup_accuracy"]


def made_scores(metrics=METRICS, **dimensions):
    """A random score for each combination of the dimensions' values."""
    rows = pd.DataFrame(product(*dimensions.values(), metrics), columns=[*dimensions, "metric"])
    values = np.random.default_rng(0).permutation(800)[: len(rows)] / 1000 + 0.1
    rows = rows.assign(value=values, low=values - 0.02, high=values + 0.03)
    return rows.assign(corpus="made", pooling="first", layer=7, split="test", warning="")


def answer(rows, task="pos"):
    return format_answer(rows.assign(task=task), registry.declarations()[task]).text


@pytest.fixture(params=[100, 80])
def width(request, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # Makes the output count as a terminal.
    monkeypatch.setenv("COLUMNS", str(request.param))
    return request.param


def assert_is_one_short_table(text, width):
    lines = text.splitlines()
    assert len(lines) <= 34 and max(map(len, lines)) <= width
    assert sum(set(line) == {"─"} for line in lines) == 1


def test_long_names_stay_whole_beside_the_score_its_layer_and_its_baselines(width):
    rows = made_scores(model=LONG_NAMES, language=["swa", "xho"])
    text = answer(rows)
    assert_is_one_short_table(text, width)
    for (model, language), scores in rows.groupby(["model", "language"]):
        value = scores.set_index("metric")["value"]
        interval = f"{value['accuracy']:.3f} [{value['accuracy'] - 0.02:.3f}, {value['accuracy'] + 0.03:.3f}]"
        above, line = re.search(rf"(?s)(.*\n)([^\n]*{re.escape(interval)}[^\n]*)", text).groups()
        assert max(LONG_NAMES, key=(above + line).rfind) == model
        assert {LANGUAGES[language], "7", f"{value['control_accuracy']:.3f}"} <= set(line.split())
        assert f"{value['lookup_accuracy']:.3f} lookup" in line


def test_many_models_and_languages_make_a_grid(width):
    rows = made_scores(model=[f"m{number}" for number in range(8)], language=LANGUAGES)
    text = answer(rows)
    assert_is_one_short_table(text, width)
    assert "interval" not in text and "Left out" not in text
    table = [line.split() for line in text.splitlines()]
    assert ["Model", "Layer", *LANGUAGES.values()] in table
    for model, scores in rows[rows["metric"] == "accuracy"].groupby("model"):
        assert [model, "7", *map("{:.3f}".format, scores["value"])] in table


@pytest.mark.parametrize("languages", [["swa"], ["swa", "xho", "hau"]])
@pytest.mark.parametrize(
    ("task", "metric", "best"), [("pos", "accuracy", "idxmax"), ("likelihood", "bits_per_byte", "idxmin")]
)
def test_a_cut_keeps_each_series_s_best_and_last_step_and_counts_the_rest(width, languages, task, metric, best):
    rows = made_scores([metric], series=["a", "b"], step=range(50), language=languages)
    rows["model"] = rows["series"] + "-" + rows["step"].astype(str)
    text = answer(rows, task)
    assert_is_one_short_table(text, width)
    shown = [row for row in rows.itertuples() if re.search(rf"(?m)^{row.model} .* {row.value:.3f}(?![,\]])", text)]
    assert f"Left out: {len(rows) - len(shown)} of {len(rows)} results" in text
    for _, curve in rows.groupby(["series", "language"]):
        assert {getattr(curve["value"], best)(), curve.index[-1]} <= {row.Index for row in shown}


def test_transfer_is_a_matrix_of_sources_by_targets(width):
    rows = made_scores(["accuracy"], of=["pos"], model=["m"], source=LANGUAGES, language=LANGUAGES)
    table = [line.split() for line in answer(rows, "transfer").splitlines()]
    for source, scores in rows.groupby("source"):
        assert [LANGUAGES[source], "7", *map("{:.3f}".format, scores["value"])] in table


def test_a_heading_promises_only_the_intervals_that_its_table_has(capsys):
    rows = made_scores(model=["m"], language=["swa"]).assign(task="pos")
    assert "95% intervals" in answer(rows)
    rows.loc[rows["metric"].isin(["accuracy", "selectivity"]), ["low", "high"]] = np.nan
    for form in ("table", "latex"):
        terminal.show_unstored(rows, form, everything=True)
    assert "95%" not in answer(rows) + capsys.readouterr().out.replace("\\", "")


def test_warnings_that_do_not_fit_are_counted_and_a_serious_one_is_not_among_them(caplog):
    kinds = [CautionKind(letter, letter * 150, weight="serious" if letter == "z" else "usual") for letter in "abcz"]
    print_warnings([LocatedWarning(kind, kind.wording) for kind in kinds], room=5)
    assert [message[:12] for message in caplog.messages] == ["z" * 12, "a" * 12, "Left out: 2 "]


def test_a_long_plan_is_summed_up_with_its_whole_total(capsys):
    plan = pd.DataFrame(product(range(50), LANGUAGES), columns=["model", "language"]).astype(str)
    plan = plan.assign(corpus="c", unit="word", poolings="first", layers="0-2", state="to do", split="test", rows=9)
    terminal.show_plan(plan.assign(bytes=10**6, device="cpu", device_bytes=1, host_bytes=1, temporary_bytes=0))
    printed = capsys.readouterr().out
    assert printed.count("\n") <= 40 and "Left out: 26 of 50 rows" in printed and "Disk needed: 250.0 MB" in printed


@pytest.mark.slow
def test_the_command_for_more_works_and_long_results_are_cut_only_in_the_terminal(monkeypatch):
    monkeypatch.setattr(terminal.queried_scores, "MAX_LINES", 18)  # So that a few layers are too many.
    store = Path("it's $(mine)")
    frame = frames.words(30)
    layers = np.random.default_rng(0).normal(size=(7, len(frame), 4))
    api.import_vectors("m", layers, data=frame, language="swa", store=store)
    printed = invoke("analyse", "--task", "pos", "--probe", "ridge", "--seeds", 1, "--workers", 0, "--store", store)
    assert_is_one_short_table(printed, 100)
    program, *more = shlex.split(printed.splitlines()[-1].removeprefix("More: "))
    everything = invoke(*more)
    rows = api.results("pos", store=store, metric="accuracy")
    assert program == "probestore" and len(rows) == 14
    assert all(f"{row.value:.3f} [{row.low:.3f}" in everything for row in rows.itertuples())

    asked = ["results", "--task", "pos", "--store", store]
    short = said(*asked)
    assert short.count("\n") <= 18 and printed.splitlines()[-2] in short and "--all" in short
    assert "--all" not in said(*asked, "--layer", 3)
    assert invoke(*asked, "--format", "csv", "--where", "metric=accuracy").count("\n") == 15
