"""The figures that extraction recorded about tokenizers and corpora."""

from collections.abc import Iterator

import pandas as pd

from probestore.declarations.views import RecordedFigures
from probestore.reports import tables
from probestore.reports.content import Block, Panel
from probestore.reports.views.score_views import interval_panels
from probestore.reports.views.shown import Shown, draw

_CAPTION = "On the split that is scored."


@draw.register
def recorded_figures(view: RecordedFigures, shown: Shown) -> Iterator[Block]:
    rows = shown.results
    rows = rows[rows["split"] == rows.groupby(["corpus", "language"])["split"].transform(_scored_split)]
    if rows["split"].nunique() > 1:  # Under one name, so that charts keep them all.
        rows = rows.assign(split="test")
    tokenizers, corpora = rows[rows["model"] != ""], rows[rows["model"] == ""]
    yield Block("Tokenizers", _CAPTION, interval_panels(shown, tokenizers, ["fertility", "split_rate", "unknown_rate"]))
    for title, own in (("Tokenizer figures", tokenizers), ("Corpus figures", corpora)):
        panels = [
            Panel(options, table=tables.summary(part, shown.declaration), about=part)
            for options, part in shown.parts(own)
            if len(part)
        ]
        yield Block(title, _CAPTION, panels)


def _scored_split(splits: pd.Series) -> str:
    """Test where there is one, since that is what the scores are about."""
    return next(name for name in ("test", "dev", "train") if name in set(splits))
