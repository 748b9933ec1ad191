"""Single charts as a reader sees and uses them, on one page that is made from small tables."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from browsing import centre_in_view, clipped, ready, saved, tooltip_over

from probestore.declarations.views import Umap
from probestore.reports import charts
from probestore.reports.content import Block, Panel, Report, Section, assign_names
from probestore.reports.labels import declaration_of
from probestore.reports.page import render_page
from probestore.reports.views import ViewInputs, build_blocks

pytestmark = pytest.mark.slow

SENTENCES = [["BBC", "قرأ", "الولد", "الكتاب"], ["הילד", "קרא", "ספר"], ["She", "read", "كتاب"]]
CHANCE = {("one", 0): 0.167, ("one", 1): 0.402, ("two", 0): 0.311, ("two", 1): 0.388}
COUNTS = [1000 + label for label in range(17)]


def trees():
    words = []
    for sentence, texts in enumerate(SENTENCES):
        words += [(sentence, text, position, position) for position, text in enumerate(texts)]
    return charts.tree_arcs(pd.DataFrame(words, columns=["sentence", "text", "gold", "predicted"]).assign(scored=True))


def clustering_scores():
    scores = []
    for (model, layer), chance in CHANCE.items():
        scores += [(model, layer, "f1", 0.9), (model, layer, "chance_f1", chance), (model, layer, "ngram_f1", 0.7)]
    rows = pd.DataFrame(scores, columns=["model", "layer", "metric", "value"])
    return rows.assign(task="language", group="all", low=np.nan, high=np.nan)


def dense_explorer(scores):
    """Two far points set the scale, so that the others overlap."""
    positions = np.random.default_rng(0).normal(size=(60, 2))
    positions[:2] = [[-90, -90], [90, 90]]
    points = pd.DataFrame(positions, columns=["x", "y"]).assign(id=[str(row // 2) for row in range(60)])
    points = points.assign(language=["eng", "swa"] * 30, text=[f"sentence {row}" for row in range(60)])
    points = points.assign(corpus="made", group="all", model="one", pooling="mean", layer=1, split="test")
    inputs = ViewInputs(declaration_of(scores), scores, scores, scores, lambda name: points)
    return list(build_blocks(Umap(), inputs))[-1]


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    """The page at a phone's width, with a mouse."""
    scores = clustering_scores()
    labels = np.repeat([f"TAG{label}" for label in range(17)], COUNTS)
    blocks = [
        Block("Trees", "", [Panel(chart=trees)]),
        Block("Clustering", "", [Panel(chart=partial(charts.layer_curves, scores, "f1"))]),
        Block(
            "Matrix", "", [Panel(chart=partial(charts.confusion, pd.DataFrame({"gold": labels, "predicted": labels})))]
        ),
        dense_explorer(scores),
    ]
    path = tmp_path_factory.mktemp("charts") / "index.html"
    path.write_text(render_page(Report("Charts", assign_names([Section("made", "Made", [], blocks)])), {}), "utf-8")
    with browser.new_page(viewport={"width": 390, "height": 800}) as opened:
        opened.goto(path.as_uri())
        yield ready(opened)


def test_a_tree_runs_in_its_sentence_s_direction_and_its_csv_numbers_the_words(page):
    figure = page.locator("#made-trees")
    left_to_right = []
    for sentence in figure.locator(".mark-text.role-mark").all():
        words = sorted(sentence.locator("text").all(), key=lambda word: word.bounding_box()["x"])
        left_to_right.append([word.text_content() for word in words])
    assert left_to_right == [SENTENCES[0][::-1], SENTENCES[1][::-1], SENTENCES[2]]

    table = pd.read_csv(io.BytesIO(saved(figure, "CSV")))
    assert len(table) == 10
    for sentence, position, word in table[["Sentence number", "Word number", "Word"]].to_numpy():
        assert SENTENCES[sentence - 1][position - 1] == word


def test_a_tooltip_gives_each_model_s_own_chance_at_that_layer(page):
    points = page.locator("#made-clustering .mark-symbol.role-mark > path")
    for layer in (0, 1):
        lines = tooltip_over(points.nth(layer)).splitlines()
        expected = {f"{model}, Chance F1\t{CHANCE[model, layer]:.1%}" for model in ("one", "two")}
        assert {line for line in lines if "Chance" in line} == expected
        assert lines.count("Character n-gram F1\t70.0%") == 1


def test_a_matrix_of_seventeen_labels_has_its_counts_inside_its_squares(page):
    numbers = page.locator("#made-matrix .mark-text.role-mark > text[opacity='1']")
    assert sorted(map(int, numbers.all_text_contents())) == COUNTS
    assert page.locator("#made-matrix .role-axis-label > text[opacity='1']").count() == 2 * len(COUNTS)
    number = numbers.first.bounding_box()
    square = page.locator("#made-matrix .mark-rect.role-mark > path").first.bounding_box()
    assert number["width"] <= square["width"]
    assert number["height"] <= square["height"]
    assert clipped(page) == []


def test_a_click_in_a_crowd_takes_the_tooltip_s_first_sentence(page):
    figure = page.locator("#made-umap-explorer")
    for row in (7, 20, 33):
        point = figure.locator(".mark-symbol.role-mark > path").nth(row)
        first, *others = tooltip_over(point).splitlines()
        assert len(others) > 5
        page.mouse.click(*centre_in_view(point))
        assert first in figure.locator("tbody").inner_text().splitlines()
        lit = figure.locator(".mark-symbol.role-mark > path[opacity='1']")
        lit_texts = lit.evaluate_all("points => points.map((point) => point.__data__.datum.text)")
        assert lit_texts == figure.locator("tbody td:last-child").all_inner_texts()
