"""Turn a panel's Altair chart into a Vega-Lite specification, for the page and for exported figures.

A figure can be laid out for a paper's "page" or "column" width. Above it stands its line of *facts*, which says what it
shows: the task, corpus, layers and the like.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import vl_convert

from probestore.reports.charts.layout import PAPER_WIDTHS, Changes, apply_changes, available_width, wrap_text


def vega_lite_version() -> str:
    """Return the version of Vega-Lite to draw with.

    That is the newest version in vl-convert, the library that renders charts, even though Altair 5 was made for an
    older one. The reason is that vl-convert has only Vega 6, which warns of an older Vega-Lite.
    """
    return vl_convert.get_vegalite_versions()[-1]


def to_vega_lite(chart: Any) -> dict[str, Any]:
    """Return a chart's specification, with its data under `datasets`. The tests validate it, so this does not."""
    spec = chart.to_dict(validate=False)
    del spec["$schema"]  # It names the version that Altair was made for, which may not be the one that draws it.
    # Put one legend under another. Vega accepts this setting, though Vega-Lite's schema and Altair do not.
    spec["config"]["legend"]["layout"] = {"bottom": {"direction": "vertical", "margin": 6, "offset": 10}}
    return spec


def title_changes(spec: dict[str, Any], facts: str) -> dict[str, Changes]:
    """Return, for "page" and "column", the change that wraps `facts` above a chart, under any title that it has."""
    changes: dict[str, Changes] = {}
    for paper_width in PAPER_WIDTHS:
        lines = []
        for text in (spec.get("title"), facts):
            if text:
                lines += wrap_text(text, available_width(paper_width))
        changes[paper_width] = {"title": lines} if lines else {}
    return changes


@dataclass(frozen=True)
class Figure:
    """A chart's specification and its line of facts.

    A hash of these fields, with their names, is recorded in the report's folder to tell whether an exported figure is
    still current.
    """

    spec: dict[str, Any]
    facts: str

    def lay_out(self, paper_width: str) -> dict[str, Any]:
        """Return the specification for a "page" or a "column", with the facts as its title."""
        # The datasets are large and are not changed, so they are not copied.
        spec = deepcopy({name: value for name, value in self.spec.items() if name not in ("datasets", "usermeta")})
        # A chart is already sized for a page. Its `usermeta` has the changes for a column.
        apply_changes(spec, self.spec["usermeta"].get(paper_width, {}))
        apply_changes(spec, title_changes(self.spec, self.facts)[paper_width])
        return spec | {"datasets": self.spec.get("datasets", {})}
