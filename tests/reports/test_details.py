"""Single charts and warnings, from small tables."""

import re

import pandas as pd
import pytest
from made import real

from probestore import api
from probestore.analysis.supervised.fit_warnings import NO_BETTER
from probestore.declarations import score_warnings
from probestore.reports import charts, warning_groups


def rows_of(chart):
    return pd.DataFrame(next(own for own in chart.to_dict()["datasets"].values() if isinstance(own, list)))


def test_warnings_are_ranked_and_those_of_one_kind_share_a_line():
    given = {
        "swa": [score_warnings.NOT_NFC.of(share=0.2), score_warnings.UNKNOWN_TOKENS.of(share=0.03)],
        "xho": [score_warnings.UNKNOWN_TOKENS.of(share=0.12), score_warnings.ScoreWarning("a plug-in's own words")],
        "amh": [score_warnings.MOSTLY_UNKNOWN.of(share=0.95)],
    }
    rows = pd.DataFrame({"language": list(given), "warning": map(score_warnings.format_warnings, given.values())})
    rows = rows.assign(task="pos", model="m", metric="accuracy", value=0.5)
    assert [
        (own.kind.weight, own.text, len(own.warnings))
        for own in warning_groups.group_warnings(warning_groups.list_result_warnings(rows))
    ] == [
        ("serious", "the text is mostly unknown tokens (95%)", 1),
        ("usual", "3% to 12% of subwords are unknown tokens", 2),
        ("usual", "a plug-in's own words", 1),
        ("minor", "20% of the text is not in Unicode NFC", 1),
    ]


def test_no_warning_stands_for_one_that_says_something_else():
    pairs = [("r2", "mean"), ("r2", "lookup"), ("accuracy", "majority"), ("accuracy", "lookup")]
    given = [NO_BETTER.of(metric=metric, baseline=baseline) for metric, baseline in pairs]
    given += [score_warnings.MIXED_SETTINGS.of(settings=[f"{name}=x"]) for name in "abcd"]
    texts = [score_warnings.format_warnings([own], [NO_BETTER]) for own in given]
    rows = pd.DataFrame({"warning": texts}).assign(task="pos", model="m", language="swa", metric="accuracy")
    shown = [own.text for own in warning_groups.group_warnings(warning_groups.list_result_warnings(rows))]
    assert shown == [*texts[:4], "made with …, unlike other results of this analysis"]


def test_a_colour_can_be_given_by_the_stored_name():
    rows = pd.DataFrame({"layer": [0, 1]}).assign(task="pos", model="owner/name", language="swa", metric="accuracy")
    chart = charts.layer_curves(
        rows.assign(value=0.5, low=0.4, high=0.6), "accuracy", colours={"owner/name": "#123456"}
    )
    assert "#123456" in chart.to_json()


def test_a_confusion_matrix_counts_items_for_one_seed():
    pairs = [("A", "A", 0), ("A", "A", 0), ("A", "B", 0), ("A", "A", 1), ("A", "A", 1), ("A", "A", 1)]
    drawn = rows_of(charts.confusion(pd.DataFrame(pairs, columns=["gold", "predicted", "seed"]))).set_index("across")
    assert drawn["count"].to_dict() == {"A": 2.5, "B": 0.5}
    assert drawn["value"].to_dict() == pytest.approx({"A": 5 / 6, "B": 1 / 6})


def test_a_score_is_rounded_once_and_a_rare_label_does_not_set_the_scale(tmp_path):
    rows = pd.DataFrame({"label": ["common", "rare"], "value": [0.344996, 9.0], "n": [1000, 3]})
    rows = rows.assign(task="erasure", metric="label_effect", layer=0, low=None, high=None)
    chart = charts.layer_map(rows, "label_effect", "label")
    assert chart.to_dict()["layer"][0]["encoding"]["color"]["scale"]["domain"] == [0, 0.344996]
    chart.save(tmp_path / "map.svg")
    assert {"0.34", "9.00"} <= set(re.findall(r">([\d.]+)</text>", (tmp_path / "map.svg").read_text()))


@pytest.mark.slow
def test_maps_share_a_scale_with_white_in_its_key_and_every_family_with_branches_has_a_tree(tmp_path):
    real("glottolog-cldf")
    api.coverage(models=["afrolm", "xlm-r"], out="maps")
    keys = []
    for model in ("afrolm", "xlm-r-base"):
        svg = (tmp_path / f"maps/figures/coverage-maps-{model}-africa-count.svg").read_text()
        keys.append(re.findall(r"legend titled 'Languages covered'[^\"]*", svg))
        assert ">None covered<" in svg
    assert keys[0] == keys[1] != []
    assert ">Swahili<" in (tmp_path / "maps/figures/coverage-family-tree-xlm-r-base-atlantic-congo.svg").read_text()
