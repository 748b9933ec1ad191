"""Render a report as one HTML page that needs no network.

The page holds its tables as HTML and its charts as JSON, with Vega and the scripts in `reports/assets/` to draw them.

A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table. A UMAP block
holds the points of all its pictures once, in `packed_points`, and the scripts fill them into its charts.
"""

import base64
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import vl_convert

from probestore.reports.charts.layout import PAPER_WIDTHS
from probestore.reports.content import Block, Panel, Report
from probestore.reports.figures import title_changes, to_vega_lite, vega_lite_version
from probestore.reports.formats.html import to_html

_ASSETS = Path(__file__).with_name("assets")
# These are joined into one script, so each can use what the others define.
_SCRIPTS = ("dom.js", "address.js", "tooltips.js", "saving.js", "charts.js", "tables.js", "page.js")
_STYLE_SHEETS = ("page.css", "findings.css")


def render_page(report: Report, table_files: Mapping[str, bytes]) -> str:
    """Return the page's HTML. It keeps a copy of `table_files`, so that its buttons work if it is sent alone."""
    chart_data = _ChartData()
    for block in report.all_blocks():
        chart_data.add_block(block)
    return _load_template().render(
        report=report,
        to_html=to_html,
        style=_join_assets(_STYLE_SHEETS),
        script=_join_assets(_SCRIPTS),
        vega=_bundle_vega(),
        data=chart_data.to_json(table_files),
    )


def _join_assets(names: Sequence[str]) -> str:
    return "\n".join((_ASSETS / name).read_text("utf-8") for name in names)


@cache
def _load_template() -> jinja2.Template:
    return jinja2.Environment(loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True).get_template("page.html")


@cache
def _bundle_vega() -> str:
    """Return the source of Vega, Vega-Lite and vega-embed, made safe to stand inside a script element."""
    # If given no JavaScript snippet, vl-convert starts the V8 engine, which aborts the process under a low `ulimit -v`.
    bundle = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;", vega_lite_version())
    return bundle.replace("</script", "<\\/script")


class _ChartData:
    """Collects the JSON that the page's scripts read as `report`. Each chart and each dataset is stored only once."""

    def __init__(self) -> None:
        self._blocks: dict[str, list[dict[str, Any]]] = {}  # By a block's name, an entry for each of its panels.
        self._specs: list[dict[str, Any]] = []  # Each has a Vega-Lite `spec`, and the names of its `datasets`.
        self._datasets: dict[str, Any] = {}  # By Altair's name for each, which is a hash of its values.
        self._packed_points: list[dict[str, Any]] = []  # For UMAP.
        self._spec_index_by_function: dict[Callable[[], Any], int] = {}

    def add_block(self, block: Block) -> None:
        """Add an entry for each of a block's panels, and draw their charts."""
        # The UMAP grid and the UMAP explorer share one set of packed points, which is stored only once.
        is_new = not any(block.packed_points is points for points in self._packed_points)
        if block.packed_points and is_new:
            self._packed_points.append(block.packed_points)
        self._blocks[block.name] = [self._make_panel_entry(panel, block) for panel in block.panels]

    def to_json(self, table_files: Mapping[str, bytes]) -> str:
        """Return all the data, with the tables' files, as JSON that is safe inside a script element."""
        data = {
            "blocks": self._blocks,
            "specs": self._specs,
            "datasets": self._datasets,
            "points": self._packed_points,
            "widths": PAPER_WIDTHS,
            "tableFiles": _pack_files(table_files),
        }
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
        return text.replace("<", "\\u003c")  # With no "<" left, no user's text can end the script element.

    def _make_panel_entry(self, panel: Panel, block: Block) -> dict[str, Any]:
        """Describe a panel for the page's scripts. A table needs only its options, since its HTML is in the page."""
        entry: dict[str, Any] = {"options": panel.options}
        draw_chart = panel.chart_without_points or panel.chart
        if not draw_chart:
            return entry
        index = self._add_chart(draw_chart)
        entry["spec"] = index
        entry["heading"] = title_changes(self._specs[index]["spec"], panel.facts)
        entry["file"] = panel.file
        entry["facts"] = panel.facts
        if block.packed_points:
            entry["points"] = len(self._packed_points) - 1
            entry["views"] = list(panel.pictures)
            entry["explorer"] = block.is_explorer
        return entry

    def _add_chart(self, draw_chart: Callable[[], Any]) -> int:
        """Draw and store a chart, unless another panel has the same function. Return the index of its specification."""
        if draw_chart not in self._spec_index_by_function:
            spec = to_vega_lite(draw_chart())
            datasets = spec.pop("datasets", {})
            for name, values in datasets.items():
                self._datasets[name] = _pack_dataset(values)
            self._spec_index_by_function[draw_chart] = len(self._specs)
            self._specs.append({"spec": spec, "datasets": list(datasets)})
        return self._spec_index_by_function[draw_chart]


def _pack_files(files: Mapping[str, bytes]) -> str:
    """Pack text files as a JSON object by their names without folders, compressed with zlib and written in base64.

    They are compressed together because they repeat each other. The page unpacks them only when one is saved.
    """
    text_by_name = {Path(path).name: content.decode() for path, content in files.items()}
    compressed = zlib.compress(json.dumps(text_by_name, ensure_ascii=False).encode())
    return base64.b64encode(compressed).decode()


def _pack_dataset(values: Any) -> dict[str, Any]:
    """Store a list of records with its column names once, and not in every row. Maps' shapes stay as they are."""
    if not isinstance(values, list) or not values:
        return {"values": values}
    columns = list(values[0])
    rows = []
    for record in values:
        rows.append([record[name] for name in columns])
    return {"columns": columns, "rows": rows}
