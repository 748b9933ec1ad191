"""The tour runs in a real kernel, from objects in memory alone, and its cells show what they should."""

import re

import nbformat
import pytest
from made import REPOSITORY
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

CHECKS = """
assert network.training and len(network.bert.encoder.layer) == 2
assert set(store.results("letters", best=True)["metric"]) >= {"r2", "spearman", "bilstm_r2"}
page = api.report()
assert page == type(page.parent)("reports/out/index.html") and page.parent._repr_html_() is None
name = "<b>$x$"
api.import_vectors(name, counts, data=frame, **corpus)
api.analyse(tasks="pos", model=name, quiet=True, **quick)
"""


def test_the_tour_runs_and_shows_its_progress_results_chart_and_report(tmp_path, monkeypatch):
    for name, folder in {"IPYTHONDIR": "ipython", "TMPDIR": "scratch"}.items():
        (tmp_path / folder).mkdir()
        monkeypatch.setenv(name, str(tmp_path / folder))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    notebook = nbformat.read(REPOSITORY / "notebooks/tour.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS, id="checks"))
    NotebookClient(notebook, timeout=300).execute()
    outputs = {cell.id: cell.get("outputs", []) for cell in notebook.cells}

    def shown(cell, kind="text/html"):
        return [output["data"][kind] for output in outputs[cell] if kind in output.get("data", {})]

    def printed(cell, stream):
        return "".join(output["text"] for output in outputs[cell] if output.get("name") == stream)

    assert "Extracting tuned 100% |" in printed("extract", "stdout")
    assert "Read toy:" in printed("extract", "stdout") and "\x1b" not in printed("extract", "stdout")
    assert all(line.startswith("Warning: ") for line in printed("extract", "stderr").splitlines())
    (results,) = shown("analyse")
    assert re.search(r"Computing \d+ \w+ 100% \|", printed("analyse", "stdout")) and results.count("<table") == 3
    assert "p_holm" in shown("vectors")[-1]
    assert "R²" in shown("numbers")[-1] and "Ridge-" in shown("numbers")[-1]
    assert re.search(r"mgeni +NOUN\nmzuri +ADJ\natarudi +VERB", shown("probe", "text/plain")[-1])
    assert "vegaEmbed" in shown("chart")[-1]
    assert re.fullmatch(
        r'<iframe sandbox="allow-scripts allow-downloads" [^<>]* srcdoc="[^"<>]*"></iframe>', shown("report")[-1]
    )
    assert "&lt;b&gt;$x$" in shown("checks")[-1] and not any("<b>$" in html for html in shown("checks"))
    assert "Computing" not in printed("checks", "stdout"), "quiet hides the bar"
