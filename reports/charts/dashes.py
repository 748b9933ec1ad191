"""Choose the pattern of dashes for each line of a chart, so that a baseline looks the same in every chart.

A pattern lists the lengths of its dashes and gaps in turn, in pixels. A *measure* is a line's label: that of its
metric, with anything else that tells it from the same model's other lines.
"""

import zlib

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration

_Pattern = tuple[float, ...]

_SOLID: _Pattern = (1, 0)
_CONSTANT_GUESS: _Pattern = (1.5, 2.5)
_UNCHANGED_MODEL: _Pattern = (1, 1.2)
# By the start of the baseline's name, as in `control_accuracy`. Those that share a chart differ the most.
_PATTERN_BY_PREFIX: dict[str, _Pattern] = {
    "control": (7, 3),
    "untrained": (8, 3, 2, 3),
    "bilstm": (6, 2, 1.5, 2, 1.5, 2),
    "majority": _CONSTANT_GUESS,
    "mean": _CONSTANT_GUESS,
    "every_label": _CONSTANT_GUESS,
    "lookup": (3.5, 3.5),
    "bag_of_words": (13, 5),
    "first_text": (2, 2, 2, 7),
    "second_text": (2, 2, 2, 2, 2, 7),
    "ngram": (11, 3, 4, 3),
    "chance": (1.5, 5),
    "adjacent": (5, 7),
    "random": (4, 2, 4, 7),
    "loss": _UNCHANGED_MODEL,
    "unsteered": _UNCHANGED_MODEL,
    "probe": (4, 1.5),
    "baseline": (9, 7),
}
_ALL_PATTERNS = list(dict.fromkeys(_PATTERN_BY_PREFIX.values()))


def encode_dashes(rows: pd.DataFrame, declaration: Declaration, shows_legend: bool) -> alt.StrokeDash:
    """Encode the column `measure` by dashes. The rows also need the column `metric`."""
    pattern_by_measure: dict[str, _Pattern] = {}
    for measure, metric in rows[["measure", "metric"]].drop_duplicates("measure").itertuples(index=False):
        pattern = _find_usual_pattern(metric) if declaration.is_baseline(metric) else _SOLID
        # A metric can have several lines, as for several poolings. Each of the others takes a spare pattern.
        spare_patterns = [spare for spare in _ALL_PATTERNS if spare not in pattern_by_measure.values()]
        if pattern in pattern_by_measure.values() and spare_patterns:
            pattern = spare_patterns[0]
        pattern_by_measure[measure] = pattern

    legend = None
    if shows_legend and len(pattern_by_measure) > 1:
        legend = alt.Legend(
            symbolType="stroke", symbolStrokeColor="#444", symbolSize=650, symbolFillColor="transparent"
        )
    scale = alt.Scale(domain=list(pattern_by_measure), range=[list(dashes) for dashes in pattern_by_measure.values()])
    return alt.StrokeDash("measure:N", scale=scale, title=None, legend=legend)


def _find_usual_pattern(baseline: str) -> _Pattern:
    """Return a baseline's pattern. One that is not listed, as from a user's analysis, gets one by its name's hash."""
    for prefix, pattern in _PATTERN_BY_PREFIX.items():
        if baseline.startswith(prefix):
            return pattern
    return _ALL_PATTERNS[zlib.crc32(baseline.encode()) % len(_ALL_PATTERNS)]
