"""The page and its exports, for five models with long hub ids."""

import io
import json
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from browsing import (
    as_printed,
    choose,
    clipped,
    on_a_phone,
    ready,
    saved,
    tooltip_after_tap,
    tooltip_over,
    touch_screen,
    unfold,
)
from made import invoke, plant, words_table, write
from written_tables import assert_tables_compile, read_latex, read_text

from probestore import ProbestoreError, api, open_store

pytestmark = pytest.mark.slow

NAMES = {
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "paraphrase-multilingual-MiniLM-L12-v2",
    "Davlan/xlm-roberta-base-finetuned-swahili-masakhaner-wikiann-news": "xlm-roberta-base-fi…akhaner-wikiann-news",
    "FacebookAI/xlm-roberta-base": "XLM-R-base",
    "first-laboratory/afro-encoder": "first-laboratory/afro-encoder",
    "second-laboratory/afro-encoder": "second-laboratory/afro-encoder",
}
LANGUAGES = {"swa": "Swahili", "xho": "isiXhosa", "pcm": "Naija", "arb": "Standard Arabic"}
CURVES = "pos-raw-scores-for-each-language"


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("crowd") / "features", np.random.default_rng(0)
    for language in LANGUAGES:
        for split in ("train", "dev", "test"):
            codes = random.integers(3, size=60)
            table = words_table([f"{split}{n}" for n in range(60)], pos=np.array(["NOUN", "VERB", "ADJ"])[codes])
            for at, model in enumerate(NAMES):
                vectors = np.eye(4)[codes] + (0.3 + 0.2 * at) * random.normal(size=(2, 60, 4))
                plant(root, table, vectors, model=model, language=language, split=split)
    api.analyse(store=root, tasks="pos", seeds=1, workers=0, probe={"max_epochs": 2, "learning_rate_init": 0.1})
    return root


@pytest.fixture(scope="module")
def report(crowd):
    return api.report(store=crowd, out=crowd.with_name("out"))


def texts_of(svg):
    lines = (node for node in ElementTree.fromstring(svg).iter() if node.tag.endswith(("}text", "}tspan")))
    return [node.text for node in lines if node.text]


def printed_size(svg):
    """Its width in centimetres, and that of its smallest text in points."""
    root = ElementTree.fromstring(svg)
    points, drawn = float(root.get("width").removesuffix("pt")), float(root.get("viewBox").split()[2])
    return round(points / 72 * 2.54, 2), min(map(float, re.findall(rb'font-size="([\d.]+)px"', svg))) * points / drawn


def test_the_first_screen_has_the_answer_and_the_rest_is_folded(report, browse):
    page = browse(report)
    assert page.title() == "5 models in 4 languages, layer by layer"
    for part in page.locator(".answer svg, .statement").all():
        box = part.bounding_box()
        assert box["y"] + box["height"] < 800
    assert page.locator(".chart:visible").count() == 2  # The curves, and the grid.
    assert page.evaluate("document.body.scrollHeight") < 1200


def test_a_view_survives_a_reload_and_can_be_shared(report, browse):
    page = browse(report)
    page.get_by_role("link", name="Parts of speech").click()
    figure = page.locator("#pos-inside-the-best-layer")
    first = figure.inner_text()
    choose(figure, "Model", "second-laboratory/afro-encoder")
    choose(figure, "Language", "Standard Arabic")
    chosen, view = figure.inner_text(), f"#{page.url.partition('#')[2]}"
    assert page.url.startswith("file://")
    assert "second-laboratory/afro-encoder · Standard Arabic" in chosen != first
    # Plain scrolling, back to the middle of an earlier figure, is remembered too.
    curves = page.locator(f"#{CURVES}")
    page.mouse.wheel(0, curves.bounding_box()["y"] + 150)
    page.wait_for_url(f"**at={CURVES}*")
    page.reload()
    ready(page)
    assert figure.inner_text() == chosen
    assert curves.bounding_box()["y"] == pytest.approx(-150, abs=2)
    assert browse(report, view).locator("#pos-inside-the-best-layer").inner_text() == chosen
    stated = as_printed(page).locator("#pos-inside-the-best-layer .chosen")
    assert stated.is_visible()
    assert stated.inner_text() == "Model: second-laboratory/afro-encoder · Language: Standard Arabic"


def test_nothing_is_clipped_on_a_laptop_in_print_or_on_a_phone(report, crowd, browse):
    page = browse(report)
    assert clipped(as_printed(page)) == []
    assert page.locator("figure:visible").count() == page.locator("figure").count() > 8
    assert page.locator("tr[hidden]:visible").count() == page.locator("tr[hidden]").count() > 0
    scores = api.results("pos", store=crowd, metric="accuracy", language="arb", layer=0, split="test")
    for resize in (unfold, on_a_phone):
        page = resize(browse(report))
        assert clipped(page) == []
        assert set(NAMES.values()) <= set(page.locator(f"#{CURVES} .role-legend-label").all_text_contents())
        # Hovering over one curve gives them all.
        shown = tooltip_over(page.locator(f"#{CURVES} .mark-symbol.role-mark > path").first)
        assert shown.startswith("Standard Arabic, Layer 0")
        for row in scores.itertuples():
            assert f"{NAMES[row.model]}, Accuracy\t{100 * row.value:.1f}%" in shown
        assert "Naija" in tooltip_over(page.locator(".answer .mark-rect > path").nth(1))


def test_a_tap_shows_a_tile_s_score_and_a_square_s_count(report, crowd, browser):
    with touch_screen(browser, report) as page:
        assert "Naija" in tooltip_after_tap(page.locator(".answer .mark-rect > path").nth(1))
        page.locator("h1").tap()
        assert page.locator("#tooltip").is_hidden()

        figure = page.locator("#pos-inside-the-best-layer")
        choose(figure, "Model", "XLM-R-base")
        choose(figure, "Language", "Swahili")
        lines = tooltip_after_tap(figure.locator(".mark-rect.role-mark > path").first).splitlines()
    shown = dict(line.split("\t") for line in lines)
    words = open_store(crowd).predictions("pos", model="xlm-r", language="swa", split="test")
    in_square = (words["gold"] == shown["True label"]) & (words["predicted"] == shown["Predicted label"])
    assert int(shown["Items"]) == in_square.sum() > 0


def test_a_page_sent_alone_prints_whole_at_once_and_saves_its_tables(report, browser):
    alone = Path(shutil.copy(report, "index.html")).resolve()
    with browser.new_page() as page:
        # With no timers, the page gets no further than its first figure, however fast the machine is.
        page.add_init_script("window.setTimeout = () => {}")
        page.goto(alone.as_uri())
        unfold(page)
        assert page.locator("figure:has(.chart)").count() == 1
        assert page.locator(".undrawn:visible").count() > 5
        count_printed = (
            "window.printed = [...document.querySelectorAll('figure:has(.role-mark > *)')].map((node) => node.id)"
        )
        page.evaluate(f"addEventListener('beforeprint', () => {{ {count_printed} }})")
        page.pdf(page_ranges="1")
        blocks = json.loads(page.locator("#report-data").text_content())["blocks"]
        assert page.evaluate("printed") == [name for name, panels in blocks.items() if "spec" in panels[0]]
        assert page.locator(".undrawn:visible").count() == 0

        table = page.locator("#pos-at-the-best-layer")
        for button, suffix in (("CSV", "csv"), ("LaTeX", "tex")):
            assert saved(table, button) == (report.parent / f"tables/pos-at-the-best-layer.{suffix}").read_bytes()


def test_a_saved_figure_is_the_one_on_screen(report, crowd, browse):
    figure = unfold(browse(report)).locator(f"#{CURVES}")
    before = saved(figure, "SVG")
    choose(figure, "Score", "Macro-F1")
    svg, on_screen = (
        saved(figure, "SVG"),
        figure.locator("svg").evaluate("svg => new XMLSerializer().serializeToString(svg)"),
    )
    assert texts_of(svg) == texts_of(on_screen) != texts_of(before)
    lines = [re.findall(r'"line mark"[^>]* d="([^"]+)"', own) for own in (svg.decode(), on_screen)]
    assert lines[0] == lines[1] != []
    width, smallest = printed_size(svg)
    assert width == 16
    assert smallest >= 7
    png = saved(figure, "PNG")
    (pixels,), (a_metre,) = struct.unpack_from(">I", png, 16), struct.unpack_from(">I", png, png.index(b"pHYs") + 4)
    assert pixels / a_metre == pytest.approx(0.16, abs=0.0005)

    data = pd.read_csv(io.BytesIO(saved(figure, "CSV"))).query("Measure == 'Macro-F1'")
    rows = api.results("pos", store=crowd, metric="macro_f1", split="test")
    expected = {(NAMES[row.model], LANGUAGES[row.language], row.layer): row.value for row in rows.itertuples()}
    assert data.set_index(["Model", "Language", "Layer"])["Value"].to_dict() == pytest.approx(expected)
    assert re.fullmatch(
        r"Parts of speech · made · pooling: first · .* · layers 0–1 · 12 training sentences", data["Figure"].iloc[0]
    )


@pytest.mark.parametrize(("width", "centimetres"), [("page", 16), ("column", 7.7)])
def test_exports_have_a_paper_s_width_with_readable_text_and_whole_legends(width, centimetres, crowd):
    flags = ["--language", "swa", "--width", width, "--export", "svg", "--export", "pdf"]
    invoke("report", "--store", crowd, *flags)
    figures = {path.stem: path.read_bytes() for path in Path("reports/out/figures").glob("*.svg")}
    assert len(figures) > 10
    for name, svg in figures.items():
        assert printed_size(svg)[0] == centimetres, name
        assert printed_size(svg)[1] >= 7, name
    box = re.search(rb"MediaBox \[0 0 ([\d.]+)", Path(f"reports/out/figures/{CURVES}-accuracy-layer.pdf").read_bytes())
    assert float(box[1]) / 72 * 2.54 == pytest.approx(centimetres, abs=0.02)
    curves = figures[f"{CURVES}-accuracy-layer"]
    assert set(NAMES.values()) <= set(texts_of(curves))
    # In grey, shapes tell the models apart.
    symbols = re.findall(r'role-legend-symbol"[^>]*><path[^>]* d="([^"]+)"', curves.decode())
    assert len(set(symbols[: len(NAMES)])) == len(NAMES)


def test_every_table_fits_a_page_and_a_terminal(report, crowd):
    assert_tables_compile(report.parent)
    best = api.results("pos", store=crowd, best=True, metric="accuracy")
    grid = {
        row["Model"]: row for row in read_latex((report.parent / "tables/findings-parts-of-speech.tex").read_text())
    }
    for row in best.itertuples():
        cell = grid[NAMES[row.model]][LANGUAGES[row.language]]
        assert float(re.match(r"\*?(\S+)", cell)[1]) == pytest.approx(100 * row.value, abs=0.0501)
    for command in (["results", "--task", "pos"], ["compare", "--task", "pos", "--against", "majority"], ["info"]):
        assert max(map(len, invoke(*command, "--store", crowd).splitlines())) <= 100


def test_a_narrowed_report_shows_tests_and_exports_only_what_is_named(crowd):
    folder = api.report(store=crowd, models=["xlm-r", "first-laboratory/afro-encoder"], language="isiXhosa").parent
    written = "".join(
        path.read_text("utf-8") for path in folder.rglob("*.*") if path.suffix in (".csv", ".tex", ".toml")
    )
    written += (folder / "index.html").read_text("utf-8").partition("</script>")[0]
    assert [name for name in ("XLM-R-base", "isiXhosa", "MiniLM", "second-lab", "Swahili") if name in written] == [
        "XLM-R-base",
        "isiXhosa",
    ]
    (test,) = pd.read_csv(folder / "data/comparisons.csv").query("test == 'models'").itertuples()
    assert test.p == test.p_holm
    for unknown in ({"model": "mbert"}, {"language": "zul"}, {"task": "ner"}):
        with pytest.raises(ProbestoreError, match=r"There (is|are) no"):
            api.report(store=crowd, **unknown)


def test_a_study_s_label_is_kept_by_the_store_and_shown_everywhere(crowd):
    model = next(iter(NAMES))
    api.copy(store=crowd, to="features", model=model, language="swa")
    api.report()
    write(
        Path("study.toml"),
        f'seeds = 1\nprobe = {{max_epochs = 2, learning_rate_init = 0.1}}\n[model."{model}"]\nlabel = "Para & Co"',
    )
    assert "Para & Co" in invoke("analyse", "--workers", "0")
    Path("study.toml").unlink()
    api.copy(to="copy", vectors=False)
    assert (
        read_text(invoke("results", "--task", "pos", "--model", "para & co", "--store", "copy"))[0]["Model"]
        == "Para & Co"
    )
    assert set(api.results("pos")["model"]) == {model}
    assert "<h1>Para &amp; Co in Swahili" in api.report().read_text("utf-8")
    assert r"Para \& Co" in Path("reports/out/tables/pos-at-the-best-layer.tex").read_text()
    assert api.verify().empty


@pytest.mark.skipif(not (shutil.which("prlimit") and sys.platform == "linux"), reason="it needs prlimit")
def test_a_report_is_written_under_a_limit_on_address_space(crowd):
    script = f"""
from probestore import ProbestoreError, api
only = dict(store={str(crowd)!r}, model="xlm-r", language="swa")
api.report(**only)
try:
    api.report(**only, exports="svg")
except ProbestoreError as error:
    print(error)
"""
    limited = ["prlimit", f"--as={8 * 2**30}", sys.executable, "-c", script]
    finished = subprocess.run(limited, capture_output=True, text=True, check=True)
    assert "ulimit -v" in finished.stdout
    assert Path("reports/out/index.html").is_file()
