"""Single charts and warnings, from small tables."""

import re
from pathlib import Path

import pandas as pd
import pytest
from made import plant_layers, real, value

from probestore import api, open_store
from probestore.analysis.supervised.fit_warnings import NO_BETTER
from probestore.declarations import score_warnings
from probestore.declarations.views import LayerCurves
from probestore.reports import charts, text_samples, warning_groups
from probestore.reports.labels import declaration_of
from probestore.reports.probe_scores import with_probe_scores
from probestore.reports.views import ViewInputs, build_blocks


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
    assert shown == [*texts[:4], "made with a=x, b=x, c=x or d=x, unlike other results of this analysis"]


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


def layer_scores(metrics, task="pos"):
    rows = pd.DataFrame([(metric, layer) for metric in metrics for layer in (0, 1)], columns=["metric", "layer"])
    return rows.assign(task=task, model="m", language="swa", value=0.5, low=None, high=None)


def test_a_baseline_has_one_dash_whatever_stands_beside_it():
    def dashes(*baselines):
        chart = charts.layer_curves(layer_scores(["accuracy", *baselines]), "accuracy").to_dict()
        scale = chart["spec"]["layer"][-2]["encoding"]["strokeDash"]["scale"]
        return dict(zip(scale["domain"], map(tuple, scale["range"]), strict=True))

    baselines = [f"{name}_accuracy" for name in ("control", "untrained", "bilstm", "lookup", "majority")]
    together = dashes(*baselines)
    assert len(set(together.values())) == 6
    for baseline in baselines[1:]:
        assert dashes(baseline).items() < together.items()


def test_no_effect_is_white_at_any_step_and_each_square_has_its_number(tmp_path):
    rows = pd.DataFrame({"step": [0, 0, 9, 9], "layer": [0, 1, 0, 1], "value": [0.0, -0.25, -0.5, -0.125]})
    charts.step_map(rows.assign(task="erasure", metric="effect"), "effect").save(tmp_path / "map.svg")
    svg = (tmp_path / "map.svg").read_text()
    fills = re.findall(r'"rect mark"[^>]* fill="rgb\((\d+), \d+, (\d+)\)"', svg)
    (red, blue), *negative = [(int(red), int(blue)) for red, blue in fills]
    assert min(red, blue) > 240
    assert [red > blue for red, blue in negative] == [True] * 3
    assert re.findall(r'"text mark"[^>]* opacity="1">([^<]*)', svg) == ["0.00", "−0.25", "−0.50", "−0.13"]


def test_best_layers_are_told_from_those_analysed():
    rows = pd.DataFrame(
        [(name, layer) for name in ("swa", "xho") for layer in range(13)], columns=["language", "layer"]
    )
    rows = rows.assign(task="pos", model="m", metric="accuracy")
    inputs = ViewInputs(declaration_of(rows), rows, rows, rows, {}.get)
    assert inputs.describe_rows(rows).endswith("· layers 0–12")
    assert inputs.describe_rows(rows.iloc[[4, 13 + 6]]).endswith("· best layers 4, 6 (of 0–12)")
    assert inputs.describe_rows(rows.iloc[[12, 13 + 12]]).endswith("· layer 12 (of 0–12)")


def test_the_mean_s_caption_speaks_only_of_what_was_left_out():
    def caption(rows):
        inputs = ViewInputs(declaration_of(rows), rows, rows, rows, {}.get)
        return next(build_blocks(LayerCurves(), inputs)).caption

    swahili = layer_scores(["accuracy"])
    both = pd.concat([swahili, swahili.assign(language="xho")], ignore_index=True)
    assert caption(both) == "Each language counts alike."
    assert "A layer is drawn only if" in caption(both.iloc[:-1])
    assert "some model lacks" in caption(pd.concat([both, swahili.assign(model="other")], ignore_index=True))


def test_a_model_with_no_probe_does_not_hide_the_others():
    plant_layers(Path("features"), [1, 0.5], "probed", train=100)
    api.analyse(tasks="pos", seeds=1, workers=0, probe="ridge")
    store = open_store("features")
    erased = pd.DataFrame({"model": ["probed", "unprobed"]}).assign(task="erasure", of="pos", corpus="made")
    erased = erased.assign(language="swa", layer=1, split="test", metric="effect", value=0.1, low=0, high=0.2, n=9)
    rows, _ = with_probe_scores(store, erased, declaration_of(erased))
    (added,) = rows.query("metric != 'effect'").itertuples()
    assert (added.model, added.value) == ("probed", value(store.results("pos", layer=1, split="test"), "selectivity"))


def test_a_whole_mention_is_highlighted():
    words = pd.DataFrame({"sentence": 0, "text": ["in", "Dar es", "Kano", "Pillars", "won"]})
    errors = pd.DataFrame({"row": [1, 2], "text": ["Dar es", "Kano Pillars"], "gold": "ORG", "predicted": "LOC"})
    contexts = text_samples.errors_table(errors, words)["In its sentence"]
    assert [(context.highlighted, context.after) for context in contexts] == [
        ("Dar es", " Kano Pillars won"),
        ("Kano Pillars", " won"),
    ]


def test_a_continuation_in_no_known_language_says_so():
    rows = pd.DataFrame({"identified": ["swh", ""]}).assign(prompt="a", text="b", unsteered="c")
    rows = rows.assign(sample=0, mixed=False, repetitive=False)
    for table in (text_samples.continuations_table(rows), text_samples.steered_text_table(rows)):
        assert table["Identified as"].tolist() == ["Swahili", "(unidentified)"]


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
    world = (tmp_path / "maps/figures/coverage-maps-afrolm-world-count.svg").read_text()
    reasons = {country: reason for reason, country in re.findall(r'"unshaded: ([^;]*); Country: ([^;]*);', world)}
    assert (reasons["Siachen Glacier"], reasons["Japan"]) == ("No data", "None covered")
    assert ">Swahili<" in (tmp_path / "maps/figures/coverage-family-tree-xlm-r-base-atlantic-congo.svg").read_text()
