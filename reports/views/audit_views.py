"""Build the report's figures of the statistics about tokenizers and corpora that are stored with hidden states.

- A *view* is an analysis's request for a kind of figure, and `inputs` holds that analysis's results.
- A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table.
- A *variant* is one setting of the dimensions that the report offers in menus, such as the corpus and the pooling.
- In `RecordedFigures` and the blocks' titles, "figures" means numbers.
"""

from collections.abc import Iterator

import pandas as pd

from probestore.declarations.views import RecordedFigures
from probestore.reports import tables
from probestore.reports.content import Block, Panel
from probestore.reports.views.score_views import make_interval_panels
from probestore.reports.views.view_inputs import ViewInputs, build_blocks

_CAPTION = "On the split that is scored."
# Subwords per word, the proportion of words with several subwords, and the proportion of subwords that are unknown.
_CHARTED_METRICS = ["fertility", "split_rate", "unknown_rate"]


@build_blocks.register
def recorded_figures_blocks(view: RecordedFigures, inputs: ViewInputs) -> Iterator[Block]:
    """Yield a chart and a table of the tokenizers' statistics, and a table of the corpora's, each on one split."""
    rows = inputs.results
    scored_splits = rows.groupby(["corpus", "language"])["split"].transform(_choose_scored_split)
    rows = rows[rows["split"] == scored_splits]
    # If any row is of test, a chart drops the rest, and would lose a language that has only dev. So relabel all the
    # chosen splits as test.
    if rows["split"].nunique() > 1:
        rows = rows.assign(split="test")
    tokenizer_rows = rows[rows["model"] != ""]
    corpus_rows = rows[rows["model"] == ""]
    yield Block("Tokenizers", _CAPTION, make_interval_panels(inputs, tokenizer_rows, _CHARTED_METRICS))
    yield Block("Tokenizer figures", _CAPTION, _make_table_panels(inputs, tokenizer_rows))
    yield Block("Corpus figures", _CAPTION, _make_table_panels(inputs, corpus_rows))


def _choose_scored_split(splits: pd.Series) -> str:
    """Choose test if there is one, since that is what the scores are about, and otherwise dev or train."""
    present = set(splits)
    return next(name for name in ("test", "dev", "train") if name in present)


def _make_table_panels(inputs: ViewInputs, rows: pd.DataFrame) -> list[Panel]:
    """Make a summary table for each variant of the rows."""
    panels = []
    for options, part in inputs.split_by_variant(rows):
        if len(part):
            panels.append(Panel(options, table=tables.summary_table(part, inputs.declaration), source_rows=part))
    return panels
