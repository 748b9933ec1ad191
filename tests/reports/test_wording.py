"""Warnings, LaTeX tables and the methods read as a paper needs them to."""

import re
import unicodedata
from pathlib import Path

import frames
import pandas as pd
import pytest
from written_tables import read_latex

from probestore import api
from probestore.analysis.comparison.model_results import CHOSEN_ON_ITSELF
from probestore.analysis.supervised.fit_warnings import NO_BETTER
from probestore.api.store import open_repository
from probestore.core.settings import registry
from probestore.declarations import score_warnings
from probestore.declarations.score_warnings import CautionKind
from probestore.reports.formats import to_latex
from probestore.reports.methods import build_methods_section
from probestore.reports.methods_statistics import describe_tests
from probestore.reports.table_cells import Score, format_number
from probestore.reports.warning_groups import LocatedWarning, group_warnings, list_result_warnings


def warned(kind, **fields):
    return LocatedWarning(kind, kind.words(kind.of(**fields)))


def latex_with(warnings):
    return to_latex(pd.DataFrame({"Score": [Score(0.5, warnings=(warning,)) for warning in warnings]}), "Mine.")


def test_a_group_of_unlike_warnings_is_a_true_sentence():
    (kind,) = (kind for kind in registry.declarations()["transfer"].cautions if kind.code == "unknown_labels")
    lacking = {"Zulu": ["X"], "Hausa": ["X", "SYM"], "Wolof": ["INTJ"], "Igbo": ["SYM"]}
    (group,) = group_warnings(warned(kind, source=source, labels=labels) for source, labels in lacking.items())
    assert group.text == "labels that Zulu, Hausa, Wolof or Igbo train lacks count as errors: X, SYM or INTJ"


@pytest.mark.parametrize(("stored", "shown"), [("uuas", "UUAS"), ("macro_f1", "macro-F1"), ("r2", "R²")])
def test_a_warning_names_a_metric_as_tables_do(stored, shown):
    assert warned(NO_BETTER, metric=stored, baseline="bilstm").text.startswith(
        f"{shown} is not clearly better than the BiLSTM"
    )


def test_a_serious_warning_names_its_models_its_language_and_its_pooling():
    rows = pd.DataFrame({"model": ["py", "smol", "py"], "pooling": ["first", "first", "last"]})
    message = warned(score_warnings.DECODER_FIRST, unit="word").text
    rows = rows.assign(task="pos", language="eng", metric="accuracy", warning=[message, message, ""])
    assert [warning.place for warning in list_result_warnings(rows)] == ["py and smol in English, first pooling"]


def test_no_footnote_or_caption_tells_the_reader_what_to_type():
    kinds = {*score_warnings.COMMON, CHOSEN_ON_ITSELF}
    for declaration in registry.declarations().values():
        kinds.update(declaration.cautions)
    warnings = [LocatedWarning(kind, re.sub(r"\{.*?\}", "7", kind.wording)) for kind in kinds]
    source = latex_with(warnings)
    assert not re.search(r"probestore|-\{\}-", source)
    assert "from 7 method (version 7, not 7)." in source and "a near miss counts as wrong." in source
    # Every group has a mark and a footnote, even past z.
    assert len(set(re.findall(r"\\mathrm\{(\w+)\}\}\$\\,", source))) == len({kind.wording for kind in kinds}) > 26

    label = warned(CautionKind("absent", "labels absent from train: {labels}"), labels=["a", "--b"])
    assert "a, -{}-b." in latex_with([label])
    assert r"\caption{Erasure.}" in to_latex(pd.DataFrame({"a": [1]}), "Erasure. `probestore analyse` adds it.")


def test_latex_has_no_control_character_and_no_empty_caption():
    text = "a\x00\x0c\x1b\x7f\x85b"
    table = pd.DataFrame({text: [text], "Score": [Score(0.5, warnings=(warned(CautionKind(text, text)),))]})
    assert {character for character in to_latex(table, text) if unicodedata.category(character) == "Cc"} == {"\n"}
    assert r"\caption" not in to_latex(table)


@pytest.mark.parametrize(("metrics", "tabulars"), [(6, 1), (12, 2)])
def test_six_wide_rows_stay_in_one_float(metrics, tabulars):
    table = pd.DataFrame({"Model": list("abcdef")})
    for column in range(metrics):
        table[f"M{column}"] = [Score(row / 10 + column / 1000, 0.111, 0.999, is_share=True) for row in range(6)]
    source = to_latex(table, "Wide.")
    assert (source.count(r"\begin{table*}"), source.count(r"\begin{tabular}")) == (1, tabulars)
    assert read_latex(source)[4]["M5 (%)"] == "40.5 [11.1, 99.9]"


def test_a_fraction_and_its_percentage_have_the_same_digits():
    assert (format_number(25 / 80), format_number(25 / 80, percent=True)) == ("0.313", "31.3")
    for count in range(-2000, 2001):
        fraction, percentage = (float(format_number(count / 2000, percent)) for percent in (False, True))
        assert round(1000 * fraction) == round(10 * percentage)
        assert abs(fraction - count / 2000) < 0.00050001


def test_only_the_tests_that_were_run_are_described():
    def described(**columns):
        return " ".join(describe_tests(pd.DataFrame(columns)))

    assert described() == described(p=[None]) == ""
    of_models = described(p=[0.1], test=["models"])
    assert "each other, with Holm's" in of_models and "two-sided" in of_models
    assert not re.search("baseline|step|morphological", of_models)
    assert "morphological" in described(p=[0.1], test=["models"], feature=["Case"])
    assert "each other" not in described(p=[0.1], test=["baseline"])
    of_layers = described(p=[0.1], test=["layers"])
    assert "at each layer, with Holm's correction over the layers and languages" in of_layers
    assert "best layer" not in of_layers


@pytest.mark.slow
def test_the_methods_describe_a_probe_once_and_nothing_that_was_not_run():
    frame = frames.words(30)
    for model, seeds in (("a", 1), ("b", 2)):
        api.import_vectors(model, frames.holding(frame["pos"], noise=0.8), data=frame, language="swa")
        api.analyse(tasks="pos", model=model, seeds=seeds, probe={"max_epochs": 1}, workers=0)
    repository = open_repository(Path("features"))
    analyses = [(repository.declaration("pos"), api.results("pos"))]
    methods = " ".join(build_methods_section(repository, analyses, pd.DataFrame()).paragraphs)
    assert methods.count("The probe ") == 1 and "Control tasks" in methods and "resamples of sentences." in methods
    assert not re.search("generat|prompt|twin|BiLSTM|document|Nigatu|Holm|and the pooling", methods)
    assert "MEXA" in registry.declarations()["retrieval"].methods_text
