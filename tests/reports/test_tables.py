"""Each number in a table for people, against the Python call's result for that row and column."""

import csv
import re
from itertools import pairwise

import pandas as pd
import pytest
from made import invoke

from probestore import api

LANGUAGES = {"eng": "English", "fra": "French", "swa": "Swahili"}
# Each task's columns and their metrics. The first leads: it has an interval, and fills the grids.
COLUMNS = {
    "pos": {
        "Selectivity": "selectivity",
        "Accuracy": "accuracy",
        "Control accuracy": "control_accuracy",
        "Gain": "gain",
        "Macro-F1": "macro_f1",
    },
    "ner": {"Gain": "gain", "F1": "f1", "Untrained twin's F1": "untrained_f1"},
    "topic": {"Accuracy": "accuracy", "BiLSTM accuracy": "bilstm_accuracy"},
    "language": {
        "F1": "f1",
        "AMI": "ami",
        "Probe accuracy": "probe_accuracy",
        "Character n-gram F1": "ngram_f1",
        "Chance F1": "chance_f1",
    },
    "retrieval": {
        "Accuracy": "accuracy",
        "MEXA": "mexa",
        "Accuracy, centred": "centred_accuracy",
        "MEXA, centred": "centred_mexa",
    },
}


def read_text(text):
    """The rows of a printed table. A cell is what stands under its heading, so an empty one keeps its place."""
    lines = text.splitlines()
    (rule,) = (at for at, line in enumerate(lines) if set(line.strip()) == {"─"})
    starts = [heading.start() for heading in re.finditer(r"\S+( \S+)*", lines[rule - 1])]
    del lines[rule]
    return records([line[start:stop] for start, stop in pairwise([*starts, None])] for line in lines[rule - 1 :])


def read_latex(text):
    lines = [line.removesuffix(r"\\") for line in text.splitlines() if line.endswith(r"\\")]
    return records(line.replace("{[}", "[").replace("{]}", "]").split("&") for line in lines)


def read_file(path):
    text = path.read_text("utf-8-sig")
    return read_latex(text) if path.suffix == ".tex" else records(csv.reader(text.splitlines()))


def records(lines):
    header, *rows = ([cell.strip() for cell in line] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def printed(form, *arguments):
    return {"table": read_text, "latex": read_latex}[form](invoke(*arguments, "--format", form))


def with_interval(row, value="value"):
    return f"{row[value]:.3f} [{row['low']:.3f}, {row['high']:.3f}]"


def scores(results, metric, keys):
    """A metric's rows, by what a table's `keys` columns should say of each."""
    rows = results[results["metric"] == metric]
    rows = rows.assign(language=rows["language"].replace(LANGUAGES), layer=rows["layer"].astype(str))
    found = {tuple(row[key.lower()] for key in keys): row for row in rows.to_dict("records")}
    assert len(found) == len(rows)
    return found


def column(table, heading, keys):
    """The cells under a heading that are not empty, by their row's `keys`."""
    found = {tuple(row[key] for key in keys): row[heading] for row in table}
    assert len(found) == len(table)
    return {place: cell for place, cell in found.items() if cell}


def assert_a_column_for_each_metric(table, results, task):
    keys = [key for key in ("Model", "Language", "Pooling", "Layer", "Split") if key in table[0]]
    assert "Layer" in keys
    for at, (heading, metric) in enumerate(COLUMNS[task].items()):
        shown, expected = column(table, heading, keys), scores(results, metric, keys)
        assert shown.keys() == expected.keys() != set(), heading
        for place, row in expected.items():
            wanted = with_interval(row) if at == 0 or "[" in shown[place] else f"{row['value']:.3f}"
            assert shown[place] == wanted, (heading, place)


def assert_a_column_for_each_language(table, best, task, against=()):
    """`against` names the two metrics that follow each score."""
    keys, expected = ["Model", "Pooling", "Language"], {}
    for place, row in scores(best, next(iter(COLUMNS[task].values())), keys).items():
        terms = " against ".join(f"{scores(best, metric, keys)[place]['value']:.3f}" for metric in against)
        expected[place] = f"{with_interval(row)} layer {row['layer']}" + (f": {terms}" if terms else "")
    shown = {
        (*place, language): cell
        for language in table[0].keys() - keys
        for place, cell in column(table, language, keys[:2]).items()
    }
    assert len(expected) > 1
    assert {place: shown.get(place) for place in expected} == expected
    assert shown.keys() <= {place for metric in COLUMNS[task].values() for place in scores(best, metric, keys)}


def assert_a_column_for_each_model(table, best):
    shown = {(row["Pooling"], model): row[model] for row in table for model in ("albert", "bert")}
    assert len(table) == 2
    assert shown == {place: with_interval(row) for place, row in scores(best, "f1", ["Pooling", "Model"]).items()}


@pytest.mark.parametrize("form", ["table", "latex"])
@pytest.mark.parametrize("task", COLUMNS)
def test_every_layer_s_scores_stand_in_their_row_and_column(task, form, studied):
    table = printed(form, "results", "--task", task, "--store", studied)
    assert_a_column_for_each_metric(table, api.results(task, store=studied), task)


@pytest.mark.parametrize("task", ["pos", "ner", "topic", "retrieval"])
def test_the_best_layers_are_printed_by_metric_and_typeset_by_language(task, studied):
    asked, best = ["results", "--task", task, "--store", studied, "--best"], api.results(task, store=studied, best=True)
    assert_a_column_for_each_metric(printed("table", *asked), best, task)
    assert_a_column_for_each_language(printed("latex", *asked), best, task)


@pytest.mark.parametrize("form", ["table", "latex"])
def test_the_last_layer_s_clustering_has_a_column_for_each_model(form, studied):
    table = printed(form, "results", "--task", "language", "--store", studied, "--best")
    assert_a_column_for_each_model(table, api.results("language", store=studied, best=True))


@pytest.mark.parametrize("form", ["table", "latex"])
@pytest.mark.parametrize("task", ["pos", "ner"])
def test_a_comparison_shows_each_difference_with_its_layers_and_corrected_p(task, form, studied):
    table = printed(form, "compare", "--task", task, "--model", "bert", "--model", "albert", "--store", studied)
    headings = {metric: heading for heading, metric in COLUMNS[task].items()}
    assert table == [
        {
            "Model": "bert",
            "Other model": "albert",
            "Language": LANGUAGES[row["language"]],
            "Metric": headings[row["metric"]],
            "Layers": f"{row['layer']}, {row['other_layer']}",
            "Train sentences": "90, 90",
            "Seeds": "2, 2",
            "Scores": f"{row['score']:.3f}, {row['other_score']:.3f}",
            "Difference": with_interval(row, "difference"),
            "p (Holm)": f"{row['p_holm']:.3f}"
            if row["p_holm"] >= 0.001
            else {"table": "<", "latex": r"\textless{}"}[form] + " 0.001",
        }
        for row in api.compare(task, ["bert", "albert"], store=studied).to_dict("records")
    ]


@pytest.fixture(scope="module")
def report(studied, tmp_path_factory):
    return api.report(store=studied, out=tmp_path_factory.mktemp("report"), text=False).parent


@pytest.fixture(params=["csv", "tex"])
def exported(report, request):
    """Gives the rows of one of the report's tables."""
    return lambda name: read_file(report / "tables" / f"{name}.{request.param}")


@pytest.mark.parametrize("task", COLUMNS)
def test_the_report_s_files_hold_each_task_s_best_layers(task, exported, studied):
    table = exported(f"{task}-at-the-{'last' if task == 'language' else 'best'}-layer")
    assert_a_column_for_each_metric(table, api.results(task, store=studied, best=True), task)


@pytest.mark.parametrize(
    ("task", "name", "against"),
    [
        ("pos", "parts-of-speech", ["accuracy", "control_accuracy"]),
        ("ner", "named-entities", ["f1", "untrained_f1"]),
        ("topic", "topics", ["accuracy", "bilstm_accuracy"]),
    ],
)
def test_the_report_s_findings_set_each_probe_against_its_own_baseline(task, name, against, exported, studied):
    best = api.results(task, store=studied, best=True)
    assert_a_column_for_each_language(exported(f"findings-{name}"), best, task, against)


def test_the_report_s_clustering_is_given_by_model_and_by_language(exported, studied):
    best = api.results("language", store=studied, best=True)
    assert_a_column_for_each_model(exported("findings-language-identity"), best)
    for (model, pooling), rows in best.groupby(["model", "pooling"]):
        table = exported(f"language-each-language-at-the-last-layer-{model}-{pooling}")
        assert column(table, "F1", ["Language"]) == {
            place: with_interval(row) if pd.notna(row["low"]) else f"{row['value']:.3f}"
            for place, row in scores(rows, "language_f1", ["Language"]).items()
        }
