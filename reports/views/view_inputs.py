"""The input that every view gets, and `build_blocks`, the function that turns a view into a report's blocks.

The other modules of this package each register a function with `build_blocks` for some kinds of view.

- A *view* is an analysis's request for a kind of figure, such as `LayerCurves`.
- A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table.
- A *declaration* is an analysis's description of its metrics and dimensions (the columns that tell its results apart).
  Its *headline* metrics are those that a summary shows.
- The *store* is the folder of results.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch

import pandas as pd

from probestore.common.errors import UnknownNameError
from probestore.declarations.declaration import Declaration
from probestore.declarations.views import View
from probestore.reports import figure_facts
from probestore.reports.charts.style import Colours
from probestore.reports.content import Block, Options, split_into_options
from probestore.reports.labels import headline_metrics, label_for
from probestore.store.query import Reader
from probestore.store.repository import Repository


@dataclass(frozen=True)
class ViewInputs:
    """One analysis's results, with all else that its views need.

    Attributes
    ----------
    results
        The rows of every layer.
    best
        The rows of each pooling at its own best layer, for figures that have a menu of poolings.
    overall_best
        The rows of the best pooling at its best layer, as `results --best` shows them.
    read_table
        Reads another of the analysis's tables by name, as `Store.table` does. It returns None if there is none.
    colours
        The colours of models and languages, which are the same throughout a report.
    shows_text
        Whether the report may quote the corpora's text.
    store, repository
        For views that read more from the store. Both are None in a report that has no store.
    """

    declaration: Declaration
    results: pd.DataFrame
    best: pd.DataFrame
    overall_best: pd.DataFrame
    read_table: Callable[..., pd.DataFrame | None]
    colours: Colours = None
    shows_text: bool = True
    store: Reader | None = None
    repository: Repository | None = None

    def describe_rows(self, rows: pd.DataFrame) -> str:
        """Return the line that says what a figure of these rows shows, and which layers theirs were chosen among."""
        return figure_facts.describe_rows(rows, self.declaration, self._analysed_layers)

    @cached_property
    def _analysed_layers(self) -> pd.DataFrame:
        return figure_facts.list_analysed_layers(self.results, self.declaration)

    def filter_rows(self, select: Callable[[pd.DataFrame], pd.DataFrame]) -> "ViewInputs":
        """Return a copy in which `select` has been applied to each of the three tables of rows."""
        return replace(
            self, results=select(self.results), best=select(self.best), overall_best=select(self.overall_best)
        )

    def metrics(self, names: Sequence[str] = ()) -> list[str]:
        """List those of the metrics `names` that the results can show. With no names, list the headline metrics."""
        if not names:
            return headline_metrics(self.results, self.declaration)
        return self.declaration.visible_metrics(names, set(self.results["metric"].unique()))

    def metrics_without_baselines(self) -> list[str]:
        """List the headline metrics that are not baselines."""
        return [name for name in self.metrics() if not self.declaration.is_baseline(name)]

    def require_columns(self, *columns: str) -> None:
        """Raise if the results lack a column.

        Charts are drawn only when the report is written, which is too late to skip a view that fails. So a view calls
        this first, for the columns that its charts need.
        """
        for name in columns:
            if name not in self.results:
                raise UnknownNameError.with_choices("column", name, self.results)

    def label_for(self, name: str) -> str:
        """Return the label of one of the analysis's metrics or columns."""
        return label_for(name, self.declaration)

    def split_by_variant(
        self, rows: pd.DataFrame, *columns: str, except_for: Sequence[str] = ()
    ) -> Iterator[tuple[Options, pd.DataFrame]]:
        """Split rows into panels. Yield pairs of menu options and the rows that they select.

        The rows are split by `columns`, and by the analysis's variant dimensions, such as the corpus and the pooling.
        `except_for` names the variant dimensions to skip, because the figure itself tells their values apart.
        """
        variants = [name for name in self.declaration.variants if name not in except_for]
        return split_into_options(rows, *variants, *columns, declaration=self.declaration)

    def fill_caption(self, template: str) -> str:
        """Replace each `{name}` in a caption by that column's value in the first best row, if the column exists."""
        return re.sub(r"\{(\w+)\}", lambda match: str(self.best.iloc[0].get(match[1], match[0])), template)


def metrics_present_in(rows: pd.DataFrame, metrics: Sequence[str]) -> list[str]:
    """Keep those of `metrics` that have any of these rows."""
    return [metric for metric in metrics if (rows["metric"] == metric).any()]


@singledispatch
def build_blocks(view: View, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the blocks for a view. A block that has no panels is left out of the report."""
    raise NotImplementedError(type(view).__name__)
