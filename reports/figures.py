"""A panel's chart as Vega-Lite, at each of a paper's widths, under a line that says what it shows."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from probestore.reports.charts.layout import WIDTHS, Changes, change, room_in, wrapped


def specification(chart: Any) -> dict[str, Any]:
    """With its data under `datasets`. The tests check it against the schema."""
    spec = chart.to_dict(validate=False)
    del spec["$schema"]  # It names the version that Altair was made for.
    # One legend under another. Vega takes this, though Vega-Lite's schema and so Altair do not.
    spec["config"]["legend"]["layout"] = {"bottom": {"direction": "vertical", "margin": 6, "offset": 10}}
    return spec


def heading(spec: dict[str, Any], facts: str) -> dict[str, Changes]:
    """For each width, the change that puts `facts` above the chart, after any title of its own."""
    texts = list(filter(None, [spec.get("title"), facts]))
    lines = {width: [line for text in texts for line in wrapped(text, room_in(width))] for width in WIDTHS}
    return {width: {"title": own} if own else {} for width, own in lines.items()}


@dataclass(frozen=True)
class Figure:
    spec: dict[str, Any]
    facts: str

    def at(self, width: str) -> dict[str, Any]:
        spec = deepcopy({name: own for name, own in self.spec.items() if name not in ("datasets", "usermeta")})
        change(spec, {**self.spec["usermeta"].get(width, {}), **heading(self.spec, self.facts)[width]})
        return spec | {"datasets": self.spec.get("datasets", {})}
