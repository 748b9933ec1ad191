"""Each number in a table for people, against the Python call's result for that row and column."""

import re

import pandas as pd
import pytest
from made import invoke
from written_tables import read_latex, read_text

from probestore import api

LANGUAGES = {"eng": "English", "fra": "French", "swa": "Swahili"}
# Each task's columns and their metrics. The first leads: it has an interval, and fills the grids.
COLUMNS = {
    "pos": {
        "Accuracy": "accuracy",
        "Selectivity": "selectivity",
        "Control accuracy": "control_accuracy",
        "Gain": "gain",
        "Macro-F1": "macro_f1",
    },
    "ner": {"F1": "f1", "Gain": "gain", "Untrained twin's F1": "untrained_f1"},
    "topic": {"Accuracy": "accuracy", "BiLSTM accuracy": "bilstm_accuracy"},
    "language": {
        "F1": "f1",
        "AMI": "ami",
        "Probe accuracy": "probe_accuracy",
        "Character n-gram F1": "ngram_f1",
        "Chance F1": "chance_f1",
    },
    "retrieval": {
        "Accuracy, centred": "centred_accuracy",
        "MEXA, centred": "centred_mexa",
        "Accuracy": "accuracy",
        "MEXA": "mexa",
    },
}
NUMBER = r"-?\d+\.\d+"


def printed(form, *arguments):
    return {"table": read_text, "latex": read_latex}[form](invoke(*arguments, "--format", form, "--all"))


def assert_shows(cell, row, form, value="value", with_interval=True):
    """To the last digit that it gives: three decimals in a terminal, and per cent with one in LaTeX."""
    in_percent = form == "latex" and row["metric"] != "ami"
    assert re.match(r"\*?-?\d+\.\d\b" if in_percent else r"\*?-?\d\.\d{3}\b", cell), cell
    wanted = [row[name] for name in ((value, "low", "high") if with_interval else (value,))]
    shown = [float(number) / (100 if in_percent else 1) for number in re.findall(NUMBER, cell)]
    assert shown == pytest.approx(wanted, abs=0.00050001), cell


def scores(results, metric, keys):
    """A metric's rows, by what a table's `keys` columns should say of each."""
    rows = results[results["metric"] == metric]
    rows = rows.assign(language=rows["language"].replace(LANGUAGES), layer=rows["layer"].astype(str))
    found = {tuple(row[key.lower()] for key in keys): row for row in rows.to_dict("records")}
    assert len(found) == len(rows)
    return found


def column(table, heading, keys):
    """The cells under a heading that are not empty, by their row's `keys`."""
    found = {tuple(row[key] for key in keys): row.get(heading, row.get(f"{heading} (%)")) for row in table}
    assert len(found) == len(table)
    return {place: cell for place, cell in found.items() if cell}


def assert_a_column_for_each_metric(table, results, task, form):
    keys = [key for key in ("Model", "Language", "Pooling", "Layer", "Split") if key in table[0]]
    assert "Layer" in keys
    for at, (heading, metric) in enumerate(COLUMNS[task].items()):
        shown, expected = column(table, heading, keys), scores(results, metric, keys)
        assert shown.keys() == expected.keys() != set(), heading
        for place, row in expected.items():
            assert_shows(shown[place], row, form, with_interval=at == 0 or "[" in shown[place])


def assert_says_where(cell, row, best):
    """A grid's cell has its layer, and its pooling if the grid has several."""
    assert cell.endswith(f" layer {row['layer']}")
    assert (row["pooling"] in cell) == (best["pooling"].nunique() > 1)


def assert_a_column_for_each_language(table, best, task):
    keys = ["Model", "Language"]
    expected = scores(best, next(iter(COLUMNS[task].values())), keys)
    shown = {
        (*place, language): cell
        for language in table[0].keys() - keys
        for place, cell in column(table, language, keys[:1]).items()
    }
    assert len(expected) > 1
    assert shown.keys() == expected.keys()
    for place, row in expected.items():
        assert_shows(shown[place], row, "latex")
        assert_says_where(shown[place], row, best)
        rivals = [own["value"] for other, own in expected.items() if other[1:] == place[1:]]
        assert shown[place].startswith("*") == (len(rivals) > 1 and row["value"] == max(rivals))


def assert_a_column_for_each_model(table, best, form):
    shown = {(model,): row[model] for row in table for model in ("albert", "bert")}
    expected = scores(best, "f1", ["Model"])
    assert len(table) == 1
    assert shown.keys() == expected.keys()
    for place, row in expected.items():
        assert_shows(shown[place], row, form)


@pytest.mark.parametrize("form", ["table", "latex"])
@pytest.mark.parametrize("task", COLUMNS)
def test_every_layer_s_scores_stand_in_their_row_and_column(task, form, studied):
    table = printed(form, "results", "--task", task, "--store", studied)
    assert_a_column_for_each_metric(table, api.results(task, store=studied), task, form)


@pytest.mark.parametrize("task", ["pos", "ner", "topic", "retrieval"])
def test_the_best_layers_are_printed_by_metric_and_typeset_by_language(task, studied):
    asked, best = ["results", "--task", task, "--store", studied, "--best"], api.results(task, store=studied, best=True)
    assert_a_column_for_each_metric(printed("table", *asked), best, task, "table")
    assert_a_column_for_each_language(printed("latex", *asked), best, task)


@pytest.mark.parametrize("form", ["table", "latex"])
def test_the_last_layer_s_clustering_has_a_column_for_each_model(form, studied):
    table = printed(form, "results", "--task", "language", "--store", studied, "--best")
    assert_a_column_for_each_model(table, api.results("language", store=studied, best=True), form)


@pytest.mark.parametrize("form", ["table", "latex"])
@pytest.mark.parametrize("task", ["pos", "ner"])
def test_a_comparison_shows_each_difference_with_its_layers_and_corrected_p(task, form, studied):
    table = printed(form, "compare", "--task", task, "--model", "bert", "--model", "albert", "--store", studied)
    headings = {metric: heading for heading, metric in COLUMNS[task].items()}
    for shown, row in zip(table, api.compare(task, ["bert", "albert"], store=studied).to_dict("records"), strict=True):
        shown = {heading.removesuffix(" (%)"): cell for heading, cell in shown.items()}
        assert_shows(shown.pop("Difference"), row, form, "difference")
        assert_shows(shown.pop("Score"), row, form, "score", with_interval=False)
        assert_shows(shown.pop("Other score"), row, form, "other_score", with_interval=False)
        assert shown.pop("Pooling", "first, first") == f"{row['pooling']}, {row['other_pooling']}"
        assert shown == {
            "Model": "bert",
            "Other model": "albert",
            "Language": LANGUAGES[row["language"]],
            "Metric": headings[row["metric"]],
            "Layers": f"{row['layer']}, {row['other_layer']}",
            "Train sentences": "90, 90",
            "Seeds": "2, 2",
            "p (Holm)": f"{row['p_holm']:.3f}" if row["p_holm"] >= 0.001 else "< 0.001",
        }


@pytest.fixture(scope="module")
def report(studied, tmp_path_factory):
    return api.report(store=studied, out=tmp_path_factory.mktemp("report"), text=False, task=list(COLUMNS)).parent


def typeset(report, name):
    return read_latex((report / "tables" / f"{name}.tex").read_text("utf-8"))


def summary_of(task):
    return f"{task}-at-the-{'last' if task == 'language' else 'best'}-layer"


@pytest.mark.parametrize("task", COLUMNS)
def test_the_report_s_files_hold_each_task_s_best_layers(task, report, studied):
    best = api.results(task, store=studied, best=True)
    assert_a_column_for_each_metric(typeset(report, summary_of(task)), best, task, "latex")
    table = pd.read_csv(report / "tables" / f"{summary_of(task)}.csv", dtype={"Layer": str})
    keys = [key for key in ("Model", "Language", "Pooling", "Layer") if key in table]
    for heading, metric in COLUMNS[task].items():
        shown = table.dropna(subset=heading).set_index(keys)
        expected = pd.DataFrame(scores(best, metric, keys)).T.loc[shown.index]
        assert len(shown) == (best["metric"] == metric).sum()
        for ours, theirs in ((heading, "value"), (f"{heading}: low", "low"), (f"{heading}: high", "high")):
            if expected[theirs].notna().any():
                assert shown[ours].tolist() == pytest.approx(expected[theirs].tolist(), nan_ok=True)


def test_no_cell_of_a_csv_holds_two_numbers(report):
    cells = (pd.read_csv(path, dtype=str).filter(regex="^(?!.*warning)") for path in report.glob("tables/*.csv"))
    texts = [cell for table in cells for cell in table.to_numpy().ravel() if isinstance(cell, str)]
    assert len(texts) > 800
    assert [text for text in texts if re.search(r"\d[,\]]? +\[?-?\d|\d layer", text)] == []


@pytest.mark.parametrize(("task", "name"), [("pos", "parts-of-speech"), ("ner", "named-entities"), ("topic", "topics")])
def test_the_report_s_findings_set_models_against_languages(task, name, report, studied):
    assert_a_column_for_each_language(
        typeset(report, f"findings-{name}"), api.results(task, store=studied, best=True), task
    )


def test_one_table_has_the_three_tasks_of_the_probing_paper(report, studied):
    assert (report / "tables/findings-across-tasks.tex").read_text("utf-8").count(r"\begin{tabular}") == 1
    table = {(row["Model"], row["Score"]): row for row in typeset(report, "findings-across-tasks")}
    # One of the models has no twin, and so no gain.
    lines = {"pos": "Parts of speech, accuracy", "ner": "Named entities, F1", "topic": "Topics, accuracy"}
    checked = 0
    for task, line in lines.items():
        best = api.results(task, store=studied, best=True)
        for (model, language), row in scores(best, line.split()[-1].lower(), ["Model", "Language"]).items():
            assert_shows(table[model, line][language], row, "latex", with_interval=False)
            assert_says_where(table[model, line][language], row, best)
            checked += 1
    assert checked >= 15


def test_the_report_s_clustering_is_given_by_model_and_by_language(report, studied):
    best = api.results("language", store=studied, best=True)
    assert_a_column_for_each_model(typeset(report, "findings-language-identity"), best, "latex")
    of_each_pooling = api.results("language", store=studied, best=True, pooling=["first", "mean"])
    for (model, pooling), rows in of_each_pooling.groupby(["model", "pooling"]):
        table = typeset(report, f"language-each-language-at-the-last-layer-{model}-{pooling}")
        shown = column(table, "F1", ["Language"])
        for place, row in scores(rows, "language_f1", ["Language"]).items():
            assert_shows(shown[place], row, "latex", with_interval=pd.notna(row["low"]))


@pytest.mark.parametrize("task", COLUMNS)
def test_the_folder_holds_every_score(task, report, studied):
    kept, rows = pd.read_csv(report / f"data/scores-{task}.csv"), api.results(task, store=studied)
    assert list(kept) == list(rows)
    assert kept["value"].tolist() == pytest.approx(rows["value"].tolist(), nan_ok=True)
