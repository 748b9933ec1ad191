"""A report as one HTML page that needs no network."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import vl_convert

from probestore.reports import figures
from probestore.reports.charts.layout import WIDTHS
from probestore.reports.content import Block, Panel, Report
from probestore.reports.formats.html import to_html

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("dom.js", "address.js", "tooltips.js", "saving.js", "charts.js", "tables.js", "page.js")


def render(report: Report) -> str:
    charts = _Charts()
    blocks = {block.name: charts.block(block) for section in report.sections for block in section.every_block}
    data = {"blocks": blocks, "specs": charts.specs, "datasets": charts.datasets, "points": charts.points}
    packed = json.dumps(data | {"widths": WIDTHS}, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return _template().render(
        report=report,
        to_html=to_html,
        style=(_ASSETS / "page.css").read_text("utf-8"),
        script="\n".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPTS),
        vega=_vega(),
        data=packed.replace("<", "\\u003c"),  # With no "<" left, no text can end the script element.
    )


@cache
def _template() -> jinja2.Template:
    return jinja2.Environment(autoescape=True).from_string((_ASSETS / "page.html").read_text("utf-8"))


@cache
def _vega() -> str:
    # Without a snippet, vl-convert starts V8, which aborts the process under `ulimit -v`.
    bundle = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;", vega_lite_version())
    return bundle.replace("</script", "<\\/script")


def vega_lite_version() -> str:
    """The newest, even beside Altair 5: vl-convert has only Vega 6, which warns of an older Vega-Lite."""
    return vl_convert.get_vegalite_versions()[-1]


def _packed(values: Any) -> dict[str, Any]:
    """A table names its columns once rather than in every row. Map shapes are no table, and stay as they are."""
    if not isinstance(values, list) or not values:
        return {"values": values}
    columns = list(values[0])
    return {"columns": columns, "rows": [[row[name] for name in columns] for row in values]}


class _Charts:
    """Each chart and each data set once, however many panels use it."""

    def __init__(self) -> None:
        self.specs: list[dict[str, Any]] = []
        self.datasets: dict[str, Any] = {}
        self.points: list[dict[str, Any]] = []
        self._numbers: dict[Any, int] = {}

    def block(self, block: Block) -> list[dict[str, Any]]:
        if block.points and not any(block.points is points for points in self.points):
            self.points.append(block.points)
        return [{"options": panel.options, **self._chart(panel, block)} for panel in block.panels]

    def _chart(self, panel: Panel, block: Block) -> dict[str, Any]:
        if not (draw := panel.outline or panel.chart):
            return {}
        number = self._number(draw)
        entry = {"spec": number, "heading": figures.heading(self.specs[number]["spec"], panel.facts)}
        entry |= {"file": panel.file, "facts": panel.facts}
        if block.points:
            entry |= {"points": len(self.points) - 1, "views": list(panel.views), "explorer": block.explorer}
        return entry

    def _number(self, draw: Any) -> int:
        if draw not in self._numbers:
            spec = figures.specification(draw())
            own = spec.pop("datasets", {})
            self.datasets |= {name: _packed(values) for name, values in own.items()}
            self._numbers[draw] = len(self.specs)
            self.specs.append({"spec": spec, "datasets": list(own)})
        return self._numbers[draw]
