import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsing import as_printed, choose, clipped, on_a_phone, tooltip_over, unfold
from made import plant, put_in_series, real, sections_of, stamps, words_table
from written_tables import assert_tables_compile

import probestore
from probestore import api
from probestore.analysis import Needs
from probestore.reports import charts, formats

HOSTILE = ["</script><img src=x onerror=alert(1)>", "=1+1", "_ % & \\ {#} $ ~ ^", "[ሰላም] مرحبا ọ̀rọ̀"]
ARABIC = "هذه جملة طويلة تبدأ من اليمين، " * 12 + "وتنتهي هنا"


def test_every_chart_draws_and_every_menu_works(store, browse, tiny):
    real("glottolog-cldf")
    api.coverage(models=["afrolm", "xlm-r"], store=store)
    api.generate(models=[tiny("gpt2")], samples=1, max_new_tokens=8)
    page = unfold(browse(api.report()))
    assert page.locator("h2").all_inner_texts()[:4] == [
        "1 Findings",
        "2 Parts of speech",
        "3 Named entities",
        "4 Topics",
    ]
    assert "Fine-tuning" not in page.locator("nav").inner_text()
    assert page.locator(".chart").count() == page.locator(".chart:has(canvas, .role-mark > *)").count() > 25
    menus = 0
    for figure in page.locator("figure").all():
        assert figure.locator(".chart, table").count()
        for name in [menu.get_attribute("name") for menu in figure.locator("select").all()][:2]:
            if len(options := figure.locator(f"select[name='{name}'] option").all_inner_texts()) > 1:
                before = figure.locator(".drawn").first.element_handle()
                choose(figure, name, options[-1])
                assert not before.evaluate("element => element.isConnected")
                assert figure.locator("canvas, .role-mark > *, td").count()
                menus += 1
    assert menus > 20
    assert clipped(page) == []
    assert clipped(as_printed(page)) == []
    assert clipped(on_a_phone(page)) == []
    assert_tables_compile(Path("reports/out"))


@pytest.fixture
def hostile(tmp_path, analyse):
    """Every text and label of this store is awkward."""
    for split in ("train", "dev", "test"):
        table = words_table([f"secret {text}" for text in HOSTILE] * 10, pos=HOSTILE[:3] * 13 + HOSTILE[3:])
        plant(tmp_path / "features", table, np.ones((2, 40, 2)), model=HOSTILE[0], split=split)
    for language in HOSTILE[1:]:
        table = pd.DataFrame({"sentence": range(2), "id": ["1", "2"], "text": [f"secret {HOSTILE[0]}", ARABIC]})
        plant(tmp_path / "features", table, [np.eye(2)], model=HOSTILE[0], language=language, unit="sentence")
    analyse()


def test_text_stays_text_and_a_click_shows_translations(hostile, browse):
    page = unfold(browse(api.report()))
    assert HOSTILE[0] in page.locator("[data-name=findings]").inner_text()
    explorer = page.locator("figure", has_text="UMAP explorer")
    # There are two distinct vectors, so the three translations of a sentence lie on one another.
    point = explorer.locator(".mark-symbol.role-mark > path").last
    assert tooltip_over(point).count(ARABIC) == 3
    sentence = page.locator("#tooltip td.long").first
    assert sentence.evaluate("cell => getComputedStyle(cell).direction") == "rtl"
    point.click()
    assert explorer.locator("tbody tr").count() == 3
    assert clipped(on_a_phone(page)) == []
    assert ARABIC in tooltip_over(point)
    assert page.locator("img").count() == 0


def test_no_text_leaves_none_behind_and_a_rerun_writes_nothing(hostile, tmp_path):
    def leaks():
        return [path for path in stamps(tmp_path / "out") if b"secret " in path.read_bytes()]

    api.report(out="out")
    assert len(leaks()) > 1
    api.report(out="out", text=False)
    assert leaks() == []
    before = stamps(tmp_path / "out")
    api.report(out="out", text=False)
    assert stamps(tmp_path / "out") == before


def test_figures_export_and_tables_compile(hostile, tmp_path):
    api.report(out="out", exports=["svg", "PDF", "png"])
    for form, start in (("svg", b"<svg"), ("pdf", b"%PDF"), ("png", b"\x89PNG")):
        assert {path.read_bytes()[:4] for path in tmp_path.glob(f"out/figures/*.{form}")} == {start}
    assert_tables_compile(tmp_path / "out")


def test_a_formula_in_csv_is_text_and_a_negative_score_a_number():
    written = formats.to_csv(pd.DataFrame({"text": ["=1+1", "@SUM(A1)"], "value": [-0.5, 1.0]}))
    assert list(csv.reader(io.StringIO(written)))[1:] == [["'=1+1", "-0.5"], ["'@SUM(A1)", "1.0"]]


def test_charts_are_valid_vega_lite_with_one_colour_for_each_model(studied):
    colours = set()
    for section in sections_of(studied):
        for block in section.every_block:
            if draw := block.panels[0].chart:
                for layer in draw().to_dict(validate=True).get("spec", {}).get("layer", []):
                    if (colour := layer["encoding"].get("color", {})).get("field") == "model":
                        colours |= set(zip(colour["scale"]["domain"], colour["scale"]["range"], strict=True))
    assert len(colours) == len(dict(colours)) == len({colour for _, colour in colours}) == 2


def test_the_mean_curve_is_the_mean_of_test_scores(studied):
    rows = api.results("pos", store=studied, model="albert")
    (drawn,) = charts.mean_curves(rows, "selectivity", relative=True).to_dict()["datasets"].values()
    expected = rows.query("metric == 'selectivity' and split == 'test'").groupby("layer")["value"].mean()
    assert {point["x"]: point["value"] for point in drawn} == pytest.approx({0: expected[0], 1: expected[4]}, abs=1e-4)


def drawn_rows(chart):
    (rows,) = chart.to_dict()["datasets"].values()
    return pd.DataFrame(rows)


def test_a_mean_curve_has_the_same_languages_at_every_layer():
    places = [("swa", 0, 0.1), ("swa", 1, 0.1), ("swa", 2, 0.1), ("xho", 0, 0.5), ("xho", 2, 0.7)]
    rows = pd.DataFrame(places, columns=["language", "layer", "value"])
    rows = rows.assign(task="pos", model="m", split="test", metric="selectivity", low=0.0, high=1.0)
    drawn = drawn_rows(charts.mean_curves(rows, "selectivity"))
    assert drawn.set_index("layer")["value"].to_dict() == pytest.approx({0: 0.3, 2: 0.4})


def test_a_model_with_one_layer_still_shows_its_interval(tmp_path):
    rows = pd.DataFrame([("one", 1), ("two", 0), ("two", 1)], columns=["model", "layer"])
    rows = rows.assign(task="pos", language="swa", split="test", metric="selectivity", value=0.2, low=0.1, high=0.4)
    charts.layer_curves(rows, "selectivity").save(tmp_path / "chart.svg")
    (bar,) = re.findall(
        r'aria-label="([^"]*)"[^>]*aria-roledescription="rule mark"', (tmp_path / "chart.svg").read_text()
    )
    assert "Selectivity: 0.1; high: 0.4; Model: one" in bar


def test_the_chance_line_has_each_layer_s_own_score(studied):
    rows = api.results("language", store=studied, model="bert", pooling="first")
    chance = rows[rows["metric"] == "chance_f1"].set_index("layer")["value"]
    line = drawn_rows(charts.layer_curves(rows, "f1")).query("measure == 'Chance F1'")
    assert line.set_index("layer")["value"].to_dict() == chance.to_dict()


class Height(probestore.Analysis):
    """The first value of a layer."""

    needs = Needs("word")

    def measure(self, layer, split):
        return {"height": float(layer.vectors(split)[0, 0])}


def test_fifty_checkpoints_stay_readable(tmp_path, browse):
    steps = {f"run/checkpoint-{step}": step for step in range(0, 500, 10)}
    for model, step in steps.items():
        vectors = np.random.default_rng(step).normal(size=(2, 30, 3))
        vectors[:, 0, 0] = [7, step]
        plant(tmp_path / "features", words_table([f"w{n}" for n in range(30)]), vectors, model=model)
    put_in_series(tmp_path / "features", steps)
    api.analyse(tasks=[Height(), "similarity"], workers=0)

    curve = drawn_rows(charts.step_curves(api.results("height", best=True), "height"))
    assert curve[["x", "value"]].to_numpy().tolist() == [[step, step] for step in steps.values()]
    change = drawn_rows(charts.step_map(api.results("height"), "height", change=True))
    assert len(change) == 100
    assert (change["value"] == change["step"] * change["layer"]).all()
    with pytest.raises(probestore.ProbestoreError, match="one score for each step"):
        charts.step_curves(api.results("height"), "height")

    page = unfold(browse(api.report()))
    assert page.locator(".chart").count() == page.locator(".chart:has(.role-mark > *)").count() == 10
    assert max(figure.locator("option").count() for figure in page.locator("figure").all()) < 15
    assert max(chart.bounding_box()["width"] for chart in page.locator(".chart svg").all()) < 900
    legend = page.locator("[data-name=height] figure").nth(3).locator(".role-legend-label").all_text_contents()
    assert legend == [f"run/checkpoint-{step}" for step in (0, 160, 330, 490)]
